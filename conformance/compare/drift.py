"""Hold what a target computes against what an earlier run recorded."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from gguf_conformance.reports import Outputs, Severity

from ..rules.rule import Blocked, Problem, rule
from .sketches import estimated_nmse

# An error may grow on its way to the outputs, so a block counts as different at this share of their tolerance.
_EARLY_SIGN = 0.1


@dataclass(frozen=True)
class Drift:
    before: Outputs | None
    after: Outputs | None


@rule("outputs.moved", Severity.ERROR)
def outputs_are_as_before(drift: Drift) -> Iterator[Problem]:
    """Under `--against`, a model gives the token ids, logits and embeddings that it gave in the earlier report.

    The finding has the NMSE, and the first part of a block that differs. It does not say which of the two is right.
    """
    before, after = drift.before, drift.after
    if before is None or after is None:
        raise Blocked("the earlier report holds no outputs" if after else "the target no longer gives outputs")
    if (before.model_digest, before.token_ids) != (after.model_digest, after.token_ids):
        raise Blocked("the earlier report's outputs are of another model or other tokens")
    if before.tokenized and after.tokenized and before.tokenized != after.tokenized:
        yield Problem("token ids", message="the probe texts get other token ids than in the earlier report")
    # Either run may have been on a device, or in a program, that rounds more than the other.
    tolerance = max(before.tolerance, after.tolerance)
    for name in (name for name in after.sketches if name in before.sketches):
        error = estimated_nmse(before.sketches[name], after.sketches[name])
        if error > tolerance and not _is_rerouted(before, after, name, error):
            where = _first_difference(before.blocks.get(name, {}), after.blocks.get(name, {}), tolerance)
            # One subject for every kind of output, so that the cases of one cause fall together.
            allowed, message = f"NMSE at most {tolerance:g}", f"the {name} moved{where}"
            yield Problem("outputs", allowed, float(f"{error:.2g}"), message, error=error)
            return


def _is_rerouted(before: Outputs, after: Outputs, name: str, error: float) -> bool:
    """Rounding may tip a router in one sequence, whereas a defect shows in the other too."""
    if error > max(before.rerouted_tolerance or 0.0, after.rerouted_tolerance or 0.0):
        return False
    earlier, later = ((each.sequences or {}).get(name, ()) for each in (before, after))
    # A report without those sketches cannot tell the two apart.
    return min(map(estimated_nmse, earlier, later), default=0.0) <= max(before.tolerance, after.tolerance)


def _first_difference(before: Mapping[str, str], after: Mapping[str, str], tolerance: float) -> str:
    shared = [stage for stage in after if stage in before]
    for stage in shared:
        if estimated_nmse(before[stage], after[stage]) > _EARLY_SIGN * tolerance:
            return f", first in {stage}"
    return f", after {shared[-1]}" if shared else ""
