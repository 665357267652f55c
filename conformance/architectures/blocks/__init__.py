"""The parts that architectures are built from. Most return or yield slots; a `require_` one states a condition.

A `bias` argument says how much the model needs the bias; None means that it cannot have one.
"""

from .attention import (
    attention,
    even_head_length,
    fused_qkv,
    gated_attention,
    longrope_factors,
    qk_norms,
    qkv,
    rope_factors,
    rope_frequencies,
    separate_attention,
    square_attention,
)
from .conditions import (
    require_double_expansion,
    require_full_rope,
    require_sliding_block,
    require_square_heads,
    require_square_sliding_heads,
    require_window,
)
from .ends import embeddings, output_head
from .feed_forward import (
    dense_or_experts,
    dense_or_routed,
    expert_width,
    experts,
    ffn,
    fused_gate_ffn,
    gate_up_experts,
    gated_ffn,
    gated_shared_experts,
    latent_experts,
    latent_projections,
    routed_if_present,
    router,
    shared_experts,
    unchecked_gate_experts,
)
from .latent import (
    has_latent_heads,
    hyper_connection_head,
    hyper_connections,
    indexer,
    latent_attention,
    require_latent_heads,
)
from .layers import SANDWICH_NORMS, linear, norms, with_need
from .loops import looped
from .mtp import nextn, skipping_mtp
from .ngram import ngram_table, require_ngram_hash
from .recurrent import delta_attention, delta_net, mamba2_mixer

__all__ = [
    "SANDWICH_NORMS",
    "attention",
    "delta_attention",
    "delta_net",
    "dense_or_experts",
    "dense_or_routed",
    "embeddings",
    "even_head_length",
    "expert_width",
    "experts",
    "ffn",
    "fused_gate_ffn",
    "fused_qkv",
    "gate_up_experts",
    "gated_attention",
    "gated_ffn",
    "gated_shared_experts",
    "has_latent_heads",
    "hyper_connection_head",
    "hyper_connections",
    "indexer",
    "latent_attention",
    "latent_experts",
    "latent_projections",
    "linear",
    "longrope_factors",
    "looped",
    "mamba2_mixer",
    "nextn",
    "ngram_table",
    "norms",
    "output_head",
    "qk_norms",
    "qkv",
    "require_double_expansion",
    "require_full_rope",
    "require_latent_heads",
    "require_ngram_hash",
    "require_sliding_block",
    "require_square_heads",
    "require_square_sliding_heads",
    "require_window",
    "rope_factors",
    "rope_frequencies",
    "routed_if_present",
    "router",
    "separate_attention",
    "shared_experts",
    "skipping_mtp",
    "square_attention",
    "unchecked_gate_experts",
    "with_need",
]
