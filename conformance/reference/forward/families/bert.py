"""BERT, and Nomic's and Jina's encoders: a norm after each residual connection, and attention both ways."""

from functools import partial

import numpy as np

from ... import forward as f

FIRST_HALF_GATES = f.Departure(
    "first-half-gates", "the target takes the first half of the up projection as the gate, where it is the second"
)

_JINA_MAX_BIAS = 8.0

_gelu_ffn = partial(f.ffn, activation=f.exact_gelu)


def attention_both_ways(
    block: f.BlockWeights, x: f.Array, rope: f.Pairing | None = f.HALVES, qk_norm: f.Norm | None = None
) -> f.Array:
    return f.attention(block, x, rope=rope, qk_norm=qk_norm, mask=f.visible(block, causal=False))


def exact_geglu(gate: f.Array, up: f.Array) -> f.Array:
    return f.exact_gelu(gate) * up


def _encoder(model: f.ModelWeights, x: f.Array, attention: f.Layer, feed_forward: f.Layer) -> f.Array:
    """Every token is of the first type."""
    if model.has("token_types"):
        x = x + model.lookup("token_types", np.zeros(1, int))
    x = f.layer_norm(model, "token_embd_norm", x)
    for block in model.blocks:
        attended = f.layer_norm(block, "attn_output_norm", x + attention(block, x))
        if block.has("attn_norm_2"):
            attended = f.layer_norm(block, "attn_norm_2", x + attended)
        x = block.record(f.layer_norm(block, "layer_output_norm", attended + feed_forward(block, attended)))
    return x


@f.forward("bert", after=f.TRANSFORMERS, has_gelu=True)
def bert(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    x = model.embed(tokens) + model.lookup("position_embd", model.positions)
    return _encoder(model, x, partial(attention_both_ways, rope=None), _gelu_ffn)


@f.forward("jina-bert-v3", after=f.TRANSFORMERS, has_gelu=True)
def jina_bert_v3(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return _encoder(model, model.embed(tokens), attention_both_ways, _gelu_ffn)


@f.forward("nomic-bert", after=f.TRANSFORMERS)
def nomic_bert(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return _encoder(model, model.embed(tokens), attention_both_ways, f.gated_ffn)


def _dense_or_ungated_experts(block: f.BlockWeights, x: f.Array) -> f.Array:
    """The model adds a bias to the experts' sum, for which the file has no tensor."""
    if not block.has("ffn_gate_inp"):
        return _gelu_ffn(block, x)

    def expert(number: int, rows: f.Array) -> f.Array:
        return block.expert("ffn_down_exps", number, f.exact_gelu(block.expert("ffn_up_exps", number, rows)))

    return f.mix(x, f.route(block, block.linear("ffn_gate_inp", x)), expert)


@f.forward("nomic-bert-moe", after="vllm-project/vllm", has_gelu=True)
def nomic_bert_moe(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return _encoder(model, model.embed(tokens), attention_both_ways, _dense_or_ungated_experts)


def norm_across_heads(owner: f.Weights, stem: str, x: f.Array) -> f.Array:
    """One layer norm over all heads of a position, if the block has it."""
    return f.layer_norm(owner, stem, x.reshape(len(x), -1)).reshape(x.shape) if owner.has(stem) else x


def _jina_attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    mask, bias = f.visible(block, causal=False), f.alibi(block, block.sizes.heads, _JINA_MAX_BIAS)
    return f.attention(block, x, rope=None, qk_norm=norm_across_heads, mask=mask, bias=bias)


def _jina_ffn(block: f.BlockWeights, x: f.Array) -> f.Array:
    if block.has("ffn_gate"):
        return f.gated_ffn(block, x, exact_geglu)
    if block.sizes.measure("ffn_up.weight", 1, 0) != 2 * block.sizes.ff:
        return _gelu_ffn(block, x)
    # The code model, the one with a second norm after attention, stores its gate last.
    if block.has("attn_norm_2") and not block.departs(FIRST_HALF_GATES):
        return f.fused_gated_ffn(block, x, lambda up, gate: exact_geglu(gate, up))
    return f.fused_gated_ffn(block, x, exact_geglu)


@f.forward("jina-bert-v2", after="huggingface/text-embeddings-inference", has_gelu=True)
def jina_bert_v2(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return _encoder(model, model.embed(tokens), _jina_attention, _jina_ffn)
