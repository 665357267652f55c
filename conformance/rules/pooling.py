"""Rules for models that embed or rank."""
