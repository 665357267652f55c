"""GLM 4."""

from collections.abc import Iterable, Iterator

from .. import OPTIONAL, Block, Mtp, Shape, Slot, Use, architecture
from .. import blocks as b
from .. import keys as k
from .gemma import SANDWICH_NORMS

OPTIONAL_SECTIONS = k.ROPE_SECTIONS.optional(0, use=Use.ALL_KEYS)
# The file must have its MTP blocks, though no graph uses them.
UNUSED_MTP = Mtp(trunk_probe=None, mtp_probe=None, drafts=0)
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


def _block(block: Block) -> Iterator[Slot]:
    yield from b.norms(block, *SANDWICH_NORMS)
    yield from b.attention(block, qkv_bias=OPTIONAL)
    yield block.weight("ffn_up", block.embd, 2 * block.ff)
    yield block.weight("ffn_down", block.ff, block.embd)
    yield from b.nextn(block)


@architecture("glm4", keys=[k.RMS_EPSILON, *k.OPTIONAL_MROPE], mtp=UNUSED_MTP)
def glm4(model: Shape) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.all_blocks:
        yield from skipping_mtp(_block(block))
