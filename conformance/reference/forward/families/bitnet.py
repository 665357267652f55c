"""BitNet: Llama with one more norm before each half's last projection. The converter has made the weights ternary."""

from ... import forward as f


def _attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    (q, k, v), rope = f.project_qkv(block, x), f.rope_of(block, f.HALVES)
    attended = f.attend(rope(q), rope(k), v, f.visible(block))
    return block.linear("attn_output", f.rms_norm(block, "attn_sub_norm", attended))


def _ffn(block: f.BlockWeights, x: f.Array) -> f.Array:
    """SiLU, as in the first models. Microsoft's later one has squared ReLU, for which the file has no key."""
    return f.gated_ffn(block, x, lambda gate, up: f.rms_norm(block, "ffn_sub_norm", f.swiglu(gate, up)))


@f.forward("bitnet", after=f.TRANSFORMERS)
def bitnet(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, _attention, _ffn)
