"""T5, and its encoder alone."""

from collections.abc import Iterator
from typing import Any

from .. import EMBEDDER, OPTIONAL, RARE, UNCHECKED, Key, ModelView, Namespace, Run, Slot, Use, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import MAX_BLOCKS, sized, u32

_NEEDS_SHALLOW_DECODER = "the cache has only as many blocks as the encoder"

_NEEDS_WHOLE_OUTPUT = "the encoder's output is cut to this length, and the decoder reads all of it"

BUCKETS = u32("attention.relative_buckets_count", 12)
DECODER_BLOCK_COUNT = u32("decoder_block_count", 1, lambda model: model.main_block_count)
DECODER_START = u32("decoder_start_token_id", 7, 0xFFFFFFFF)
# T5 does not scale its scores. With longer heads, those of a tiny model are so large that they magnify all rounding.
_SHORT_HEADS = tuple(key.but(sample=sized(6, 12)) for key in (k.KEY_LENGTH, k.VALUE_LENGTH))
# The queries are sized by the KV heads.
_KEYS: tuple[Key[Any], ...] = (k.RMS_EPSILON, BUCKETS, *_SHORT_HEADS, k.HEAD_COUNT_KV.pinned(), k.LATE_CHARSMAP)

# The decoder's weights take the scales that a `blk.N` of the same index would have.
SCALED_AS = {"attn_o": "attn_output"} | {
    name: name for name in ("attn_q", "attn_k", "attn_v", "ffn_gate", "ffn_up", "ffn_down")
}


def _attention(owner: Namespace, name: str) -> Iterator[Slot]:
    keys, values = owner.kv_heads * owner.key_length, owner.kv_heads * owner.value_length
    yield from b.norms(owner, f"{name}_norm")
    yield owner.weight(f"{name}_q", owner.embd, keys)
    yield owner.weight(f"{name}_k", owner.embd, keys)
    yield owner.weight(f"{name}_v", owner.embd, values)
    yield owner.weight(f"{name}_o", values, owner.embd)


def _block(owner: Namespace, index: int) -> Iterator[Slot]:
    yield from _attention(owner, "attn")
    # A block without position biases uses those of block 0.
    yield owner.weight("attn_rel_b", owner.heads, owner.model[BUCKETS], need=RARE if index else UNCHECKED)
    yield from b.norms(owner, "ffn_norm")
    yield owner.weight("ffn_gate", owner.embd, owner.ff, need=OPTIONAL)
    yield owner.weight("ffn_up", owner.embd, owner.ff)
    yield owner.weight("ffn_down", owner.ff, owner.embd)


@architecture(
    "t5encoder",
    keys=_KEYS,
    variants=v.CHARSMAP_APART,
    tokenizer="unigram",
    run=EMBEDDER,
    unread=("output.*",),
    rotates=b.never,
)
def t5encoder(model: ModelView) -> Iterator[Slot]:
    yield model.weight("token_embd", model.embd, model.vocab)
    yield from b.norms(model, "enc.output_norm")
    yield from b.output_head(model)
    for index in range(model.main_block_count):
        yield from _block(model.block(index, "enc.blk"), index)


@architecture(
    "t5",
    keys=[*_KEYS, k.CHARSMAP, DECODER_BLOCK_COUNT, DECODER_START, k.EMBEDDING_LENGTH_OUT.but(use=Use.NAMED)],
    variants=[
        Variant("deep-decoder", {DECODER_BLOCK_COUNT: 3}, cannot_run=_NEEDS_SHALLOW_DECODER),
        Variant(
            "output-length",
            {k.EMBEDDING_LENGTH_OUT: 40},
            cannot_run=_NEEDS_WHOLE_OUTPUT,
        ),
    ],
    tokenizer="unigram",
    run=Run(process="encode-decode"),
    getters={"decoder_start_token": lambda model: (model[DECODER_START] + 2**31) % 2**32 - 2**31},
    unread=("*.ffn_*.scale",),
    rotates=b.never,
)
def t5(model: ModelView) -> Iterator[Slot]:
    count = model[DECODER_BLOCK_COUNT]
    model.require(count <= MAX_BLOCKS, DECODER_BLOCK_COUNT, f"at most {MAX_BLOCKS}")
    model.lacks_graph(count > model.block_count, DECODER_BLOCK_COUNT, _NEEDS_SHALLOW_DECODER)
    model.lacks_graph(model.embd_out != model.embd, k.EMBEDDING_LENGTH_OUT, _NEEDS_WHOLE_OUTPUT)
    start = model[DECODER_START]
    model.assume(
        start < model.vocab or start == DECODER_START.default, DECODER_START, f"a token id below {model.vocab}"
    )
    yield from t5encoder(model)
    yield from b.norms(model, "dec.output_norm")
    for index in range(count):
        block = model.block(index, "dec.blk")
        for slot in _block(block, index):
            stem = SCALED_AS.get(slot.name.split(".")[-2])
            yield slot.but(scaled_as=f"blk.{index}.{stem}") if stem and index < model.block_count else slot
        yield from _attention(block, "cross_attn")
        if block.chooses("cross-bias", "cross_attn_rel_b.weight"):
            yield block.weight("cross_attn_rel_b", block.heads, model[BUCKETS], loaded=False)
