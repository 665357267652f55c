"""Find the files that a user names, and examine them."""
