"""Compare two models by meaning."""

from .models import Comparison, compare

__all__ = ["Comparison", "compare"]
