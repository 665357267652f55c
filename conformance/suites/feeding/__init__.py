"""The ways in which the `decode` suite feeds a model, and which of them each model is given."""
