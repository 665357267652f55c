"""Single layers."""

from collections.abc import Iterable, Iterator
from typing import Unpack

from ..slot import Need, Slot, SlotDetails
from ..storage import ANY_TYPE, F32_ONLY, Types
from ..view import Namespace


def linear(
    owner: Namespace, name: str, inputs: int, outputs: int, *, bias: Need | None = None, **details: Unpack[SlotDetails]
) -> Iterator[Slot]:
    yield owner.weight(name, inputs, outputs, **details)
    if bias is not None:
        yield owner.bias(name, outputs, need=bias, only_for=details.get("only_for"))


def convolution(owner: Namespace, name: str, *shape: int, takes: Types = F32_ONLY) -> Slot:
    """A convolution's kernel, which stays F32. The operation for a short causal one takes nothing else."""
    return owner.weight(name, *shape, full_precision=True, takes=takes)


def norms(
    owner: Namespace, *names: str, size: int | None = None, bias: Need | None = None, need: Need = Need.REQUIRED
) -> Iterator[Slot]:
    """Norms over the embedding, or over `size` elements."""
    size = owner.embd if size is None else size
    for name in names:
        yield owner.weight(name, size, need=need)
        if bias is not None:
            yield owner.bias(name, size, need=bias)


def with_need(need: Need, slots: Iterable[Slot]) -> Iterator[Slot]:
    """The same slots, none of them needed more than `need`."""
    return (slot.but(need=max(slot.need, need)) for slot in slots)


def unread(slots: Iterable[Slot]) -> Iterator[Slot]:
    """The same slots, where no graph reads them."""
    return (slot.but(takes=ANY_TYPE) for slot in slots)


def with_unread_biases(slots: Iterable[Slot]) -> Iterator[Slot]:
    """The same slots, for a graph that adds none of their biases."""
    return (slot.but(takes=ANY_TYPE) if slot.name.endswith(".bias") else slot for slot in slots)


SANDWICH_NORMS = ("attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm")
