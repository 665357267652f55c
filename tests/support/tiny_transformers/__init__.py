"""Tiny random checkpoints of transformers' own classes, converted by llama.cpp's script."""
