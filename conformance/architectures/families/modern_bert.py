"""Encoders that norm before attention: ModernBERT, NeoBERT and EuroBERT."""

from collections.abc import Iterator

from .. import EMBEDDER, RARE, REQUIRED, Block, Key, ModelView, Slot, Use, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import Ints, cycled, text
from .bert import ENCODER_KEYS, classifier

# A decision model gives one score for each kind of question.
_QUESTION_KINDS = 3
_ACTIVATIONS = {
    **dict.fromkeys(("gelu_pytorch_tanh", "gelu_new", "gelu_fast", "gelu_accurate", "gelu_python_tanh"), "geglu"),
    **dict.fromkeys(("silu", "swish"), "swiglu"),
    **{name: name for name in ("geglu", "swiglu", "relu", "reglu")},
}

HIDDEN_ACTIVATION: Key[str] = text(
    "hidden_activation", "silu", "gelu", use=Use.ALL_KEYS, meaning=lambda model, name: _ACTIVATIONS.get(name, "gelu")
)


def _encoder_block_count(model: ModelView) -> int:
    """The decision blocks come last."""
    count, head = model.main_block_count, model[k.DECISION_BLOCK_COUNT]
    model.require(not head or head < count, k.DECISION_BLOCK_COUNT, f"below the number of blocks, {count}")
    return count - head


def _head_attends_fully(model: ModelView, pattern: Ints) -> Ints:
    head = range(_encoder_block_count(model), model.main_block_count)
    return tuple(0 if index in head else slides for index, slides in enumerate(pattern))


def _output_length(model: ModelView, stated: int) -> int:
    return _QUESTION_KINDS if model[k.DECISION_BLOCK_COUNT] else stated or model.embd


def _decision_head(model: ModelView, blocks: list[Block]) -> Iterator[Slot]:
    kinds = model[k.TOKEN_TYPE_COUNT]
    model.require(kinds == _QUESTION_KINDS, k.TOKEN_TYPE_COUNT, f"{_QUESTION_KINDS}, one for each kind of question")
    yield b.token_type_table(model, model.embd, kinds)
    yield from b.norms(model, "cls.norm", bias=REQUIRED)
    yield from (slot.but(need=REQUIRED, only_for=None) for slot in classifier(model))
    for block in blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm", bias=REQUIRED)
        yield from b.linear(block, "attn_qkv", block.embd, 3 * block.embd, bias=REQUIRED)
        yield from b.linear(block, "attn_output", block.embd, block.embd, bias=REQUIRED)
        yield from b.ffn(block, block[k.FEED_FORWARD_LENGTH], bias=REQUIRED)


@architecture(
    "modern-bert",
    keys=[
        k.NORM_EPSILON,
        *ENCODER_KEYS,
        *k.SAME_SLIDING_HEADS,
        k.HEAD_COUNT_KV.but(use=Use.ALL_KEYS),
        k.SLIDING_WINDOW.optional(0),
        k.sliding_period(3, dense_first=True).but(when=k.has_window, meaning=_head_attends_fully),
        k.ROPE_FREQ_BASE_SWA.but(when=k.has_window),
        HIDDEN_ACTIVATION,
        k.DECISION_BLOCK_COUNT,
        k.EMBEDDING_LENGTH_OUT.but(meaning=_output_length),
        k.CLASSIFIER_ACTIVATION.optional("gelu"),
        k.CLASSIFIER_POOLING_TYPE.but(
            meaning=lambda model, kind: k.MEAN_POOLING if kind == k.CLASSIFIER_POOLING_TYPE.default else kind
        ),
    ],
    variants=[
        v.MINIMAL.but({k.SLIDING_WINDOW: 5, k.BLOCK_COUNT: 4}, name="default-pattern"),
        Variant(
            "decision",
            {
                k.BLOCK_COUNT: 3,
                k.DECISION_BLOCK_COUNT: 1,
                k.TOKEN_TYPE_COUNT: _QUESTION_KINDS,
                k.FEED_FORWARD_LENGTH: cycled(80, 80, 112),
            },
        ),
    ],
    run=EMBEDDER,
)
def modern_bert(model: ModelView) -> Iterator[Slot]:
    count = _encoder_block_count(model)
    yield from b.embeddings(model, output=None)
    yield from b.norms(model, "token_embd_norm")
    for block in model.blocks[:count]:
        yield from b.norms(block, "attn_norm", need=REQUIRED if block.index else RARE)
        yield block.weight("attn_qkv", block.embd, 3 * block.embd)
        yield block.weight("attn_output", block.embd, block.embd)
        yield from b.norms(block, "ffn_norm")
        yield from b.fused_gate_ffn(block)
    if model[k.DECISION_BLOCK_COUNT]:
        yield from _decision_head(model, model.blocks[count:])
    else:
        yield from (slot for slot in classifier(model) if slot.name != "cls.bias")
        yield model.weight("cls.norm", model.embd, need=RARE, only_for="ranking")


@architecture("neo-bert", keys=[k.RMS_EPSILON, *ENCODER_KEYS], tokenizer="wordpiece", run=EMBEDDER)
def neo_bert(model: ModelView) -> Iterator[Slot]:
    yield model.weight("token_embd", model.embd, model.vocab)
    yield from b.norms(model, "enc.output_norm")
    yield from classifier(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.fused_qkv(block)
        yield block.weight("attn_output", block.embd, block.embd)
        yield from b.fused_gate_ffn(block)


@architecture("eurobert", keys=[k.RMS_EPSILON, *ENCODER_KEYS], run=EMBEDDER)
def eurobert(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=None)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.square_attention(block)
        yield from b.gated_ffn(block)
