"""A job: one model, through every suite and mode that was asked for."""

import gc
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from gguf_conformance.generators.models import main_model_of, write_model
from gguf_conformance.generators.recipes import find_recipe
from gguf_conformance.reports import Finding, Result, Status
from gguf_conformance.reports.model import status_of

from ..container import Model, open_model
from ..container.remote import Location
from ..rules.subject import Subject
from ..targets.driver import LoadOptions
from ..targets.target import Session, Target
from ..targets.worker import Failure, Worker
from .load import judge_load
from .modes import Mode
from .observe import Observation, Steps, observe, steps_for
from .quantize import judge_quantize
from .reject import REJECT, faults_for, run_fault
from .resave import judge_resave
from .split import OWN_TOOL, judge_shards, judge_tool, tensors_per_shard
from .trial import Trial, target_loads_the_model, unsupported_reason

# What a slow disk manages, in bytes a second. A large file gets that much more time.
_SLOW_DISK = 10e6
# Room for the keys that a saver adds.
_SPARE_BYTES = 16 << 20
# How many copies of the model a suite has on disk at once.
_COPIES = {"resave": 1, "quantize": 2, "split": 3}
# What one slow core quantizes, in weights a second.
_SLOW_QUANTIZER = 1e6


@dataclass(frozen=True)
class Settings:
    target: Target
    scratch: Path
    timeout: float
    threads: int = 1
    hashes: bool = False
    # Leave the files of a failed case in the scratch folder, and name their folder in the result.
    keep: bool = False


@dataclass(frozen=True)
class Job:
    """`case_id` is `<arch>/<variant>`. Without a `path`, the model is generated."""

    case_id: str
    runs: tuple[tuple[Mode, tuple[str, ...]], ...]
    path: Path | None = None

    def result_ids(self) -> list[str]:
        return [mode.result_id(suite, self.case_id) for mode, suites in self.runs for suite in suites]


def run_job(job: Job, settings: Settings, worker: Worker) -> list[Result]:
    folder = Path(tempfile.mkdtemp(dir=settings.scratch))
    results: list[Result] = []
    try:
        if job.runs[0][1] == (REJECT,):
            fault = faults_for(settings.target.profile)[job.case_id]
            results.append(run_fault(job.result_ids()[0], fault, folder, worker, settings.timeout))
        else:
            results.extend(_Run(job, settings, worker, folder).results())
    except Exception as error:
        worker.close()
        reason = str(error) if isinstance(error, OSError) else f"{type(error).__name__}: {error}"
        results += [Result(id=name, status=Status.ERROR, reason=reason) for name in job.result_ids()[len(results) :]]
    if job.path:
        # A real vocabulary is held by a cycle of so few objects that the collector would let many pile up.
        gc.collect()
    if settings.keep and any(result.status is Status.FAIL for result in results):
        return [replace(result, kept=str(folder)) for result in results]
    shutil.rmtree(folder, ignore_errors=True)
    return results


class _Run:
    def __init__(self, job: Job, settings: Settings, worker: Worker, folder: Path) -> None:
        self.job, self.settings, self.worker, self.folder = job, settings, worker, folder
        self.main_model: Path | None = None
        self.cannot_run: str | None = None
        self.model = open_model(job.path) if job.path else self._generate()
        subject = Subject(self.model)
        self.view = None if job.path and subject.key_faults else subject.view
        if not job.path and (main_model := main_model_of(find_recipe(job.case_id), subject.view)):
            self.main_model = folder / "main_model.gguf"
            write_model(main_model, self.main_model)

    def _generate(self) -> Model:
        recipe, path = find_recipe(self.job.case_id), self.folder / "original.gguf"
        self.cannot_run = recipe.variant.cannot_run
        write_model(recipe, path)
        return open_model(path)

    def results(self) -> Iterator[Result]:
        # Modes that differ only in what is written share one run of the original.
        originals: dict[LoadOptions, Observation] = {}
        for mode, suites in self.job.runs:
            saved = self.folder / (f"saved-{mode.name}.gguf" if mode.name else "saved.gguf")
            steps = self._steps(mode)
            if suites != ("load",):
                self._require_room(max(_COPIES.get(suite, 0) for suite in suites))
            options = mode.options(self.settings.threads)
            if "resave" in suites or options not in originals:
                session = self._session(self.model.path, mode)
                originals[options] = observe(session, steps.calls, saved if "resave" in suites else None)
            trial = Trial(self.model, self.view, mode, steps, originals[options])
            for suite in suites:
                yield self._result(suite, trial, saved)
            if not self.settings.keep:
                for path in set(self.folder.iterdir()) - {self.model.path, self.main_model}:
                    path.unlink()

    def _steps(self, mode: Mode) -> Steps:
        if self.view is None:
            return Steps(skipped={"outputs": "the file's keys are faulty; see `gguf-conformance check`"})
        return steps_for(self.view, mode, self.main_model, self.cannot_run)

    def _require_room(self, copies: int) -> None:
        """llama.cpp's saver reports no errors, so a full disk would look like its fault."""
        if shutil.disk_usage(self.folder).free < copies * self.model.size + _SPARE_BYTES:
            where = self.settings.scratch.parent
            raise OSError(
                f"{where} has no room for a copy of {copies * self.model.size:,} bytes; point TMPDIR elsewhere"
            )

    def _session(self, path: Location, mode: Mode) -> Session:
        return Session(self.worker, path, mode.options(self.settings.threads), self._timeout)

    @property
    def _timeout(self) -> float:
        return self.settings.timeout + self.model.size // _SLOW_DISK

    def _result(self, suite: str, trial: Trial, saved: Path) -> Result:
        result_id = trial.mode.result_id(suite, self.job.case_id)
        save_failure = trial.original.save_failure if suite == "resave" else None
        if reason := unsupported_reason(trial.original.loaded) or unsupported_reason(save_failure):
            return Result(id=result_id, status=Status.UNSUPPORTED, reason=reason)
        if findings := target_loads_the_model(trial):
            return _judged(result_id, findings)
        if suite == "load":
            return _judged(result_id, judge_load(trial))

        def reload(path: Path) -> Observation:
            calls = {name: call for name, call in trial.steps.calls.items() if name not in trial.original.failures}
            return observe(self._session(path, trial.mode), calls)

        def merge(first: Path, out: Path) -> Failure | None:
            failure: Failure | None = self.worker.call("merge", str(first), str(out), timeout=self._timeout)
            return failure

        if suite == "resave":
            findings, comparison = judge_resave(trial, saved, reload)
        elif suite == "split" and trial.mode.name != OWN_TOOL:
            findings, comparison = judge_shards(trial, self.folder, reload), None
        elif (failure := self._rewrite(suite, trial.mode, saved)) and failure.kind == "unsupported":
            return Result(id=result_id, status=Status.UNSUPPORTED, reason=failure.message)
        elif suite == "split":
            findings, comparison = judge_tool(trial, saved.with_suffix(""), failure, merge)
        else:
            findings, comparison = judge_quantize(trial, saved, failure, reload)
        result = _judged(result_id, findings)
        if comparison is None:
            return result
        return replace(result, tensors=comparison.counts, hashes=comparison.hashes if self.settings.hashes else None)

    def _rewrite(self, suite: str, mode: Mode, saved: Path) -> Failure | None:
        """Have the target quantize or split the model."""
        timeout = self._timeout + self.model.parameter_count // _SLOW_QUANTIZER
        request: tuple[object, ...] = (str(saved), mode.name.upper(), self.settings.threads)
        if suite == "split":
            request = (str(saved.with_suffix("")), tensors_per_shard(self.model))
        failure: Failure | None = self.worker.call(suite, str(self.model.path), *request, timeout=timeout)
        return failure


def _judged(result_id: str, findings: list[Finding]) -> Result:
    return Result(id=result_id, status=status_of(findings), findings=tuple(findings))
