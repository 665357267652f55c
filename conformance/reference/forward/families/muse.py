"""Muse Glimmer and Muse Spark. The converter puts the scale of the queries into the weights of their norm."""

from ....architectures import keys
from ....architectures.families.muse import POST_NORM_EPSILON
from ... import forward as f
from ..attention_variants import output_gate

# Glimmer's files have no key for it.
_GLIMMER_POST_NORM_EPSILON = 1e-8

UNSCALED_SLIDING_ROPE = f.Departure(
    "unscaled-sliding-rope", "the target does not scale RoPE in sliding-window blocks, the only ones that have it"
)


def _attended(block: f.BlockWeights, x: f.Array) -> f.Array:
    q, k, v = f.project_qkv(block, x)
    q, k = f.rms_norm(block, "attn_q_norm", q), f.rms_norm(block, "attn_k_norm", k)
    if block.sliding:
        rope = f.rope_of(block, f.NEIGHBOURS, scaled=not block.departs(UNSCALED_SLIDING_ROPE))
        q, k = rope(q), rope(k)
    return f.attend(q, k, v, f.visible(block))


def _logits(model: f.ModelWeights, x: f.Array) -> f.Array:
    scaled = model.head(f.rms_norm(model, "output_norm", x)) * model[keys.LOGIT_SCALE]
    return f.softcap(scaled, model[keys.FINAL_LOGIT_SOFTCAPPING])


def _glimmer_attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    return block.linear("attn_output", _attended(block, x) * output_gate(block, x))


def _glimmer_norm(owner: f.Weights, stem: str, x: f.Array) -> f.Array:
    return f.rms_norm(owner, stem, x, _GLIMMER_POST_NORM_EPSILON if stem.startswith("post_") else None)


@f.forward("muse-glimmer", after=f.TRANSFORMERS)
def muse_glimmer(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    x = f.rms_norm(model, None, model.embed(tokens))
    for block in model.blocks:
        x = f.sandwich_block(block, x, _glimmer_attention, norm=_glimmer_norm)
    return _logits(model, x)


def _post_norm(block: f.BlockWeights, stem: str | None, x: f.Array) -> f.Array:
    """The weight is applied before the norm."""
    return f.rms_norm(block, None, x * block.weight(stem) if stem else x, block[POST_NORM_EPSILON])


def _spark_attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    heads = f.rms_norm(block, None, f.per_head(_attended(block, x), block.sizes.heads))
    return block.linear("attn_output", heads.reshape(len(x), -1) * output_gate(block, x))


def _spark_experts(block: f.BlockWeights, x: f.Array) -> f.Array:
    def expert(number: int, rows: f.Array) -> f.Array:
        return _post_norm(block, "ffn_post_exp_norm", f.gated_expert(block, number, rows))

    latent = f.rms_norm(block, "ffn_pre_exp_norm", block.linear("ffn_latent_down", x))
    return block.linear("ffn_latent_up", f.mix(latent, f.route(block, block.linear("ffn_gate_inp", x)), expert))


@f.forward("muse-spark", after=f.TRANSFORMERS)
def muse_spark(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    x = f.rms_norm(model, None, model.embed(tokens))
    for block in model.blocks:
        y = _post_norm(block, None, _spark_attention(block, f.rms_norm(block, "attn_norm", x)))
        x = block.weight("attn_resid_alpha") * x + block.weight("attn_resid_beta") * y
        y = _post_norm(block, "post_ffw_norm", _spark_experts(block, f.rms_norm(block, "ffn_norm", x)))
        x = block.record(block.weight("ffn_resid_alpha") * x + block.weight("ffn_resid_beta") * y)
    return _logits(model, x)
