"""Every number that a report states about its cases, so that all formats state the same."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from .causes import Cause, Standing, count_cases, standing_of
from .display import listed, plural
from .model import Report, Result, Status
from .naming import architecture_of, has_shipped_baseline, is_past, noun_of, suite_of

# The outputs that a model computes, as opposed to its token ids.
NUMBERS = ("logits", "embeddings", "MTP logits")
_NOT_RUN = "runtime.not-run"
_OUTPUTS = "resave.outputs"
_MOST_NAMES = 3


def outcome(report: Report, result: Result) -> Status:
    """A case that fails the run counts as `fail`, though its status ignores `--strict` and may be `unsupported`."""
    return Status.FAIL if result.failing(report.strict) else result.status


def outcomes(report: Report) -> dict[Status, int]:
    counts = Counter(outcome(report, result) for result in report.results)
    return {status: counts[status] for status in Status if counts[status]}


def verdict(report: Report) -> str:
    return f"{report.verdict.upper()}{' (strict)' if report.strict else ''}"


def tally(report: Report) -> str:
    counts = ", ".join(f"{count} {status}" for status, count in outcomes(report).items())
    return f"{verdict(report)}: {counts or 'nothing judged'}"


def summary_of(report: Report, standing: Standing, causes: Sequence[Cause]) -> str:
    """What a part of the report holds, to follow its name."""
    noun = noun_of(report)
    cases = plural(count_cases(causes), noun)
    if standing is Standing.UNCOVERED:
        effect = "--strict fails it" if report.strict else "fails only with --strict"
        return f"in {cases}, at steps that the base never reached; what is uncovered may be old, and {effect}"
    if standing is Standing.FIXED:
        # A stale entry is reported in one of the cases that it covers, so that number would mean nothing.
        past = {case for cause in causes for case in cause.mended}
        return f"in {plural(len(past), noun)}" if past else "since the baseline was written"
    if standing is Standing.KNOWN:
        order = (
            ", the most harmful first" if len(causes) > 1 and (report.labels or has_shipped_baseline(report)) else ""
        )
        return plural(len(causes), "defect" if report.command == "run" else "waiver") + order
    failing = outcomes(report).get(Status.FAIL)
    return plural(len(causes), "cause") + (f", with {plural(failing, 'failing ' + noun)}" if failing else "")


@dataclass(frozen=True)
class Count:
    """A statement about some cases, and how many of them each reason accounts for."""

    text: str
    reasons: Counter[str] = field(default_factory=Counter)
    # Whether it keeps its reasons on a crowded screen.
    needs_reasons: bool = False

    def rows(self, most: int | None) -> list[tuple[str, int]]:
        """The main reasons. The numbers still add up."""
        shown = self.reasons.most_common(None if most is None or len(self.reasons) <= most + 1 else most)
        rest = self.reasons.total() - sum(count for _, count in shown)
        return shown + [("other reasons", rest)] * bool(rest)


def coverage(report: Report, causes: Sequence[Cause]) -> Iterator[Count]:
    """What was and was not compared. `causes` are those that still occur."""
    judged = [result for result in report.results if result.is_judged]
    resaved = [each for each in judged if suite_of(report, each) == "resave"]
    # Released reports do not say what was compared.
    resaved = resaved if any(each.compared is not None for each in resaved) else []
    if resaved:
        yield from _resave(resaved)
        yield from _alone(report, causes)
    yield from _unjudged(report)
    noun = noun_of(report)
    if unrun := sum(any(finding.rule == _NOT_RUN for finding in result.findings) for result in judged):
        yield Count(f"{plural(unrun, noun)} judged without running all or part of the model ({_NOT_RUN})")
    blocked = Counter(
        reason
        for result in judged
        if (reason := next(iter((result.blocked or {}).values()), None))
        if not (resaved and _OUTPUTS in (result.blocked or ()))
    )
    if blocked:
        yield Count(f"{plural(blocked.total(), noun)} judged with rules not run", blocked)
    if strictly := sum(bool(each.failing(report.strict)) and not each.failing(False) for each in report.results):
        yield Count(f"{plural(strictly, noun)} counted as fail only because of --strict")


def _unjudged(report: Report) -> Iterator[Count]:
    groups: dict[Status, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for result in report.results:
        if not result.is_judged and outcome(report, result) is result.status:
            # An error is the suite's own, and whoever looks into it needs a whole id.
            name = "" if result.status is Status.ERROR else architecture_of(report, result)
            groups[result.status][result.reason or "no reason was given"].append(name or result.id)
    for status in (each for each in reversed(Status) if each in groups):
        reasons = Counter[str]()
        for reason, names in groups[status].items():
            reasons[f"{reason}, for {listed(list(dict.fromkeys(names)), _MOST_NAMES)}"] = len(names)
        yield Count(f"{reasons.total()} {status}", reasons, needs_reasons=status is Status.ERROR)


def _resave(results: Sequence[Result]) -> Iterator[Count]:
    numbers = [[same for part, same in (each.compared or {}).items() if part in NUMBERS] for each in results]
    reached = [each for each in numbers if each]
    identical = f", and in {sum(map(all, reached))} those were identical" if reached else ""
    yield Count(
        f"{len(reached)} of {plural(len(results), 'judged resave case')} reached the logits or embeddings{identical}"
    )
    missed = Counter(_why_not_compared(result) for result, each in zip(results, numbers, strict=True) if not each)
    if missed:
        yield Count(f"{missed.total()} never reached them", missed, needs_reasons=True)


def _why_not_compared(result: Result) -> str:
    if result.compared is None:
        return "the original does not load"
    if reason := (result.blocked or {}).get(_OUTPUTS):
        return reason
    present = [each for each in result.findings if not is_past(each)]
    about = [each for each in present if any(item.subject in (*NUMBERS, "outputs") for item in each.items)]
    if failed := next((each for each in about if standing_of(each)), None):
        return f"the {'reloaded model' if failed.rule == 'resave.reload' else 'original'} fails to run"
    return about[0].message.removeprefix("not checked: ") if about else "the target runs no model"


def _alone(report: Report, causes: Sequence[Cause]) -> Iterator[Count]:
    """Most cases may be sound but for one defect that all models meet, which the tally does not tell."""
    counts = [(sum(suite_of(report, each) == "resave" for each in cause.alone), cause) for cause in causes]
    count, cause = max(((n, cause) for n, cause in counts if cause.defect), key=lambda pair: pair[0], default=(0, None))
    if cause and count > 1:
        verb = "fail" if standing_of(cause.finding) is Standing.NEW else "are known"
        yield Count(f"{count} resave cases {verb} for {cause.name} alone")
