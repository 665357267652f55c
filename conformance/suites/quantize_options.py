"""The cases of suite `quantize` that give an importance matrix, or types in place of the mix's."""

from dataclasses import dataclass, replace
from pathlib import Path

from gguf_conformance.generators.imatrices import imatrix_for

from ..container import Model
from ..reference.quantize.imatrix import Imatrix, read_imatrix
from ..reference.quantize.overrides import NO_OVERRIDES, Overrides
from ..targets.driver import QuantizeOptions


@dataclass(frozen=True)
class Request:
    mix: str
    # Ends the case's id. Empty for a mix with no options.
    label: str = ""
    overrides: Overrides = NO_OVERRIDES
    has_matrix: bool = False
    unreached_experts: tuple[int, ...] = ()

    @property
    def mode(self) -> str:
        return "-".join(filter(None, [self.mix.lower(), self.label]))

    def prepare(self, model: Model, path: Path) -> tuple[QuantizeOptions, Imatrix | None]:
        """What the target is given, and the matrix for the reference, which is written at `path`."""
        options = QuantizeOptions(None, self.overrides.by_pattern, self.overrides.embedding, self.overrides.output)
        if not self.has_matrix:
            return options, None
        imatrix_for({name: each.shape for name, each in model.tensors.items()}, self.unreached_experts).write(path)
        matrix = read_imatrix(path)
        activations = tuple((name, values.tobytes()) for name, values in matrix.activations.items())
        # The library adds no keys about the matrix, and versions of the program name its file in different ways.
        return options._replace(imatrix=str(path), activations=activations), replace(matrix, labels={})


def _calibrated(mix: str) -> Request:
    return Request(mix, "imatrix", has_matrix=True)


# On the smallest matrices alone, since these searches are slow. ggml takes seconds to prepare each of the other grids.
_GRIDS = ((r"0\.attn_k", "IQ3_S"), (r"0\.attn_v", "IQ3_XXS"), (r"1\.attn_k", "IQ2_XXS"))
_LINEAR = (("attn_q", "Q4_1"), ("attn_[kv]", "Q5_1"), ("ffn_up", "Q5_0"), ("ffn_gate", "IQ4_NL"))

# By tiny model. A pattern for attn_v or ffn_down takes every block or is under a mix that treats them all alike:
# llama-quantize leaves overridden tensors out when it counts depth, and a build that mends that should pass.
REQUESTS = {
    "llama/f16-wide": (
        *map(_calibrated, ("Q2_K_S", "Q3_K_M", "Q4_K_M", "IQ4_XS")),
        Request("Q4_0", "imatrix-linear", Overrides(_LINEAR), has_matrix=True),
        Request("Q8_0", "imatrix-grids", Overrides(_GRIDS), has_matrix=True),
        # Left to itself, the mix gives some of these Q6_K.
        Request("Q4_K_M", "override-base", Overrides((("attn_v|ffn_down", "Q4_K"),))),
        Request("Q4_0", "override-order", Overrides(((r"^blk\.1\.ffn_", "Q8_0"), ("ffn_", "Q5_1"), ("norm", "Q8_0")))),
        Request("Q4_0", "override-ends", Overrides((("weight", "Q4_1"),), embedding="Q8_0", output="F16")),
    ),
    # Its head is tied to its embedding.
    "gemma3/q8_0": (Request("Q4_0", "override-head", Overrides(output="BF16")),),
    "deepseek2/f16-wide": (
        Request("Q4_K_M", "imatrix-unreached", has_matrix=True, unreached_experts=(0, 2)),
        # These have rows of 96.
        Request("Q4_0", "override-fallback", Overrides((("attn_q_b", "Q6_K"), ("ffn_down_exps", "IQ4_XS")))),
    ),
}
