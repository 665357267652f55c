"""What makes a block an MTP block."""

from collections.abc import Iterator

from ..shape import Block
from ..slot import OPTIONAL, Need, Slot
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
