"""Hypothesis strategies. This module needs hypothesis, which the package does not install."""

from collections.abc import Iterable
from dataclasses import replace

from hypothesis import strategies as st

from . import TinyModel, tiny_models

__all__ = ["models"]


def models(architectures: str | Iterable[str] = (), variants: str | Iterable[str] = ()) -> st.SearchStrategy[TinyModel]:
    """Valid tiny models, with any weights, alignment and order of keys and tensors."""
    return st.builds(
        replace,
        st.sampled_from(tiny_models(architectures, variants)),
        seed=st.integers(0, 1 << 32),
        alignment=st.sampled_from([None, 32, 64, 256, 4096]),
        order=st.none() | st.integers(0, 1 << 32),
    )
