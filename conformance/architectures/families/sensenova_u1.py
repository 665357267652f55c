"""SenseNova U1, whose RoPE gives half of each head to time and a quarter each to height and width."""

from collections.abc import Iterator

from .. import REQUIRED, ModelView, Slot, Variant, architecture
from .. import blocks as b
from .. import keys as k
from ..key import f32, sized


@architecture(
    "sensenova_u1",
    keys=[
        k.RMS_EPSILON,
        f32("rope.freq_base_spatial", 70.0),
        # It always has M-RoPE, with sections that no key states.
        k.section_order(),
        # RoPE turns pairs, so a quarter of the default head must be even.
        k.EMBEDDING_LENGTH.but(sample=sized(96, 256)),
    ],
    variants=[Variant("fused-qkv", layouts=("fused-qkv",), cannot_run="the graph's reshape needs contiguous queries")],
)
def sensenova_u1(model: ModelView) -> Iterator[Slot]:
    model.require(model.key_length % 4 == 0, k.KEY_LENGTH, "a multiple of 4")
    b.require_square_heads(model)
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block, qk_norm=REQUIRED)
        yield from b.gated_ffn(block)
