"""Dense models that stay close to Llama: Arcee, SmolLM3, Seed-OSS, Pangu, Apertus, CogVLM and Talkie."""

from collections.abc import Iterator

from .. import OPTIONAL, RARE, REQUIRED, Block, ModelView, Slot, Use, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import cycled, f32_array

_KEYS = (k.RMS_EPSILON, k.FULL_ROPE)


@architecture("arcee", keys=_KEYS)
def arcee(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    yield b.rope_frequencies(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block)
        yield from b.ffn(block)


# The converter writes the pattern. The loader does not read it, and leaves RoPE out of every fourth block.
_UNREAD_ROPE_PATTERN = k.ROPE_PATTERN.optional(
    lambda model: tuple(int(index % 4 != 3) for index in range(model.main_block_count)), use=Use.ALL_KEYS, unread=True
)


@architecture(
    "smollm3", keys=[*_KEYS, _UNREAD_ROPE_PATTERN], variants=[v.MINIMAL.but({k.BLOCK_COUNT: 4}, name="default-pattern")]
)
def smollm3(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block)
        yield from b.gated_ffn(block)


@architecture("seed_oss", keys=_KEYS)
def seed_oss(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "post_attention_norm")
        yield from b.attention(block, kv_length=block.key_length, qkv_bias=OPTIONAL)
        yield from b.gated_ffn(block)


@architecture("pangu-embedded", keys=_KEYS, variants=[v.LONGROPE], tokenizer="spm")
def pangu_embedded(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.rope_factors(block)
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block, qkv_bias=OPTIONAL, output_bias=REQUIRED)
        yield from b.gated_ffn(block)


# Each key, with its sample in the variant that has scalars.
XIELU = {
    f32_array(f"xielu.{name}", cycled(*samples, main=True), length="main blocks", prefixed=False): samples[0]
    for name, samples in (
        ("alpha_n", (0.75, 0.875)),
        ("alpha_p", (0.625, 0.25)),
        ("beta", (0.5, 0.375)),
        ("eps", (-1e-6, -2e-6)),
    )
}


@architecture(
    "apertus",
    keys=[*_KEYS, *XIELU],
    variants=[v.LONGROPE, Variant("scalar-xielu").but({**XIELU})],
    unread=("*_norm.bias",),
)
def apertus(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=REQUIRED)
    for block in model.blocks:
        yield from b.rope_factors(block)
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block, kv_length=block.value_length)
        yield block.bias("attn_output", block.embd, need=RARE)
        yield from b.qk_norms(block, bias=RARE)
        yield from b.ffn(block)


# The graph cuts the fused projection at multiples of the embedding length. Other heads run, but read the wrong rows.
_OTHER_HEADS = [key.but(use=Use.ALL_KEYS) for key in (k.KEY_LENGTH, k.VALUE_LENGTH, k.HEAD_COUNT_KV)]


def _cogvlm_weights(block: Block, attention: str, ffn: str) -> Iterator[Slot]:
    embd, width = block.embd, block.heads * block.key_length
    yield block.weight(f"{attention}_qkv", embd, 3 * width)
    yield block.weight(f"{attention}_output", width, embd)
    yield block.weight(f"{ffn}_gate", embd, block.ff)
    yield block.weight(f"{ffn}_up", embd, block.ff)
    yield block.weight(f"{ffn}_down", block.ff, embd)


@architecture("cogvlm", keys=[*_KEYS, *_OTHER_HEADS], tokenizer="spm")
def cogvlm(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    yield b.rope_frequencies(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        # Image tokens have weights of their own.
        yield from _cogvlm_weights(block, "attn", "ffn")
        yield from (slot.but(only_for="images") for slot in _cogvlm_weights(block, "vis_attn", "vis"))


@architecture("talkie", keys=[*_KEYS, k.LOGIT_SCALE.mandatory()])
def talkie(model: ModelView) -> Iterator[Slot]:
    yield model.weight("token_embd", model.embd, model.vocab)
    yield from b.output_head(model, need=REQUIRED)
    for block in model.blocks:
        yield from b.attention(block, kv_length=block.value_length)
        yield block.weight("attn_q_norm", 1, block.heads)
        yield from b.gated_ffn(block)
        yield block.weight("layer_output_scale", 1)
