"""Merge an FP8 checkpoint with a GGUF's experts."""
