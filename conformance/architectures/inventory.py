"""All the slots of a model: those that its declaration yields, and what the loader adds for every architecture."""

from collections.abc import Iterable, Iterator
from typing import Literal

from .requirements import require_consistency
from .slot import RARE, Slot
from .view import ModelView

Part = Literal["trunk", "mtp", "shared"]

# Weights that may come with a `.scale` and an `.input_scale`, as in NVFP4 and FP8 models.
_SCALED = frozenset(
    f"{stem}.weight"
    for stem in (
        *("attn_q", "attn_k", "attn_v", "attn_qkv", "attn_gate", "attn_output"),
        *("ffn_gate", "ffn_up", "ffn_down", "ffn_gate_shexp", "ffn_up_shexp", "ffn_down_shexp"),
        *("ffn_gate_exps", "ffn_up_exps", "ffn_down_exps", "ffn_gate_up_exps"),
        *("ssm_in", "ssm_out", "ssm_alpha", "ssm_beta", "nextn.eh_proj", "nextn.shared_head_head", "output"),
    )
)


def slots(model: ModelView) -> Iterator[Slot]:
    """Each slot once, in file order. Lazy, since a declaration may ask about the slots before it."""
    require_consistency(model)
    seen: dict[str, Slot] = {}

    def unseen(candidates: Iterable[Slot]) -> Iterator[Slot]:
        for slot in candidates:
            if seen.setdefault(slot.name, slot) is slot:
                yield slot

    yield from unseen(model.architecture.declaration(model))
    for weight in list(seen.values()):
        yield from unseen(_scales(model, weight))
    for index in model.architecture.cache_blocks(model):
        block = model.block(index)
        yield from unseen(block.tensor(name, 1, need=RARE) for name in ("attn_k.k_scale", "attn_v.v_scale"))


def absent_parts(model: ModelView) -> set[Part]:
    """The parts that the loader does not ask of this file, since it is MTP-only or trunk-only."""
    mtp, absent = model.architecture.mtp, set[Part]()
    if mtp is None or model.main_block_count == model.block_count:
        return absent
    if mtp.trunk_probe and model.main_block_count and not model.block(0).has(mtp.trunk_probe):
        absent.add("trunk")
    if mtp.mtp_probe and not model.block(model.main_block_count).has(mtp.mtp_probe):
        absent.add("mtp")
    return absent


def part_of(slot: Slot) -> Part:
    if slot.mtp:
        return "mtp"
    return "shared" if slot.block is None else "trunk"


def repeated_scales(model: ModelView, weights: Iterable[Slot], index: int) -> Iterator[Slot]:
    """The scales that block `index` may have of its own, where it reuses the `weights` of an earlier block."""
    for weight in weights:
        for scale in _scales(model, weight):
            yield model.block(index).tensor(scale.local_name, *scale.shape, need=scale.need)


def _scales(model: ModelView, weight: Slot) -> Iterator[Slot]:
    stem = weight.scaled_as
    if stem is None and weight.local_name in _SCALED:
        stem = weight.name.removesuffix(".weight")
    if not stem or not weight.loaded or not model.has(weight.name):
        return
    count = model.experts if stem.endswith("_exps") else 1
    for suffix in ("scale",) if stem.endswith("ffn_gate_up_exps") else ("scale", "input_scale"):
        yield Slot(f"{stem}.{suffix}", (count,), RARE, weight.block, weight.mtp)
