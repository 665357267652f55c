"""Cohere 2 with experts."""

from ....architectures import keys
from ... import forward as f
from .command_r import cohere_rope, scaled_logits

SOFTMAX_OVER_ALL = f.Departure(
    "softmax-over-all-experts", "the target takes the router's softmax over all experts, and not over the chosen ones"
)


def _norm(owner: f.Weights, stem: str, x: f.Array) -> f.Array:
    return f.rms_norm(owner, stem, x) if owner[keys.RMS_EPSILON] else f.layer_norm(owner, stem, x)


def _attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    has_rope = block.sliding or block.sizes.mtp or block.index < block[keys.LEADING_DENSE_BLOCK_COUNT]
    return f.attention(block, x, rope=cohere_rope(block) if has_rope else None)


def _feed_forward(block: f.BlockWeights, x: f.Array) -> f.Array:
    if not block.has("ffn_gate_inp"):
        return f.gated_ffn(block, x)
    # The softmax is over the chosen experts, so only sigmoid weights can be left as they are.
    is_softmax = block[keys.EXPERT_GATING_FUNC] == keys.SOFTMAX
    normalize = block[keys.EXPERT_WEIGHTS_NORM] or (is_softmax and not block.departs(SOFTMAX_OVER_ALL))
    routed = f.experts(block, x, normalize=normalize)
    return (routed + f.shared_experts(block, x)) / 2 if block.has("ffn_up_shexp") else routed


@f.forward("cohere2moe", after=f.TRANSFORMERS)
def cohere2moe(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return scaled_logits(model, f.decoder(model, tokens, _attention, _feed_forward, _norm, wiring=f.parallel_block))


@f.draft("cohere2moe")
def cohere2moe_mtp(model: f.ModelWeights, tokens: f.Tokens, states: f.Array) -> f.Array:
    block = model.mtp_block
    x = f.parallel_block(block, f.mtp_input(block, tokens, states, _norm), _attention, _feed_forward, _norm)
    return scaled_logits(model, f.mtp_head(block, x, _norm))
