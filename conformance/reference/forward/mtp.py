"""What comes before and after the block of an MTP head."""

import numpy as np

from .arrays import Array, Tokens
from .decoder import Layer, pre_norm_block
from .norms import Norm, rms_norm
from .weights import BlockWeights, ModelWeights


def mtp_input(block: BlockWeights, tokens: Tokens, states: Array, norm: Norm = rms_norm) -> Array:
    """Each token's embedding, joined to the hidden state before it."""
    has_own = block.has("nextn.embed_tokens")
    embedded = block.lookup("nextn.embed_tokens", tokens) if has_own else block.model.embed(tokens)
    joined = np.concatenate([norm(block, "nextn.enorm", embedded), norm(block, "nextn.hnorm", states)], axis=-1)
    return block.linear("nextn.eh_proj", joined)


def mtp_head(block: BlockWeights, x: Array, norm: Norm = rms_norm) -> Array:
    """The logits, by the block's own final norm and head where it has them, and else by the model's."""
    has_norm = block.has("nextn.shared_head_norm")
    x = norm(block, "nextn.shared_head_norm", x) if has_norm else norm(block.model, "output_norm", x)
    return block.linear("nextn.shared_head_head", x) if block.has("nextn.shared_head_head") else block.model.head(x)


def mtp_decoder(model: ModelWeights, tokens: Tokens, states: Array, mixer: Layer, feed_forward: Layer) -> Array:
    """The usual whole, as in DeepSeek V3: one pre-norm block between the two."""
    block = model.mtp_block
    return mtp_head(block, pre_norm_block(block, mtp_input(block, tokens, states), mixer, feed_forward))
