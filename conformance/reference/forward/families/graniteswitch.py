"""Granite Switch: LoRA adapters that tokens in the input switch on."""

import numpy as np

from ....architectures.families.granite import USES_ROPE
from ....architectures.families.graniteswitch import ACTIVATING_TOKENS, ROUTER_GAIN, SUBSTITUTE_TOKENS
from ... import forward as f
from .granite import stack


class _Adapted(f.BlockWeights):
    """A block whose projections add the low-rank term of each position's adapter."""

    def __init__(self, block: f.BlockWeights, adapters: f.Tokens) -> None:
        super().__init__(block.run, block.sizes)
        self.adapters = adapters

    def linear(self, stem: str, x: f.Array, *, bias: bool = True) -> f.Array:
        parts = ("attn_q", "attn_k", "attn_v") if stem == "attn_qkv" else (stem,)
        added: f.Array = np.concatenate([self._low_rank(part, x) for part in parts], axis=-1)
        return super().linear(stem, x, bias=bias) + added

    def _low_rank(self, stem: str, x: f.Array) -> f.Array:
        down, up = self.tensor(f"{stem}.lora_a"), self.tensor(f"{stem}.lora_b")
        y = np.empty((len(x), up.shape[1]))
        for adapter in set(self.adapters.tolist()):
            rows = self.adapters == adapter
            y[rows] = x[rows] @ down[adapter].T @ up[adapter].T
        return y


def _switch(model: f.ModelWeights, numbers: f.Tokens) -> f.Tokens:
    """Each position's adapter, or 0: a head that attends to the control tokens reads off the mean of their numbers."""
    scores = np.where(numbers > 0, 1.0, -1.0) * model[ROUTER_GAIN]
    shares = f.softmax(np.where(f.visible(model.block(0)), scores, -np.inf))
    # Two control tokens can give a half. In float64, the other tokens' tiny shares would decide how that is rounded.
    adapters: f.Tokens = np.rint((shares @ numbers).astype(np.float32)).astype(int)
    return adapters


@f.forward("graniteswitch", after="generative-computing/granite-switch")
def graniteswitch(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    numbers, substituted = np.zeros_like(tokens), tokens.copy()
    controls = zip(model[ACTIVATING_TOKENS], model[SUBSTITUTE_TOKENS], strict=True)
    for number, (control, substitute) in enumerate(controls, 1):
        numbers[tokens == control], substituted[tokens == control] = number, substitute
    adapters = _switch(model, numbers)
    return stack(model, substituted, (_Adapted(block, adapters) for block in model.blocks), has_rope=model[USES_ROPE])
