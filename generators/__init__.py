"""Synthesize tiny models."""
