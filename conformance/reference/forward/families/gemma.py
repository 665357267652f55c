"""Gemma, Gemma 2, Gemma 3 and Gemma 3n. The converter has added the 1 to the weights of their norms."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ....architectures import keys
from ....architectures.families.gemma import ACTIVE_STREAM, GEMMA2_27B_BLOCKS, GEMMA3_27B_BLOCKS, SPARSITY_CUTOFF
from ... import forward as f

ONE_SIDED_WINDOW = f.Departure(
    "one-sided-window",
    "the target limits a bidirectional sliding window only towards the past, and to its whole length",
)
SAMPLE_DEVIATION = f.Departure(
    "sample-deviation",
    "the target divides by one less than the width in the deviation that sets the sparsity cutoff",
    slight=True,
)

geglu_ffn = partial(f.gated_ffn, unit=f.geglu)


def scaled_embedding(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return model.embed(tokens) * math.sqrt(model.view.embd)


def capped_logits(model: f.ModelWeights, x: f.Array) -> f.Array:
    return f.softcap(model.head(f.rms_norm(model, "output_norm", x)), model.get(keys.FINAL_LOGIT_SOFTCAPPING, 0.0))


def local_or_global_rope(block: f.BlockWeights) -> f.Rope:
    """Sliding blocks have neither a stretched context nor factors for their frequencies."""
    rope = f.rope_of(block, f.HALVES, scaled=not block.sliding)
    return replace(rope, divisors=1.0) if block.sliding else rope


def window(block: f.BlockWeights) -> f.Mask:
    """A model that attends both ways has half of its window to either side."""
    if block.sliding and not block[keys.CAUSAL] and not block.departs(ONE_SIDED_WINDOW):
        return f.symmetric(block, block[keys.SLIDING_WINDOW])
    return f.visible(block)


def _score_scale(block: f.BlockWeights, blocks_of_27b: int) -> float:
    """Files do not state `query_pre_attn_scalar`. It is the key length in all but the largest model."""
    sizes = block.sizes
    return 1 / math.sqrt(
        sizes.embd // sizes.heads if block.view.main_block_count == blocks_of_27b else sizes.key_length
    )


def _decoder(model: f.ModelWeights, tokens: f.Tokens, attention: f.Layer, wiring: f.Wiring) -> f.Array:
    x = scaled_embedding(model, tokens)
    for block in model.blocks:
        x = wiring(block, x, attention, geglu_ffn, f.rms_norm)
    return capped_logits(model, x)


@f.forward("gemma", after=f.TRANSFORMERS, has_gelu=True)
def gemma(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return _decoder(model, tokens, partial(f.attention, rope=f.HALVES), f.pre_norm_block)


@f.forward("gemma2", after=f.TRANSFORMERS, has_gelu=True)
def gemma2(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    def attention(block: f.BlockWeights, x: f.Array) -> f.Array:
        scale, cap = _score_scale(block, GEMMA2_27B_BLOCKS), block[keys.ATTENTION_LOGIT_SOFTCAPPING]
        return f.attention(block, x, rope=f.HALVES, scale=scale, softcap=cap)

    return _decoder(model, tokens, attention, f.sandwich_block)


@f.forward("gemma3", after=f.TRANSFORMERS, has_gelu=True)
def gemma3(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    def attention(block: f.BlockWeights, x: f.Array) -> f.Array:
        rope, scale = local_or_global_rope(block), _score_scale(block, GEMMA3_27B_BLOCKS)
        return f.attention(block, x, rope=rope, qk_norm=f.rms_norm, scale=scale, mask=window(block))

    return _decoder(model, tokens, attention, f.sandwich_block)


def shared_attention(block: f.BlockWeights, x: f.Array, mask: f.Mask) -> f.Array:
    """Unscaled, over normed values. The last blocks attend to the keys and values of an earlier one of their kind."""
    view, rope, cache = block.view, local_or_global_rope(block), block.run.shared_cache
    first_sharing = view.main_block_count - block.get(keys.SHARED_KV_LAYERS, 0)
    source = max((index for index in range(first_sharing) if view.slides(index) == block.sliding), default=None)
    if source is None:
        raise f.NoReference(f"no block of the kind of block {block.index} has keys and values of its own")
    if block.index < first_sharing:
        q, k, v = _project(block, x)
        k, v = rope(f.rms_norm(block, "attn_k_norm", k)), f.rms_norm(block, None, v)
        if block.index == source:
            cache[source] = k, v
    else:
        q = f.project_qkv(block, x)[0] if block.has("attn_qkv") else queries(block, x)
        k, v = cache[source]
    return block.linear("attn_output", f.attend(rope(f.rms_norm(block, "attn_q_norm", q)), k, v, mask, 1.0))


def queries(block: f.BlockWeights, x: f.Array) -> f.Array:
    return f.per_head(block.linear("attn_q", x), block.sizes.heads)


def _project(block: f.BlockWeights, x: f.Array) -> tuple[f.Array, f.Array, f.Array]:
    """Without a projection of their own, the values are the keys."""
    if block.has("attn_qkv") or block.has("attn_v"):
        return f.project_qkv(block, x)
    k = f.per_head(block.linear("attn_k", x), block.sizes.kv_heads)
    return queries(block, x), k, k


def per_layer_inputs(model: f.ModelWeights, tokens: f.Tokens, embedded: f.Array) -> f.Array:
    """`[block, position, element]`: a projection of the embedding, joined by a table's rows if the model has one."""
    blocks = model.view.main_block_count
    projected = f.per_head(model.linear("per_layer_model_proj", embedded), blocks) / math.sqrt(model.view.embd)
    inputs = f.rms_norm(model, "per_layer_proj_norm", projected)
    if model.has("per_layer_token_embd"):
        rows = f.per_head(model.lookup("per_layer_token_embd", tokens), blocks)
        inputs = (inputs + rows * math.sqrt(rows.shape[-1])) / math.sqrt(2)
    return inputs.swapaxes(0, 1)


def gated_input(block: f.BlockWeights, x: f.Array, per_layer_input: f.Array) -> f.Array:
    gate = f.gelu(block.linear("inp_gate", x))
    return f.rms_norm(block, "post_norm", block.linear("proj", gate * per_layer_input))


def _sparse_ffn(block: f.BlockWeights, x: f.Array) -> f.Array:
    """Only the highest activations of the gate pass, by a cutoff that takes them for normally distributed."""
    gate = block.linear("ffn_gate", x)
    if math.isfinite(cutoff := block.own(SPARSITY_CUTOFF)):
        deviation = gate.std(axis=-1, keepdims=True, ddof=int(block.departs(SAMPLE_DEVIATION)))
        gate = f.relu(gate - gate.mean(axis=-1, keepdims=True) - cutoff * deviation)
    return block.linear("ffn_down", f.geglu(gate, block.linear("ffn_up", x)))


def _laurel_block(block: f.BlockWeights, x: f.Array) -> f.Array:
    """A sandwich block with a low-rank branch beside its attention."""
    normed = f.rms_norm(block, "attn_norm", x)
    low_rank = block.linear("laurel_r", block.linear("laurel_l", normed))
    laurel = normed + f.rms_norm(block, "laurel_post_norm", low_rank)
    attended = f.rms_norm(block, "post_attention_norm", shared_attention(block, normed, f.visible(block)))
    x = (x + attended + laurel) / math.sqrt(2)
    return x + f.rms_norm(block, "post_ffw_norm", _sparse_ffn(block, f.rms_norm(block, "ffn_norm", x)))


def _altup_coefficients(block: f.BlockWeights, stem: str, x: f.Array) -> f.Array:
    routed = block.linear("altup_router", f.rms_norm(block, "altup_router_norm", x) / block.sizes.embd)
    return block.linear(stem, np.tanh(routed))


def _altup_block(block: f.BlockWeights, streams: f.Array, per_layer_input: f.Array) -> f.Array:
    """Predict every stream, compute one, and correct all by how far off the prediction of that one was."""
    active = block[ACTIVE_STREAM]
    mixture = f.per_head(_altup_coefficients(block, "altup_predict_coef", streams[active]), len(streams))
    predicted = streams + np.einsum("pij,jpe->ipe", mixture, streams)
    computed = _laurel_block(block, predicted[active])
    gains = 1.0 + _altup_coefficients(block, "altup_correct_coef", computed)
    corrected = predicted + gains.T[..., None] * (computed - predicted[active])
    corrected[1:] += gated_input(block, corrected[active] * block.weight("altup_correct_scale"), per_layer_input)
    return block.record(corrected)


def _project_streams(model: f.ModelWeights, stem: str, streams: f.Array) -> f.Array:
    """Each stream but the first goes through a matrix of its own, and is then made as large as the first."""
    others = np.stack([model.product(stem, stream, number) for number, stream in enumerate(streams[1:])])
    wanted, found = (np.square(each).mean(axis=-1, keepdims=True) for each in (streams[:1], others))
    return np.concatenate([streams[:1], others * np.sqrt(wanted / np.maximum(found, 1e-5))])


@f.forward("gemma3n", after=f.TRANSFORMERS, has_gelu=True)
def gemma3n(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    x, count = scaled_embedding(model, tokens), 1 + model.view.measure("altup_proj.weight", 2, 0)
    streams = _project_streams(model, "altup_proj", np.stack([x] * count))
    for block, per_layer_input in zip(model.blocks, per_layer_inputs(model, tokens, x), strict=True):
        streams = _altup_block(block, streams, per_layer_input)
    return capped_logits(model, _project_streams(model, "altup_unembd_proj", streams).mean(axis=0))
