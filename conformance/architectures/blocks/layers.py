"""Single layers."""

from collections.abc import Iterable, Iterator
from typing import Unpack

from ..slot import Need, Slot, SlotDetails
from ..view import Namespace


def linear(
    owner: Namespace, name: str, inputs: int, outputs: int, *, bias: Need | None = None, **details: Unpack[SlotDetails]
) -> Iterator[Slot]:
    yield owner.weight(name, inputs, outputs, **details)
    if bias is not None:
        yield owner.bias(name, outputs, need=bias)


def convolution(owner: Namespace, name: str, *shape: int) -> Slot:
    """A convolution's kernel, which stays F32: its operation takes no quantized type."""
    return owner.weight(name, *shape, full_precision=True)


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


SANDWICH_NORMS = ("attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm")
