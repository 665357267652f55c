"""The files of a check by size, with what each lost, as a table in any format."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from .counts import outcome
from .display import listed
from .model import Report, Result, Severity, State, Status

_UNITS = (("GB", 10**9), ("MB", 10**6), ("kB", 10**3))
_SEPARATORS = "-_. "
_MOST_RULES = 3


@dataclass(frozen=True)
class Row:
    result: Result
    # From the folder that holds the table's files, so that a model card says nothing of the machine.
    file: str
    # Under the table's `headers`, between the file and the verdict.
    figures: tuple[str, ...]
    outcome: Status
    # The rules that it breaks, or why it was not judged in full.
    remark: str


@dataclass(frozen=True)
class Table:
    title: str
    # What the files' names begin with. None for the files that are in no ladder.
    name: str | None
    headers: tuple[str, ...]
    rows: tuple[Row, ...]
    caption: str


def tables_of(report: Report) -> list[Table]:
    """One for each ladder, and one for the other files. A file that is checked alone needs none, unless it was run."""
    by_ladder = defaultdict(list)
    for result in report.results:
        # Projectors and the like have no size. One that fails may be a member that cannot be read.
        if result.size or outcome(report, result) is not Status.PASS:
            by_ladder[result.ladder].append(result)
    has_sizes = any(result.size and (len(report.results) > 1 or result.quality) for result in report.results)
    ladders = sorted(by_ladder, key=lambda ladder: ladder is None) if has_sizes else []
    return [_table(report, by_ladder[ladder], is_alone=len(ladders) == 1) for ladder in ladders]


def byte_size(count: float) -> str:
    """In powers of 1000, as the Hub shows it."""
    unit, scale = next(((unit, scale) for unit, scale in _UNITS if count >= scale), _UNITS[-1])
    return f"{count / scale:.{2 if unit == 'GB' else 1}f} {unit}"


def _table(report: Report, results: list[Result], *, is_alone: bool) -> Table:
    results = sorted(results, key=lambda result: -result.size.bytes if result.size else 0)
    folder = len(_shared_start([result.id for result in results], "/" + os.sep))
    qualities = [result.quality for result in results if result.quality]
    has_cosine = any(each.cosine_similarity is not None for each in qualities)
    has_top1 = any(each.top1_agreement is not None for each in qualities)
    shown = {
        "Size": True,
        "Bits per weight": True,
        "KL divergence": has_top1 or not has_cosine,
        "Same top token": has_top1,
        "Cosine similarity": has_cosine,
    }
    headers = tuple(header for header, is_shown in shown.items() if is_shown)
    rows = []
    for result in results:
        figures = _figures(result)
        cells = tuple(figures.get(header, "–") for header in headers)  # noqa: RUF001
        rows.append(Row(result, result.id[folder:], cells, outcome(report, result), _remark(report, result)))
    name = _shared_start([os.path.basename(row.file) for row in rows], "-. ").rstrip(_SEPARATORS)
    title = "Ladder" if results[0].ladder else "Files" if is_alone else "Other files"
    return Table(title, name if results[0].ladder else None, headers, tuple(rows), _caption(report, results))


def _shared_start(names: Sequence[str], separators: str) -> str:
    """The longest one that ends in a separator."""
    first, last = min(names), max(names)
    ends = (end for end in range(len(first), 0, -1) if first[end - 1] in separators)
    return next((first[:end] for end in ends if last.startswith(first[:end])), "")


def _figures(result: Result) -> dict[str, str]:
    figures, size, quality = dict[str, str](), result.size, result.quality
    if size:
        figures |= {"Size": byte_size(size.bytes), "Bits per weight": f"{size.bits_per_weight:.2f}"}
    if quality and quality.kl_divergence is not None:
        figures["KL divergence"] = f"{quality.kl_divergence:.4f}"
    if quality and quality.top1_agreement is not None:
        figures["Same top token"] = f"{quality.top1_agreement:.1%}"
    if quality and quality.cosine_similarity is not None:
        figures["Cosine similarity"] = f"{quality.cosine_similarity:.5f}"
    return figures


def _remark(report: Report, result: Result) -> str:
    def rules(severity: Severity | None, state: State) -> list[str]:
        found = (each for each in result.findings if each.state is state and severity in (None, each.severity))
        return list(dict.fromkeys(each.rule for each in found))

    kinds = {
        "error": rules(Severity.ERROR, State.NEW),
        "warning": rules(Severity.WARNING, State.NEW),
        "waived": rules(None, State.KNOWN),
    }
    parts = [f"{kind} {listed(names, _MOST_RULES)}" for kind, names in kinds.items() if names]
    if result.blocked and not kinds["error"] and not _is_header_only(report):
        parts.append("rules not run")
    return "; ".join(parts)


def _is_header_only(report: Report) -> bool:
    return (report.scope or {}).get("depth") == "header"


def _caption(report: Report, results: Sequence[Result]) -> str:
    sentences = ["Only headers were checked."] * _is_header_only(report)
    texts = {(each.quality.tokens, each.quality.text_sha256[:12]) for each in results if each.quality}
    source = (report.scope or {}).get("source", "the source")
    if len(texts) == 1:
        [(tokens, digest)] = texts
        sentences.append(f"Measured against {source} on {tokens:,} tokens of the text whose SHA-256 begins {digest}.")
    elif texts:
        sentences.append(f"Measured against {source}, and not all on the same tokens.")
    else:
        sentences.append("Divergence was not measured.")
    return " ".join(sentences)
