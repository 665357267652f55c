"""ZAYA1: compressed convolutional attention, and one expert or none for each token."""

import numpy as np

from ....architectures import keys
from ... import forward as f

FIRST_VALUE_UNBIASED = f.Departure(
    "first-delayed-value-unbiased", "the target gives the first position a delayed value of zero, not the bias"
)


def _convolved(block: f.BlockWeights, heads: f.Array) -> f.Array:
    """Two taps on each channel, then two on each head. Only the input of the first is padded."""
    padded = np.pad(heads.reshape(len(heads), -1), ((1, 0), (0, 0)))
    x: f.Array = f.causal_convolution(padded, block.weight("ssm_conv1d")) + block.tensor("ssm_conv1d.bias")
    x = f.per_head(x, heads.shape[1]).swapaxes(0, 1)
    earlier, own = block.weight("cca_conv_grp").swapaxes(-1, -2)
    y: f.Array = (x[:, :-1] @ earlier + x[:, 1:] @ own).swapaxes(0, 1)
    return y + block.tensor("cca_conv_grp.bias").reshape(heads.shape[1:])


def _attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    # The second value head is that of the position before, whose input is zero at the start.
    q, k, v = f.project_qkv(block, np.pad(x, ((1, 0), (0, 0))))
    if v[0].any() and block.departs(FIRST_VALUE_UNBIASED):
        v[0] = 0.0
    q, k, v = q[1:], k[1:], np.stack([v[1:, 0], v[:-1, 1]], axis=1)
    means = (q.reshape(*k.shape[:2], -1, k.shape[2]) + k[:, :, None]) / 2
    skipped = np.concatenate([means.reshape(q.shape), means.mean(axis=2)], axis=1)
    both = f.rms_norm(block, None, _convolved(block, np.concatenate([q, k], axis=1)) + skipped, epsilon=0.0)
    q, k = np.split(f.rope_of(block, f.HALVES)(both), [block.sizes.heads], axis=1)
    return block.linear("attn_output", f.attend(q, k * block.weight("cca_temp")[:, None], v, f.visible(block)))


def _experts(block: f.BlockWeights, x: f.Array, router_state: f.Array) -> f.Array:
    """The router's last choice stands for no expert."""

    def expert(number: int, rows: f.Array) -> f.Array:
        return f.gated_expert(block, number, rows) if number < block.view.experts else np.zeros_like(rows)

    hidden = f.rms_norm(block, "ffn_router_norm", router_state)
    for stem in ("ffn_router_fc1", "ffn_router_fc2"):
        hidden = f.exact_gelu(block.linear(stem, hidden))
    return f.mix(x, f.route(block, block.linear("ffn_router_out", hidden), gating=keys.SOFTMAX), expert)


def _joined(block: f.BlockWeights, half: str, x: f.Array, added: f.Array) -> f.Array:
    """The residual connection scales both sides. The converter folds their biases into one."""
    kept = x * block.weight(f"{half}_resid_scale") + block.tensor(f"{half}_resid_scale.bias")
    return kept + added * block.weight(f"{half}_res_scale_hs")


@f.forward("zaya1", after=f.TRANSFORMERS, has_gelu=True)
def zaya1(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    x: f.Array = (model.embed(tokens) + model.tensor("res_scale_in.bias")) * model.weight("res_scale_in")
    router_state: f.Array = np.zeros(())
    for block in model.blocks:
        x = _joined(block, "attn", x, _attention(block, f.rms_norm(block, "attn_norm", x)))
        normed = f.rms_norm(block, "ffn_norm", x)
        carried = router_state * block.weight("ffn_router_eda") if block.index else 0.0
        router_state = block.linear("ffn_gate_inp", normed) + carried
        x = block.record(_joined(block, "ffn", x, _experts(block, normed, router_state)))
    return model.head(f.rms_norm(model, "output_norm", x))
