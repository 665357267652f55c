"""The terminal report. That of `run` goes by cause, and the others by model."""

from collections import Counter
from collections.abc import Iterator

from .counts import outcome, tally
from .display import plural, printable, wrap
from .model import Quality, Report, Result, Status, Verdict
from .naming import describe_target, remarks
from .text_changes import change_lines
from .text_findings import MOST_ITEMS, finding_lines, hash_lines, tensor_counts
from .text_run import run_lines

_NARROW = {"header": "header only", "spec": "format only", "vocab": "vocabulary only"}


def render(report: Report, *, verbose: bool = False) -> str:
    lines = run_lines(report, verbose) if report.command == "run" else _by_model(report, verbose)
    return "\n".join(lines).strip("\n") + "\n"


def _by_model(report: Report, verbose: bool) -> Iterator[str]:
    if report.target:
        yield printable(f"target {describe_target(report)}")
    for note in remarks(report):
        yield from wrap(f"note: {note}")
    for result in report.results:
        yield from _result(report, result, verbose)
    if len(report.results) > 1:
        yield tally(report)


def _scope(report: Report) -> str:
    narrowed = [_NARROW[value] for name, value in (report.scope or {}).items() if name != "source" and value in _NARROW]
    return f"   ({', '.join(narrowed)})" if narrowed else ""


def _quality_lines(quality: Quality) -> Iterator[str]:
    if quality.kl_divergence is None:
        yield f"  quality: cosine similarity {quality.cosine_similarity or 0:.6f}"
    else:
        yield (
            f"  quality: KL divergence {quality.kl_divergence:.4g} +/- {quality.kl_standard_error or 0:.2g}, "
            f"top-1 agreement {quality.top1_agreement or 0:.1%}, "
            f"perplexity {quality.perplexity or 0:.5g} (source {quality.source_perplexity or 0:.5g})"
        )
    text = printable(quality.text_sha256[:12])
    yield f"    on {plural(quality.tokens, 'token')} of the text {text}, in chunks of {quality.chunk_length}"


def _result(report: Report, result: Result, verbose: bool) -> Iterator[str]:
    status = outcome(report, result)
    # Whoever searches a log for PASS must not find it where the command failed.
    word = status if (status, report.verdict) == (Status.PASS, Verdict.FAIL) else status.upper()
    yield f"{word} {printable(result.id)}{tensor_counts(result)}{_scope(report)}"
    if result.reason:
        yield from wrap(result.reason, "  ")
    yield from change_lines(result, None if verbose else MOST_ITEMS)
    if result.quality:
        yield from _quality_lines(result.quality)
    for finding in result.findings:
        yield from finding_lines(report, result, finding, None if verbose else MOST_ITEMS)
    for reason, count in Counter((result.blocked or {}).values()).items():
        yield from wrap(f"{plural(count, 'rule')} not run: {reason}", "  ")
    yield from hash_lines(result)
    yield ""
