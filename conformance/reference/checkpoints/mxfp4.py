"""MXFP4 weights as gpt-oss stores them: 16 bytes of codes for each 32 weights, and their exponents apart."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ...errors import ConformanceError
from .safetensors_file import StoredTensor

PackedRows = Callable[[int, int], NDArray[np.uint8]]

_BLOCK = 32


def packed_rows(blocks: StoredTensor, scales: StoredTensor, shape: tuple[int, ...]) -> PackedRows:
    """Gives a range of rows as ggml's blocks. `shape` is that of the weights."""
    *stack, width = shape
    per_row = width // _BLOCK
    for tensor, expected in ((blocks, (*stack, per_row, _BLOCK // 2)), (scales, (*stack, per_row))):
        if (tensor.dtype, tensor.shape) != ("U8", expected) or width % _BLOCK:
            raise ConformanceError(
                f"{tensor.name} is {tensor.dtype} {list(tensor.shape)}; config.json implies U8 {list(expected)}, "
                f"for rows of {width} in blocks of {_BLOCK}"
            )

    def rows(start: int, stop: int) -> NDArray[np.uint8]:
        first, count = start * per_row, (stop - start) * per_row
        exponents = np.frombuffer(scales.read(first, count), np.uint8)
        pairs = np.frombuffer(blocks.read(first * _BLOCK // 2, count * _BLOCK // 2), np.uint8).reshape(count, -1)
        # A stored byte has two neighbours. One of ggml's has a weight from each half of the block.
        codes = np.stack([pairs & 0x0F, pairs >> 4], axis=-1).reshape(count, 2, -1)
        return np.hstack([exponents[:, None], codes[:, 0] | codes[:, 1] << 4]).reshape(stop - start, -1)

    return rows
