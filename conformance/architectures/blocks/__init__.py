"""The parts that architectures are built from. Each returns or yields slots.

A `bias` argument says how much the model needs the bias; None means that it cannot have one.
"""

from .attention import attention, fused_qkv, qk_norms, qkv, rope_factors
from .ends import embeddings, output_head
from .feed_forward import (
    dense_or_routed,
    experts,
    ffn,
    gate_up_experts,
    gated_ffn,
    router,
    shared_experts,
)
from .latent import hyper_connections, indexer, latent_attention
from .layers import linear, norms, with_need
from .mtp import nextn
from .recurrent import delta_net, mamba2_mixer

__all__ = [
    "attention",
    "delta_net",
    "dense_or_routed",
    "embeddings",
    "experts",
    "ffn",
    "fused_qkv",
    "gate_up_experts",
    "gated_ffn",
    "hyper_connections",
    "indexer",
    "latent_attention",
    "linear",
    "mamba2_mixer",
    "nextn",
    "norms",
    "output_head",
    "qk_norms",
    "qkv",
    "rope_factors",
    "router",
    "shared_experts",
    "with_need",
]
