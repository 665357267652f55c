"""Assemble reports, and read and merge stored ones."""
