"""BERT, and the encoders that keep its blocks: Nomic's and Jina's."""

import string
from collections.abc import Iterator

from .. import EMBEDDER, OPTIONAL, RARE, REQUIRED, Block, ModelView, Need, Slot, Use, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v

ENCODER_KEYS = (*k.HEADS_FILL_EMBEDDING, k.CAUSAL.but(use=Use.PLAIN), k.POOLING_TYPE.but(use=Use.PLAIN))
_KEYS = (k.NORM_EPSILON, *ENCODER_KEYS, k.TOKEN_TYPE_COUNT.but(use=Use.MINIMAL))


_NORMAL, _UNKNOWN, _CONTROL = 1, 2, 3
_PIECES = ("▁", *string.ascii_lowercase)
# The loader gives a token of this spelling a further attribute in the XLM-RoBERTa architectures.
_MASK_TOKEN = v.MINIMAL.but(
    {
        k.TOKENS: ("<pad>", "</s>", "<unk>", *_PIECES, "<mask>"),
        k.TOKEN_TYPES: (_CONTROL, _CONTROL, _UNKNOWN, *[_NORMAL] * len(_PIECES), _CONTROL),
        k.SCORES: None,
    },
    name="mask-token",
)


def classifier(model: ModelView) -> Iterator[Slot]:
    for name, width in (("cls", model.embd), ("cls.output", k.class_count(model))):
        yield from b.linear(model, name, model.embd, width, need=RARE, bias=RARE, only_for="ranking")


def post_norm_attention(block: Block, *, output_bias: Need = OPTIONAL) -> Iterator[Slot]:
    """All of a BERT block but its feed-forward network."""
    yield from b.square_attention(block, qkv_bias=OPTIONAL, output_bias=output_bias)
    yield from b.norms(block, "attn_output_norm", "layer_output_norm", bias=REQUIRED)


def _embeddings(model: ModelView, *, types: Need = OPTIONAL) -> Iterator[Slot]:
    model.require(model[k.TOKEN_TYPE_COUNT], k.TOKEN_TYPE_COUNT, "above 0")
    yield model.weight("token_embd", model.embd, model.vocab)
    yield b.token_type_table(model, model.embd, model[k.TOKEN_TYPE_COUNT], need=types)
    yield from b.norms(model, "token_embd_norm", bias=REQUIRED)


@architecture(
    "jina-bert-v3",
    keys=[*_KEYS, k.LATE_CHARSMAP],
    variants=[*v.CHARSMAP_APART, _MASK_TOKEN],
    tokenizer="unigram",
    run=EMBEDDER,
)
def jina_bert_v3(model: ModelView) -> Iterator[Slot]:
    yield from _embeddings(model)
    for block in model.blocks:
        yield from post_norm_attention(block)
        yield from b.ffn(block, bias=OPTIONAL)


@architecture("bert", keys=_KEYS, variants=v.ENCODINGS, tokenizer="wordpiece", run=EMBEDDER, rotates=b.never)
def bert(model: ModelView) -> Iterator[Slot]:
    yield from jina_bert_v3(model)
    yield b.position_table(model)
    yield from classifier(model)


@architecture("nomic-bert", keys=_KEYS, tokenizer="wordpiece", run=EMBEDDER, unread=("*.ffn_*.bias",))
def nomic_bert(model: ModelView) -> Iterator[Slot]:
    yield from _embeddings(model)
    for block in model.blocks:
        yield from post_norm_attention(block)
        yield block.weight("ffn_gate", block.embd, block.ff)
        yield from b.ffn(block, bias=RARE)


@architecture(
    "nomic-bert-moe",
    keys=[*_KEYS, k.LATE_CHARSMAP, k.MOE_EVERY_N_LAYERS, *k.EXPERTS],
    variants=[*v.CHARSMAP_APART, _MASK_TOKEN],
    tokenizer="unigram",
    run=EMBEDDER,
)
def nomic_bert_moe(model: ModelView) -> Iterator[Slot]:
    period = model[k.MOE_EVERY_N_LAYERS]
    yield from _embeddings(model)
    for block in model.blocks:
        yield from post_norm_attention(block)
        if period and block.index % period == 1:
            yield from b.router(block)
            yield block.weight("ffn_up_exps", block.embd, block.ff, model.experts)
            yield block.weight("ffn_down_exps", block.ff, block.embd, model.experts)
        else:
            yield from b.ffn(block, bias=OPTIONAL)


_CODE_NORMS = ("*.attn_[qk]_norm.*", "*.attn_norm_2.*")


def _jina_ffn(block: Block) -> Iterator[Slot]:
    """The gate is a tensor of its own, or half of an up projection of twice the width."""
    yield block.weight("ffn_gate", block.embd, block.ff, need=OPTIONAL)
    usual = block.ff if block.has("ffn_gate.weight") else 2 * block.ff
    width = block.measure("ffn_up.weight", 1, usual)
    yield from b.linear(block, "ffn_up", block.embd, width if width in (block.ff, 2 * block.ff) else usual, bias=RARE)
    if block.has("ffn_gate.weight"):
        block.assume(width != 2 * block.ff, k.FEED_FORWARD_LENGTH, "the width of the up projection, beside a gate")
    yield from b.linear(block, "ffn_down", block.ff, block.embd, bias=REQUIRED)


@architecture(
    "jina-bert-v2",
    keys=_KEYS,
    variants=[
        # The key norm is as wide as the embedding, so it needs as many KV heads as heads.
        v.ALL_TENSORS.but({k.HEAD_COUNT_KV: None}),
        Variant("fused-gate", exclude=("*.ffn_gate.weight",)),
        # The layout of jina-embeddings-v2-base-code.
        Variant("code", {k.HEAD_COUNT_KV: None}, include=_CODE_NORMS, exclude=("*.ffn_gate.weight",)),
    ],
    tokenizer="wordpiece",
    run=EMBEDDER,
    rotates=b.never,
)
def jina_bert_v2(model: ModelView) -> Iterator[Slot]:
    yield from _embeddings(model, types=REQUIRED)
    yield from b.linear(model, "cls", model.embd, 1, need=RARE, bias=RARE, only_for="ranking")
    for block in model.blocks:
        yield from post_norm_attention(block, output_bias=REQUIRED)
        yield from b.norms(block, "attn_q_norm", "attn_k_norm", "attn_norm_2", need=RARE, bias=RARE)
        if block.has("attn_k_norm.weight"):
            block.assume(block.kv_heads == block.heads, k.HEAD_COUNT_KV, "head_count, beside a norm of all keys")
        yield from _jina_ffn(block)
