"""What a run is held against: a baseline, an earlier report, both, or nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gguf_conformance.reports import BaselineInfo, GateInfo, Report, Result, Status, TargetInfo
from gguf_conformance.reports.model import NO_BASELINE

from ..errors import ConformanceError
from ..inputs import PathLike, existing_file, expand
from ..outputs import is_stdout, require_writable, write_text
from ..reporting.stored import read_report
from .against import apply_earlier
from .baseline_file import Baseline, parse_baseline, read_baseline, shipped_baseline
from .labels import labelling_baseline, labels_in, with_labels
from .marking import apply_baseline, baseline_info, validate, with_support
from .record import record, require_replaceable


@dataclass(frozen=True)
class Marked:
    results: Sequence[Result]
    baseline: BaselineInfo | None
    labels: dict[str, str] | None
    notes: Sequence[str]


@dataclass(frozen=True)
class Expectations:
    given: GateInfo | None
    baseline: Baseline | None
    earlier: tuple[Report, str] | None
    write_to: PathLike | None

    @classmethod
    def read(cls, baseline: PathLike | None, against: PathLike | None, write: PathLike | None) -> "Expectations":
        known = None if baseline in (None, NO_BASELINE) else read_baseline(existing_file(baseline))
        earlier = None if against is None else (read_report(existing_file(against)), str(against))
        if earlier and earlier[0].command != "run":
            raise ConformanceError(f"{against} is a report of `{earlier[0].command}`, not of `run`")
        if known:
            validate(known)
        if write is not None:
            require_writable(write)
        given = GateInfo(against=earlier and earlier[1], baseline=None if baseline is None else str(baseline))
        return cls(None if given == GateInfo() else given, known, earlier, write)

    @property
    def is_gate(self) -> bool:
        return bool(self.baseline or self.earlier or self.write_to)

    def judge(self, results: Sequence[Result], target: TargetInfo, ran_all: Callable[[str], bool] | None) -> Marked:
        """`ran_all` is as for `apply_baseline`."""
        known = self.baseline if self.given else shipped_baseline(target)
        shipped = labelling_baseline(target)
        base, notes = None, list[str]()
        if self.earlier:
            results, base, notes = apply_earlier(*self.earlier, results)
        elif ran_all and (known or self.write_to):
            results = list(map(with_support, results))
        if self.write_to and all(result.status is not Status.ERROR for result in results):
            if not is_stdout(self.write_to):
                require_replaceable(expand(self.write_to), [result.id for result in results])
            found = apply_baseline(known, results) if known else results
            recorded = record(with_labels(shipped, found) if shipped else found, known, shipped)
            known = parse_baseline(recorded, str(expand(self.write_to)))
            write_text(self.write_to, recorded)
        if known:
            results = apply_baseline(known, results, ran_all)
            base = _joined(baseline_info(known, results), base)
        if shipped is None:
            return Marked(results, base, None, notes)
        results = with_labels(shipped, results)
        return Marked(results, base, labels_in(shipped, results) or None, notes)


def _joined(file: BaselineInfo, report: BaselineInfo | None) -> BaselineInfo:
    if report is None:
        return file
    return BaselineInfo(name=f"{report.name} and {file.name}", defects={**report.defects, **file.defects})
