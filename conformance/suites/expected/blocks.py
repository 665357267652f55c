"""Hold what a target shows of each block against the reference's, which places a failure."""

from collections import Counter
from collections.abc import Sequence

from ...compare.outputs import nmse, numbers_of
from ...reference.forward import Array
from ...reference.forward.compute import Computed
from ...targets.driver import Stage
from .tolerance import as_given


def block_errors(computed: Computed, stages: Sequence[Stage]) -> dict[str, float]:
    """The NMSE of each block's output, in the order in which they ran. Of their parts, if the graph names no output."""
    return _output_errors(computed, stages) or _part_errors(computed, stages)


def _output_errors(computed: Computed, stages: Sequence[Stage]) -> dict[str, float]:
    given = {(stage.block, stage.visit): stage.data for stage in stages if stage.part == "output"}
    visits, errors = Counter[int](), {}
    for block, expected in computed.blocks:
        visits[block] += 1
        if (error := _least_error([expected], given.get((block, visits[block]), b""))) is not None:
            errors[f"block {block}" + (f", visit {visits[block]}" if visits[block] > 1 else "")] = error
    return errors


def _part_errors(computed: Computed, stages: Sequence[Stage]) -> dict[str, float]:
    """Graphs give a part's name to different steps, the sum with the residual among them, so the nearest counts."""
    errors = {}
    for stage in stages:
        if stage.visit == 1 and (steps := computed.parts.get((stage.block, stage.part))):
            sums = [output for block, output in computed.blocks if block == stage.block]
            if (error := _least_error([*steps, *sums], stage.data)) is not None:
                errors[f"block {stage.block}'s {stage.part}"] = error
    return errors


def _least_error(candidates: Sequence[Array], data: bytes) -> float | None:
    """None if no size fits: a graph may keep only some positions, or other streams, under the same name."""
    fitting = (each for each in candidates if 4 * each.size == len(data))
    return min((nmse(as_given(each), numbers_of(data)) for each in fitting), default=None)
