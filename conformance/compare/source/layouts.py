"""The same weights in the other layouts that llama.cpp loads."""

from collections.abc import Collection

from ...architectures import Fusion
from ...reference.convert.conversion import Conversion
from ...reference.convert.store import are_equal
from ...reference.convert.weights import Weights, fused


def expected_tensors(conversion: Conversion, present: Collection[str]) -> dict[str, Weights]:
    """The planned tensors, fused or split as in a file that has those `present`."""
    expected = {slot.name: weights for slot, weights in conversion.tensors.items()}
    fusions = dict.fromkeys(
        (slot.name.removesuffix(slot.local_name), slot.fusion) for slot in conversion.tensors if slot.fusion
    )
    for prefix, fusion in fusions:
        for ending in ("weight", "bias"):
            whole, *parts = (f"{prefix}{stem}.{ending}" for stem in (fusion.whole, *fusion.parts))
            if whole in present and all(part in expected for part in parts):
                expected[whole] = _fuse(fusion, [expected.pop(part) for part in parts])
            elif fusion.rows and whole in expected and whole not in present and parts[0] in present:
                expected |= zip(parts, _split(fusion, expected.pop(whole)), strict=True)
    _settle_copies(conversion, expected, present)
    return expected


def _fuse(fusion: Fusion, parts: list[Weights]) -> Weights:
    if not fusion.by_head:
        return fused(parts)
    heads = fused([parts[0].transposed(), *parts[1:]])
    return heads.reshaped(heads.height, heads.width)


def _split(fusion: Fusion, whole: Weights) -> list[Weights]:
    rows = whole if len(whole.shape) > 1 else whole.reshaped(whole.width, 1)
    parts = [rows.part(sum(fusion.rows[:index]), count) for index, count in enumerate(fusion.rows)]
    return parts if len(whole.shape) > 1 else [part.reshaped(part.height) for part in parts]


def _settle_copies(conversion: Conversion, expected: dict[str, Weights], present: Collection[str]) -> None:
    """A tied head may be written out, and an MTP block may borrow the main model's embedding and head."""
    if "output.weight" in present:
        expected.setdefault("output.weight", expected["token_embd.weight"])
    for block in conversion.view.all_blocks[conversion.view.main_block_count :]:
        for own, shared in (("embed_tokens", "token_embd.weight"), ("shared_head_head", "output.weight")):
            name, borrowed = f"{block.prefix}nextn.{own}.weight", expected.get(shared, expected["token_embd.weight"])
            if name in present:
                expected.setdefault(name, borrowed)
            elif name in expected and are_equal(expected[name], borrowed):
                del expected[name]
