"""Any program as a target, through the commands that a TOML file gives. docs/targets.md has the protocol."""

import os
import re
import subprocess
import sys
import tempfile
from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from .driver import (
    CannotDo,
    Crashed,
    Evaluation,
    FileDriver,
    LoadOptions,
    Passage,
    QuantizeOptions,
    Refused,
    with_finite_floor,
)

# The placeholders that each operation's command must have.
OPERATIONS = {
    "load": ("model",),
    "run": ("model",),
    "logits": ("model", "tokens", "out"),
    "resave": ("model", "out"),
    "convert": ("source", "out"),
    "quantize": ("model", "out", "type"),
    "quantize_with": ("options", "model", "out", "type"),
    "split": ("model", "prefix", "max_tensors"),
    "merge": ("model", "out"),
}
PLACEHOLDER = re.compile(r"\{([a-z_]+)\}")
# The one placeholder that stands for several arguments.
OPTIONS = "{options}"
# As in automake's test protocol.
UNSUPPORTED_CODE = 77
_KEPT_BYTES = 1 << 16


def fill(command: Sequence[str], values: Mapping[str, str]) -> list[str]:
    """In one pass, so that braces in a path stay as they are."""
    return [PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), word) for word in command]


class ProgramDriver:
    def run(self, words: Sequence[str]) -> tuple[int, str]:
        """The exit code, and the end of the output."""
        # A file, since a pipe would stay open for as long as any child of the program lived.
        with tempfile.TemporaryFile() as log:
            code = subprocess.call(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            log.seek(max(log.seek(0, os.SEEK_END) - _KEPT_BYTES, 0))
            return code, log.read().decode(errors="replace")


class CommandDriver(FileDriver):
    def __init__(self, commands: Mapping[str, Sequence[str]], refusal_codes: Sequence[int], scratch: str) -> None:
        self.commands, self.refusal_codes, self.path = commands, refusal_codes, ""
        # The run removes this folder, with whatever a killed worker leaves in it.
        self.scratch = scratch

    def load(self, path: str, options: LoadOptions) -> dict[str, Any]:
        self.path = path
        if "load" in self.commands:
            self._call("load", model=path)
        return {}

    def evaluate(self, evaluation: Evaluation) -> list[bytes]:
        if evaluation.draft:
            raise CannotDo("a command cannot be asked to draft")
        if "run" in self.commands or "logits" not in self.commands:
            self._call("run", model=self.path)
        try:
            return [self._logits(evaluation, tokens) for tokens in evaluation.sequences]
        except CannotDo:
            # The model did run, so it is run again after it has been saved, quantized or split.
            if "run" in self.commands:
                return []
            raise

    def write_outputs(self, passage: Passage, vocabulary: int, path: str) -> None:
        evaluation = Evaluation((), passage.process, gives=passage.gives, vocabulary=vocabulary)
        with self._logits_file(evaluation, passage.tokens) as logits, open(path, "wb") as out:
            logits.seek(4 * vocabulary * passage.first)
            while row := logits.read(4 * vocabulary):
                out.write(_in_native_order(row))

    def _logits(self, evaluation: Evaluation, tokens: Sequence[int]) -> bytes:
        with self._logits_file(evaluation, tokens) as file:
            logits = _in_native_order(file.read())
        return with_finite_floor(logits) if evaluation.partial_head else logits

    @contextmanager
    def _logits_file(self, evaluation: Evaluation, tokens: Sequence[int]) -> Iterator[IO[bytes]]:
        if evaluation.gives != "logits":
            raise CannotDo(f"a command cannot be asked for {evaluation.gives}")
        if reason := evaluation.beyond_token_ids:
            raise CannotDo(reason)
        # A new folder each time, so that no file of an earlier call is taken for this one's.
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            out = Path(folder, "logits.f32")
            self._call("logits", model=self.path, tokens=",".join(map(str, tokens)), out=str(out))
            _require_logits(out, len(tokens), evaluation.vocabulary)
            with out.open("rb") as file:
                yield file

    def save(self, path: str) -> None:
        self._call("resave", model=self.path, out=path)

    def quantize(self, source: str, out: str, mix: str, threads: int) -> None:
        self._call("quantize", model=source, out=out, type=mix)

    def quantize_with(self, source: str, out: str, mix: str, threads: int, options: QuantizeOptions) -> None:
        self._call("quantize_with", *options.flags(), model=source, out=out, type=mix)

    def split(self, source: str, prefix: str, max_tensors: int) -> None:
        self._call("split", model=source, prefix=prefix, max_tensors=str(max_tensors))

    def merge(self, first_shard: str, out: str) -> None:
        self._call("merge", model=first_shard, out=out)

    def _call(self, operation: str, *options: str, **values: str) -> None:
        if operation not in self.commands:
            raise CannotDo(f"the target has no {operation} command")
        # An absolute path cannot be taken for an option.
        values |= {name: os.path.abspath(values[name]) for name in ("model", "out", "prefix") if name in values}
        parts = (options if word == OPTIONS else fill([word], values) for word in self.commands[operation])
        code, output = ProgramDriver().run([word for part in parts for word in part])
        said = output.strip().rpartition("\n")[2][:300]
        if code == UNSUPPORTED_CODE:
            raise CannotDo(said or f"the {operation} command does not support this")
        if code in self.refusal_codes:
            raise Refused(said or f"exit code {code}")
        if code:
            raise Crashed(code, said)


def _require_logits(path: Path, rows: int, width: int) -> None:
    if not path.is_file():
        raise Refused("the logits command exits with 0, and writes no file at {out}")
    size, wanted = path.stat().st_size, 4 * rows * width
    if size != wanted:
        mistakes = {4 * width: "one row", 2 * wanted: "float64", wanted // 2: "float16"}
        hint = f", as for {mistakes[size]}" if size in mistakes else ""
        raise Refused(
            f"the logits command writes {size} bytes{hint}; {rows} rows of {width} float32 logits take {wanted}"
        )


def _in_native_order(little_endian: bytes) -> bytes:
    logits = array("f", little_endian)
    if sys.byteorder == "big":
        logits.byteswap()
    return logits.tobytes()
