"""Which cases each suite takes, and in which modes.

`load` and `resave` take every case. Quantizing costs far more than loading, and sharding depends little on the
variant, so the other two take a few of each architecture.
"""

from gguf_conformance.generators.plan import start
from gguf_conformance.generators.recipes import WIDE_F16, Recipe

from ..architectures.variants import MTP, PLAIN, Q8_0, ZERO_MAIN
from ..reference.quantize.mixes import MIXES
from .modes import Mode, has_mtp, modes_for
from .reject import REJECT
from .split import METADATA_FIRST, OWN_TOOL, SHARDS

# A generated type that llama.cpp repacks on both x86 and Arm.
_REPACKED_TYPE = "Q4_0"
_USUAL_MIX = "Q4_K_M"
_MTP_VARIANTS = (MTP.name, ZERO_MAIN.name)
# A splitting tool knows nothing of architectures.
_TOOL_CASES = ("llama/plain", "llama/q4_k", "qwen35/mtp", "qwen35/zero-main")


def case_modes(suite: str, recipe: Recipe, repacks: bool = True) -> list[Mode]:
    if suite == REJECT:
        return []
    names = {"quantize": _mixes, "split": _shardings}.get(suite)
    chosen = names(recipe) if names else ()
    if names and not chosen:
        return []
    mtp = has_mtp(start(recipe.architecture, recipe.variant))
    repack = repacks and recipe.variant.tensor_type == _REPACKED_TYPE
    return [Mode(name.lower(), mtp) for name in chosen] or modes_for(has_mtp=mtp, repack=repack)


def _mixes(recipe: Recipe) -> tuple[str, ...]:
    variant = recipe.variant
    if recipe.id == f"llama/{WIDE_F16.name}":
        return MIXES
    # Every architecture has this variant, whose rows are whole blocks. Q4_0 is twenty times quicker than a K-quant.
    if variant.name == Q8_0.name:
        return ("Q4_0",)
    is_wide_source = variant.wide and variant.tensor_type == WIDE_F16.tensor_type
    return (_USUAL_MIX,) if is_wide_source or variant.name in _MTP_VARIANTS or recipe.id == "llama/plain" else ()


def _shardings(recipe: Recipe) -> tuple[str, ...]:
    loaded = (SHARDS, METADATA_FIRST) if recipe.variant.name in (PLAIN.name, *_MTP_VARIANTS) else ()
    return (*loaded, OWN_TOOL) if recipe.id in _TOOL_CASES else loaded


def model_modes(suite: str, *, mtp: bool, repack: bool = False) -> list[Mode]:
    """The modes for a model of the user's own."""
    if suite == "quantize":
        return [Mode(_USUAL_MIX.lower(), mtp)]
    if suite == "split":
        return [Mode(name, mtp) for name in (SHARDS, METADATA_FIRST, OWN_TOOL)]
    return modes_for(has_mtp=mtp, repack=repack)
