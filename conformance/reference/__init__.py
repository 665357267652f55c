"""Reference implementations in numpy."""
