"""Tiny Hugging Face checkpoints: one for each family, and the forms in which people have them."""
