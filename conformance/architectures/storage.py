"""The tensor types that a graph's operations take."""

from dataclasses import dataclass

from ..container import TENSOR_TYPES


@dataclass(frozen=True, slots=True)
class Types:
    names: frozenset[str]
    # For messages.
    words: str


def only(*names: str) -> Types:
    return Types(frozenset(names), " or ".join(names))


# What is added or multiplied element by element, and the kernels of operations that read floats directly.
F32_ONLY = only("F32")
# What the graph repeats or rearranges, which a block of quantized weights does not allow, before a product or lookup.
ANY_FLOAT = only("F32", "F16", "BF16")
# ggml quantizes activations to Q8_1 and Q8_K, and has no product for weights of them.
_NO_PRODUCT = {"F64", "I8", "I16", "I32", "I64", "Q8_1", "Q8_K"}
# What goes into a matrix product, or has its rows looked up.
ANY_WEIGHTS = Types(frozenset(TENSOR_TYPES) - _NO_PRODUCT, "F32, F16, BF16 or a type that llama-quantize writes")
# What no operation reads.
ANY_TYPE = Types(frozenset(TENSOR_TYPES), "any type")
