"""The same weights in the other layouts that llama.cpp loads."""

from collections.abc import Collection, Mapping

import numpy as np

from ...architectures import Fusion, ModelView
from ...architectures import keys as k
from ...container import TensorInfo
from ...reference.convert.store import are_equal
from ...reference.convert.weights import Weights, fused
from ...reference.floats import Floats
from .original import Original


def expected_tensors(source: Original, present: Mapping[str, TensorInfo]) -> dict[str, Weights]:
    """The source's tensors, fused or split as in a file that has those `present`."""
    expected = dict(source.tensors)
    fusions = dict.fromkeys(
        (slot.name.removesuffix(slot.local_name), slot.fusion) for slot in source.slots.values() if slot.fusion
    )
    for prefix, fusion in fusions:
        for ending in ("weight", "bias"):
            whole, *parts = (f"{prefix}{stem}.{ending}" for stem in (fusion.whole, *fusion.parts))
            if whole in present and all(part in expected for part in parts):
                expected[whole] = _fuse(fusion, [expected.pop(part) for part in parts])
            elif whole in expected and whole not in present and parts[0] in present:
                shapes = [present[part].shape[::-1] for part in parts if part in present]
                if pieces := _split(fusion, expected[whole], shapes):
                    del expected[whole]
                    expected |= zip(parts, pieces, strict=True)
    if source.view.architecture.name == "qwen3next":
        _interleave_delta_net(source.view, expected, present)
    for name, slot in source.slots.items():
        if slot.any_shape and name in expected and name in present and slot.fits(present[name].shape):
            expected[name] = _in_shape(expected[name], present[name].shape[::-1] or (1,))
    _settle_copies(source, expected, present)
    return expected


def _interleave_delta_net(view: ModelView, expected: dict[str, Weights], present: Collection[str]) -> None:
    """Qwen3-Next's first files have one projection: each key head's query, key, values and gates in turn."""
    heads, size, inner = view[k.SSM_GROUP_COUNT], view[k.SSM_STATE_SIZE], view[k.SSM_INNER_SIZE]
    for block in view.all_blocks:
        whole, *parts = (f"{block.prefix}{stem}.weight" for stem in ("ssm_in", "attn_qkv", "attn_gate"))
        if whole in present and parts[0] not in present and all(part in expected for part in parts):
            rows = fused([expected.pop(part) for part in parts])
            runs = np.split(np.arange(rows.height), np.cumsum([heads * size, heads * size, inner]))
            expected[whole] = rows.picked(np.hstack([run.reshape(heads, -1) for run in runs]).ravel())


def _in_shape(weights: Weights, shape: tuple[int, ...]) -> Weights:
    """For tensors of which the loader only counts the elements. Rows are read as they are needed."""

    def rows(start: int, stop: int) -> Floats:
        first, skipped = divmod(start * shape[-1], weights.width)
        flat = weights.rows(first, -(-stop * shape[-1] // weights.width)).ravel()
        return flat[skipped : skipped + (stop - start) * shape[-1]].reshape(-1, shape[-1])

    return weights if shape == weights.shape else Weights(shape, rows)


def _fuse(fusion: Fusion, parts: list[Weights]) -> Weights:
    if not fusion.by_head:
        return fused(parts)
    heads = fused([parts[0].transposed(), *parts[1:]])
    return heads.reshaped(heads.height, heads.width)


def _split(fusion: Fusion, whole: Weights, shapes: list[tuple[int, ...]]) -> list[Weights]:
    """Where the fusion does not say how to cut, the `shapes` of the file's parts do. Empty if they do not add up."""
    is_vector = len(whole.shape) == 1
    rows = whole.reshaped(whole.width, 1) if is_vector else whole
    if not fusion.rows and (len(shapes) != len(fusion.parts) or not all(shapes) or not all(map(all, shapes))):
        return []
    counts = list(fusion.rows or ((1, *shape)[-1 if is_vector else -2] for shape in shapes))
    if fusion.by_head:
        counts[0] = shapes[0][-1]
        if rows.height % sum(counts):
            return []
        rows = rows.reshaped(rows.height // sum(counts), sum(counts), rows.width)
    if sum(counts) != rows.shape[-2]:
        return []
    parts = [rows.part(sum(counts[:index]), count) for index, count in enumerate(counts)]
    if fusion.by_head:
        parts[0] = parts[0].transposed()
    return [part.reshaped(part.height) for part in parts] if is_vector else parts


def _settle_copies(source: Original, expected: dict[str, Weights], present: Collection[str]) -> None:
    """A tied head may be written out, and an MTP block may borrow the main model's embedding and head."""
    if (embedding := expected.get("token_embd.weight")) is None:
        return
    copies = {"output.weight": embedding}
    for block in source.view.all_blocks[source.view.main_block_count :] if source.slots else ():
        copies[f"{block.prefix}nextn.embed_tokens.weight"] = embedding
        copies[f"{block.prefix}nextn.shared_head_head.weight"] = expected.get("output.weight", embedding)
    for name, borrowed in copies.items():
        if name in present:
            expected.setdefault(name, borrowed)
        elif name in expected and expected[name].shape == borrowed.shape and are_equal(expected[name], borrowed):
            del expected[name]
