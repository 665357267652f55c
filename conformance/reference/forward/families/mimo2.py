"""MiMo V2 and Step 3.5. Their MTP blocks go on from the hidden state before the final norm."""

from dataclasses import replace

from ....architectures import keys
from ... import forward as f
from ..attention_variants import output_gate


def _main(model: f.ModelWeights, tokens: f.Tokens, attention: f.Layer, feed_forward: f.Layer) -> f.Array:
    x = model.embed(tokens)
    for block in model.blocks:
        x = f.pre_norm_block(block, x, attention, feed_forward)
    return model.head(f.rms_norm(model, "output_norm", model.hand_over(x)))


def _mimo2_attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    # Scaling the values comes to the same as scaling the heads' outputs.
    rope, value_scale = f.rope_of(block, f.HALVES, scaled=not block.sliding), block[keys.ATTENTION_VALUE_SCALE]
    return f.attention(block, x, rope=rope, gate=value_scale or 1.0)


def _mimo2_feed_forward(block: f.BlockWeights, x: f.Array) -> f.Array:
    if not block.has("ffn_gate_inp"):
        return f.gated_ffn(block, x)
    return f.experts(block, x, gating=keys.SIGMOID, normalize=True)


@f.forward("mimo2", after=f.TRANSFORMERS)
def mimo2(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return _main(model, tokens, _mimo2_attention, _mimo2_feed_forward)


@f.draft("mimo2")
def mimo2_mtp(model: f.ModelWeights, tokens: f.Tokens, states: f.Array) -> f.Array:
    block = model.mtp_block
    x = f.pre_norm_block(block, f.mtp_input(block, tokens, states), _mimo2_attention)
    # The converter gives the block's final norm this name.
    if block.has("layer_output_norm") and not block.has("nextn.shared_head_norm"):
        return f.mtp_head(block, x, lambda _owner, _stem, y: f.rms_norm(block, "layer_output_norm", y))
    return f.mtp_head(block, x)


def _step35_rope(block: f.BlockWeights) -> f.Rope:
    """Only full blocks are scaled, and they turn half as many elements as the key says."""
    if block.sliding:
        return replace(f.rope_of(block, f.HALVES, scaled=False), divisors=1.0)
    rope = f.rope_of(block, f.HALVES)
    divisors = rope.divisors if isinstance(rope.divisors, float) else rope.divisors[: rope.length // 4]
    return replace(rope, length=rope.length // 2, divisors=divisors)


def _step35_attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    def norm_if_any(owner: f.Weights, stem: str, heads: f.Array) -> f.Array:
        return f.rms_norm(owner, stem, heads) if owner.has(stem) else heads

    return f.attention(block, x, rope=_step35_rope(block), qk_norm=norm_if_any, gate=output_gate(block, x))


def _step35_feed_forward(block: f.BlockWeights, x: f.Array) -> f.Array:
    """A dense block has the clamp of the shared expert."""
    shared = f.clamped_swiglu(block.own(keys.SWIGLU_CLAMP_SHEXP))
    if not block.has("ffn_gate_inp"):
        return f.gated_ffn(block, x, shared)
    return f.experts(block, x, f.clamped_swiglu(block.own(keys.SWIGLU_CLAMP_EXP))) + f.shared_experts(block, x, shared)


@f.forward("step35", after=f.TRANSFORMERS)
def step35(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return _main(model, tokens, _step35_attention, _step35_feed_forward)


@f.draft("step35")
def step35_mtp(model: f.ModelWeights, tokens: f.Tokens, states: f.Array) -> f.Array:
    return f.mtp_decoder(model, tokens, states, _step35_attention, _step35_feed_forward)
