"""llama-quantize's mixes: which type each tensor gets under a name such as Q4_K_M."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ...container import TENSOR_TYPES, Tensor, TensorType, Value
from ...container.file_types import FILE_TYPE_IDS, main_types
from ...errors import ConformanceError
from .exemptions import is_exempt
from .overrides import NO_OVERRIDES, Overrides
from .upgrades import block_of, role_of, traits_of, upgrade

MIXES = (
    *("F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q2_K", "Q3_K_S", "Q3_K_M", "Q3_K_L", "Q4_K_S"),
    *("Q4_K_M", "Q5_K_S", "Q5_K_M", "Q6_K", "IQ4_NL", "IQ4_XS", "TQ1_0", "TQ2_0", "MXFP4_MOE", "Q1_0", "Q2_0"),
    *("IQ3_S", "IQ3_M"),
)
# These need an importance matrix.
CALIBRATED_MIXES = ("Q2_K_S", "IQ3_XS", "IQ3_XXS", "IQ2_M", "IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ1_M", "IQ1_S")
_ALIASES = {"Q3_K": "Q3_K_M", "Q4_K": "Q4_K_M", "Q5_K": "Q5_K_M"}

# For rows that are not whole blocks. Rows that do not fit these either become F16.
_FALLBACKS = {
    **dict.fromkeys(("Q2_0", "Q2_K", "Q3_K", "TQ1_0", "TQ2_0"), "Q4_0"),
    **dict.fromkeys(("IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S", "IQ4_XS"), "IQ4_NL"),
    "Q4_K": "Q5_0",
    "Q5_K": "Q5_1",
    "Q6_K": "Q8_0",
}


@dataclass(frozen=True)
class Choice:
    tensor: Tensor
    type: TensorType
    # What the mix asks for, where the rows are not whole blocks of it.
    instead_of: TensorType | None = None
    is_exempt: bool = False
    # Which kind decided, if any did: "pattern", "embedding" or "output".
    override: str | None = None


def mix_named(given: str, *, is_calibrated: bool = False) -> str:
    """The mix that a name, an alias or a `general.file_type` number stands for, in either case."""
    numbered = {str(number): name for name, number in FILE_TYPE_IDS.items()}
    name = numbered.get(given) or _ALIASES.get(given.upper(), given.upper())
    if name in CALIBRATED_MIXES and not is_calibrated:
        raise ConformanceError(f"{name} needs an importance matrix; pass one to `quantize` with --imatrix")
    if name not in (*MIXES, *CALIBRATED_MIXES):
        reason = f"{name} has no encoder here" if name in FILE_TYPE_IDS else f"there is no type '{given}'"
        raise ConformanceError(f"{reason}; the types are {', '.join((*MIXES, *CALIBRATED_MIXES))}")
    return name


def choose_types(
    metadata: Mapping[str, Value],
    tensors: Sequence[Tensor],
    mix: str,
    *,
    pure: bool = False,
    overrides: Overrides = NO_OVERRIDES,
    is_calibrated: bool = False,
) -> Iterator[Choice]:
    """A choice for each tensor, in llama-quantize's order. `pure` asks for the mix's main type throughout."""
    traits, main, seen = traits_of(metadata, tensors, is_calibrated), TENSOR_TYPES[main_types(mix)[0]], Counter[str]()
    for tensor in sorted(tensors, key=lambda each: (block_of(each.name), each.name)):
        role, by_name = role_of(tensor.name), overrides.for_name(tensor.name)
        by_role = {"embedding": overrides.embedding, "output": overrides.output}.get(role)
        if is_exempt(traits.architecture, tensor.name, tensor.shape) or re.fullmatch(r"I\d+", tensor.type.name):
            yield Choice(tensor, tensor.type, is_exempt=True)
        elif by_role and not (by_name and tensor.name == "per_layer_token_embd.weight"):
            yield _exactly(tensor, TENSOR_TYPES[by_role], role)
        elif not main.is_quantized or (pure and not by_name):
            yield _fitted(tensor, main)
        elif by_name:
            # Such a tensor is not counted in `seen`, so the later ones of its role get the types of earlier places.
            yield replace(_fitted(tensor, TENSOR_TYPES[by_name]), override="pattern")
        elif overrides.output and traits.is_head(role):
            yield replace(_fitted(tensor, TENSOR_TYPES[overrides.output]), override="output")
        else:
            yield _fitted(tensor, TENSOR_TYPES[upgrade(traits, mix, main, tensor, role, seen[role]) or main.name])
            seen[role] += 1


def _exactly(tensor: Tensor, wanted: TensorType, role: str) -> Choice:
    """llama-quantize has no fallback here, and aborts."""
    if tensor.shape[0] % wanted.block_size:
        raise ConformanceError(
            f"{tensor.name} has rows of {tensor.shape[0]}, and {wanted.name} needs multiples of {wanted.block_size}; "
            "ask for another type for it"
        )
    return Choice(tensor, wanted, override=role)


def _fitted(tensor: Tensor, wanted: TensorType) -> Choice:
    row = tensor.shape[0]
    if row % wanted.block_size == 0:
        return Choice(tensor, wanted)
    if wanted.name == "Q1_0":
        raise ConformanceError(f"{tensor.name} has rows of {row}; Q1_0 needs multiples of 128, and has no fallback")
    fallback = TENSOR_TYPES[_FALLBACKS.get(wanted.name, "F16")]
    return Choice(tensor, TENSOR_TYPES["F16"] if row % fallback.block_size else fallback, wanted)
