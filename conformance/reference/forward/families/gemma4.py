"""Gemma 4, and the assistant that drafts for it."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ....architectures import keys
from ... import forward as f
from . import gemma

CAUSAL_GLOBAL_BLOCKS = f.Departure(
    "causal-global-blocks", "the target keeps the blocks without a window causal in a model that attends both ways"
)
SHORT_DRAFT_WINDOW = f.Departure(
    "short-draft-window", "the target lets the assistant's sliding blocks see two of the main model's tokens fewer"
)


def _experts(block: f.BlockWeights, x: f.Array) -> f.Array:
    # This `scale` is the weight of the router's own norm, and not a factor for the product.
    normed = f.rms_norm(block, None, x) * block.tensor("ffn_gate_inp.scale") / math.sqrt(block.sizes.embd)
    routing = f.route(block, block.product("ffn_gate_inp", normed), normalize=True)
    return f.run_experts(block, f.rms_norm(block, "pre_ffw_norm_2", x), routing, f.geglu)


def _block(block: f.BlockWeights, x: f.Array, attention: f.Layer) -> f.Array:
    if not block.has("ffn_gate_inp"):
        return f.sandwich(block, x, attention, gemma.geglu_ffn)
    x = x + f.rms_norm(block, "post_attention_norm", attention(block, f.rms_norm(block, "attn_norm", x)))
    dense = f.rms_norm(block, "post_ffw_norm_1", gemma.geglu_ffn(block, f.rms_norm(block, "ffn_norm", x)))
    routed = f.rms_norm(block, "post_ffw_norm_2", _experts(block, x))
    return x + f.rms_norm(block, "post_ffw_norm", dense + routed)


def _scaled_output(block: f.BlockWeights, x: f.Array) -> f.Array:
    return block.record(x * block.optional("layer_output_scale.weight", 1.0))


def hidden_states(model: f.ModelWeights, tokens: f.Tokens, mask: Callable[[f.BlockWeights], f.Mask]) -> f.Array:
    """The output of the last block."""
    x = gemma.scaled_embedding(model, tokens)
    inputs = gemma.per_layer_inputs(model, tokens, x) if model[keys.EMBEDDING_LENGTH_PER_LAYER] else None
    for block in model.blocks:
        x = _block(block, x, partial(gemma.shared_attention, mask=mask(block)))
        if inputs is not None:
            x = x + gemma.gated_input(block, x, inputs[block.index])
        x = _scaled_output(block, x)
    return x


def _mask(block: f.BlockWeights) -> f.Mask:
    if not block.sliding and not block[keys.CAUSAL] and block.departs(CAUSAL_GLOBAL_BLOCKS):
        return f.visible(block, causal=True)
    return gemma.window(block)


@f.forward("gemma4", after=f.TRANSFORMERS, has_gelu=True)
def gemma4(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return gemma.capped_logits(model, hidden_states(model, tokens, _mask))


def _attend_to_main_model(main: f.ModelWeights, block: f.BlockWeights, x: f.Array) -> f.Array:
    """The assistant has only queries. The keys and values are the main model's last for that kind of block."""
    kept = {main.view.slides(index): cache for index, cache in main.run.shared_cache.items()}
    if block.sliding not in kept:
        raise f.NoReference(f"the main model has no block of the kind of the assistant's block {block.index}")
    reach = math.inf
    if block.sliding:
        # The window is a radius around the main model's last token, and not a length that ends at the query.
        reach = block[keys.SLIDING_WINDOW] + (-1 if block.departs(SHORT_DRAFT_WINDOW) else 1)
    mask = block.positions[:, None] - main.positions <= reach
    q = gemma.local_or_global_rope(block)(f.rms_norm(block, "attn_q_norm", gemma.queries(block, x)))
    return block.linear("attn_output", f.attend(q, *kept[block.sliding], mask, 1.0))


@f.draft("gemma4-assistant", after=f.TRANSFORMERS, has_gelu=True)
def gemma4_assistant(model: f.ModelWeights, tokens: f.Tokens, states: f.Array) -> f.Array:
    if (main := model.run.trunk) is None:
        raise f.NoReference("the assistant runs only beside its main model")
    x = model.linear("nextn.pre_projection", np.concatenate([gemma.scaled_embedding(main, tokens), states], axis=-1))
    for block in map(model.block, range(model[keys.NEXTN_PREDICT_LAYERS])):
        x = _scaled_output(block, _block(block, x, partial(_attend_to_main_model, main)))
    return model.head(f.rms_norm(model, "output_norm", x))
