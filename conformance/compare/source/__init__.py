"""Compare a model with what its source implies."""
