"""Compare a model with what its source checkpoint implies."""
