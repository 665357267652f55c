"""All the slots of a model: those that its declaration yields, and what the loader adds for every architecture."""

from collections.abc import Iterable, Iterator
from typing import Literal

from ..globs import matches
from .requirements import require_consistency
from .slot import RARE, TOLERATED, Slot
from .storage import ANY_FLOAT, ANY_TYPE, F32_ONLY, Types
from .view import ModelView

Part = Literal["trunk", "mtp", "shared"]

# The loader reads these itself, whether or not it drafts.
CACHE_SCALES = ("attn_k.k_scale", "attn_v.v_scale")
_OWN_HEAD = "nextn.shared_head_head.weight"
_STAND_INS = {
    "token_embd.weight": ("nextn.embed_tokens.weight",),
    "output_norm.weight": ("nextn.shared_head_norm.weight", "layer_output_norm.weight"),
    "output.weight": (_OWN_HEAD,),
}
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
        yield from unseen(block.tensor(name, 1, need=RARE) for name in CACHE_SCALES)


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


def has_trunk(model: ModelView) -> bool:
    return model.main_block_count > 0 and "trunk" not in absent_parts(model)


def is_read(model: ModelView, slot: Slot) -> bool:
    """Whether any graph, or the loader itself, looks at the tensor's numbers."""
    mtp, unread = model.architecture.mtp, model.architecture.unread
    if slot.local_name in CACHE_SCALES:
        return True
    never_drafted = slot.mtp and mtp is not None and not mtp.drafts
    is_idle = never_drafted or not slot.loaded or slot.need is TOLERATED or slot.takes is ANY_TYPE
    return not (is_idle or (unread and matches(slot.name, unread)) or _has_stand_in(model, slot))


def _has_stand_in(model: ModelView, slot: Slot) -> bool:
    """Without main blocks, the model's ends serve only an MTP block that lacks its own."""
    if slot.name not in _STAND_INS or has_trunk(model):
        return False
    block = model.block(model.main_block_count)
    is_head = slot.name == "token_embd.weight" and not (model.has("output.weight") or block.has(_OWN_HEAD))
    return not is_head and any(block.has(name) for name in _STAND_INS[slot.name])


def types_taken(model: ModelView, slot: Slot) -> Types:
    return slot.effective_types if is_read(model, slot) else ANY_TYPE


def part_of(slot: Slot) -> Part:
    if slot.mtp:
        return "mtp"
    return "shared" if slot.block is None else "trunk"


def repeated_scales(model: ModelView, weights: Iterable[Slot], index: int) -> Iterator[Slot]:
    """The scales that block `index` may have of its own, where it reuses the `weights` of an earlier block."""
    for weight in weights:
        for scale in _scales(model, weight):
            yield model.block(index).tensor(scale.local_name, *scale.shape, need=scale.need, takes=scale.takes)


def _scales(model: ModelView, weight: Slot) -> Iterator[Slot]:
    stem = weight.scaled_as
    if stem is None and weight.local_name in _SCALED:
        stem = weight.name.removesuffix(".weight")
    if not stem or not weight.loaded or not model.has(weight.name):
        return
    # The scales of experts are looked up, and any other is a factor.
    count, takes = (model.experts, ANY_FLOAT) if stem.endswith("_exps") else (1, F32_ONLY)
    scale = Slot(f"{stem}.scale", (count,), RARE, weight.block, weight.mtp, takes=takes)
    yield scale if is_read(model, weight) else scale.but(takes=ANY_TYPE)
    if not stem.endswith("ffn_gate_up_exps"):
        yield scale.but(name=f"{stem}.input_scale", takes=ANY_TYPE)
