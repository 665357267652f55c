"""Tell whether a GGUF's experts belong to a checkpoint."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ...architectures.slot import significant
from ...container import Model, TensorInfo
from ..checkpoints.checkpoint import Checkpoint
from ..floats import Floats
from ..quantize.dequantize import dequantize
from .layout import Layout

_SAMPLE_WEIGHTS = 1 << 14
# A sign alone keeps a cosine of 0.8 with normal weights, and unrelated weights have one near 0.
_LEAST_COSINE = 0.5
# Routers are never quantized, so they differ by a rounding to BF16 or F16 at most. A fine-tune moves them further.
_ROUTER_TOLERANCE = 2.0**-7


def mismatches(layout: Layout, checkpoint: Checkpoint, model: Model) -> Iterator[str]:
    """Reasons to say that the two are not one model. Stop at the first, since later checks rely on earlier ones."""
    for (_, name), experts in layout.experts.items():
        if name not in model.tensors:
            yield f"the GGUF has no {name}"
        stored = model.tensors[name].shape
        for number in range((*stored, 1, 1)[2]):
            if number not in experts:
                yield f"the checkpoint lacks expert {number} of {name}"
        for source in experts.values():
            shape = (*reversed(checkpoint.tensors[source].shape), len(experts))
            if significant(stored) != significant(shape):
                yield f"{name} has shape {list(stored)}, and the checkpoint's experts make {list(shape)}"
    main_layers = len(layout.copied) - (-1 in layout.copied)
    mtp = model.metadata.get(f"{model.metadata['general.architecture'].data}.nextn_predict_layers")
    most_blocks = main_layers + (mtp.data if mtp and isinstance(mtp.data, int) else 0)
    wanted = {name for _, name in layout.experts}
    for layer in (*range(main_layers), most_blocks):
        for name in (f"blk.{layer}.ffn_{part}_exps.weight" for part in ("gate", "up", "down")):
            if name in model.tensors and name not in wanted:
                yield f"the checkpoint has no experts for {name}"
    for (_, name), experts in layout.experts.items():
        yield from _unlike_experts(checkpoint, experts, model.tensors[name])
    for names in layout.copied.values():
        for name, source in names.items():
            if name.endswith("ffn_gate_inp.weight") and name in model.tensors:
                yield from _unlike_router(checkpoint, source, model.tensors[name])


def _rows(tensor: TensorInfo, start: int, count: int) -> Floats:
    assert tensor.type
    width = tensor.shape[0]
    part = replace(tensor, shape=(width, count), start=tensor.start + tensor.type.byte_count((width, start)))
    return dequantize(b"".join(part.chunks()), tensor.type.name)


def _unlike_experts(checkpoint: Checkpoint, experts: Mapping[int, str], tensor: TensorInfo) -> Iterator[str]:
    width, height = (*tensor.shape, 1)[:2]
    count = min(height, -(-_SAMPLE_WEIGHTS // max(width, 1)))
    for number in (0, len(experts) - 1):
        ours = checkpoint.rows(experts[number], 0, count).ravel().astype(np.float64)
        theirs = _rows(tensor, number * height, count).astype(np.float64)
        if not ours @ theirs >= _LEAST_COSINE * np.linalg.norm(ours) * np.linalg.norm(theirs):
            yield f"the weights of {tensor.name} are unrelated to {experts[number]}"


def _unlike_router(checkpoint: Checkpoint, source: str, tensor: TensorInfo) -> Iterator[str]:
    shape = checkpoint.tensors[source].shape
    if len(shape) != 2 or significant(tensor.shape) != significant(shape[::-1]):
        yield f"{tensor.name} has shape {list(tensor.shape)}, and {source} has {list(shape[::-1])}"
    if tensor.type and not tensor.type.is_quantized:
        ours = checkpoint.rows(source, 0, shape[0]).ravel()
        if not np.allclose(_rows(tensor, 0, shape[0]), ours, rtol=_ROUTER_TOLERANCE, atol=1e-7):
            yield f"{tensor.name} differs from {source}, as in another release or fine-tune"
