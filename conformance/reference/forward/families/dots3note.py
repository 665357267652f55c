"""dots3-note: latent attention, sparse in full blocks and of another size in sliding ones."""

from dataclasses import replace

import numpy as np

from ....architectures import keys as k
from ... import forward as f
from .. import latent
from ..indexer import lightning_indexer

INDEXER_TURNS_HALVES = f.Departure(
    "indexer-turns-halves", "the target's indexer pairs the halves of its rotary part, where the model pairs neighbours"
)


def attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    """The converter folds the rescaling of both latents into the weights of their norms."""
    rope, mask = f.rope_of(block, f.NEIGHBOURS), f.visible(block)
    if not block.sliding:
        mask = lightning_indexer(
            block, x, replace(rope, pairing=f.HALVES) if block.departs(INDEXER_TURNS_HALVES) else rope
        )
    q = latent.latent_queries(block, x, block.own(k.HEAD_COUNT))
    compressed, shared = latent.compress(block, x)
    keys, values = latent.expand(block, compressed, f.rms_norm(block, "attn_k_norm", shared), q.shape)
    gate = np.repeat(f.sigmoid(block.linear("attn_gate", x)), values.shape[-1], axis=-1)
    return block.linear("attn_output", gate * f.attend(rope.tail(q), rope.tail(keys), values, mask))


@f.forward("dots3note", after=f.TRANSFORMERS)
def dots3note(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, attention, f.dense_or_experts)
