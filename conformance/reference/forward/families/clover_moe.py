"""Clover as it reads its context, which is Qwen 3.5 with experts. Files lack the weights of its block diffusion."""

from ... import forward as f
from .qwen35 import qwen35


@f.forward("clover_moe", after="sgl-project/sglang")
def clover_moe(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return qwen35(model, tokens)
