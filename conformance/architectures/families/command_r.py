"""Command R, Cohere 2, StableLM and Chameleon: models in which each head may have its own norm."""

from collections.abc import Iterator

from .. import OPTIONAL, RARE, REQUIRED, Block, ModelView, Need, Slot, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import flag, sized

# From this size on the loader takes the model for Command R+.
_PLUS_BLOCKS = 64

# Whether Chameleon's norms come after attention and the feed-forward network, and not before.
SWIN_NORM = flag("swin_norm", True, False)


def _head_norms(block: Block, *, need: Need = REQUIRED, bias: Need | None = None) -> Iterator[Slot]:
    for name, heads in (("attn_q_norm", block.heads), ("attn_k_norm", block.kv_heads)):
        yield block.weight(name, block.key_length, heads, need=need)
        if bias is not None:
            yield block.bias(name, block.key_length, heads, need=bias)


def _parallel_block(block: Block) -> Iterator[Slot]:
    yield from b.norms(block, "attn_norm")
    yield from b.square_attention(block)
    yield from b.gated_ffn(block)


@architecture(
    "command-r", keys=[k.NORM_EPSILON, *k.HEADS_FILL_EMBEDDING, k.LOGIT_SCALE], variants=[v.deep("plus", _PLUS_BLOCKS)]
)
def command_r(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=None)
    for block in model.blocks:
        yield from _parallel_block(block)
        if model.main_block_count >= _PLUS_BLOCKS:
            yield from _head_norms(block)


@architecture(
    "cohere2",
    keys=[
        k.NORM_EPSILON,
        *k.HEADS_FILL_EMBEDDING,
        *k.SAME_SLIDING_HEADS,
        k.LOGIT_SCALE.mandatory(),
        k.SLIDING_WINDOW,
        *k.sliding_keys(4),
    ],
    variants=[v.SLIDING_ARRAY, v.MINIMAL.but({k.BLOCK_COUNT: 5, k.ROPE_FREQ_BASE: 100.0}, name="default-pattern")],
    rotates=b.if_sliding,
)
def cohere2(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=None)
    for block in model.blocks:
        yield from _parallel_block(block)


@architecture(
    "stablelm",
    keys=[k.NORM_EPSILON, *k.HEADS_FILL_EMBEDDING],
    variants=[Variant("parallel-residual", include=("*.attn_[qk]_norm.weight",), exclude=("*.ffn_norm.*",))],
)
def stablelm(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=REQUIRED, norm_bias=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", bias=REQUIRED)
        yield from b.square_attention(block, qkv_bias=OPTIONAL)
        yield from _head_norms(block, need=RARE)
        # Without it, attention and the feed-forward network run side by side.
        yield from b.norms(block, "ffn_norm", need=OPTIONAL, bias=OPTIONAL)
        yield from b.gated_ffn(block)


@architecture(
    "chameleon",
    keys=[
        k.RMS_EPSILON,
        *k.SQUARE_HEADS,
        # Narrow, since the vocabulary is large.
        k.EMBEDDING_LENGTH.but(sample=sized(12, 64)),
        k.HEAD_COUNT.but(sample=sized(2, 4)),
        k.HEAD_COUNT_KV.but(sample=sized(1, 2)),
        k.ROPE_DIMENSION_COUNT_SWA.but(sample=4),
        SWIN_NORM,
    ],
    tokenizer="chameleon",
)
def chameleon(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.square_attention(block)
        yield from _head_norms(block, bias=OPTIONAL)
        yield from b.gated_ffn(block)
