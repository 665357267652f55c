"""Metis 1.6: Mamba-2 and attention blocks that run in several passes, with a memory across depth."""

from collections.abc import Iterator

from .. import ANY_TYPE, F32_ONLY, REQUIRED, Block, ModelView, Slot, Variant, architecture
from .. import blocks as b
from .. import keys as k
from ..key import cycled, f32, sized, u32, zero_means

PASSES = u32("metis.pass_count", 3)
_MEMORY = u32("metis.memory_length", sized(22, 96))
ROUTE_LENGTH = u32("metis.route_length", sized(14, 32))
_PASS_RANK = u32("attention.pass_lora_rank", sized(5, 32))
CONTINUATION_LIMIT = f32("metis.continuation_logit_limit", 8.0)
SSM_EPSILON = f32("ssm.norm_epsilon", 4e-2, meaning=zero_means(lambda model: model[k.RMS_EPSILON]))


def _stored_blocks(model: ModelView) -> int:
    """`block_count` counts the blocks of every pass."""
    passes, blocks = model[PASSES], model.main_block_count
    model.require(passes and blocks % passes == 0, PASSES, f"a divisor of the {blocks} blocks")
    stored, kv_heads = blocks // passes, model[k.HEAD_COUNT_KV][:blocks]
    model.require(any(kv_heads), k.HEAD_COUNT_KV, "above 0 in some block")
    model.require(kv_heads == kv_heads[:stored] * passes, k.HEAD_COUNT_KV, "the same in every pass")
    return stored


def _depth_memory(model: ModelView, attention_blocks: int) -> Iterator[Slot]:
    embd, memory, route = model.embd, model[_MEMORY], model[ROUTE_LENGTH]
    yield model.weight("depth_mem_state_write", embd, memory)
    yield model.weight("depth_mem_meta_write", route + 3, memory)
    yield model.weight("depth_mem_entry_bias", memory, model[PASSES] * (attention_blocks + 1), takes=F32_ONLY)
    for name, inputs, outputs in (
        ("query", embd, memory),
        ("key", memory, memory),
        ("value", memory, memory),
        ("out", memory, embd),
    ):
        yield from b.linear(model, f"depth_mem_{name}", inputs, outputs, bias=REQUIRED)
    yield from b.linear(
        model, "depth_mem_stream_gate", embd, model[k.HYPER_CONNECTION_COUNT], bias=REQUIRED, takes=F32_ONLY
    )
    # The routing state, and the hidden layer of the head that decides whether to run another pass.
    for stem, previous in (("depth_mem_route", "hist"), ("cont_hidden", "route")):
        yield from (model.weight(f"{stem}_{source}", embd, route) for source in ("state", "retr", "diff"))
        yield model.weight(f"{stem}_{previous}", route, route)
        yield model.bias(stem, route)
    yield from b.linear(model, "cont_output", route, 1, bias=REQUIRED)


def _attention(block: Block) -> Iterator[Slot]:
    embd, rank = block.embd, block.model[_PASS_RANK]
    fused = block.key_length * (block.heads + 2 * block.kv_heads)
    yield block.weight("attn_qkv", embd, fused)
    yield block.weight("attn_output", block.key_length * block.heads, embd)
    yield block.weight("attn_pass_lora_down", embd, rank)
    yield block.weight("attn_pass_lora_up", rank, fused)
    yield block.weight("attn_pass_gate", block.model[PASSES])


def _experts(block: Block) -> Iterator[Slot]:
    model = block.model
    latent, route, shared = model[k.MOE_LATENT_SIZE], model[ROUTE_LENGTH], model[k.EXPERT_SHARED_FEED_FORWARD_LENGTH]
    yield from b.latent_projections(block)
    yield b.router_weight(block, latent + route, model.experts)
    yield block.bias("ffn_gate_inp", model.experts)
    yield block.bias("exp_probs_b", model.experts)
    yield block.weight("ffn_exp_embd", route, model.experts)
    yield block.weight("ffn_gate_up_exps", latent, 2 * block.expert_ff, model.experts)
    yield block.weight("ffn_down_exps", block.expert_ff, latent, model.experts)
    yield block.weight("ffn_gate_shexp", latent, shared)
    yield block.weight("ffn_up_shexp", latent, shared)
    yield block.weight("ffn_down_shexp", shared, latent)


def _block(block: Block) -> Iterator[Slot]:
    streams, passes = block.model[k.HYPER_CONNECTION_COUNT], block.model[PASSES]
    yield from b.norms(block, "attn_norm", "ffn_norm")
    for part in ("attn", "ffn"):
        yield block.weight(f"hc_{part}_mix", streams, streams, passes)
        yield block.weight(f"hc_{part}_read", streams, passes)
        yield block.weight(f"hc_{part}_write", streams, passes)
    yield from _attention(block) if block.kv_heads else b.mamba2_mixer(block)
    yield from _experts(block)


@architecture(
    "metis16",
    keys=[
        k.RMS_EPSILON,
        k.BLOCK_COUNT.but(sample=lambda model: 2 * model[PASSES]),
        k.RECURRENT_THEN_ATTENTION,
        *k.SSM,
        SSM_EPSILON,
        *k.EXPERTS,
        k.EXPERT_FEED_FORWARD_LENGTH,
        k.EXPERT_SHARED_FEED_FORWARD_LENGTH.mandatory(),
        k.MOE_LATENT_SIZE.mandatory(),
        k.HYPER_CONNECTION_COUNT,
        PASSES,
        _MEMORY,
        ROUTE_LENGTH,
        _PASS_RANK,
        CONTINUATION_LIMIT,
    ],
    variants=[
        # Low enough to be reached, which drowns the continuation's weights.
        Variant("low-limit", {CONTINUATION_LIMIT: 0.5}),
        Variant("per-layer", {k.EXPERT_FEED_FORWARD_LENGTH: cycled(20, 24), k.HEAD_COUNT: cycled(4, 6)}),
        Variant("one-pass", {PASSES: 1}),
    ],
    per_block=True,
    rotates=b.never,
)
def metis16(model: ModelView) -> Iterator[Slot]:
    stored = _stored_blocks(model)
    model.require(model.experts, k.EXPERT_COUNT, "above 0")
    yield from b.embeddings(model)
    yield model.weight("stream_embd", model[k.HYPER_CONNECTION_COUNT], model.embd, full_precision=True, takes=F32_ONLY)
    attention_blocks = sum(map(bool, model[k.HEAD_COUNT_KV][:stored]))
    # llama-quantize leaves these alone, and the graph uses some of them element by element.
    yield from (slot.but(full_precision=True) for slot in _depth_memory(model, attention_blocks))
    for slot in b.looped(model, _block, stored, model.main_block_count):
        # Only the Mamba mixer looks for a later pass's own scales.
        is_unread = (slot.block or 0) >= stored and not slot.local_name.startswith("ssm_")
        yield slot.but(takes=ANY_TYPE) if is_unread else slot
