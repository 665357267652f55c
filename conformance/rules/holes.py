"""Rules for runs of zeros that a download left in the tensor data."""
