"""DFlash, which drafts a block of tokens at once. Every layer attends to the same context: a target's fused features.

The last tokens of a sequence are the *draft*, and the first of those is its *anchor*. DFlash 2 is in the published code
too; DSpark's head and its backbones are after llama.cpp. What the selector, the scorer and the confidence head give is
no logit, and is not computed.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ....architectures import ModelView, keys
from ....architectures.families import dflash as declared
from ....architectures.families.dflash_heads import BLOCK_SIZE, SAMPLE_FROM_ANCHOR
from ... import forward as f
from .. import hyper_connections as hc
from . import deepseek4
from .eagle3 import features, in_full_vocabulary, owner_of
from .gpt_oss import clamped_unit

RAW_LOGITS = f.Departure(
    "logits-not-scaled", "the target neither scales nor caps the logits of a draft without a selector"
)

_UNITS: dict[str, f.Glu] = {"silu": f.swiglu, "gelu": f.geglu, "swigluoai": clamped_unit}


def _after(context: f.Array, attention: f.Layer) -> f.Layer:
    """The draft's rows of an attention over the context and the draft together."""
    return lambda block, x: attention(block, np.concatenate([context, x]))[len(context) :]


def _as_the_anchor_sees(block: f.BlockWeights, anchor: int) -> f.Mask:
    """One row for the whole draft: a full window of the context, and the draft as far as the anchor sees it."""
    return f.visible(block, window=block[keys.SLIDING_WINDOW] + 1)[anchor : anchor + 1]


def _attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    """Without weights for values, the keys serve."""
    q, k = f.per_head(block.linear("attn_q", x), block.sizes.heads), block.linear("attn_k", x)
    k = f.per_head(k, block.sizes.kv_heads)
    v = f.per_head(block.linear("attn_v", x), k.shape[1]) if block.has("attn_v") else f.rms_norm(block, None, k)
    rope = f.rope_of(block, f.HALVES)
    if rope.length:
        rope = replace(rope, length=block[keys.ROPE_DIMENSION_COUNT])
    q, k = rope(f.rms_norm(block, "attn_q_norm", q)), rope(f.rms_norm(block, "attn_k_norm", k))
    sinks = block.weight("attn_sinks") if block.has("attn_sinks") else None
    heads = f.attend(q, k, v, f.visible(block), block[keys.ATTENTION_SCALE] or None, sinks=sinks)
    return block.linear("attn_output", heads * (block[keys.ATTENTION_VALUE_SCALE] or 1.0))


def _convolved(x: f.Array, base: f.Array, taps: f.Array) -> f.Array:
    """Within the draft. `base` is `[lag, channel]`; `taps` is `[position, lag, group of channels]`, and is added."""
    kernels, y = base + np.repeat(taps, x.shape[1] // taps.shape[2], axis=-1), np.zeros_like(x)
    for lag in range(min(len(base), len(x))):
        y[lag:] += kernels[lag:, lag] * x[: len(x) - lag]
    return y


def _between_convolutions(block: f.BlockWeights, half: str, layer: f.Layer, x: f.Array) -> f.Array:
    """DFlash 2 convolves a layer's input and its output, with taps that depend on the input."""
    if not block.has(f"{half}_conv_proj"):
        return layer(block, x)
    base = block.tensor(f"{half}_conv_base")
    taps = block.linear(f"{half}_conv_proj", x).reshape(len(x), *base.shape[:2], -1)
    return _convolved(layer(block, _convolved(x, base[0], taps[:, 0])), base[1], taps[:, 1])


def _own_blocks(model: f.ModelWeights, x: f.Array, context: f.Array) -> f.Array:
    halves = (
        ("attn", _after(context, _attention), "post_attention_norm"),
        ("ffn", partial(f.gated_ffn, unit=_UNITS[model[declared.ACTIVATION]]), "post_ffw_norm"),
    )
    x = x * (model[keys.EMBEDDING_SCALE] or 1.0)
    for block in model.blocks:
        for half, layer, post_norm in halves:
            y = _between_convolutions(block, half, layer, f.rms_norm(block, f"{half}_norm", x))
            x = x + (f.rms_norm(block, post_norm, y) if block.has(post_norm) else y)
        x = block.record(x * block.optional("layer_output_scale.weight", 1.0))
    return x


def _mistral_blocks(model: f.ModelWeights, x: f.Array, context: f.Array) -> f.Array:
    """After the anchor, each place has a learned embedding of its own."""
    x = np.concatenate([x[:1], model.weight("mask_embd")[: len(x) - 1]])
    mask = _as_the_anchor_sees(model.block(0), len(context))
    for block in model.blocks:
        x = f.pre_norm_block(block, x, _after(context, partial(f.latent_attention, rope=f.NEIGHBOURS, mask=mask)))
    return x


def _deepseek_attention(block: f.BlockWeights, x: f.Array, anchor: int) -> f.Array:
    """DeepSeek V4's, without compressed keys. V4.1 does not norm the queries, and has one window for the draft."""
    q = deepseek4.queries(block, x)
    rope = f.Rope(f.NEIGHBOURS, block.positions, block[keys.ROPE_DIMENSION_COUNT], block[keys.ROPE_FREQ_BASE])
    if block[declared.SINGLE_PASS]:
        mask = _as_the_anchor_sees(block, anchor)
    else:
        q, mask = f.rms_norm(block, None, q), f.visible(block, window=block[keys.SLIDING_WINDOW])
    kv = rope.tail(f.rms_norm(block, "attn_kv_a_norm", block.linear("attn_kv", x))[:, None])
    heads = f.attend(rope.tail(q), kv, kv, mask, sinks=block.weight("attn_sinks")).reshape(q.shape)
    groups = f.per_head(replace(rope, positions=-block.positions).tail(heads), block[declared.OUTPUT_GROUPS])
    weights = block.weight("attn_output_a").reshape(groups.shape[1], -1, groups.shape[2])
    return block.linear("attn_output_b", (weights @ groups[..., None]).reshape(len(x), -1))


def _deepseek_blocks(model: f.ModelWeights, x: f.Array, context: f.Array) -> f.Array:
    def experts(block: f.BlockWeights, x: f.Array) -> f.Array:
        routing = f.route(block, block.linear("ffn_gate_inp", x))
        return deepseek4.experts(block, x, routing)

    streams, attention = hc.spread(model, x), _after(context, partial(_deepseek_attention, anchor=len(context)))
    if not model[declared.SINGLE_PASS]:
        for block in model.blocks:
            streams = hc.hyper_block(block, streams, attention, experts)
        return hc.merge(model, streams)
    # In V4.1, each layer reads the streams with the weights of the layer before it.
    for block in model.blocks:
        for half, layer in (("attn", attention), ("ffn", experts)):
            connection = hc.constrained(block, f"hc_{half}", streams)
            streams = connection.update(streams, layer(block, f.rms_norm(block, f"{half}_norm", x)))
            x = hc.gather(streams, connection.reads)
        block.record(streams)
    return x


def _markov_biased(model: f.ModelWeights, logits: f.Array, anchor: f.Tokens, hidden: f.Array) -> f.Array:
    """DSpark: each place's logits get a bias from the best token of the place before, which may go through a state."""
    previous, state = anchor, np.zeros((1, model.view.measure("markov_w1.weight", 0, 0)))
    for place in range(0 if model[SAMPLE_FROM_ANCHOR] else 1, len(logits)):
        x = model.lookup("markov_w1", previous)
        if declared.is_mistral(model.view) and model.has("joint_proj"):
            joined = np.concatenate([state, x, hidden[place, None]], axis=-1)
            gate, candidate, x = np.split(model.linear("joint_proj", joined), 3, axis=-1)
            state, x = f.sigmoid(gate) * state + f.sigmoid(-gate) * np.tanh(candidate), np.tanh(x)
        logits[place] += in_full_vocabulary(model, model.linear("markov_w2", x), 0.0)[0]
        previous = logits[place, None].argmax(axis=-1)
    return logits


def _draft_length(model: f.ModelWeights) -> int:
    """It decides what the target is fed. Read through another view, it does not count as a key that must be heeded."""
    return ModelView(model.view.architecture, model.view.provider)[BLOCK_SIZE]


def _scaled_and_capped(model: f.ModelWeights, logits: f.Array) -> f.Array:
    """As the target model's are. Of DSpark's and LiLiCorr's, only those on Mistral's blocks have a cap."""
    if declared.is_mistral(model.view):
        return f.softcap(logits, model[keys.FINAL_LOGIT_SOFTCAPPING])
    if declared.is_deepseek(model.view) or model.has("markov_w1") or model.has("lilicorr.output_norm"):
        return logits
    if not model.has("selector_hidden") and model.departs(RAW_LOGITS):
        return logits
    return f.softcap(logits * (model[keys.LOGIT_SCALE] or 1.0), model[keys.FINAL_LOGIT_SOFTCAPPING])


@f.forward("dflash", after="z-lab/dflash")
def dflash(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    """The logits of the draft alone, which is at most half of the sequence."""
    if any(model[keys.ROPE_SECTIONS][1:]) or model[keys.ROPE_SECTION_ORDER] != keys.ROPE_SECTION_ORDER.default:
        raise f.NoReference("the features have a position in time alone, and this M-RoPE reads others")
    anchor = len(tokens) - min(_draft_length(model) or len(tokens), len(tokens) // 2)
    context = f.rms_norm(model, "enc.output_norm", model.linear("fc", features(model, tokens[:anchor])))
    x = owner_of(model, "token_embd").lookup("token_embd", tokens[anchor:])
    is_deepseek, is_mistral = declared.is_deepseek(model.view), declared.is_mistral(model.view)
    backbone = _deepseek_blocks if is_deepseek else _mistral_blocks if is_mistral else _own_blocks
    hidden = f.rms_norm(model, "output_norm", backbone(model, x, context))
    logits = in_full_vocabulary(model, _scaled_and_capped(model, owner_of(model, "output").head(hidden)))
    return _markov_biased(model, logits, tokens[anchor, None], hidden) if model.has("markov_w1") else logits
