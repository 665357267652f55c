"""The catalogue of tiny models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from gguf_conformance.architectures import Architecture, Need, Variant
from gguf_conformance.architectures import variants as shared
from gguf_conformance.architectures.registry import architectures
from gguf_conformance.errors import ConformanceError
from gguf_conformance.globs import matches

from .plan import Plan, plan

# Rows of whole 256-weight blocks: the source for K-quant mixes, and two K-quants. They are slow to encode, so only
# a dense, a latent-attention, a hybrid and an encoder architecture have them.
WIDE_F16 = Variant("f16-wide", tensor_type="F16", wide=True)
_K_QUANTS = (WIDE_F16, Variant("q4_k", tensor_type="Q4_K", wide=True), Variant("q6_k", tensor_type="Q6_K", wide=True))
_WITH_K_QUANTS = ("llama", "deepseek2", "qwen35", "bert")


@dataclass(frozen=True)
class Recipe:
    architecture: Architecture
    variant: Variant

    @property
    def id(self) -> str:
        return f"{self.architecture.name}/{self.variant.name}"


def find_recipe(recipe_id: str) -> Recipe:
    architecture, _, variant = recipe_id.partition("/")
    return recipes_of(architecture)[variant]


def select_recipes(globs: Sequence[str]) -> list[Recipe]:
    """Those of the matching architectures."""
    require_known(globs)
    return [recipe for name in architectures() if matches(name, globs) for recipe in recipes_of(name).values()]


def require_known(globs: Sequence[str], also_known: Sequence[str] = ()) -> None:
    for glob in globs:
        if not any(matches(name, [glob]) for name in (*architectures(), *also_known)):
            raise ConformanceError(f"no architecture matches '{glob}'; see `gguf-conformance list architectures`")


def recipes_of(name: str) -> dict[str, Recipe]:
    """An architecture's tiny models, by variant."""
    return _recipes(architectures()[name])


@cache
def _recipes(architecture: Architecture) -> dict[str, Recipe]:
    own, plain = architecture.variants, plan(architecture, shared.PLAIN)
    found = {variant.name: variant for variant in (*_shared_variants(architecture, plain), *own)}
    # Each alternative layout gets a variant, built on the first one in which it is on offer.
    chosen = {layout for variant in own for layout in variant.layouts}
    for base in (found["plain"], *(variant for variant in own if variant.values or variant.layouts)):
        for layout in (plain if base is shared.PLAIN else plan(architecture, base)).other_layouts:
            if layout not in chosen:
                chosen.add(layout)
                found.setdefault(layout, base.but(name=layout, layouts=(*base.layouts, layout)))
    return {
        variant.name: Recipe(architecture, variant)
        for variant in found.values()
        # Asking for the architecture's own tokenizer would repeat `plain`.
        if variant.name not in architecture.without
        and variant != Variant(variant.name, tokenizer=architecture.tokenizer)
    }


def _shared_variants(architecture: Architecture, plain: Plan) -> Iterator[Variant]:
    yield from (shared.PLAIN, shared.MINIMAL, shared.UNIFORM_ARRAYS, shared.ALL_KEYS, shared.ALL_TENSORS, shared.Q8_0)
    if architecture.name in _WITH_K_QUANTS:
        yield from _K_QUANTS
    if any(slot.name == "output.weight" and slot.need > Need.UNCHECKED for slot in plain.slots):
        yield shared.TIED
    if mtp := architecture.mtp:
        yield from (shared.MTP, shared.MTP_TWO_BLOCKS, shared.MTP_MINIMAL, shared.MTP_ALL_TENSORS, shared.ZERO_MAIN)
        if architecture.name in _WITH_K_QUANTS:
            for base in (shared.MTP, shared.ZERO_MAIN):
                yield base.but(name=f"{base.name}-{WIDE_F16.name}", tensor_type=WIDE_F16.tensor_type, wide=True)
        if mtp.trunk_probe:
            yield shared.MTP_ONLY
        if mtp.mtp_probe:
            yield shared.TRUNK_ONLY
