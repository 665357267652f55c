"""GPT-2, and the models that keep its layer norms: StarCoder, GPT-NeoX, BLOOM and Jais."""

from functools import partial

from ....architectures import keys
from ....architectures.families.gpt2 import PARALLEL_RESIDUAL
from ... import forward as f

gelu_ffn = partial(f.ffn, activation=f.gelu)
exact_gelu_ffn = partial(f.ffn, activation=f.exact_gelu)

_BLOOM_MAX_BIAS = 8.0


def stack(model: f.ModelWeights, x: f.Array, attention: f.Layer, feed_forward: f.Layer) -> f.Array:
    """From embeddings to logits."""
    for block in model.blocks:
        x = f.pre_norm_block(block, x, attention, feed_forward, f.layer_norm)
    return model.head(f.layer_norm(model, "output_norm", x))


def stated_alibi(block: f.BlockWeights) -> f.Array | float:
    """A file that gives no maximum has no ALiBi."""
    max_bias = block[keys.MAX_ALIBI_BIAS]
    return f.alibi(block, block.sizes.heads, max_bias) if max_bias > 0 else 0.0


@f.forward("gpt2", "starcoder", after=f.TRANSFORMERS, has_gelu=True)
def gpt2(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    x = model.embed(tokens) + model.lookup("position_embd", model.positions)
    return stack(model, x, partial(f.attention, rope=None), gelu_ffn)


@f.forward("gptneox", after=f.TRANSFORMERS, has_gelu=True)
def gptneox(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    x = model.embed(tokens)
    for block in model.blocks:
        attended = x + f.attention(block, f.layer_norm(block, "attn_norm", x), rope=f.HALVES)
        ffn_input = x if model[PARALLEL_RESIDUAL] else attended
        x = block.record(attended + exact_gelu_ffn(block, f.layer_norm(block, "ffn_norm", ffn_input)))
    return model.head(f.layer_norm(model, "output_norm", x))


@f.forward("bloom", after=f.TRANSFORMERS, has_gelu=True)
def bloom(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    x = f.layer_norm(model, "token_embd_norm", model.embed(tokens))
    bias = f.alibi(model, model.view.heads, _BLOOM_MAX_BIAS)
    return stack(model, x, partial(f.attention, rope=None, bias=bias), gelu_ffn)


@f.forward("jais", after="vllm-project/vllm")
def jais(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    """Under muP the scores are divided by the head's length, not by its root. Its other factors are in the weights."""

    def attention(block: f.BlockWeights, x: f.Array) -> f.Array:
        return f.attention(block, x, rope=None, scale=1 / block.sizes.key_length, bias=stated_alibi(block))

    return f.decoder(model, tokens, attention, norm=f.layer_norm)
