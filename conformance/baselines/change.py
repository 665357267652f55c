"""What changed in one case since an earlier report: which findings are old, uncovered, new or fixed."""

from gguf_conformance.reports import Finding, Item, Result, Severity, State
from gguf_conformance.reports.naming import EARLIER, UNCOVERED
from gguf_conformance.reports.symptoms import CRASHED, REFUSED, Symptom, fitting, is_failure

from ..compare.drift import outputs_are_as_before
from .steps import Sighting, Step, sighting_of, sightings

# The signal of an assertion, which at least names its cause.
_DELIBERATE = "SIGABRT"


class Change:
    def __init__(self, old: Result, new: Result) -> None:
        self._old, self._new = old, new
        # That the earlier outputs had themselves moved, from those of a run before, is no excuse and no defect.
        before = [each for each in sightings(old) if each.rule != outputs_are_as_before.id]
        now = sightings(new)
        self._items: dict[Sighting, list[Item]] = {}
        for each in before:
            self._items.setdefault(each, []).append(each.item)
        self._now = set(now)
        self._gone = [each for each in before if each not in self._now]
        still = {each for each in now if each.is_stop}
        self._lifted = [each for each in before if each.is_stop and each not in still]
        self._added = [each for each in now if each.is_stop and each not in self._items]

    def excuse(self, found: Sighting) -> str | None:
        """Why this is not the change's fault, if it is not."""
        if any(_is_no_worse(old, found.item) for old in self._items.get(found, ())):
            return EARLIER
        was_hidden = found.rule in (self._old.blocked or ()) or any(stop.keeps_from(found) for stop in self._lifted)
        return UNCOVERED if was_hidden or self._gets_further(found) else None

    def fixed(self) -> list[Finding]:
        """The earlier findings that had every chance to show again, and did not."""
        findings = []
        for finding in self._old.findings:
            if finding.severity is not Severity.INFO:
                earlier = (sighting_of(self._old, finding.rule, finding.severity, item) for item in finding.items)
                if items := tuple(each.item for each in earlier if self._is_fixed(each)):
                    findings.append(
                        Finding(
                            rule=finding.rule,
                            severity=Severity.INFO,
                            state=State.FIXED,
                            message=finding.message,
                            items=items,
                            defect=EARLIER,
                        )
                    )
        return findings

    def _is_fixed(self, earlier: Sighting) -> bool:
        if earlier in self._now or earlier not in self._items or earlier.rule in (self._new.blocked or ()):
            return False
        replaces = (stop for stop in self._added if stop.step == earlier.step < Step.RUN and not self.excuse(stop))
        return not any(replaces) and not any(stop.keeps_from(earlier) for stop in self._added)

    def _gets_further(self, found: Sighting) -> bool:
        """A loader names only the first thing that it refuses, so mending that one brings up the next.

        The next is old if the file was mended, or if the earlier comparison already showed it to be damaged.
        """
        if not (is_failure(found.item) and found.item.actual == REFUSED):
            return False
        stops = [stop.item for stop in self._lifted if (stop.rule, stop.step) == (found.rule, found.step)]
        if any(stop.actual != REFUSED for stop in stops) and found.step < Step.RUN:
            return True
        is_mended = any(each.step is Step.COMPARE and each.severity is Severity.ERROR for each in self._gone)
        was_damaged = any(each.step is Step.COMPARE and each.subject == found.subject for each in self._items)
        return bool(stops) and found.step is Step.RELOAD and (is_mended or was_damaged)


def _is_no_worse(old: Item, new: Item) -> bool:
    if is_failure(old) or is_failure(new):
        return is_failure(old) and is_failure(new) and _fails_no_worse(old, new)
    if new.error is not None and old.error is None:
        # The report is from a release that kept no sizes.
        return True
    if new.error is None and old.expected_sha256 == new.expected_sha256 and old.actual_sha256 != new.actual_sha256:
        return False
    # Two long arrays are abridged alike, and only the detail tells where they differ.
    if old.expected == old.actual == new.actual and old.has_values and old.detail != new.detail:
        return False
    return bool(fitting([Symptom.of(old)], new))


def _fails_no_worse(old: Item, new: Item) -> bool:
    """A change may turn a crash into an assertion, and any failure into a refusal."""
    if new.actual == REFUSED or (new.actual == old.actual and old.kind in (None, new.kind)):
        return True
    return old.actual == CRASHED and new.kind == _DELIBERATE
