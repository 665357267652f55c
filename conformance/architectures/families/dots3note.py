"""dots3-note: latent attention, sparse in full blocks and of another size in sliding ones."""

from collections.abc import Iterator

from .. import (
    OPTIONAL,
    REQUIRED,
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
from ..key import Form, cycled, sized, u32

_NEEDS_WINDOW = "the graph needs a sliding-window block"

_KV_RANK_SWA = u32("attention.kv_lora_rank_swa", sized(30, 160))
_KEY_LENGTH_MLA_SWA = u32("attention.key_length_mla_swa", sized(22, 80))
_VALUE_LENGTH_MLA_SWA = u32("attention.value_length_mla_swa", sized(10, 32))


def _block(block: Block) -> Iterator[Slot]:
    model, heads = block.model, block[k.HEAD_COUNT]
    yield from b.norms(block, "attn_norm", "ffn_norm")
    if block.mtp or block.sliding:
        yield from b.latent_attention(
            block,
            heads=heads,
            kv_rank=model[_KV_RANK_SWA],
            key_length=model[_KEY_LENGTH_MLA_SWA],
            value_length=model[_VALUE_LENGTH_MLA_SWA],
        )
    else:
        yield from b.latent_attention(block, heads=heads)
    yield block.weight("attn_k_norm", model.rope_length)
    yield block.weight("attn_gate", block.embd, heads)
    if block.mtp:
        yield from b.gated_ffn(block)
        yield from b.nextn(block, head=None)
        return
    if block[k.INDEXER_TYPES]:
        yield from b.indexer(block)
    yield from b.dense_or_routed(block, router_bias=REQUIRED)


@architecture(
    "dots3note",
    keys=[
        k.RMS_EPSILON,
        *k.ROUTED_AND_SHARED_EXPERTS,
        k.LEADING_DENSE_BLOCK_COUNT.mandatory(),
        k.EXPERT_GATING_FUNC,
        *k.MLA,
        _KV_RANK_SWA,
        _KEY_LENGTH_MLA_SWA,
        _VALUE_LENGTH_MLA_SWA,
        k.KEY_LENGTH_SWA.but(sample=sized(38, 176), use=Use.MINIMAL),
        k.VALUE_LENGTH_SWA.but(sample=lambda model: model[_KV_RANK_SWA], use=Use.MINIMAL),
        k.SLIDING_WINDOW,
        k.SLIDING_WINDOW_PATTERN.but(sample=cycled(0, 1)),
        k.ROPE_FREQ_BASE_SWA.mandatory(),
        *k.INDEXER,
        k.INDEXER_TYPES.mandatory(form=Form.PADDED),
    ],
    variants=[
        *v.ENCODINGS,
        v.YARN,
        v.UNIFORM_ARRAYS.but({k.INDEXER_TYPES: 1, k.SLIDING_WINDOW_PATTERN: 0}, cannot_run=_NEEDS_WINDOW),
        Variant("per-layer", {k.HEAD_COUNT: cycled(4, 6)}),
    ],
    mtp=Mtp(trunk_probe=None, drafts=0),
    unread=("output.scale",),
)
def dots3note(model: ModelView) -> Iterator[Slot]:
    pattern = k.SLIDING_WINDOW_PATTERN
    model.lacks_graph(model.blocks and not any(model[pattern]), pattern, _NEEDS_WINDOW)
    yield from b.embeddings(model)
    for block in model.all_blocks:
        for slot in _block(block):
            # The file keeps the MTP block for a graph that does not exist yet.
            yield slot.but(need=max(slot.need, OPTIONAL), loaded=False) if block.mtp else slot
