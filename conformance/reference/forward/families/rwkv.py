"""RWKV 6 and 7, and the Qwen 2 models that were converted to them."""

import math

import numpy as np

from ....architectures.families.rwkv import HEAD_SIZE, RESCALE_INTERVAL
from ... import forward as f

_RWKV_LM = "BlinkDL/RWKV-LM"
_GROUP_NORM_EPSILON = 64e-5
_LOWEST_LOG_DECAY = -5.0

UNBOUNDED_DECAY = f.Departure("unbounded-decay", "the target lets the logarithm of a decay fall below -5")


def _to_previous(x: f.Array) -> f.Array:
    """The way from each position's activations to those of the position before it."""
    return np.pad(x[:-1], ((1, 0), (0, 0))) - x


def _shifted(block: f.BlockWeights, stem: str, x: f.Array) -> f.Array:
    return x + _to_previous(x) * block.weight(stem).ravel()


def _heads(block: f.BlockWeights, x: f.Array) -> f.Array:
    return x.reshape(len(x), -1, block[HEAD_SIZE])


def _group_norm(block: f.BlockWeights, y: f.Array) -> f.Array:
    normed = f.layer_norm(block, None, y, _GROUP_NORM_EPSILON).reshape(len(y), -1)
    return normed * block.weight("time_mix_ln") + block.optional("time_mix_ln.bias", 0.0)


def _channel_mix(block: f.BlockWeights, x: f.Array) -> f.Array:
    key = block.linear("channel_mix_key", _shifted(block, "channel_mix_lerp_k", x))
    return block.linear("channel_mix_value", f.squared_relu(key))


def _projections_6(block: f.BlockWeights, x: f.Array) -> tuple[f.Array, f.Array, f.Array, f.Array, f.Array]:
    """Heads of the receptance, key, value and log of the decay, and the gate. Each shifts by what the token asks."""
    if block.has("time_mix_lerp_fused"):
        lerps = block.weight("time_mix_lerp_fused")
    else:
        lerps = np.stack([block.weight(f"time_mix_lerp_{part}") for part in "wkvrg"])
    asked = np.split(np.tanh(block.linear("time_mix_w1", _shifted(block, "time_mix_lerp_x", x))), 5, axis=-1)
    shares = lerps.reshape(5, 1, -1) + [block.product("time_mix_w2", each, index) for index, each in enumerate(asked)]
    xw, xk, xv, xr, xg = x + _to_previous(x) * shares
    r, k, v = (
        block.linear(f"time_mix_{name}", each) for name, each in (("receptance", xr), ("key", xk), ("value", xv))
    )
    w = block.linear("time_mix_decay_w2", np.tanh(block.linear("time_mix_decay_w1", xw)))
    r, k, v, log_decay = (_heads(block, each) for each in (r, k, v, -np.exp(w + block.weight("time_mix_decay"))))
    k, v = (np.repeat(each, r.shape[1] // each.shape[1], axis=1) for each in (k, v))
    return r, k, v, log_decay, block.linear("time_mix_gate", xg)


def _recalled(r: f.Array, k: f.Array, v: f.Array, decay: f.Array) -> f.Array:
    """What each receptance reads from the state that the earlier positions left."""
    state, outputs = np.zeros((*k.shape[1:], v.shape[-1])), np.empty_like(v)
    for t in range(len(v)):
        outputs[t, :, None] = r[t, :, None] @ state
        state = decay[t, :, :, None] * state + k[t, :, :, None] * v[t, :, None]
    return outputs


def _own_value(r: f.Array, k: f.Array, v: f.Array) -> f.Array:
    result: f.Array = (r * k).sum(axis=-1, keepdims=True) * v
    return result


def _time_mix_6(block: f.BlockWeights, x: f.Array) -> f.Array:
    r, k, v, log_decay, gate = _projections_6(block, x)
    y = _recalled(r, k, v, np.exp(log_decay)) + _own_value(r, k * block.weight("time_mix_first"), v)
    return block.linear("time_mix_output", _group_norm(block, y) * f.silu(gate))


@f.forward("rwkv6", after=_RWKV_LM)
def rwkv6(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    x, interval = f.layer_norm(model, "token_embd_norm", model.embed(tokens)), model[RESCALE_INTERVAL]
    for block in model.blocks:
        x = x + _time_mix_6(block, f.layer_norm(block, "attn_norm", x))
        normed = f.layer_norm(block, "attn_norm_2", x)
        receptance = block.linear("channel_mix_receptance", _shifted(block, "channel_mix_lerp_r", normed))
        x = x + f.sigmoid(receptance) * _channel_mix(block, normed)
        # To stay within the range of F16. The converter has divided the later blocks' outputs to match.
        x = block.record(x / 2 if interval and (block.index + 1) % interval == 0 else x)
    return model.head(f.layer_norm(model, "output_norm", x))


def _gated_linear_attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    """A key is written as far as the state is forgotten, and is read back at once."""
    r, k, v, log_decay, gate = _projections_6(block, x)
    decay = np.exp(log_decay if block.departs(UNBOUNDED_DECAY) else np.maximum(log_decay, _LOWEST_LOG_DECAY))
    k = k * (1 - decay)
    y = (_recalled(r * decay, k, v, decay) + _own_value(r, k, v)) / math.sqrt(block[HEAD_SIZE])
    return block.linear("time_mix_output", y.reshape(x.shape) * f.sigmoid(gate))


@f.forward("rwkv6qwen2", after="SmerkyG/hfattnconv")
def rwkv6qwen2(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, _gated_linear_attention)


def _low_rank(block: f.BlockWeights, part: str, x: f.Array, activation: f.Activation | None = None) -> f.Array:
    inner = block.linear(f"time_mix_{part}1", x)
    y = block.linear(f"time_mix_{part}2", activation(inner) if activation else inner)
    return y + block.optional(f"time_mix_{part}0.weight", 0.0)


def _wkv_7(r: f.Array, k: f.Array, v: f.Array, decay: f.Array, erased: f.Array, rate: f.Array) -> f.Array:
    """The state decays, loses what it held for the `erased` key at the learning `rate`, and gains the value."""
    state, outputs = np.zeros((*k.shape[1:], v.shape[-1])), np.empty_like(v)
    for t in range(len(v)):
        lost = (erased[t] * rate[t])[:, :, None] * (erased[t, :, None] @ state)
        state = decay[t, :, :, None] * state - lost + k[t, :, :, None] * v[t, :, None]
        outputs[t, :, None] = r[t, :, None] @ state
    return outputs


def _time_mix_7(block: f.BlockWeights, x: f.Array, first_value: f.Array | None) -> tuple[f.Array, f.Array]:
    """The output, and the first block's value, which later blocks mix into theirs."""
    xr, xw, xk, xv, xa, *xg = x + _to_previous(x) * block.weight("time_mix_lerp_fused").reshape(-1, 1, x.shape[1])
    r, k, v = (
        block.linear(f"time_mix_{name}", each) for name, each in (("receptance", xr), ("key", xk), ("value", xv))
    )
    if first_value is None:
        first_value = v
    else:
        v = v + (first_value - v) * f.sigmoid(_low_rank(block, "v", xv))
    decay = np.exp(-f.sigmoid(_low_rank(block, "w", xw, np.tanh)) / math.sqrt(math.e))
    rate = f.sigmoid(_low_rank(block, "a", xa))
    erased = f.l2_norm(_heads(block, k * block.weight("time_mix_k_k")), 1e-24)
    k = k * (1 + (rate - 1) * block.weight("time_mix_k_a"))
    r, k, v, decay, rate = (_heads(block, each) for each in (r, k, v, decay, rate))
    y = _wkv_7(r, k, v, decay, erased, rate)
    y = _group_norm(block, y) if block.has("time_mix_ln") else y.reshape(x.shape)
    y = y + _own_value(r, k * block.weight("time_mix_r_k").reshape(k.shape[1:]), v).reshape(x.shape)
    gate = _low_rank(block, "g", xg[0], f.sigmoid) if xg else 1.0
    return block.linear("time_mix_output", y * gate), first_value


@f.forward("rwkv7", after=_RWKV_LM)
def rwkv7(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    x, first_value = f.layer_norm(model, "token_embd_norm", model.embed(tokens)), None
    for block in model.blocks:
        y, first_value = _time_mix_7(block, f.layer_norm(block, "attn_norm", x), first_value)
        x = block.record(x + y + _channel_mix(block, f.layer_norm(block, "attn_norm_2", x + y)))
    return model.head(f.layer_norm(model, "output_norm", x))


@f.forward("arwkv7", after=_RWKV_LM)
def arwkv7(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    x, first_value = model.embed(tokens), None
    for block in model.blocks:
        y, first_value = _time_mix_7(block, f.rms_norm(block, "attn_norm", x), first_value)
        x = block.record(x + y + f.gated_ffn(block, f.rms_norm(block, "ffn_norm", x + y)))
    return model.head(f.rms_norm(model, "output_norm", x))
