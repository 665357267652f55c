"""Baichuan, XVERSE, InternLM2, Orion, PLaMo, EXAONE 3 and the first Qwen."""

from functools import partial

from ....architectures.families.baichuan import BLOCKS_OF_7B, BLOCKS_OF_13B
from ... import forward as f

_attention = partial(f.attention, rope=f.HALVES)


@f.forward("baichuan", after="InternLM/lmdeploy")
def baichuan(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    """A file does not say how positions are encoded, so only the two published depths have any."""
    depth = model.view.main_block_count
    rope = f.NEIGHBOURS if depth == BLOCKS_OF_7B else None
    bias = f.alibi(model, model.view.heads, 8.0) if depth == BLOCKS_OF_13B else 0.0
    return f.decoder(model, tokens, partial(f.attention, rope=rope, bias=bias))


@f.forward("xverse", after="vllm-project/vllm")
@f.forward("internlm2", after="ml-explore/mlx-lm")
def internlm2(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, partial(f.attention, rope=f.NEIGHBOURS))


@f.forward("orion", after="vllm-project/vllm")
def orion(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, _attention, norm=f.layer_norm)


@f.forward("plamo", after="ml-explore/mlx-lm")
def plamo(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    """The converter has put the query heads that share a key head side by side."""
    return f.decoder(model, tokens, _attention, wiring=f.parallel_block)


@f.forward("exaone", after=f.TRANSFORMERS)
@f.forward("qwen", after="ml-explore/mlx-lm")
def exaone(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, _attention)
