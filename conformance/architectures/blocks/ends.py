"""What comes before the first block and after the last."""

from collections.abc import Iterator

from ..slot import OPTIONAL, Need, Slot
from ..view import ModelView
from .layers import linear, norms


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
