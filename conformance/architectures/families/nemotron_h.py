"""Nemotron-H: each main block is one of Mamba 2, attention or feed-forward."""

from collections.abc import Callable, Iterator

from .. import (
    RARE,
    REQUIRED,
    UNCHECKED,
    Block,
    ModelView,
    Mtp,
    Slot,
    Use,
    Variant,
    architecture,
)
from .. import blocks as b
from .. import keys as k
from .. import variants as v


def _by_kind(recurrent: int, attention: int, feed_forward: int, mtp: int) -> Callable[[ModelView], tuple[int, ...]]:
    """A per-layer sample. The main blocks of tiny models take the three kinds in turn."""
    main = (recurrent, attention, feed_forward)
    return lambda model: tuple(mtp if block.mtp else main[block.index % 3] for block in model.all_blocks)


_KEYS = (
    *k.SSM,
    k.BLOCK_COUNT.but(sample=3),
    k.HEAD_COUNT_KV.but(sample=_by_kind(0, 2, 0, 2), use=Use.MINIMAL),
    k.FEED_FORWARD_LENGTH.but(sample=_by_kind(0, 0, 192, 192)),
    k.NORM_EPSILON,
    k.RMS_EPSILON.optional(lambda model: model[k.NORM_EPSILON]),
    k.EXPERT_FEED_FORWARD_LENGTH.optional(0),
    k.EXPERT_SHARED_FEED_FORWARD_LENGTH,
    k.EXPERT_SHARED_COUNT.optional(0),
    k.EXPERT_WEIGHTS_NORM,
    k.EXPERT_WEIGHTS_SCALE,
    k.MOE_LATENT_SIZE,
)
# The sizes without which an MTP block's experts would be empty.
_WIDTHS = {key: key.sample for key in (k.EXPERT_FEED_FORWARD_LENGTH, k.EXPERT_SHARED_FEED_FORWARD_LENGTH)}
_MTP_VARIANTS = (v.MTP, v.MTP_TWO_BLOCKS, v.MTP_MINIMAL, v.MTP_ALL_TENSORS, v.MTP_ONLY, v.TRUNK_ONLY, v.ZERO_MAIN)
_PER_LAYER = Variant(
    "per-layer",
    {
        k.BLOCK_COUNT: 6,
        k.HEAD_COUNT: (4, 4, 4, 4, 3, 4),
        k.HEAD_COUNT_KV: (0, 2, 0, 0, 1, 0),
        k.FEED_FORWARD_LENGTH: (0, 0, 84, 0, 0, 112),
    },
)
_PER_LAYER_EXPERTS = _PER_LAYER.but(
    {k.EXPERT_FEED_FORWARD_LENGTH: (0, 0, 20, 0, 0, 24), k.EXPERT_USED_COUNT: (0, 0, 3, 0, 0, 2)}
)


def _experts(block: Block, count: int, dense_width: int) -> Iterator[Slot]:
    """Ungated experts, which may work in a latent space, beside a shared one."""
    model, width = block.model, block.expert_ff
    if not width:
        used = block[k.EXPERT_USED_COUNT]
        model.require(used, k.EXPERT_USED_COUNT, f"above 0 in block {block.index}, which has no expert width")
        width = dense_width // used
    latent = model[k.MOE_LATENT_SIZE] or block.embd
    projections = RARE if latent == block.embd else UNCHECKED
    yield b.router_weight(block, block.embd, count)
    yield block.bias("exp_probs_b", count)
    yield block.weight("ffn_latent_down", block.embd, latent, need=projections)
    yield block.weight("ffn_latent_up", latent, block.embd, need=projections)
    yield block.weight("ffn_up_exps", latent, width, count)
    yield block.weight("ffn_down_exps", width, latent, count)
    yield from b.ffn(block, model[k.EXPERT_SHARED_FEED_FORWARD_LENGTH], suffix="_shexp")


def _expert_count(block: Block) -> int:
    """A main block has as many experts as its router has rows, which may be fewer than the key says."""
    model, router = block.model, "ffn_gate_inp.weight"
    count = block.measure(router, 1, model.experts - block.chooses("fewer-experts", router))
    experts = f"the {count} experts of block {block.index}"
    model.require(count <= model.experts, k.EXPERT_COUNT, f"at least {experts}")
    model.require(block[k.EXPERT_USED_COUNT] <= count, k.EXPERT_USED_COUNT, f"at most {experts}")
    return count


@architecture(
    "nemotron_h",
    keys=_KEYS,
    # An MTP block always has experts.
    variants=[v.MOE, _PER_LAYER, *(each.but({**v.MOE.values, **_WIDTHS}) for each in _MTP_VARIANTS)],
    per_block=True,
    mtp=Mtp(drafts=0),
    rotates=b.never,
    per_block_experts=True,
)
@architecture(
    "nemotron_h_moe",
    keys=[*_KEYS, *k.EXPERTS, k.EXPERT_SHARED_FEED_FORWARD_LENGTH.but(use=Use.MINIMAL)],
    variants=[_PER_LAYER_EXPERTS, v.MTP_MINIMAL.but(_WIDTHS)],
    per_block=True,
    mtp=Mtp(),
    rotates=b.never,
    per_block_experts=True,
)
def nemotron_h(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.all_blocks:
        yield from b.norms(block, "attn_norm")
        if block.mtp:
            yield from b.attention(block, output_bias=RARE)
            yield from b.norms(block, "post_attention_norm")
            yield from _experts(block, model.experts, model.ff)
            yield from b.nextn(block, embedding=None, head=None, head_norm=REQUIRED)
        elif block.ff and model.experts:
            yield from _experts(block, _expert_count(block), block.ff)
        elif block.ff:
            yield from b.ffn(block, bias=RARE)
        elif block.kv_heads:
            yield from b.attention(block, output_bias=RARE)
        else:
            yield from b.mamba2_mixer(block, conv_bias=UNCHECKED)
