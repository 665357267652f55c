"""Hunyuan V4."""

from functools import partial

from ....architectures import keys as k
from ....architectures.families.hy_v4 import WRITE_MAGNITUDE
from ... import forward as f
from .. import hyper_connections as hc
from ..indexer import Selector, lightning_indexer, reusing
from ..latent import fixed_epsilon_norm
from .deepseek2 import rope_and_sharpness


def independent_connection(owner: f.Weights, stem: str, streams: f.Array) -> hc.Connection:
    """The streams do not mix."""
    reads, writes = hc.connection_logits(owner, stem, streams)
    epsilon = owner[k.HYPER_CONNECTION_EPSILON]
    return hc.Connection(f.sigmoid(reads) + epsilon, owner[WRITE_MAGNITUDE] * f.sigmoid(writes) + epsilon)


def select_tokens(block: f.BlockWeights, x: f.Array) -> f.Mask:
    return lightning_indexer(block, x, rope_and_sharpness(block)[0].tail, block[k.RMS_EPSILON], fixed_epsilon_norm)


def attention(block: f.BlockWeights, x: f.Array, select: Selector) -> f.Array:
    (rope, sharpness), gate = rope_and_sharpness(block), f.sigmoid(block.linear("attn_gate", x))
    mask = select(block, x) if block[k.INDEXER_TOP_K] else None
    return f.latent_attention(block, x, rope=rope, temperature=sharpness, mask=mask, gate=gate, norm=fixed_epsilon_norm)


def ffn(block: f.BlockWeights, x: f.Array) -> f.Array:
    """Only the routed experts are clamped."""
    if not block.has("ffn_gate_inp"):
        return f.gated_ffn(block, x)
    unit = f.clamped_swiglu(block.own(k.SWIGLU_CLAMP_EXP), before_activation=True)
    return f.experts(block, x, unit) + f.shared_experts(block, x)


@f.forward("hy_v4", after=f.TRANSFORMERS)
def hy_v4(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    streams, mixer = hc.spread(model, model.embed(tokens)), partial(attention, select=reusing(select_tokens))
    for block in model.blocks:
        streams = hc.hyper_block(block, streams, mixer, ffn, independent_connection)
    return model.head(f.rms_norm(model, "output_norm", hc.merge(model, streams)))
