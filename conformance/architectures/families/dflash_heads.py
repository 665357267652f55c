"""The heads that refine a DFlash block: DSpark's Markov head, DFlash 2's selector and LiLiCorr's scorer."""

from collections.abc import Iterator
from typing import Any

from ...container.values import Value, ValueType
from .. import F32_ONLY, OPTIONAL, RARE, REQUIRED, TOLERATED, Key, ModelView, Namespace, Slot, Use, Variant
from .. import blocks as b
from ..key import KeyDetails, f32, sized, u32
from ..storage import only
from .eagle3 import draft_vocabulary


class _TextFlag(Key[bool]):
    """A flag that the graph reads from the text of the metadata, so that no type is refused."""

    def effective(self, model: ModelView, stored: Value | None) -> Any:
        if stored is None or stored.type is ValueType.ARRAY or not model.reads(self):
            return self.default
        return stored.data is True or stored.data == "true"


def _has_markov_head(model: ModelView) -> bool:
    return model.chooses("dspark", "markov_w1.weight")


def _has_selector(model: ModelView) -> bool:
    return model.chooses("dflash2", "selector_hidden.weight")


def _has_scorer(model: ModelView) -> bool:
    return not _has_markov_head(model) and not _has_selector(model) and model.stored(_WIDTH) is not None


BLOCK_SIZE = u32("block_size", 4, 0)
_CONV_KERNEL = u32("conv_kernel_size", 2, 0, use=Use.NAMED)
_CONV_GROUP = u32("conv_group_size", 8, 0, use=Use.NAMED)
_SELECTOR_RANK = u32("selector_rank", sized(10, 32), 0, use=Use.NAMED)
_SELECTOR_TOP_K = u32("selector_top_k", 3, 0, use=Use.NAMED)
SAMPLE_FROM_ANCHOR = _TextFlag("sample_from_anchor", ValueType.BOOL, False, True, when=_has_markov_head)

_SCORER: KeyDetails = {"prefixed": False, "when": _has_scorer}
# Its presence selects the scorer, so 0 is not the same as absent.
_WIDTH = u32("lilicorr.hidden_size", sized(24, 64), None, use=Use.NAMED, prefixed=False)
_CANDIDATES = u32("lilicorr.candidate_topk", 5, **_SCORER)
_HEADS = u32("lilicorr.num_heads", 2, **_SCORER)
_BLOCKS = u32("lilicorr.num_layers", 1, **_SCORER)
_FACTORS = u32("lilicorr.factor_dim", sized(14, 32), **_SCORER)
_FF = u32("lilicorr.mlp_hidden_size", sized(36, 96), **_SCORER)

HEAD_KEYS: tuple[Key[Any], ...] = (
    *(BLOCK_SIZE, _CONV_KERNEL, _CONV_GROUP, _SELECTOR_RANK, _SELECTOR_TOP_K),
    SAMPLE_FROM_ANCHOR,
    *(_WIDTH, _CANDIDATES, _HEADS, _BLOCKS, _FACTORS, _FF),
    f32("lilicorr.vector_eps", 1e-4, **_SCORER),
    f32("lilicorr.logit_scale", 6.0, **_SCORER),
)


def _samples(*keys: Key[Any]) -> dict[Key[Any], Any]:
    return {key: key.sample for key in keys}


HEAD_VARIANTS = (
    Variant("dspark", layouts=("dspark",)),
    Variant("dspark-reduced", layouts=("dspark", "reduced-vocabulary"), tensors=RARE),
    Variant("dflash2", _samples(_CONV_KERNEL, _CONV_GROUP, _SELECTOR_RANK, _SELECTOR_TOP_K), layouts=("dflash2",)),
    Variant("lilicorr", _samples(_WIDTH, _CONV_KERNEL, _CONV_GROUP), tensors=RARE),
    Variant("lilicorr-full-width", {_WIDTH: lambda model: model.embd}),
)


def state_width(model: ModelView) -> int:
    """The scorer runs only on a block that comes with the context's features."""
    return model.embd if _has_scorer(model) else 0


def head(model: ModelView, *, recurrent: bool) -> Iterator[Slot]:
    """`recurrent` if the backbone can feed a Markov head that carries a state."""
    if _has_markov_head(model):
        yield from _markov_head(model, recurrent)
    elif _has_selector(model):
        yield from _selector(model)
        yield from _convolutions(model)
    elif _has_scorer(model):
        yield from _scorer(model)
        yield from _convolutions(model)


def _markov_head(model: ModelView, recurrent: bool) -> Iterator[Slot]:
    rank = model.measure("markov_w1.weight", 0, 32 if model.wide else 10)
    yield model.weight("markov_w1", rank, model.vocab)
    yield model.weight("markov_w2", rank, draft_vocabulary(model))
    yield model.tensor("markov_w2.scale", 1, need=RARE)
    yield from b.linear(model, "conf_proj", model.embd + rank, 1, need=OPTIONAL, bias=OPTIONAL)
    yield model.weight("joint_proj", model.embd + 2 * rank, 3 * rank, need=OPTIONAL if recurrent else TOLERATED)
    yield model.bias("joint_proj", 3 * rank, need=REQUIRED if model.has("joint_proj.weight") else TOLERATED)


def _require_room_for_lattice(model: ModelView, key: Key[int]) -> None:
    """The candidates and the scores of their pairs are packed into one embedding."""
    model.require(model[key] * (model[key] + 1) <= model.embd, key, f"a k with k * (k + 1) at most {model.embd}")


def _selector(model: ModelView) -> Iterator[Slot]:
    for key in (_SELECTOR_RANK, _SELECTOR_TOP_K, BLOCK_SIZE, _CONV_KERNEL, _CONV_GROUP):
        model.require(model[key], key, "above 0")
    _require_room_for_lattice(model, _SELECTOR_TOP_K)
    yield model.weight("selector_hidden", model.embd, model[_SELECTOR_RANK])
    for name in ("selector_predecessor", "selector_successor"):
        yield model.weight(name, model[_SELECTOR_RANK], model.vocab)


def _convolutions(model: ModelView) -> Iterator[Slot]:
    kernel, group = model[_CONV_KERNEL], model[_CONV_GROUP]
    if not kernel or not group:
        return
    model.require(model.embd % group == 0, _CONV_GROUP, f"a divisor of the embedding length, {model.embd}")
    for block in model.blocks:
        for part in ("attn", "ffn"):
            yield block.tensor(f"{part}_conv_base", model.embd, kernel, 2)
            yield block.weight(f"{part}_conv_proj", model.embd, 2 * kernel * (model.embd // group))


def _scaled_linear(owner: Namespace, name: str, inputs: int, outputs: int) -> Iterator[Slot]:
    yield from b.linear(owner, name, inputs, outputs, bias=REQUIRED)
    yield owner.tensor(f"{name}.scale", 1, need=RARE)


def _require_sound_scorer(model: ModelView) -> None:
    for key in (_WIDTH, _CANDIDATES, _HEADS, _BLOCKS, _FACTORS, _FF):
        model.require(model[key], key, "above 0")
    model.require(model[BLOCK_SIZE] >= 2, BLOCK_SIZE, "at least 2")
    model.require(model[_WIDTH] % model[_HEADS] == 0, _HEADS, f"a divisor of the hidden size, {model[_WIDTH]}")
    model.require(model[_BLOCKS] <= model.block_count, _BLOCKS, f"at most block_count, {model.block_count}")
    model.require(not model[_SELECTOR_TOP_K], _SELECTOR_TOP_K, "0, beside a LiLiCorr head")
    _require_room_for_lattice(model, _CANDIDATES)


def _scorer(model: ModelView) -> Iterator[Slot]:
    _require_sound_scorer(model)
    scorer, width = Namespace(model, "lilicorr.", None, mtp=False), model[_WIDTH]
    slots, candidates = model[BLOCK_SIZE] - 1, model[_CANDIDATES]
    if width != model.embd:
        yield from _scaled_linear(scorer, "token_proj", model.embd, width)
    for name in ("pass_hidden_proj", "context_proj"):
        yield from _scaled_linear(scorer, name, model.embd, width)
    yield scorer.weight("slot_embedding", width, slots, full_precision=True, takes=F32_ONLY)
    yield scorer.weight("rank_embedding", width, candidates, full_precision=True, takes=F32_ONLY)
    yield scorer.bias("attention_bias", slots * candidates, slots * candidates, model[_HEADS], takes=only("F32", "F16"))
    yield from b.norms(scorer, "output_norm", "anchor_norm", size=width)
    yield from b.linear(scorer, "factor_input_proj", 3 * width, width, bias=REQUIRED)
    for name in ("out_head", "in_head", "anchor_out_head"):
        yield from b.linear(scorer, name, width, model[_FACTORS], bias=REQUIRED)
    # The scorer's blocks are numbered after the model's, and then comes the network for the five candidate features.
    *blocks, features = (
        Namespace(model, f"blk.{model.block_count + index}.", None, mtp=False) for index in range(model[_BLOCKS] + 1)
    )
    for index, block in enumerate(blocks):
        yield from b.norms(block, "attn_norm", "ffn_norm", size=width)
        yield from b.linear(scorer, f"layers.{index}.attn.in_proj", width, 3 * width, bias=REQUIRED)
        yield from _scaled_linear(block, "attn_output", width, width)
        yield from _scaled_linear(block, "ffn_up", width, model[_FF])
        yield from _scaled_linear(block, "ffn_down", model[_FF], width)
    yield from b.norms(features, "ffn_norm", size=5, bias=REQUIRED)
    yield from b.linear(features, "ffn_up", 5, width, bias=REQUIRED)
    yield from b.linear(features, "ffn_down", width, width, bias=REQUIRED)
