"""Conditions between keys that the loader enforces for every architecture."""

from . import keys
from .keys.tokenizer_defaults import BYTE
from .view import ModelView

_MOST_EXPERTS = 1024


def require_consistency(model: ModelView) -> None:
    # Counting the main blocks refuses more MTP blocks than there are blocks.
    _ = model.main_block_count
    _experts(model)
    # Reading the order refuses one that this model cannot have.
    model[keys.ROPE_SECTION_ORDER]
    _hadamard(model)
    _byte_tokens(model)


def _experts(model: ModelView) -> None:
    experts, used, groups = model.experts, max(model[keys.EXPERT_USED_COUNT]), model[keys.EXPERT_GROUP_COUNT]
    model.require(experts <= _MOST_EXPERTS, keys.EXPERT_COUNT, f"at most {_MOST_EXPERTS}")
    model.require(used <= experts, keys.EXPERT_COUNT, f"at least expert_used_count, {used}")
    model.require(used or not experts, keys.EXPERT_USED_COUNT, "above 0")
    model.require(groups < max(experts, 1), keys.EXPERT_GROUP_COUNT, f"below expert_count, {experts}")
    if groups > 1:
        model.require(experts % groups == 0, keys.EXPERT_GROUP_COUNT, f"a divisor of expert_count, {experts}")
        used_groups = model[keys.EXPERT_GROUP_USED_COUNT]
        model.require(0 < used_groups < groups, keys.EXPERT_GROUP_USED_COUNT, f"1 to {groups - 1}")


def _hadamard(model: ModelView) -> None:
    tied = model[keys.HADAMARD_TIED_OUTPUT]
    if model[keys.HADAMARD_VERSION] == 2:
        model.require(tied, keys.HADAMARD_TIED_OUTPUT, "true in version 2")
        rotated = "token_embd.weight" in model[keys.HADAMARD_INVERSE_NAMES]
        model.require(rotated, keys.HADAMARD_INVERSE_NAMES, "token_embd.weight, for a tied output")
    else:
        model.require(not tied, keys.HADAMARD_VERSION, "2, for a tied output")
    if model[keys.HADAMARD_VERSION]:
        _hadamard_sizes(model)


def _hadamard_sizes(model: ModelView) -> None:
    size, names = model[keys.HADAMARD_BLOCK_SIZE], model[keys.HADAMARD_WEIGHT_NAMES]
    model.require(size.bit_count() == 1, keys.HADAMARD_BLOCK_SIZE, "a power of 2")
    model.require(0 < len(names) == len(set(names)), keys.HADAMARD_WEIGHT_NAMES, "at least one name, and none twice")
    if model.reads(keys.HADAMARD_SIGNS):
        widths, signs = model[keys.HADAMARD_SIGN_WIDTHS], model[keys.HADAMARD_SIGNS]
        are_whole = 0 < len(widths) == len(set(widths)) and all(width > 0 and width % size == 0 for width in widths)
        model.require(are_whole, keys.HADAMARD_SIGN_WIDTHS, f"different multiples of the block size, {size}")
        holds = len(signs) == sum(widths) and set(signs) <= {-1, 1}
        model.require(holds, keys.HADAMARD_SIGNS, f"{sum(widths)} signs, each 1 or -1")


def _byte_tokens(model: ModelView) -> None:
    if model[keys.TOKENIZER_MODEL].startswith("plamo"):
        model.require(model[keys.TOKEN_TYPES].count(BYTE) >= 256, keys.TOKEN_TYPES, "256 byte tokens")
