"""Encoders that norm before attention: ModernBERT, NeoBERT and EuroBERT."""

from functools import partial

import numpy as np

from ....architectures import keys
from ....architectures.families.modern_bert import HIDDEN_ACTIVATION
from ... import forward as f
from .bert import attention_both_ways, exact_geglu

_UNITS: dict[str, f.Glu] = {
    "gelu": exact_geglu,
    "geglu": f.geglu,
    "swiglu": f.swiglu,
    "relu": f.reglu,
    "reglu": f.reglu,
}


def _local_or_global_attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    """Each kind of block has RoPE settings of its own, and the file's scaling keys are those of the global ones."""
    mask = f.symmetric(block, block[keys.SLIDING_WINDOW]) if block.sliding else f.visible(block, causal=False)
    (q, k, v), rope = f.project_qkv(block, x), f.rope_of(block, f.HALVES, scaled=not block.sliding)
    # The projection is three embeddings wide, even in a file that has fewer KV heads than heads.
    v = v.reshape(len(x), -1, block.sizes.value_length)[:, : block.sizes.kv_heads]
    return block.linear("attn_output", f.attend(rope(q), rope(k), v, mask))


def _norm_if_any(owner: f.Weights, stem: str, x: f.Array) -> f.Array:
    """The first block has no norm before attention, since the embeddings have just had one."""
    return f.layer_norm(owner, stem, x) if owner.has(stem) else x


def _decision_scores(model: f.ModelWeights, x: f.Array, blocks: list[f.BlockWeights]) -> f.Array:
    """One for each kind of question: its type is added to the embeddings, which then pass the head's blocks."""
    attention, ffn, scores = partial(attention_both_ways, rope=None), partial(f.ffn, activation=f.relu), []
    for kind in model.weight("token_types"):
        y = x + kind
        for block in blocks:
            y = f.pre_norm_block(block, y, attention, ffn, f.layer_norm)
        scores.append(model.linear("cls.output", f.exact_gelu(model.linear("cls", f.layer_norm(model, "cls.norm", y)))))
    return np.concatenate(scores, axis=-1)


@f.forward("modern-bert", after=f.TRANSFORMERS, has_gelu=True)
def modern_bert(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    ffn = partial(f.fused_gated_ffn, unit=_UNITS[model[HIDDEN_ACTIVATION]])
    count = len(model.blocks) - model[keys.DECISION_BLOCK_COUNT]
    encoder, head = model.blocks[:count], model.blocks[count:]
    x = f.layer_norm(model, "token_embd_norm", model.embed(tokens))
    for block in encoder:
        x = f.pre_norm_block(block, x, _local_or_global_attention, ffn, _norm_if_any)
    x = f.layer_norm(model, "output_norm", x)
    return _decision_scores(model, x, head) if head else x


@f.forward("neo-bert")
def neo_bert(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    x = model.embed(tokens)
    for block in model.blocks:
        x = f.pre_norm_block(block, x, partial(attention_both_ways, rope=f.NEIGHBOURS), f.fused_gated_ffn)
    return f.rms_norm(model, "enc.output_norm", x)


@f.forward("eurobert", after=f.TRANSFORMERS)
def eurobert(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    x = model.embed(tokens)
    for block in model.blocks:
        x = f.pre_norm_block(block, x, attention_both_ways)
    return f.rms_norm(model, "output_norm", x)
