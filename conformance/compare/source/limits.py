"""How far a tensor's type may move its weights."""

import math
from dataclasses import dataclass

# Relative RMSE up to which a tensor counts as its source, quantized. Unrelated weights of the same size are at 1.4.
# F32 allows for exp() and pow() in another library; F16 and BF16 are their largest rounding errors.
# The others leave room above the worst that ggml did to matrices of SmolLM2, GPT-2, BERT and T5, with no importance
# matrix, a real one, and one that spans eight orders of magnitude. That was about half the limit down to Q2_K, and
# IQ3_S 0.22, IQ3_XXS 0.33, IQ2_S 0.41, IQ2_XS 0.5, IQ2_XXS 0.64, IQ1_M 0.61, IQ1_S 0.66, Q1_0 0.68 and Q2_0 0.73.
_LIMITS = {
    "F64 F32 I8 I16 I32 I64": 1e-5,
    "F16": 2.0**-11,
    "BF16": 2.0**-8,
    "Q8_0 Q8_1 Q8_K": 0.02,
    "Q6_K F8_E4M3": 0.05,
    "Q5_0 Q5_1 Q5_K": 0.11,
    "Q4_0 Q4_1 Q4_K IQ4_NL IQ4_XS MXFP4 NVFP4": 0.22,
    "Q3_K IQ3_S": 0.4,
    "IQ3_XXS": 0.45,
    "Q2_K IQ2_S": 0.6,
    "IQ2_XS": 0.65,
    "IQ2_XXS IQ1_M IQ1_S": 0.8,
    "Q1_0 Q2_0": 0.85,
}
LIMITS = {name: limit for names, limit in _LIMITS.items() for name in names.split()}
# The ternary types keep only the largest weights of a model that was not trained for them, and reached 0.84.
_COARSEST = 0.95
# Types that round every weight alike, whatever an importance matrix says.
_EVEN_HANDED = ("F64", "F32", "F16", "BF16", "I8", "I16", "I32", "I64", "Q8_0", "Q8_1", "Q8_K")
# Types that take no importance matrix and are never further from a row than zeros are, as a foreign row is.
_NEVER_WORSE_THAN_ZEROS = ("TQ1_0", "TQ2_0", "Q1_0", "Q2_0")
# The RMS of a row that may vanish. Q6_K's F16 scale is the largest weight over 4096, and underflows below 1.2e-4.
# The FP8 scales of NVFP4 are a sixth of it, and end at 2e-3.
_UNDERFLOW = {"F64": 1e-37, "F32": 1e-37, "BF16": 1e-37, "F16": 6e-8, "F8_E4M3": 1e-3, "NVFP4": 6e-3}
_UNDERFLOW_OF_SCALES = 1e-4


@dataclass(frozen=True)
class Allowance:
    relative: float
    absolute: float
    # An importance matrix may have given up some columns for the sake of the others.
    spares_columns: bool
    # What no row's error exceeds, with all of its columns.
    ceiling: float


def allowance(*type_names: str) -> Allowance:
    """Between weights that were stored in each of these types. The errors of two roundings are independent."""
    ceilings = (
        1.0 if name in _NEVER_WORSE_THAN_ZEROS else LIMITS[name] if name in _EVEN_HANDED else math.inf
        for name in type_names
    )
    return Allowance(
        math.hypot(*(LIMITS.get(name, _COARSEST) for name in type_names)),
        max(_UNDERFLOW.get(name, _UNDERFLOW_OF_SCALES) for name in type_names),
        not set(type_names) <= set(_EVEN_HANDED),
        sum(ceilings),
    )
