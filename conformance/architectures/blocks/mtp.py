"""What makes a block an MTP block."""

from collections.abc import Iterable, Iterator

from ..slot import OPTIONAL, Need, Slot
from ..view import Block
from .layers import norms


def nextn(
    block: Block, *, embedding: Need | None = OPTIONAL, head: Need | None = OPTIONAL, head_norm: Need | None = OPTIONAL
) -> Iterator[Slot]:
    """Joins the next token to the hidden state. Yields nothing for a main block."""
    if not block.mtp:
        return
    yield block.weight("nextn.eh_proj", 2 * block.embd, block.embd)
    yield from norms(block, "nextn.enorm", "nextn.hnorm")
    for name, need in (("nextn.embed_tokens", embedding), ("nextn.shared_head_head", head)):
        if need is not None:
            yield block.weight(name, block.embd, block.model.vocab, need=need)
    if head_norm is not None:
        yield from norms(block, "nextn.shared_head_norm", need=head_norm)


_PROJECTIONS = ("attn_q.", "attn_k.", "attn_v.", "attn_qkv.")


def skipping_mtp(slots: Iterable[Slot]) -> Iterator[Slot]:
    """The loader passes over the tensors of MTP blocks, and asks for all of them but the QKV projections."""
    for slot in slots:
        if not slot.mtp:
            yield slot
        elif slot.local_name.startswith(_PROJECTIONS):
            yield slot.but(loaded=False, need=max(slot.need, OPTIONAL))
        else:
            yield slot.but(loaded=False)
