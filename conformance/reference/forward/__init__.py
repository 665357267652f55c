"""What a model computes, worked out in numpy: whole sequences, float64, no cache.

These are the names that a family of architectures is written with. Activations have a row for each position, and
heads are split off as `[position, head, element]`.
"""

from .arrays import Array, Mask, Tokens
from .attention import alibi, attend, attention, chunked, per_head, project_qkv, symmetric, temperature, visible
from .convolution import causal_convolution
from .decoder import Layer, Wiring, decoder, parallel_block, post_norm_block, pre_norm_block, sandwich, sandwich_block
from .definition import TRANSFORMERS, Departure, NoReference, draft, forward
from .delta_net import gated_delta_net, kimi_delta_attention
from .experts import (
    SOFTMAX_OF_CHOSEN,
    Routing,
    dense_or_experts,
    experts,
    gated_expert,
    highest,
    mix,
    route,
    run_experts,
    shared_experts,
)
from .feed_forward import Glu, clamped_swiglu, ffn, fused_gated_ffn, gated_ffn, geglu, reglu, swiglu
from .inputs import stand_ins
from .latent import latent_attention
from .mtp import mtp_decoder, mtp_head, mtp_input
from .norms import Norm, l2_norm, layer_norm, rms_norm
from .operations import Activation, exact_gelu, gelu, relu, sigmoid, silu, softcap, softmax, softplus, squared_relu
from .rope import HALVES, NEIGHBOURS, Pairing, Rope, Yarn, rope_of, yarn_magnitude
from .weights import BlockWeights, ModelWeights, Weights

__all__ = [
    "HALVES",
    "NEIGHBOURS",
    "SOFTMAX_OF_CHOSEN",
    "TRANSFORMERS",
    "Activation",
    "Array",
    "BlockWeights",
    "Departure",
    "Glu",
    "Layer",
    "Mask",
    "ModelWeights",
    "NoReference",
    "Norm",
    "Pairing",
    "Rope",
    "Routing",
    "Tokens",
    "Weights",
    "Wiring",
    "Yarn",
    "alibi",
    "attend",
    "attention",
    "causal_convolution",
    "chunked",
    "clamped_swiglu",
    "decoder",
    "dense_or_experts",
    "draft",
    "exact_gelu",
    "experts",
    "ffn",
    "forward",
    "fused_gated_ffn",
    "gated_delta_net",
    "gated_expert",
    "gated_ffn",
    "geglu",
    "gelu",
    "highest",
    "kimi_delta_attention",
    "l2_norm",
    "latent_attention",
    "layer_norm",
    "mix",
    "mtp_decoder",
    "mtp_head",
    "mtp_input",
    "parallel_block",
    "per_head",
    "post_norm_block",
    "pre_norm_block",
    "project_qkv",
    "reglu",
    "relu",
    "rms_norm",
    "rope_of",
    "route",
    "run_experts",
    "sandwich",
    "sandwich_block",
    "shared_experts",
    "sigmoid",
    "silu",
    "softcap",
    "softmax",
    "softplus",
    "squared_relu",
    "stand_ins",
    "swiglu",
    "symmetric",
    "temperature",
    "visible",
    "yarn_magnitude",
]
