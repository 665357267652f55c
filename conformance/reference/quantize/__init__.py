"""Encode and decode tensor types, and apply llama-quantize's mixes."""
