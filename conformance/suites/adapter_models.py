"""Which tiny models the `adapter` suite takes, and which of their matrices it adapts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gguf_conformance.generators.adapters import is_adaptable
from gguf_conformance.generators.plan import Plan, plan
from gguf_conformance.generators.recipes import Recipe, recipes_of

from ..architectures import Need, Slot
from .observe import MTP_LOGITS, TOKEN_IDS, steps_for

_EMBEDDING, _HEAD = "token_embd.weight", "output.weight"


@dataclass(frozen=True)
class Adaptation:
    """Matrices of one model, and the output in which they are looked for."""

    output: str
    matrices: tuple[Slot, ...]


def adaptations_of(architecture: str) -> Iterator[tuple[str, Adaptation]]:
    """By variant: every matrix of `plain`, and of any other model those of a kind that no earlier one has."""
    seen: set[tuple[bool, str]] = set()
    for recipe in sorted(recipes_of(architecture).values(), key=_remoteness):
        variant = recipe.variant
        # Wide models have quantized or rotated weights, to which a delta cannot be added exactly. Rare tensors are
        # mostly classifier heads, which no output here depends on.
        if variant.tensor_type != "F32" or variant.wide or variant.tensors > Need.OPTIONAL:
            continue
        planned = plan(recipe.architecture, variant)
        for output in _outputs(recipe, planned):
            drafts = output == MTP_LOGITS
            kinds = {slot: (drafts, _kind(slot, planned, output)) for slot in _matrices(planned, drafts)}
            if new := tuple(slot for slot, kind in kinds.items() if kind not in seen):
                seen.update(kinds.values())
                yield variant.name, Adaptation(output, new)


def _remoteness(recipe: Recipe) -> tuple[int, int]:
    """Models with the usual keys and tensors come first, so that experts are found in `moe` and not in `all-keys`."""
    variant, plain = recipe.variant, recipes_of(recipe.architecture.name)["plain"].variant
    return abs(variant.tensors - plain.tensors), abs(variant.keys - plain.keys)


def _outputs(recipe: Recipe, planned: Plan) -> list[str]:
    main_model = Path() if recipe.architecture.drafts_for else None
    steps = steps_for(planned.view, ((), ()), True, main_model, recipe.variant.cannot_run)
    return [name for name in steps.calls if name != TOKEN_IDS]


def _matrices(planned: Plan, drafts: bool) -> Iterator[Slot]:
    """A draft is made by the MTP blocks, with the model's embedding and head."""
    for slot in filter(is_adaptable, planned.slots):
        if slot.mtp == drafts or (drafts and slot.name in (_EMBEDDING, _HEAD)):
            yield slot


def _kind(slot: Slot, planned: Plan, output: str) -> str:
    if slot.name == _EMBEDDING and output.endswith("logits") and not planned.view.has(_HEAD):
        return "embedding and head"
    return re.sub(r"\.\d+\.", ".", slot.name)
