"""Llama."""

from collections.abc import Iterator

from .. import (
    RARE,
    ModelView,
    Slot,
    Variant,
    architecture,
)
from .. import blocks as b
from .. import keys as k
from .. import variants as v

# Keys that mean the same in every architecture are covered once, here.
_OLD_SPELLINGS = Variant(
    "old-spellings",
    {k.ROPE_SCALE_LINEAR: 2.5, **{key: 20 + index for index, key in enumerate(k.OLD_SPECIAL_IDS.values())}},
)
_PRECISION = Variant("precision", {key: key.sample for key in (k.TENSOR_EXTRA_NAME, k.TENSOR_EXTRA_PREC_A4)})
_TOKENIZERS = (
    Variant("wordpiece", tokenizer="wordpiece"),
    Variant("unigram", tokenizer="unigram"),
    Variant("rwkv-tokenizer", tokenizer="rwkv"),
    Variant("gemma4-tokenizer", tokenizer="gemma4"),
    Variant("plamo2-tokenizer", tokenizer="plamo2"),
    Variant("plamo3-tokenizer", tokenizer="plamo3"),
    Variant("no-tokenizer", tokenizer="none"),
    Variant("untyped-tokens", {k.TOKEN_TYPES: None}, tokenizer="bpe"),
)


@architecture(
    "llama",
    keys=[k.RMS_EPSILON, k.STATED_VOCAB_SIZE, k.FULL_ROPE, *k.UNREAD_YARN_RAMP],
    variants=[
        *v.ENCODINGS,
        *_TOKENIZERS,
        v.MOE,
        v.YARN,
        v.YARN_RAMP,
        v.LONGROPE,
        v.LONGROPE_SHORT,
        v.HADAMARD,
        _OLD_SPELLINGS,
        _PRECISION,
    ],
    tokenizer="spm",
)
def llama(model: ModelView) -> Iterator[Slot]:
    b.require_full_rope(model)
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.rope_factors(block)
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block, output_bias=RARE)
        yield from b.dense_or_experts(block)
