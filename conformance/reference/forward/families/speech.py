"""The backbones of speech models. Where the audio head is in another file, the outputs are the embeddings."""

from functools import partial

import numpy as np

from ....architectures import keys
from ... import forward as f
from ..attention_variants import output_gate
from .qwen import qwen3

# Zonos 3 builds this in, whatever the epsilon of its other norms.
_ZONOS3_QK_EPSILON = 1e-6

_attention = partial(f.attention, rope=f.NEIGHBOURS)


@f.forward("qwen3tts")
def qwen3tts(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return qwen3(model, tokens)


def _embeddings(model: f.ModelWeights, tokens: f.Tokens, attention: f.Layer, feed_forward: f.Layer) -> f.Array:
    x = model.embed(tokens)
    for block in model.blocks:
        x = f.pre_norm_block(block, x, attention, feed_forward, f.layer_norm)
    return f.layer_norm(model, "output_norm", x)


@f.forward("pockettts", has_gelu=True)
def pockettts(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return _embeddings(model, tokens, _attention, partial(f.ffn, activation=f.gelu))


def _voca_attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    return _attention(block, x, mask=f.visible(block, causal=False))


def _convolved_ffn(block: f.BlockWeights, x: f.Array) -> f.Array:
    """The convolution is centred: a causal one, read half of its taps later."""
    kernel = block.weight("ssm_conv1d")
    reach = kernel.shape[-1] // 2
    convolved = f.causal_convolution(np.pad(x, ((0, reach), (0, 0))), kernel)[reach:]
    return f.ffn(block, convolved + block.tensor("ssm_conv1d.bias"), f.exact_gelu)


@f.forward("tiny-voca", has_gelu=True)
def tiny_voca(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return _embeddings(model, tokens, _voca_attention, _convolved_ffn)


def _moshi_attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    return _attention(block, x, mask=f.visible(block, window=block[keys.SLIDING_WINDOW]))


@f.forward("moshi")
def moshi(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    logits = f.decoder(model, tokens, _moshi_attention)
    # The last tokens are only ever input.
    return np.pad(logits, ((0, 0), (0, model.view.vocab - logits.shape[1])), constant_values=-np.inf)


@f.forward("kokoro", has_gelu=True)
def kokoro(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    """ALBERT: narrow embeddings, which the file pads to the full width, and one block's weights for every block."""
    positions, shared = model.lookup("position_embd", model.positions), model.block(0)
    x: f.Array = model.embed(tokens)[:, : positions.shape[-1]] + positions
    x = model.linear("token_embd_proj", f.layer_norm(model, "token_embd_norm", x))
    for block in model.blocks:
        attended = f.attention(shared, x, rope=None, mask=f.visible(shared, causal=False))
        x = f.layer_norm(shared, "attn_output_norm", x + attended)
        x = block.record(f.layer_norm(shared, "layer_output_norm", x + f.ffn(shared, x, f.gelu)))
    return x


def _zonos3_mixer(block: f.BlockWeights, x: f.Array) -> f.Array:
    if block.own(keys.RECURRENT_LAYERS):
        return f.gated_delta_net(block, x)
    return _attention(block, x, qk_norm=partial(f.rms_norm, epsilon=_ZONOS3_QK_EPSILON), gate=output_gate(block, x))


def _zonos3_feed_forward(block: f.BlockWeights, x: f.Array) -> f.Array:
    if not block.has("ffn_gate_inp"):
        return f.gated_ffn(block, x)
    routing = f.route(block, block.linear("ffn_gate_inp", f.rms_norm(block, None, x)), gating=f.SOFTMAX_OF_CHOSEN)
    return block.linear("ffn_latent_up", f.run_experts(block, block.linear("ffn_latent_down", x), routing))


def _attended_outputs(owner: f.Weights, part: str, outputs: list[f.Array]) -> f.Array:
    """A part's normed input. There is no residual sum: a learned query attends to the outputs of all earlier parts."""
    stacked = np.stack(outputs, axis=1)
    shares = f.softmax(f.rms_norm(owner, None, stacked) @ owner.weight(f"{part}_res_score"))
    return f.rms_norm(owner, f"{part}_norm", (shares[..., None] * stacked).sum(axis=1))


@f.forward("zonos3")
def zonos3(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    outputs = [f.rms_norm(model, None, model.embed(tokens))]
    for block in model.blocks:
        outputs.append(_zonos3_mixer(block, _attended_outputs(block, "attn", outputs)))
        outputs.append(block.record(_zonos3_feed_forward(block, _attended_outputs(block, "ffn", outputs))))
    return _attended_outputs(model, "output", outputs)
