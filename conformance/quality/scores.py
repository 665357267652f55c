"""Keep what a source gives at each scored position, and score a model against that, a row at a time."""

import math
from array import array
from dataclasses import dataclass, field
from typing import IO, Protocol

import numpy as np
from numpy.typing import NDArray

Row = NDArray[np.float32]

# llama-perplexity leaves out of the divergence each token to which the source gives a lower log-probability.
_LEAST_LOG_PROBABILITY = -16.0


class Scores(Protocol):
    """A model's, over the positions so far. `token` is the one that follows a position in the text."""

    # At each position, how far the model is from the source.
    distances: "array[float]"

    def record(self, row: Row, token: int, kept: IO[bytes]) -> None:
        """Take a row as the source's, and write what `compare` will need of it."""

    def compare(self, row: Row, token: int, kept: IO[bytes]) -> None: ...

    @property
    def blind_distance(self) -> float:
        """After `record`: the mean distance of a model that ignores the text."""


@dataclass
class LogitScores:
    """The distance is the KL divergence of the model from the source."""

    distances: "array[float]" = field(default_factory=lambda: array("d"))
    agreements: int = 0
    surprise: float = 0.0
    divergence_of_uniform: float = 0.0

    def record(self, row: Row, token: int, kept: IO[bytes]) -> None:
        log_p = _log_softmax(row)
        is_likely = log_p > _LEAST_LOG_PROBABILITY
        kept.write(np.packbits(is_likely).tobytes() + log_p[is_likely].tobytes())
        self.divergence_of_uniform += _divergence(log_p[is_likely], np.full(1, -math.log(row.size), np.float32))
        self._count(0.0, True, log_p[token])

    def compare(self, row: Row, token: int, kept: IO[bytes]) -> None:
        likely = np.flatnonzero(np.unpackbits(np.frombuffer(kept.read(-(-row.size // 8)), np.uint8)))
        log_p, log_q = np.frombuffer(kept.read(4 * likely.size), np.float32), _log_softmax(row)
        self._count(_divergence(log_p, log_q[likely]), likely[log_p.argmax()] == log_q.argmax(), log_q[token])

    def _count(self, divergence: float, agrees: bool, log_probability: float) -> None:
        self.distances.append(divergence)
        self.agreements += bool(agrees)
        self.surprise -= float(log_probability)

    @property
    def blind_distance(self) -> float:
        """That of a model to which all tokens are equally likely."""
        return self.divergence_of_uniform / len(self.distances)

    @property
    def perplexity(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.exp(self.surprise / len(self.distances)))


@dataclass
class EmbeddingScores:
    """The distance is 1 less the cosine similarity."""

    distances: "array[float]" = field(default_factory=lambda: array("d"))
    sum_of_directions: NDArray[np.float64] = field(default_factory=lambda: np.zeros(1))

    def record(self, row: Row, token: int, kept: IO[bytes]) -> None:
        kept.write(row.tobytes())
        self.sum_of_directions = self.sum_of_directions + _direction(row)
        self.distances.append(0.0)

    def compare(self, row: Row, token: int, kept: IO[bytes]) -> None:
        expected = np.frombuffer(kept.read(row.nbytes), np.float32)
        cosine = 1.0 if np.array_equal(expected, row) else float(_direction(expected) @ _direction(row))
        self.distances.append(1 - cosine)

    @property
    def blind_distance(self) -> float:
        """That of the one embedding which is nearest to all of the source's."""
        return 1 - float(np.linalg.norm(self.sum_of_directions)) / len(self.distances)


def _log_softmax(logits: Row) -> Row:
    shifted = logits.astype(np.float64) - logits.max()
    log_probabilities: Row = (shifted - np.log(np.exp(shifted).sum())).clip(np.finfo(np.float32).min).astype(np.float32)
    return log_probabilities


def _divergence(log_p: Row, log_q: Row) -> float:
    wide = log_p.astype(np.float64)
    return float((np.exp(wide) * (wide - log_q)).sum())


def _direction(row: Row) -> NDArray[np.float64]:
    wide = row.astype(np.float64)
    return wide / (float(np.linalg.norm(wide)) or 1.0)
