"""An importance matrix for a tiny model, in the form that llama-imatrix writes."""

import math
from collections.abc import Collection, Mapping
from zlib import crc32

import numpy as np

from gguf_conformance.container import Value, ValueType

from .drafts import Draft, held, text, u32, zeros

_CHUNKS, _CHUNK_SIZE = 3, 512


def imatrix_for(shapes: Mapping[str, tuple[int, ...]], unreached: Collection[int] = ()) -> Draft:
    """Made-up activations for the blocks' matrices. No token reaches the experts that `unreached` numbers."""
    keys = {
        "general.type": text("imatrix"),
        "imatrix.datasets": Value.array(ValueType.STRING, ["calibration.txt"]),
        "imatrix.chunk_count": u32(_CHUNKS),
        "imatrix.chunk_size": u32(_CHUNK_SIZE),
    }
    matrix = Draft(keys, {})
    for name, shape in shapes.items():
        if not name.startswith("blk.") or len(shape) < 2:
            continue
        random, experts = np.random.default_rng(crc32(name.encode())), math.prod(shape[2:])
        counts = np.full(experts, _CHUNKS * _CHUNK_SIZE)
        if "_exps." in name:
            counts = np.where(np.isin(np.arange(experts), list(unreached)), 0, random.integers(1, counts))
        # Columns differ by orders of magnitude, as real ones do, so that the bytes show whether they were weighed.
        sums = random.lognormal(0, 1, (experts, shape[0])) * counts[:, None]
        matrix = matrix.with_tensor(
            held(zeros(f"{name}.in_sum2", (shape[0], experts)), sums.astype("<f4").tobytes()),
            held(zeros(f"{name}.counts", (1, experts)), counts.astype("<f4").tobytes()),
        )
    return matrix
