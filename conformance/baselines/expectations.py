"""What a run is held against: a baseline, an earlier report, or nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from gguf_conformance.reports import BaselineInfo, Report, Result, Status, TargetInfo

from ..errors import ConformanceError
from ..inputs import PathLike, existing_file, expand
from ..reporting.stored import read_report
from .against import apply_earlier
from .baseline_file import Baseline, read_baseline, shipped_baseline
from .marking import apply_baseline, baseline_info, validate
from .record import record, require_replaceable

NO_BASELINE = "none"


@dataclass(frozen=True)
class Expectations:
    baseline: Baseline | None
    use_shipped: bool
    earlier: tuple[Report, str] | None
    write_to: Path | None

    @classmethod
    def read(cls, baseline: PathLike | None, against: PathLike | None, write: PathLike | None) -> "Expectations":
        known = None if baseline in (None, NO_BASELINE) else read_baseline(existing_file(baseline))
        if against is not None and (known or write is not None):
            raise ConformanceError("--against takes the place of a baseline; leave out --baseline and --write-baseline")
        earlier = None if against is None else (read_report(existing_file(against)), str(against))
        if earlier and earlier[0].command != "run":
            raise ConformanceError(f"{against} is a report of `{earlier[0].command}`, not of `run`")
        if known:
            validate(known)
        write_to = None if write is None else expand(write)
        if write_to and (write_to.is_dir() or not write_to.parent.is_dir()):
            raise ConformanceError(f"cannot write a baseline to {write_to}; name a file in a folder that exists")
        return cls(known, baseline is None and earlier is None, earlier, write_to)

    @property
    def is_gate(self) -> bool:
        return bool(self.baseline or self.earlier or self.write_to)

    def judge(
        self, results: Sequence[Result], target: TargetInfo, ran_all: Callable[[str], bool] | None
    ) -> tuple[Sequence[Result], BaselineInfo | None, Sequence[str]]:
        """The marked results, what marked them, and notes. `ran_all` is as for `apply_baseline`."""
        if self.earlier:
            return apply_earlier(*self.earlier, results)
        known = shipped_baseline(target) if self.use_shipped else self.baseline
        if self.write_to and all(result.status is not Status.ERROR for result in results):
            require_replaceable(self.write_to, [result.id for result in results])
            record(self.write_to, apply_baseline(known, results, ran_all) if known else results, known)
            known = read_baseline(self.write_to)
        if known is None:
            return results, None, ()
        marked = apply_baseline(known, results, ran_all)
        return marked, baseline_info(known, marked), ()
