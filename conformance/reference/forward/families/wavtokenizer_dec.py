"""WavTokenizer's decoder, from audio codes to the logarithm of a spectrum's magnitudes, and its phases."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ....architectures.families.wavtokenizer_dec import CONVNEXT_BLOCKS, GROUP_EPSILON, GROUPS, POSNET_BLOCKS
from ... import forward as f


def _convolution(owner: f.Weights, stem: str, x: f.Array) -> f.Array:
    """Centred on each position, with zeros beyond both ends. A kernel with one input is for each channel by itself."""
    kernel = owner.weight(stem)
    reach = kernel.shape[-1] // 2
    windows = sliding_window_view(np.pad(x, ((reach, reach), (0, 0))), kernel.shape[-1], axis=0)
    is_depthwise, bias = kernel.shape[1] == 1, owner.tensor(f"{stem}.bias").ravel()
    y = (windows * kernel[:, 0]).sum(axis=-1) if is_depthwise else np.tensordot(windows, kernel, ((1, 2), (1, 2)))
    result: f.Array = y + bias
    return result


def _group_norm(block: f.Weights, stem: str, x: f.Array) -> f.Array:
    """Over a group of channels at all positions."""
    groups = f.layer_norm(block, None, x.T.reshape(block[GROUPS], -1), block[GROUP_EPSILON])
    result: f.Array = (groups.reshape(x.T.shape) * block.weight(stem) + block.tensor(f"{stem}.bias")).T
    return result


def _posnet_block(block: f.BlockWeights, x: f.Array) -> f.Array:
    """Two convolutions, attention with one head, or the norm at the end."""
    if block.has("conv1"):
        y = _convolution(block, "conv1", f.silu(_group_norm(block, "norm1", x)))
        return x + _convolution(block, "conv2", f.silu(_group_norm(block, "norm2", y)))
    normed = _group_norm(block, "attn_norm", x)
    if not block.has("attn_q"):
        return normed
    q, k, v = (f.per_head(_convolution(block, f"attn_{part}", normed), 1) for part in "qkv")
    return x + _convolution(block, "attn_output", f.attend(q, k, v, f.visible(block, causal=False)))


def _convnext_block(block: f.BlockWeights, x: f.Array) -> f.Array:
    y = f.layer_norm(block, "norm", _convolution(block, "dw", x))
    return x + block.weight("gamma") * block.linear("pw2", f.exact_gelu(block.linear("pw1", y)))


@f.forward("wavtokenizer-dec", after=f.TRANSFORMERS, has_gelu=True)
def wavtokenizer_dec(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    x = _convolution(model, "conv1d", model.embed(tokens))
    for index in range(model[POSNET_BLOCKS]):
        x = _posnet_block(model.block(index, "posnet"), x)
    x = f.layer_norm(model, "token_embd_norm", x)
    for index in range(model[CONVNEXT_BLOCKS]):
        x = _convnext_block(model.block(index, "convnext"), x)
    return model.linear("output", f.layer_norm(model, "output_norm", x))
