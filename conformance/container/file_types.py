"""The quantization recipes that `general.file_type` names, and the version of their block layouts."""

import re

from .tensor_types import TENSOR_TYPES

FILE_TYPE_KEY = "general.file_type"
QUANTIZATION_VERSION_KEY = "general.quantization_version"
QUANTIZATION_VERSION = 2

_FROM_7 = (
    "Q8_0 Q5_0 Q5_1 Q2_K Q3_K_S Q3_K_M Q3_K_L Q4_K_S Q4_K_M Q5_K_S Q5_K_M Q6_K IQ2_XXS IQ2_XS Q2_K_S IQ3_XS IQ3_XXS "
    "IQ1_S IQ4_NL IQ3_S IQ3_M IQ2_S IQ2_M IQ4_XS IQ1_M BF16"
)
FILE_TYPES = {
    **dict(enumerate(("F32", "F16", "Q4_0", "Q4_1"))),
    **dict(enumerate(_FROM_7.split(), 7)),
    **dict(enumerate(("TQ1_0", "TQ2_0", "MXFP4_MOE", "NVFP4", "Q1_0", "Q2_0", "F8_E4M3"), 36)),
}
FILE_TYPE_IDS = {name: number for number, name in FILE_TYPES.items()}

# Recipes that are not named after their main tensor type.
_MAIN_TYPES = {
    "IQ2_S": ("IQ2_XS", "IQ2_S"),
    "IQ2_M": ("IQ2_S",),
    "IQ3_XS": ("IQ3_S", "IQ3_XXS"),
    "IQ3_M": ("IQ3_S",),
    # Q8_K itself is never stored; this is a publisher's name for Q8_0 with some tensors unquantized.
    "Q8_K_XL": ("Q8_0",),
    "MXFP4_MOE": ("MXFP4",),
}


def main_types(label: str) -> tuple[str, ...]:
    """The tensor types that most weights have under a recipe; none if the label is not one."""
    if label in TENSOR_TYPES and label not in _MAIN_TYPES:
        return (label,)
    unsized = re.sub(r"_(X?[SL]|M)$", "", label)
    return _MAIN_TYPES.get(label) or ((unsized,) if unsized in TENSOR_TYPES else ())
