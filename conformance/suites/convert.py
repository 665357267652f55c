"""The `convert` suite: a converter's output matches its source, and it refuses what cannot be converted."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from gguf_conformance.generators.checkpoints.case import CheckpointCase
from gguf_conformance.generators.checkpoints.families import FAMILY_CASES
from gguf_conformance.generators.checkpoints.forms import FORM_CASES
from gguf_conformance.reports import Finding, Result, Severity, Status, TensorCounts
from gguf_conformance.reports.model import status_of

from ..compare.source.judge import SourceCheckpoint, judge_against
from ..compare.source.rules import matching_tensors_are_listed
from ..container import FormatError, open_model
from ..errors import ConformanceError
from ..rules.judge import judge
from ..rules.rule import Problem, rule
from ..rules.unreadable import judge_unreadable
from ..targets.commands import UNSUPPORTED_CODE
from ..targets.converter import Converter, Outcome
from .selection import matches

CONVERT = "convert"
CHECKPOINTS = {case.id: case for case in sorted((*FAMILY_CASES, *FORM_CASES), key=lambda case: case.architecture)}

# What llama.cpp's script says of a checkpoint that is outside its range, and not of a fault in converting it.
_LIMITATIONS = {
    "BPE pre-tokenizer was not recognized": "the converter knows only real tokenizers; --tokenizer lends a BPE one",
    "ForCausalLM is not supported": "the converter does not know the architecture",
}


def select_checkpoints(globs: Sequence[str]) -> list[CheckpointCase]:
    known = sorted({case.architecture for case in CHECKPOINTS.values()})
    for glob in globs:
        if not any(matches(name, [glob]) for name in known):
            raise ConformanceError(f"no checkpoint's architecture matches '{glob}'; there are {', '.join(known)}")
    return [case for case in CHECKPOINTS.values() if matches(case.architecture, globs)]


@rule("convert.failed", Severity.ERROR)
def sound_checkpoints_convert(outcome: Outcome) -> Iterator[Problem]:
    """The converter writes a file for a sound checkpoint. It never hangs, or dies by a signal, on any."""
    if outcome.exit_code is None:
        yield Problem("converter", "an exit", "timed out", "the converter did not finish; see --timeout")
    elif outcome.exit_code == 0:
        yield Problem("converter", "a file", "none", "the converter reported success and wrote nothing")
    else:
        yield Problem("converter", "exit 0", f"exit {outcome.exit_code}", "the converter failed", outcome.last_line)


@rule("convert.accepted", Severity.ERROR)
def broken_checkpoints_are_refused(variant: str) -> Iterator[Problem]:
    """The converter refuses a checkpoint that cannot give a sound model."""
    yield Problem(variant, "a refusal", "exit 0", "the converter reported success on a broken checkpoint")


@rule("convert.partial-output", Severity.WARNING)
def refusals_leave_no_file(out: Path) -> Iterator[Problem]:
    """A converter that refuses a checkpoint leaves no output file, which could be taken for a model."""
    if out.exists():
        yield Problem(out.name, None, f"{out.stat().st_size} bytes")


def run_case(
    case: CheckpointCase, converter: Converter, folder: Path, tokenizer: Path | None, timeout: float
) -> Result:
    """Leaves the checkpoint and the converter's output in `folder`."""
    result_id, out = f"{CONVERT}/{case.id}", folder / "converted.gguf"
    source = case.write(folder / "checkpoint", tokenizer=tokenizer)
    outcome, counts = converter.convert(source, out, timeout), None
    has_failed = outcome.exit_code is not None and outcome.exit_code > 0
    if has_failed and "ModuleNotFoundError" in outcome.last_line:
        raise ConformanceError(f"the converter cannot run: {outcome.last_line}")
    if outcome.exit_code == UNSUPPORTED_CODE:
        return Result(id=result_id, status=Status.UNSUPPORTED, reason=outcome.last_line or "the converter declines it")
    if has_failed and (reason := next((why for words, why in _LIMITATIONS.items() if words in outcome.output), None)):
        return Result(id=result_id, status=Status.UNSUPPORTED, reason=reason)
    if case.refusal and has_failed:
        findings = refusals_leave_no_file(out)
    elif case.refusal and outcome.exit_code == 0:
        findings = broken_checkpoints_are_refused(case.variant)
    elif outcome.exit_code != 0 or not out.is_file():
        findings = sound_checkpoints_convert(outcome)
    else:
        findings, counts = _judge_output(source, out)
    return Result(id=result_id, status=status_of(findings), findings=tuple(findings), tensors=counts)


def _judge_output(source: Path, out: Path) -> tuple[list[Finding], TensorCounts | None]:
    try:
        model = open_model(out)
    except FormatError as error:
        return judge_unreadable(error), None
    judgement = judge(model)
    counts = judge_against(SourceCheckpoint(source), model, judgement)
    return [finding for finding in judgement.findings if finding.rule != matching_tensors_are_listed.id], counts
