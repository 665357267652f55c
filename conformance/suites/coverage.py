"""Which cases each suite takes, and in which modes.

`load` and `resave` take every case. Quantizing costs far more than loading, and sharding depends little on the
variant, so the other two take a few of each architecture.
"""

from gguf_conformance.generators.cases import WIDE_F16, Case
from gguf_conformance.generators.plan import start

from ..reference.mixes import MIXES
from .modes import Mode, has_mtp, modes_for
from .split import METADATA_FIRST, OWN_TOOL, SHARDS

# A generated type that llama.cpp repacks on both x86 and Arm.
_REPACKED_TYPE = "Q4_0"
_USUAL_MIX = "Q4_K_M"
_SAMPLED_VARIANTS = ("plain", "mtp", "zero-main")
# A splitting tool knows nothing of architectures.
_TOOL_CASES = ("llama/plain", "llama/q4_k", "qwen35/mtp", "qwen35/zero-main")


def case_modes(suite: str, case: Case, repacks: bool = True) -> list[Mode]:
    mtp, is_sampled = has_mtp(start(case.architecture, case.variant)), case.variant.name in _SAMPLED_VARIANTS
    if suite == "quantize":
        if case.id == f"llama/{WIDE_F16.name}":
            return [Mode(mix.lower(), mtp) for mix in MIXES]
        return model_modes(suite, mtp=mtp) if is_sampled or case.variant.name == WIDE_F16.name else []
    if suite == "split":
        return [
            mode
            for mode in model_modes(suite, mtp=mtp)
            if (case.id in _TOOL_CASES if mode.name == OWN_TOOL else is_sampled)
        ]
    return model_modes(suite, mtp=mtp, repack=repacks and case.variant.tensor_type == _REPACKED_TYPE)


def model_modes(suite: str, *, mtp: bool, repack: bool = False) -> list[Mode]:
    """The modes for a model of the user's own."""
    if suite == "quantize":
        return [Mode(_USUAL_MIX.lower(), mtp)]
    if suite == "split":
        return [Mode(name, mtp) for name in (SHARDS, METADATA_FIRST, OWN_TOOL)]
    return modes_for(has_mtp=mtp, repack=repack)
