"""Suite `reject`: the target refuses the corpus's invalid files, and loads its valid ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gguf_conformance.generators.drafts import Draft
from gguf_conformance.generators.faults import FAULTS, Fault
from gguf_conformance.reports import Result, Severity, Status
from gguf_conformance.reports.model import status_of

from ..architectures.registry import architectures
from ..rules.rule import RULES, SPEC, Problem, apply, rule
from ..rules.spec import SPEC_RULES
from ..targets.driver import LoadOptions
from ..targets.worker import Failure, Worker
from .trial import unsupported_reason

REJECT = "reject"


@dataclass(frozen=True)
class Answer:
    fault: Fault
    failure: Failure | None


def faults_for(profile: str) -> dict[str, Fault]:
    """By case id, the files that have one right answer for a target of this profile."""
    return {f"{_architecture(fault)}/{fault.name}": fault for fault in FAULTS if _is_fair(fault, profile)}


def _architecture(fault: Fault) -> str:
    return fault.base.partition("/")[0]


def _is_fair(fault: Fault, profile: str) -> bool:
    if fault.expect != "invalid":
        return bool(fault.loads) or fault.profile == profile == SPEC
    # No loader is asked to find bad weights, or the bad text that real vocabularies hold.
    if fault.loads is not False:
        return False
    found = RULES[fault.rule or ""]
    # The specification says nothing of shards.
    return profile != SPEC or ((found.follows == SPEC or found in SPEC_RULES) and not fault.name.startswith("shard"))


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
    if answer.failure and answer.failure.kind != "refused":
        verb = "hangs" if answer.failure.kind == "timeout" else "crashes"
        yield Problem(
            answer.fault.name, "an answer", answer.failure.kind, f"the target {verb}: {answer.failure.message}"
        )


def run_fault(result_id: str, fault: Fault, folder: Path, worker: Worker, timeout: float) -> Result:
    path = fault.write(Draft.of(fault.base), folder)
    options = LoadOptions(mtp=architectures()[_architecture(fault)].mtp is not None)
    loaded = worker.call("load", str(min(path.iterdir()) if path.is_dir() else path), options, timeout=timeout)
    failure = loaded if isinstance(loaded, Failure) else None
    if failure is None:
        # It may have damaged its heap on the way.
        failure = worker.call("unload", timeout=timeout)
    # Where the fault is the architecture's name, not knowing it is the refusal.
    elif not (fault.rule or "").startswith("keys.architecture") and (reason := unsupported_reason(failure)):
        return Result(id=result_id, status=Status.UNSUPPORTED, reason=reason)
    elif failure.kind == "unsupported":
        failure = Failure("refused", failure.message)
    findings, _ = apply((invalid_file_is_refused, valid_file_is_loaded, target_answers), Answer(fault, failure))
    return Result(id=result_id, status=status_of(findings), findings=tuple(findings))
