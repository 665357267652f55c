"""Convert a checkpoint to GGUF: plan it against the declaration, then stream it."""
