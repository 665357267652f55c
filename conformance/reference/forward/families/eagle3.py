"""EAGLE-3, and what it shares with other models that draft from a target model's features."""

import numpy as np

from ....architectures.families.eagle3 import NORM_BEFORE_FC, NORM_BEFORE_RESIDUAL
from ... import forward as f


def features(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    """In place of the target model's hidden states."""
    return f.stand_ins(tokens, model.view.architecture.run.feature_width(model.view))


def owner_of(model: f.ModelWeights, stem: str) -> f.ModelWeights:
    """The draft model or, if it lacks this weight, the one that it drafts for."""
    if owner := model if model.has(stem) else model.run.lender:
        return owner
    raise f.NoReference(f"{stem} is that of the model that this one drafts for")


def in_full_vocabulary(model: f.ModelWeights, logits: f.Array, otherwise: float = -np.inf) -> f.Array:
    """A reduced head's logits, each moved to the place of its token."""
    if not model.has("d2t"):
        return logits
    full = np.full((len(logits), model.view.vocab), otherwise)
    full[:, model.tensor("d2t").astype(np.int64)] = logits
    return full


@f.forward("eagle3", after="vllm-project/vllm")
def eagle3(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    """The residual stream is the fused features. Attention alone sees the token."""
    block, x = model.block(0), features(model, tokens)
    x = model.linear("fc", f.rms_norm(model, "enc.output_norm", x) if model[NORM_BEFORE_FC] else x)
    embedded = f.rms_norm(block, "attn_norm", owner_of(model, "token_embd").lookup("token_embd", tokens))
    normed = f.rms_norm(block, "attn_norm_2", x)
    attended = f.attention(block, np.concatenate([embedded, normed], axis=-1), rope=f.NEIGHBOURS)
    x = (normed if model[NORM_BEFORE_RESIDUAL] else x) + attended
    x = block.record(x + f.gated_ffn(block, f.rms_norm(block, "ffn_norm", x)))
    return in_full_vocabulary(model, owner_of(model, "output").head(f.rms_norm(model, "output_norm", x)))
