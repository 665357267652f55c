"""Run a source on a text once, and measure any number of models against what it gave."""

import math
import os
import shutil
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from gguf_conformance.reports import Quality

from ..architectures import keys
from ..container import Model
from ..processes.pools import usable_cores
from ..rules.rule import Blocked
from ..rules.subject import Subject
from ..targets.driver import LoadOptions, Passage
from ..targets.target import Session, Target
from ..targets.worker import Failure
from .passages import method_for, passages_of
from .scores import EmbeddingScores, LogitScores, Row, Scores
from .text import Text

_TIMEOUT = 120.0
# What one slow core manages on a chunk, in weights a second.
_SLOW_CORE = 1e6
# With less to do, ggml's threads mostly wait for one another, and on a busy machine they wait for long.
_WEIGHTS_FOR_A_THREAD = 150_000_000


class RunFailed(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class NotFinite(Exception):
    pass


class Yardstick:
    """The source's outputs wait in a file in `scratch`. `advance` is called after each chunk of each model."""

    def __init__(
        self, source: Model, text: Text, target: Target, scratch: Path, advance: Callable[[int], None]
    ) -> None:
        """Raises `Blocked` if the source cannot be run on a text. `advance` takes the number of chunks in the text."""
        self.source, self._text, self._target, self._scratch = Subject(source), text, target, scratch
        self._advance = advance
        self._kept = scratch / "source-outputs"
        self.method = method_for(self.source, "the source")
        with self._session(source, LoadOptions(vocabulary_only=True)) as session:
            self.passages = passages_of(text, self.source.view, self.method, session)

    def require_comparable(self, subject: Subject) -> None:
        """Both are fed the source's token ids, so a token that the text does not use may differ."""
        view, expected = subject.view, self.source.view
        if view.vocab != expected.vocab:
            raise Blocked(f"the model has {view.vocab} tokens, and the source has {expected.vocab}")
        tokens, expected_tokens = view[keys.TOKENS], expected[keys.TOKENS]
        used = {token for passage in self.passages for token in passage.tokens}
        if any(tokens[token] != expected_tokens[token] for token in used):
            raise Blocked("the vocabulary is not the source's")
        if view.architecture.name != expected.architecture.name:
            raise Blocked("the architecture is not the source's")
        if self.method.gives == "embeddings" and view.embd_out != expected.embd_out:
            raise Blocked(f"the embeddings have {view.embd_out} numbers, and the source's have {expected.embd_out}")

    @cached_property
    def recorded(self) -> Scores | str:
        """The source's own scores, or why it has none."""
        scores = self._new_scores()
        try:
            with self._kept.open("wb") as kept, closing(self._run(self.source)) as chunks:
                for done, rows in enumerate(chunks, 1):
                    for row, token in rows:
                        scores.record(row, token, kept)
                    to_come = kept.tell() // done * (len(self.passages) - done)
                    require_room(self._scratch, to_come, "the source's outputs", "give a shorter text")
        except RunFailed as error:
            return f"the target {error.failure.verb} on the source: {error.failure.message}"
        except Blocked as reason:
            return str(reason)
        except NotFinite:
            return "the source's outputs on the text hold NaN or infinity"
        return scores

    def measure(self, subject: Subject, recorded: Scores) -> Quality:
        """Raises `RunFailed` or `NotFinite`."""
        if os.path.samefile(str(subject.model.path), str(self.source.model.path)):
            return self._quality(recorded, recorded)
        scores = self._new_scores()
        with self._kept.open("rb") as kept, closing(self._run(subject)) as chunks:
            for rows in chunks:
                for row, token in rows:
                    scores.compare(row, token, kept)
        return self._quality(scores, recorded)

    def _new_scores(self) -> Scores:
        return LogitScores() if self.method.gives == "logits" else EmbeddingScores()

    def _run(self, subject: Subject) -> Generator[Iterator[tuple[Row, int]], None, None]:
        """The rows of each chunk in turn. Close it to end the worker."""
        outputs = self._scratch / "chunk-outputs"
        threads = min(usable_cores(), 1 + subject.model.parameter_count // _WEIGHTS_FOR_A_THREAD)
        with self._session(subject.model, LoadOptions(threads=threads)) as session:
            for passage in self.passages:
                if failure := session.call("write_outputs", passage, subject.view.vocab, str(outputs)):
                    raise Blocked(failure.message) if failure.kind == "unsupported" else RunFailed(failure)
                yield _scored_rows(outputs, passage)
                outputs.unlink()
                self._advance(len(self.passages))
        for file in subject.model.files:
            file.confirm_unchanged()

    @contextmanager
    def _session(self, model: Model, options: LoadOptions) -> Iterator[Session]:
        with closing(self._target.worker()) as worker:
            yield Session(worker, model.path, options, _TIMEOUT + model.parameter_count / _SLOW_CORE)

    def _quality(self, scores: Scores, recorded: Scores) -> Quality:
        distances = np.array(scores.distances)
        # Leaving out the unlikely tokens can take a divergence just below zero.
        mean = max(float(distances.mean()), 0.0)
        quality = Quality(
            tokens=distances.size, chunk_length=len(self.passages[0].tokens), text_sha256=self._text.sha256
        )
        if not (isinstance(scores, LogitScores) and isinstance(recorded, LogitScores)):
            return replace(quality, cosine_similarity=_rounded(1 - mean))
        return replace(
            quality,
            kl_divergence=_rounded(mean),
            kl_standard_error=_rounded(float(distances.std(ddof=1)) / math.sqrt(distances.size)),
            top1_agreement=_rounded(scores.agreements / distances.size),
            perplexity=_rounded(scores.perplexity),
            source_perplexity=_rounded(recorded.perplexity),
        )


def require_room(scratch: Path, byte_count: int, what: str, advice: str) -> None:
    if shutil.disk_usage(scratch).free < byte_count:
        raise Blocked(f"the temporary folder has no room for {byte_count:,} bytes of {what}; {advice}, or set TMPDIR")


def _scored_rows(path: Path, passage: Passage) -> Iterator[tuple[Row, int]]:
    """Each with the token that follows it. Logits at the last position have none to predict."""
    following = passage.tokens[passage.first + 1 :] + (0,) * (passage.gives == "embeddings")
    row_bytes = path.stat().st_size // (len(passage.tokens) - passage.first)
    with path.open("rb") as stream:
        for token in following:
            row = np.frombuffer(stream.read(row_bytes), np.float32)
            if not np.isfinite(row).all():
                raise NotFinite
            yield row, token


def _rounded(number: float) -> float:
    return float(f"{number:.6g}")
