"""Suite `reject`: the target refuses the corpus's invalid files, and loads its valid ones."""

from collections.abc import Iterator
from dataclasses import dataclass

from gguf_conformance.generators.faults import FAULTS, Fault
from gguf_conformance.reports import CaseId, Severity

from ..architectures.registry import architectures
from ..rules.catalogue import FILE_RULES
from ..rules.judgement import Judgement
from ..rules.rule import SPEC, Problem, rule
from ..rules.spec import SHARED_WITH_GGML
from ..targets.driver import LoadOptions
from ..targets.target import Capability
from ..targets.worker import Failure
from .bench import Bench
from .selection import Selection
from .suite import Case, Suite
from .trial import require_support

_BY_NAME = {fault.name: fault for fault in FAULTS}
_SHARED = {each.id for each in SHARED_WITH_GGML}


@dataclass(frozen=True)
class Answer:
    fault: Fault
    failure: Failure | None


def _cases(selection: Selection) -> Iterator[Case]:
    for fault in FAULTS:
        if _is_fair(fault, selection.target.profile):
            yield Case(id=CaseId("reject", fault.architecture, fault.name))


def _is_fair(fault: Fault, profile: str) -> bool:
    """Whether the file has one right answer for a target of this profile."""
    # The specification leaves the number of dimensions open, so its readers may take a fifth or refuse it.
    if profile == SPEC and fault.name.endswith("five-dimensions"):
        return False
    if fault.expect != "invalid":
        return bool(fault.loads) or fault.profile == profile == SPEC
    # No loader is asked to find bad weights, or the bad text that real vocabularies hold.
    if fault.loads is not False:
        return False
    found = FILE_RULES[fault.rule or ""]
    # The specification says nothing of shards.
    return profile != SPEC or ((found.follows == SPEC or found.id in _SHARED) and not fault.name.startswith("shard"))


@rule("reject.accepted", Severity.ERROR)
def invalid_file_is_refused(answer: Answer) -> Iterator[Problem]:
    """The target refuses a file that breaks the format, or the rules of llama.cpp's loader if it is held to those."""
    if answer.fault.expect == "invalid" and answer.failure is None:
        yield Problem(
            answer.fault.name, "refused", "loaded", f"the target loads a file that breaks {answer.fault.rule}"
        )


@rule("reject.refused", Severity.ERROR)
def valid_file_is_loaded(answer: Answer) -> Iterator[Problem]:
    """The target loads a valid file, however unusual."""
    if answer.fault.expect != "invalid" and answer.failure and answer.failure.kind == "refused":
        yield Problem(
            answer.fault.name, "loaded", "refused", f"the target refuses a valid file: {answer.failure.message}"
        )


@rule("reject.crashed", Severity.ERROR)
def target_answers(answer: Answer) -> Iterator[Problem]:
    """No file makes the target crash or hang. An abort takes the host program with it, so it is no refusal."""
    if (failure := answer.failure) and failure.kind != "refused":
        message = f"the target {failure.verb}: {failure.message}"
        yield Problem(
            answer.fault.name, "an answer", failure.kind, message, kind=failure.ending, backtrace=failure.backtrace
        )


def judge_reject(case: Case, bench: Bench) -> Judgement:
    fault, worker, timeout = _BY_NAME[case.id.variant], bench.worker, bench.settings.timeout
    path = fault.write(fault.draft(), bench.folder)
    options = LoadOptions(
        mtp=architectures()[fault.architecture].mtp is not None, device=bench.settings.target.offloads_to
    )
    loaded = worker.ask("load", str(min(path.iterdir()) if path.is_dir() else path), options, timeout=timeout)
    # Where the fault is the architecture's name, not knowing it is the refusal.
    if not (fault.rule or "").startswith("keys.architecture"):
        require_support(loaded)
    if not isinstance(loaded, Failure):
        # It may have damaged its heap on the way.
        failure = worker.ask("unload", timeout=timeout)
    else:
        failure = Failure("refused", loaded.message) if loaded.kind == "unsupported" else loaded
    return Judgement().run((invalid_file_is_refused, valid_file_is_loaded, target_answers), Answer(fault, failure))


REJECT = Suite(
    name="reject",
    needs=({Capability.LOAD},),
    cases=_cases,
    judge=judge_reject,
    takes="faulty file",
    # A file takes a few milliseconds.
    quick=("*/*",),
)
