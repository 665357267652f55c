"""EmbeddingGemma 1 and 2."""

from collections.abc import Iterator

from .. import EMBEDDER, OPTIONAL, REQUIRED, UNCHECKED, ModelView, Slot, Use, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import sized, u32
from .gemma import gemma3

_KEYS = (
    k.RMS_EPSILON,
    k.SLIDING_WINDOW,
    k.sliding_period(6),
    k.ROPE_FREQ_BASE_SWA,
    k.POOLING_TYPE.but(use=Use.PLAIN),
    # Attention is never causal, whatever the file says.
    k.CAUSAL.but(inert=True),
)
_VARIANTS = (
    v.SLIDING_ARRAY,
    # Enough blocks for the default pattern to have one that does not slide, which the graph needs.
    v.MINIMAL.but({k.BLOCK_COUNT: 7}),
)

# Two dense layers follow the pooling, out to another width and back.
_DENSE_2_IN = u32("dense_2_feat_in", lambda model: model.embd, 0)
_DENSE_2_OUT = u32("dense_2_feat_out", sized(72, 384), 0)
_DENSE_3_IN = u32("dense_3_feat_in", _DENSE_2_OUT.sample, 0)
_DENSE_3_OUT = u32("dense_3_feat_out", lambda model: model.embd, 0)


@architecture(
    "gemma-embedding",
    keys=[*_KEYS, _DENSE_2_IN, _DENSE_2_OUT, _DENSE_3_IN, _DENSE_3_OUT],
    variants=_VARIANTS,
    tokenizer="spm",
    run=EMBEDDER,
    unread=("output.*",),
)
def gemma_embedding(model: ModelView) -> Iterator[Slot]:
    for key in (_DENSE_2_IN, _DENSE_3_OUT):
        model.require(model[key] in (0, model.embd), key, f"the embedding length, {model.embd}")
    yield from gemma3(model)
    if model[_DENSE_2_OUT]:
        is_read_next = model.has("dense_3.weight") and model[_DENSE_3_IN] != model.embd
        yield model.weight("dense_2", model.embd, model[_DENSE_2_OUT], need=UNCHECKED if is_read_next else OPTIONAL)
    if model[_DENSE_3_IN]:
        yield model.weight("dense_3", model[_DENSE_3_IN], model.embd, need=OPTIONAL)


@architecture(
    "gemma-embedding2",
    keys=[*_KEYS, k.EMBEDDING_LENGTH_PER_LAYER, k.EMBEDDING_LENGTH_OUT.but(use=Use.PLAIN)],
    variants=[*_VARIANTS, v.PER_LAYER_HEADS],
    per_block=True,
    tokenizer="gemma4",
    run=EMBEDDER,
)
def gemma_embedding2(model: ModelView) -> Iterator[Slot]:
    b.require_square_sliding_heads(model)
    extra = model[k.EMBEDDING_LENGTH_PER_LAYER]
    yield from b.embeddings(model, output=None)
    yield model.weight("output", model.embd, model.embd_out)
    yield model.weight("per_layer_model_proj", model.embd, extra * model.main_block_count)
    yield model.weight("per_layer_proj_norm", extra)
    for block in model.blocks:
        queries = block.heads * block.key_length
        yield from b.norms(block, *b.SANDWICH_NORMS, "post_norm")
        yield block.weight("attn_q", block.embd, queries)
        yield block.weight("attn_k", block.embd, block.kv_heads * block.key_length)
        yield block.weight("attn_v", block.embd, block.kv_heads * block.value_length)
        yield block.weight("attn_output", queries, block.embd)
        yield from b.qk_norms(block, need=REQUIRED)
        yield from b.gated_ffn(block, model.ff)
        yield block.weight("inp_gate", block.embd, extra)
        yield block.weight("proj", extra, block.embd)
        yield block.weight("layer_output_scale", 1)
