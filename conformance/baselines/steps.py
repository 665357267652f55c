"""The steps through which a case goes, and which of them a failure keeps it from."""

from dataclasses import dataclass, field
from enum import IntEnum, auto
from functools import cache

from gguf_conformance.reports import Item, Result, Severity, State
from gguf_conformance.reports.counts import NUMBERS
from gguf_conformance.reports.json_format import well_formed
from gguf_conformance.reports.symptoms import is_failure

from ..globs import matches
from ..suites.observe import TOKEN_IDS, UNLOAD
from ..suites.trial import skipped_steps_are_noted


class Step(IntEnum):
    LOAD = auto()
    WRITE = auto()
    # Our reader opens what was written.
    READ = auto()
    COMPARE = auto()
    RELOAD = auto()
    REPORT_HPARAMS = auto()
    # Each output, check or adapter is run on its own, so a failure here stops that one alone.
    RUN = auto()


# Any other rule judges a file.
STEP_RULES = {
    Step.LOAD: ("load.failed",),
    Step.WRITE: ("resave.save", "quantize.failed", "split.tool", "convert.failed"),
    Step.RELOAD: ("*.reload", "split.load"),
    Step.REPORT_HPARAMS: ("load.getter", "resave.runtime-hparam"),
    Step.RUN: ("*.run", "*.outputs", "runtime.*", "forward.*", "adapter.*", "tokenize.*"),
}
_OUTPUTS = (TOKEN_IDS, *NUMBERS)


@dataclass(frozen=True)
class Sighting:
    """One item of a result. Two are equal if they have the same rule and subject."""

    rule: str
    subject: str
    item: Item = field(compare=False)
    step: Step = field(compare=False)
    severity: Severity = field(compare=False)

    @property
    def is_stop(self) -> bool:
        if self.rule == skipped_steps_are_noted.id:
            return True
        return self.severity is Severity.ERROR and (self.step <= Step.READ or is_failure(self.item))

    def keeps_from(self, other: "Sighting") -> bool:
        """Whether a case that stops here can never show `other`."""
        if self.step < Step.RUN or other.step < Step.RUN:
            return self.step < other.step
        if self.subject == other.subject:
            return self.rule != other.rule or not is_failure(other.item)
        # Every check and every departure is judged by the model's numbers.
        return self.subject in NUMBERS and other.subject not in _OUTPUTS


def sighting_of(result: Result, rule: str, severity: Severity, item: Item) -> Sighting:
    step = _step_of(rule) or (Step.COMPARE if result.tensors else Step.READ)
    is_running = step is Step.RELOAD and item.subject in (*_OUTPUTS, UNLOAD)
    return Sighting(rule, well_formed(item.subject), item, Step.RUN if is_running else step, severity)


def sightings(result: Result) -> list[Sighting]:
    findings = (each for each in result.findings if each.state is not State.FIXED)
    return [sighting_of(result, each.rule, each.severity, item) for each in findings for item in each.items]


@cache
def _step_of(rule: str) -> Step | None:
    return next((step for step, globs in STEP_RULES.items() if matches(rule, globs)), None)
