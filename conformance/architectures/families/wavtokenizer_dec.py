"""WavTokenizer's decoder: convolutions that turn audio codes into a spectrum."""

from collections.abc import Iterator

from .. import ANY_FLOAT, REQUIRED, Fill, ModelView, Namespace, Run, Slot, Use, architecture
from .. import blocks as b
from .. import keys as k
from ..key import f32, sized, u32

# The width of a token's embedding. `embedding_length` is that of the output here.
_FEATURES = u32("features_length", sized(28, 96))
_POSNET_LENGTH = u32("posnet.embedding_length", sized(24, 64))
POSNET_BLOCKS = u32("posnet.block_count", 6)
_CONVNEXT_LENGTH = u32("convnext.embedding_length", _POSNET_LENGTH.sample)
CONVNEXT_BLOCKS = u32("convnext.block_count", 2)
GROUP_EPSILON = f32("attention.group_norm_epsilon", 4e-2)
GROUPS = u32("attention.group_norm_groups", 4)

# What each PosNet block holds: its norms, its convolutions, and their number of taps.
_RESIDUAL = (("norm1", "norm2"), ("conv1", "conv2"), 3)
_ATTENTION = (("attn_norm",), ("attn_q", "attn_k", "attn_v", "attn_output"), 1)
_POSNET = (_RESIDUAL, _RESIDUAL, _ATTENTION, _RESIDUAL, _RESIDUAL, (("attn_norm",), (), 0))


def _even_share(model: ModelView) -> int:
    return model[_FEATURES] // model.heads if model.heads else 0


def _convolution(owner: Namespace, name: str, taps: int, inputs: int, outputs: int) -> Iterator[Slot]:
    # The usual fill goes by the taps alone. Over many inputs it would make activations that drown every bias.
    # The keys keep it, since attention would otherwise be nearly even.
    fill = Fill.MATRIX if inputs == 1 or name == "attn_k" else Fill.NEAR_ZERO
    yield b.convolution(owner, name, taps, inputs, outputs, takes=ANY_FLOAT).but(fill=fill)
    yield owner.bias(name, 1, outputs)


def _posnet(model: ModelView, width: int) -> Iterator[Slot]:
    for index, (norms, convolutions, taps) in enumerate(_POSNET[: model[POSNET_BLOCKS]]):
        block = model.block(index, "posnet")
        for name in norms:
            yield block.weight(name, 1, width, fill=Fill.NEAR_ONE)
            yield block.bias(name, 1, width)
        for name in convolutions:
            yield from _convolution(block, name, taps, width, width)


def _convnext(model: ModelView, width: int) -> Iterator[Slot]:
    for index in range(model[CONVNEXT_BLOCKS]):
        block = model.block(index, "convnext")
        yield from _convolution(block, "dw", 7, 1, width)
        yield from b.norms(block, "norm", size=width, bias=REQUIRED)
        # Tiny models keep the pointwise convolutions in F32, though llama-quantize does not.
        yield from b.linear(block, "pw1", width, block.ff, bias=REQUIRED, full_precision=True)
        yield from b.linear(block, "pw2", block.ff, width, bias=REQUIRED, full_precision=True)
        yield block.weight("gamma", width)


@architecture(
    "wavtokenizer-dec",
    keys=[
        *(_FEATURES, _POSNET_LENGTH, POSNET_BLOCKS, _CONVNEXT_LENGTH, CONVNEXT_BLOCKS),
        k.BLOCK_COUNT.but(sample=7),
        k.EMBEDDING_LENGTH_OUT.but(inert=True, meaning=lambda model, _: model.embd or model[_FEATURES]),
        # Large enough to show through the rounding to F16.
        k.NORM_EPSILON.but(sample=0.25),
        GROUP_EPSILON,
        GROUPS,
        k.HEAD_COUNT.but(sample=1),
        k.HEAD_COUNT_KV.but(use=Use.ALL_KEYS),
        k.KEY_LENGTH.optional(_even_share),
        k.VALUE_LENGTH.optional(_even_share),
    ],
    tokenizer="none",
    run=Run(process="encode", gives="embeddings", rounds_to_f16=True),
    getters={"n_embd": lambda model: model[_FEATURES]},
)
def wavtokenizer_dec(model: ModelView) -> Iterator[Slot]:
    b.assume_positive(model, GROUPS)
    width = model[_POSNET_LENGTH]
    for key in (POSNET_BLOCKS, CONVNEXT_BLOCKS):
        model.require(model[key] <= model.block_count, key, f"at most block_count, {model.block_count}")
    model.require(model[POSNET_BLOCKS] <= len(_POSNET), POSNET_BLOCKS, f"at most {len(_POSNET)}")
    model.require(model[_CONVNEXT_LENGTH] == width, _CONVNEXT_LENGTH, f"that of PosNet, {width}")
    yield model.weight("token_embd", model[_FEATURES], model.vocab)
    yield from _convolution(model, "conv1d", 7, model[_FEATURES], width)
    yield from _posnet(model, width)
    yield from b.norms(model, "token_embd_norm", "output_norm", size=width, bias=REQUIRED)
    yield from _convnext(model, width)
    yield from b.linear(model, "output", width, model.embd_out, bias=REQUIRED)
