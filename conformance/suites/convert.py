"""The `convert` suite: a converter's output matches its source, and it refuses what cannot be converted."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gguf_conformance.generators.checkpoints.catalogue import CHECKPOINTS
from gguf_conformance.reports import CaseId, Severity

from ..compare.source.rules import matching_tensors_are_listed
from ..compare.source.sources import SourceCheckpoint
from ..compare.source.tokenizer_rules import inherent_differences_are_noted
from ..container import FormatError, open_model
from ..errors import ConformanceError
from ..judging import Scope, judge_model
from ..rules.judgement import Judgement
from ..rules.pooling import an_encoder_without_pooling_is_noted
from ..rules.rule import Problem, rule
from ..rules.unreadable import judge_unreadable
from ..targets.commands import UNSUPPORTED_CODE
from ..targets.converter import Outcome
from ..targets.target import Capability
from .bench import Bench
from .selection import Selection
from .suite import Case, Suite, Unsupported, Unusable

# What llama.cpp's script says of a checkpoint that is outside its range, and not of a fault in converting it.
_LIMITATIONS = {
    "BPE pre-tokenizer was not recognized": "the converter knows only real tokenizers; --tokenizer lends a BPE one",
    "ForCausalLM is not supported": "the converter does not know the architecture",
}
# The counts say as much as the list of every tensor, and the other notes hold for any conversion of the checkpoint.
_NOT_ABOUT_THE_CONVERTER = {
    each.id
    for each in (matching_tensors_are_listed, inherent_differences_are_noted, an_encoder_without_pooling_is_noted)
}


@dataclass(frozen=True, kw_only=True)
class ConvertCase(Case):
    checkpoint: str
    tokenizer: Path | None

    @property
    def kept_under(self) -> tuple[str, ...]:
        """Apart from the tiny models, some of which have the same names."""
        return self.id.suite, *super().kept_under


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


def _cases(selection: Selection) -> Iterator[ConvertCase]:
    for name, checkpoint in CHECKPOINTS.items():
        case_id = CaseId("convert", checkpoint.architecture, checkpoint.variant)
        yield ConvertCase(id=case_id, checkpoint=name, tokenizer=selection.tokenizer)


def judge_convert(case: ConvertCase, bench: Bench) -> Judgement:
    checkpoint, converter = CHECKPOINTS[case.checkpoint], bench.settings.target.converter
    assert converter
    try:
        source = checkpoint.write(bench.folder / "checkpoint", tokenizer=case.tokenizer)
    except ConformanceError as error:
        raise Unusable(str(error)) from None
    out = bench.folder / "converted.gguf"
    outcome = converter.convert(source, out, bench.settings.timeout)
    _require_an_attempt(outcome)
    if checkpoint.refusal and outcome.has_failed:
        return Judgement().run([refusals_leave_no_file], out)
    if checkpoint.refusal and outcome.exit_code == 0:
        return Judgement().run([broken_checkpoints_are_refused], checkpoint.variant)
    if outcome.exit_code != 0 or not out.is_file():
        return Judgement().run([sound_checkpoints_convert], outcome)
    try:
        judgement = judge_model(open_model(out), Scope(source=SourceCheckpoint(source)))
    except FormatError as error:
        return judge_unreadable(error)
    judgement.findings = [each for each in judgement.findings if each.rule not in _NOT_ABOUT_THE_CONVERTER]
    return judgement


def _require_an_attempt(outcome: Outcome) -> None:
    if outcome.has_failed and "ModuleNotFoundError" in outcome.last_line:
        raise Unusable(f"the converter cannot run: {outcome.last_line}")
    if outcome.exit_code == UNSUPPORTED_CODE:
        raise Unsupported(outcome.last_line or "the converter declines it")
    for words, reason in _LIMITATIONS.items():
        if outcome.has_failed and words in outcome.output:
            raise Unsupported(reason)


CONVERT = Suite(
    name="convert",
    needs=({Capability.CONVERT},),
    cases=_cases,
    judge=judge_convert,
    tests_graphs=True,
    takes="checkpoint",
    by_default=False,
    # Each case starts a program.
    cost=12,
    quick=("*/base", "deepseek2/v3", "llama/missing-tensor"),
)
