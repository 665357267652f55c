"""Judge one model."""
