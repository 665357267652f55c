"""How far the outputs of a check are from the expected ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...compare.outputs import Numbers, numbers_of
from ...targets.script import Output

_POOLINGS = {"mean": lambda rows: np.mean(rows, axis=0), "cls": lambda rows: rows[0], "last": lambda rows: rows[-1]}


@dataclass(frozen=True)
class Errors:
    """Each output's squared error over the mean energy of an expected one, in the order of feeding."""

    outputs: Sequence[Output]
    values: Sequence[float]

    def quantile(self, share: float) -> float:
        """A single output that is not finite decides it."""
        ranked = sorted(self.values)
        return math.inf if ranked[-1] == math.inf else ranked[math.ceil(share * len(ranked)) - 1]

    def above(self, tolerance: float) -> list[Output]:
        return [output for output, value in zip(self.outputs, self.values, strict=True) if value > tolerance]


def errors_of(expected: Sequence[Output], actual: Sequence[Output], pooling: str) -> Errors:
    wanted, given = _wanted(expected, actual, pooling), _matrix(actual)
    with np.errstate(all="ignore"):
        squares = np.square(given - wanted).sum(axis=1)
        # An output's own energy may be near 0 where it is a single score.
        ratios = np.where(squares == 0, 0.0, squares / np.square(wanted).sum(axis=1).mean())
    return Errors(actual, np.where(np.isfinite(ratios), ratios, math.inf).tolist())


def _wanted(expected: Sequence[Output], actual: Sequence[Output], pooling: str) -> Numbers:
    """A row for each actual output."""
    by_place = {(each.text, each.place): each for each in expected}
    if (pool := _POOLINGS.get(pooling)) is None:
        return _matrix([by_place[each.text, each.place] for each in actual])
    texts = {text: [each for each in by_place.values() if each.text == text] for text in {text for text, _ in by_place}}
    rows = {(text, len(own) - 1): pool(_matrix(own)) for text, own in texts.items()}
    return np.array([rows[each.text, each.place] for each in actual])


def _matrix(outputs: Sequence[Output]) -> Numbers:
    return numbers_of(b"".join(each.data for each in outputs)).reshape(len(outputs), -1)
