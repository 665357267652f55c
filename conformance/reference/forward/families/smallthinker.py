"""SmallThinker, whose router reads a block's input, so that the experts can be fetched while attention runs."""

from ....architectures import keys
from ... import forward as f

BUILT_IN_WINDOW = f.Departure("built-in-window", "the target's sliding window is 4096, whatever the file says")


def _window(block: f.BlockWeights) -> int:
    stored = block.view.stored(keys.SLIDING_WINDOW)
    if stored is None or not block.sliding:
        return 0
    # The view gives the window that the loader puts in place of the file's.
    return block[keys.SLIDING_WINDOW] if block.departs(BUILT_IN_WINDOW) else int(stored.data)


def _attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    # Files have no key for `rope_layout`. The model with a window has no RoPE in every fourth block.
    has_rope = not block[keys.SLIDING_WINDOW] or block.index % 4
    return f.attention(block, x, rope=f.HALVES if has_rope else None, mask=f.visible(block, window=_window(block)))


@f.forward("smallthinker", after="sgl-project/sglang")
def smallthinker(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    x = model.embed(tokens)
    for block in model.blocks:
        routing = f.route(block, block.linear("ffn_gate_inp", x), normalize=True)
        x = x + _attention(block, f.rms_norm(block, "attn_norm", x))
        x = block.record(x + f.run_experts(block, f.rms_norm(block, "ffn_norm", x), routing, f.reglu))
    return model.head(f.rms_norm(model, "output_norm", x))
