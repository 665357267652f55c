"""GroveMoE: Qwen 3 with experts, where each expert also runs a small one that its group shares."""

from ....architectures.families.grovemoe import EXPERTS_PER_GROUP, GROUP_SCALE
from ... import forward as f
from .qwen import qwen3_attention

SMALL_AFTER_LARGE = f.Departure(
    "small-experts-after-large", "the target feeds the small experts the output of the large ones, not their input"
)
WEIGHTS_BY_GROUP_NUMBER = f.Departure(
    "weights-by-group-number",
    "the target weights a small expert with the score of the expert that has its group's number, not of the chosen one",
)


def _experts(block: f.BlockWeights, x: f.Array) -> f.Array:
    logits, group_size = block.linear("ffn_gate_inp", x), block[EXPERTS_PER_GROUP]
    routing = f.route(block, logits, normalize=True)
    groups = f.Routing(routing.chosen // group_size, routing.weights)
    if block.departs(WEIGHTS_BY_GROUP_NUMBER):
        groups = f.route(block, logits, normalize=True, chosen=groups.chosen[:, : block.view.experts // group_size])
    large = f.run_experts(block, x, routing)
    small = f.run_experts(block, large if block.departs(SMALL_AFTER_LARGE) else x, groups, suffix="_chexps")
    return large + block[GROUP_SCALE] * small


@f.forward("grovemoe", after="inclusionAI/GroveMoE")
def grovemoe(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, qwen3_attention, _experts)
