"""SenseNova U1, whose RoPE gives half of each head to time and a quarter each to height and width."""

from collections.abc import Iterator

from .. import REQUIRED, ModelView, Slot, Variant, architecture
from .. import blocks as b
from .. import keys as k
from ..key import f32, sized

_SPATIAL_BASE = f32("rope.freq_base_spatial", 70.0)
_NEEDS_SEPARATE = "the graph's reshape needs contiguous queries"


@architecture(
    "sensenova_u1",
    keys=[
        k.RMS_EPSILON,
        _SPATIAL_BASE,
        # It always has M-RoPE, with sections that no key states.
        k.section_order(),
        # RoPE turns pairs, so a quarter of the default head must be even.
        k.EMBEDDING_LENGTH.but(sample=sized(96, 256)),
    ],
    variants=[Variant("fused-qkv", layouts=("fused-qkv",), cannot_run=_NEEDS_SEPARATE)],
    rotates=b.by_own_length,
)
def sensenova_u1(model: ModelView) -> Iterator[Slot]:
    model.require(model.key_length % 4 == 0, k.KEY_LENGTH, "a multiple of 4")
    b.require_square_heads(model)
    b.assume_positive(model, k.ROPE_FREQ_BASE, _SPATIAL_BASE)
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block, qk_norm=REQUIRED)
        b.lacks_fused_qkv(block, _NEEDS_SEPARATE)
        yield from b.gated_ffn(block)
