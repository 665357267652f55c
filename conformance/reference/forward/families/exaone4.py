"""EXAONE 4 and EXAONE MoE."""

from dataclasses import replace

from ....architectures import keys
from ... import forward as f


def _slides(block: f.BlockWeights) -> bool:
    """The view has the pattern only at the depth at which the loader reads it, but a model of any depth may slide."""
    if block.view.reads(keys.SLIDING_WINDOW_PATTERN):
        return block.sliding
    if stored := block.view.stored(keys.SLIDING_WINDOW_PATTERN):
        pattern = stored.data
        return (
            bool((block.index + 1) % pattern)
            if isinstance(pattern, int)
            else any(pattern[block.index : block.index + 1])
        )
    return block.index % 4 != 3


def _attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    """In a model with a window, only the sliding blocks have RoPE. There is one base."""
    window = block[keys.SLIDING_WINDOW]
    if window and not _slides(block):
        return f.attention(block, x, rope=None, qk_norm=f.rms_norm)
    rope = replace(f.rope_of(block, f.HALVES), base=block[keys.ROPE_FREQ_BASE])
    return f.attention(block, x, rope=rope, qk_norm=f.rms_norm, mask=f.visible(block, window=window))


@f.forward("exaone4", after=f.TRANSFORMERS)
def exaone4(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, _attention, wiring=f.post_norm_block)


@f.forward("exaone-moe", after=f.TRANSFORMERS)
def exaone_moe(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, _attention, f.dense_or_experts)
