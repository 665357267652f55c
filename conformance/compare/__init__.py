"""Compare two models by meaning."""

from .models import compare

__all__ = ["compare"]
