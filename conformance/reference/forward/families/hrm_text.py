"""HRM-Text and Nanbeige, which run the same blocks several times."""

from functools import partial
from itertools import count

from ....architectures.families.hrm_text import HIGH_CYCLES, LOOPS, LOW_CYCLES, SKIP_NORM, STACK
from ... import forward as f

SCALES_BY_VISIT = f.Departure(
    "scales-by-visit", "the target gives a visit the attention scales of the stored block that has the visit's number"
)

_ATTENTION = ("attn_q", "attn_k", "attn_v", "attn_output")


class _Visit(f.BlockWeights):
    """A stored block on one of its visits, which llama.cpp numbers through as if each were a block.

    Its loader takes scales under the numbers past the stored blocks too. They replace those of the `rescaled` stems.
    """

    def __init__(self, block: f.BlockWeights, number: int, rescaled: tuple[str, ...]) -> None:
        super().__init__(block.run, block.sizes)
        self.number, self.rescaled, self.numbered = number, rescaled, f.Weights(block.run, f"blk.{number}.")

    def optional(self, name: str, otherwise: float) -> f.Array | float:
        is_replaced = name.endswith(".scale") and name.startswith(self.rescaled) and self.numbered.has(name)
        if is_replaced and (not self.numbered.has("attn_output") or self.departs(SCALES_BY_VISIT)):
            return self.numbered.tensor(name)
        return super().optional(name, otherwise)

    def record(self, x: f.Array, number: int | None = None) -> f.Array:
        return super().record(x, self.number)


def _gated_attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    return f.attention(block, x, rope=f.HALVES, gate=f.sigmoid(block.linear("attn_gate", x)))


@f.forward("hrm_text", after=f.TRANSFORMERS)
def hrm_text(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    """No norm has weights. No token is marked as a prefix, so `hrm.prefix_lm` leaves attention causal."""
    size, numbers = model[STACK], count()

    def through(stack: list[f.BlockWeights], x: f.Array) -> f.Array:
        for block in stack:
            x = f.pre_norm_block(_Visit(block, next(numbers), _ATTENTION), x, _gated_attention)
        return f.rms_norm(model, None, x)

    low_stack, high_stack = model.blocks[:size], model.blocks[size : 2 * size]
    low, high = model.tensor("hrm.z_l_init"), model.embed(tokens)
    for _ in range(model[HIGH_CYCLES]):
        for _ in range(model[LOW_CYCLES]):
            low = through(low_stack, low + high)
        high = through(high_stack, low + high)
    return model.head(high)


@f.forward("nanbeige", after="ml-explore/mlx-lm")
def nanbeige(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    x, numbers = model.embed(tokens), count()
    for loop in range(model[LOOPS]):
        if loop and not model[SKIP_NORM]:
            x = f.rms_norm(model, "output_norm", x)
        for block in model.blocks:
            visit = _Visit(block, next(numbers), (*_ATTENTION, "ffn"))
            x = f.pre_norm_block(visit, x, partial(f.attention, rope=f.NEIGHBOURS))
    return model.head(f.rms_norm(model, "output_norm", x))
