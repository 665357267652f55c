"""Rules for the roles that the vocabulary gives its tokens."""
