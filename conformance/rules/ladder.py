"""Rules that hold one quantization of a model against the others in its folder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gguf_conformance.reports import Severity

from .rule import Problem, rule

_VOCABULARY, _TEMPLATE = "tokenizer.", "tokenizer.chat_template"


@dataclass(frozen=True)
class Dissent:
    """A key whose effective value in one member of a ladder is not the ladder's."""

    problem: Problem
    # The members that have the ladder's value: how many, and the name of the most precise.
    count: int
    example: str
    # As many members have another value, so precision decided.
    is_tied: bool


@dataclass(frozen=True)
class Member:
    dissents: Sequence[Dissent]


def _problems(dissents: Sequence[Dissent], what: str) -> Iterator[Problem]:
    for each in dissents:
        others = each.example + (f" and {each.count - 1} more" if each.count > 1 else "")
        advice = "--source tells which is right" if each.is_tied else "quantize it again from their parent"
        yield replace(each.problem, message=f"has {what} than {others} of the same model; {advice}")


@rule("ladder.hparam", Severity.WARNING)
def member_has_the_ladders_hparams(member: Member) -> Iterator[Problem]:
    """The quantizations of one model in a folder have the same effective hparams.

    Quantizing changes none, so one that differs was made from another conversion, or edited. The ladder's value is
    that of most members and, in a tie, that of the one with the most bits per weight. A key that is left out equals its
    default. With `--source`, the source rules judge each member instead.
    """
    own = [each for each in member.dissents if not each.problem.subject.startswith(_VOCABULARY)]
    return _problems(own, "other hparams")


@rule("ladder.vocabulary", Severity.WARNING)
def member_has_the_ladders_vocabulary(member: Member) -> Iterator[Problem]:
    """The quantizations of one model in a folder have the same tokens, merges, special tokens and tokenizer flags."""
    of_tokenizer = [each for each in member.dissents if each.problem.subject.startswith(_VOCABULARY)]
    own = [each for each in of_tokenizer if not each.problem.subject.startswith(_TEMPLATE)]
    return _problems(own, "another vocabulary")


@rule("ladder.template", Severity.WARNING)
def member_has_the_ladders_template(member: Member) -> Iterator[Problem]:
    """The quantizations of one model in a folder have the same chat templates.

    When a template is corrected after release, a file is easily left out.
    """
    own = [each for each in member.dissents if each.problem.subject.startswith(_TEMPLATE)]
    return _problems(own, "another chat template")
