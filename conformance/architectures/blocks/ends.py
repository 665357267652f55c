"""What comes before the first block and after the last."""

from collections.abc import Iterator

from .. import keys
from ..slot import OPTIONAL, REQUIRED, Need, Slot
from ..storage import F32_ONLY
from ..view import ModelView
from .layers import linear, norms


def position_table(model: ModelView, width: int | None = None, *, need: Need = REQUIRED) -> Slot:
    """Learned positions, which converters keep in F32."""
    width = model.embd if width is None else width
    return model.weight("position_embd", width, model[keys.CONTEXT_LENGTH], need=need, full_precision=True)


def token_type_table(model: ModelView, width: int, count: int, *, need: Need = REQUIRED) -> Slot:
    """An embedding for each type of token. The graph adds a row as it is stored."""
    return model.weight("token_types", width, count, need=need, full_precision=True, takes=F32_ONLY)


def output_head(model: ModelView, *, need: Need = OPTIONAL, bias: Need | None = None) -> Iterator[Slot]:
    """An optional head is tied to the token embedding when absent."""
    return linear(model, "output", model.embd, model.vocab, need=need, bias=bias)


def embeddings(
    model: ModelView,
    *,
    output: Need | None = OPTIONAL,
    norm_bias: Need | None = None,
    output_bias: Need | None = None,
) -> Iterator[Slot]:
    """The token embedding, the final norm and the output head; `output=None` if it is always tied."""
    yield model.weight("token_embd", model.embd, model.vocab)
    yield from norms(model, "output_norm", bias=norm_bias)
    if output is not None:
        yield from output_head(model, need=output, bias=output_bias)
