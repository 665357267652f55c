"""Decision models, which score the options of questions: Clef on Qwen 3.5, and vLLM's Decision 2 on Qwen 3.

A caller marks the tokens of questions and options beside the batch. These passes are for a batch without such marks,
which llama.cpp scores as one question whose options are all alike.
"""

import math
from functools import partial

import numpy as np

from ....architectures import keys
from ....architectures.families.clef import HEADS, JOINT_BLOCKS, ROUTING_BLOCKS
from ... import forward as f
from .qwen import qwen3_attention
from .qwen35 import gated_attention


def _attention(block: f.Weights, name: str, x: f.Array, source: f.Array | None = None) -> f.Array:
    """The keys and values are those of `source`, or else of `x`."""
    x = f.layer_norm(block, f"{name}_norm", x)
    inputs = {"q": x, **dict.fromkeys("kv", x if source is None else source)}
    q, k, v = (f.per_head(block.linear(f"{name}_{part}", y), block[HEADS]) for part, y in inputs.items())
    return block.linear(f"{name}_o", f.attend(q, k, v, np.ones((len(q), len(k)), bool)))


def _head_block(block: f.Weights, x: f.Array, memory: f.Array) -> f.Array:
    x = x + _attention(block, "cross_attn", x, memory)
    return x + f.ffn(block, f.layer_norm(block, "ffn_norm", x), f.exact_gelu)


def _option_score(model: f.ModelWeights, hidden: f.Array) -> f.Array:
    """For a question of the first type. It and its option have no tokens, so both start from zero."""
    head, routing = f.Weights(model.run, "decision."), model[ROUTING_BLOCKS]
    blocks = [f.Weights(model.run, f"dec.blk.{index}.") for index in range(routing + model[JOINT_BLOCKS])]
    hidden = f.layer_norm(head, "hidden_norm", hidden)
    memory = head.linear("proj_memory", hidden)
    option = np.zeros_like(memory[:1])
    for block in blocks[:routing]:
        option = _head_block(block, option, f.layer_norm(block, "cross_attn_norm_kv", memory))
    summary = f.layer_norm(head, "option_summary_norm", option)
    question: f.Array = summary + head.linear("proj_global", hidden[-1:])
    question = question + model.lookup("token_types", np.zeros(1, int))
    for block in blocks[routing:]:
        question = _head_block(block, question + _attention(block, "attn", question), memory)
    question, option = f.layer_norm(head, "field_norm", question), f.layer_norm(head, "option_norm", option)
    cosine = f.l2_norm(question, 0.0) @ f.l2_norm(option, 0.0).T
    features = np.concatenate([question, option, question * option, np.abs(question - option)], axis=-1)
    # The first scale is that of a prior from the option's tokens.
    _, cosine_scale, scale = head.tensor("scales")
    score: f.Array = cosine_scale * cosine + head.linear("scorer_out", f.exact_gelu(head.linear("scorer", features)))
    return score * float(scale)


@f.forward("clef", has_gelu=True)
def clef(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    """A row for each option that the tokens could hold, which leaves one row of 0."""
    x = model.embed(tokens)
    for block in model.blocks:
        attention = partial(gated_attention, mask=f.visible(block, causal=True))
        mixer = f.gated_delta_net if block.own(keys.RECURRENT_LAYERS) else attention
        x = f.pre_norm_block(block, x, mixer, second_norm="post_attention_norm")
    scores = np.zeros((len(tokens), 1))
    scores[: max(len(tokens) - 1, 1)] = _option_score(model, f.rms_norm(model, "output_norm", x))
    return scores


@f.forward("vllm-decision2", has_gelu=True)
def vllm_decision2(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    """The first token stands for the question and for every option."""
    x = model.embed(tokens)
    for block in model.blocks:
        x = f.pre_norm_block(block, x, qwen3_attention)
    head, first = f.Weights(model.run, "decision."), f.rms_norm(model, "output_norm", x[:1])
    option, question = f.layer_norm(head, "option_norm", first), f.layer_norm(head, "query_norm", first)
    key = head.linear("key", option)
    bilinear = key @ head.linear("query", question).T / math.sqrt(key.shape[-1])
    joined = f.exact_gelu(head.linear("option_mlp", option) + head.linear("query_mlp", question))
    return np.repeat(bilinear + head.linear("scorer_out", joined), len(tokens), axis=0)
