"""Weights stored with signs and a Hadamard rotation folded in, which spreads outliers before quantization."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from ...architectures import ModelView, keys
from .arrays import Array


@dataclass(frozen=True)
class Hadamard:
    # The weights whose input is to be rotated, and the tables whose rows are to be rotated back.
    folded: frozenset[str]
    tables: frozenset[str]
    # Symmetric and orthogonal, so it is its own inverse.
    rotation: Array
    # By the width of the input.
    signs: dict[int, Array]
    # The key and value heads of a delta net whose output projection was folded with its heads grouped by key head.
    grouped_heads: tuple[int, int] | None

    def fold(self, name: str, x: Array) -> Array:
        if name not in self.folded:
            return x
        if self.grouped_heads and ".ssm_out." in name:
            key_heads, value_heads = self.grouped_heads
            x = x.reshape(len(x), value_heads // key_heads, key_heads, -1).swapaxes(1, 2).reshape(x.shape)
        return self._rotate(x * self.signs.get(x.shape[-1], 1.0))

    def restore(self, name: str, rows: Array) -> Array:
        return self._rotate(rows) * self.signs.get(rows.shape[-1], 1.0) if name in self.tables else rows

    def _rotate(self, x: Array) -> Array:
        return (x.reshape(-1, len(self.rotation)) @ self.rotation).reshape(x.shape)


def hadamard_of(view: ModelView) -> Hadamard | None:
    if not view[keys.HADAMARD_VERSION]:
        return None

    def setting(name: str) -> Any:
        return view[view.architecture.keys[f"prism.hadamard.{name}"]]

    doubling = np.array([[1.0, 1.0], [1.0, -1.0]]) / np.sqrt(2)
    rotation: Array = np.ones((1, 1))
    while len(rotation) < setting("block_size"):
        rotation = np.kron(rotation, doubling)
    signs: dict[int, Array] = {}
    if setting("sign_mode") == "explicit":
        widths, values = setting("sign_widths"), np.array(setting("sign_values"), np.float64)
        signs = {width: values[end - width : end] for width, end in zip(widths, accumulate(widths), strict=True)}
    tied = ["token_embd.weight"] if view[keys.HADAMARD_TIED_OUTPUT] else []
    is_grouped = keys.SSM_GROUP_COUNT.name in view.architecture.keys and setting("gdn_v_grouped")
    return Hadamard(
        folded=frozenset([*setting("weight_names"), *tied]),
        tables=frozenset(view[keys.HADAMARD_INVERSE_NAMES]),
        rotation=rotation,
        signs=signs,
        grouped_heads=(view[keys.SSM_GROUP_COUNT], view[keys.SSM_TIME_STEP_RANK]) if is_grouped else None,
    )
