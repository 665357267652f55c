"""GLM 4."""

from collections.abc import Iterator

from .. import OPTIONAL, UNUSED_MTP, Block, ModelView, Slot, architecture
from .. import blocks as b
from .. import keys as k


def _block(block: Block) -> Iterator[Slot]:
    yield from b.norms(block, *b.SANDWICH_NORMS)
    yield from b.attention(block, qkv_bias=OPTIONAL)
    yield from b.fused_gate_ffn(block)
    yield from b.nextn(block)


@architecture("glm4", keys=[k.RMS_EPSILON, *k.OPTIONAL_MROPE], mtp=UNUSED_MTP)
def glm4(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.all_blocks:
        yield from b.skipping_mtp(_block(block))
