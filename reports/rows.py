"""A cause as one row of a table, in any format."""

from collections.abc import Sequence
from typing import NamedTuple

from .causes import Cause, Standing, standing_of
from .display import first_sentence, listed, plural
from .naming import message_of

_MOST_ENTRIES = 3


class Row(NamedTuple):
    name: str
    cases: str
    alone: str
    text: str


def row_of(cause: Cause, remaining: Sequence[Cause] = (), *, whole: bool = True) -> Row:
    """`remaining` are the causes that still occur. Unless `whole`, a reason is cut to its first sentence."""
    if cause.reason:
        text = cause.reason if whole else first_sentence(cause.reason)
    else:
        text = f"{cause.about}: {message_of(cause.finding)}"
    if standing_of(cause.finding) is not Standing.FIXED:
        return Row(cause.name, str(len(cause.results)), "warning" if cause.is_warning else str(len(cause.alone)), text)
    if not (past := cause.mended):
        return Row(cause.name, "", "", f"Remove from the baseline what no longer happens: {_entries(cause)}.")
    left = {result.id for each in remaining if cause.defect and each.defect == cause.defect for result in each.results}
    still = f" Still in {plural(len(left), 'case')}." if left else ""
    return Row(cause.name, str(len(past)), "", (f"Was: {text}" if cause.reason else text) + still)


def _entries(cause: Cause) -> str:
    entries = (f"{finding.rule} on {item.subject}" for _, finding in cause.occurrences for item in finding.items)
    return listed(list(dict.fromkeys(entries)), _MOST_ENTRIES)
