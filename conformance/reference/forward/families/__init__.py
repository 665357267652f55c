"""One module for each module of declarations, under the same name."""
