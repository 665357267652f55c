"""Where a command's results may go: `-` is standard output, and no output takes an input's place or another's."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from .container.atomic import atomic_write, behind_links, descriptor_of, is_stream
from .container.layout import MAGIC
from .container.model import first_shard, shard_paths
from .errors import ConformanceError
from .inputs import PathLike, expand

STDOUT = "-"

_STDOUT_DESCRIPTOR = 1
_MODEL_SUFFIXES = (".gguf", ".safetensors")

# What is the same for every spelling of a file, and every link to it.
Identity = tuple[int, int] | str


def identity(path: Path) -> Identity:
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def identities(inputs: Iterable[PathLike | None]) -> set[Identity]:
    """Any one shard stands for its set."""
    firsts = {first_shard(expand(each)) for each in inputs if each}
    return {identity(shard) for first in firsts for shard in shard_paths(first) if isinstance(shard, Path)}


def is_stdout(given: PathLike) -> bool:
    """By any name. A terminal or /dev/null may be named for its own sake."""
    if os.fspath(given) == STDOUT:
        return True
    path = expand(given)
    with suppress(OSError):
        is_same = os.path.samestat(path.stat(), os.fstat(_STDOUT_DESCRIPTOR))
        return descriptor_of(path) == _STDOUT_DESCRIPTOR or (is_same and not path.is_char_device())
    return False


def require_separate(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None]) -> None:
    """For reports and other text. Refuse one that would destroy an input, a model or another of them."""
    named = [each for each in outputs if each is not None]
    files = [expand(each) for each in named if os.fspath(each) != STDOUT]
    taken = identities(inputs) if files else set()
    for path in files:
        if identity(path) in taken or _is_model(path):
            raise ConformanceError(f"{path} is a model or an input, and would be overwritten; name another file")
    require_distinct(named)


def require_distinct(outputs: Iterable[PathLike | None]) -> None:
    seen = set[Identity]()
    for given in (each for each in outputs if each is not None):
        place = STDOUT if is_stdout(given) else identity(expand(given))
        if place in seen:
            name = "standard output" if place == STDOUT else os.fspath(given)
            raise ConformanceError(f"two outputs have the same destination, {name}; give each its own")
        seen.add(place)


def _is_model(path: Path) -> bool:
    """A damaged model has only its name to go by."""
    if not os.path.isfile(path) or is_stream(path):
        return False
    if any(each.suffix.lower() in _MODEL_SUFFIXES for each in (path, behind_links(path))):
        return True
    with suppress(PermissionError), path.open("rb") as stream:
        return stream.read(len(MAGIC)) == MAGIC
    return False


def require_writable(given: PathLike) -> None:
    """Find before the work what would otherwise show after it."""
    if not is_stdout(given) and (obstacle := next(_obstacles(given), None)):
        raise ConformanceError(f"cannot write {expand(given)}: {obstacle}")


def _obstacles(given: PathLike) -> Iterator[str]:
    path = expand(given)
    folder = behind_links(path).parent
    try:
        if path.is_dir() or os.fspath(given).endswith(os.sep):
            yield "it is a folder"
        elif is_stream(path):
            if descriptor_of(path) is None and not os.access(path, os.W_OK):
                yield "permission denied"
        elif descriptor_of(path) is not None:
            yield "that descriptor is not open"
        elif not folder.is_dir():
            yield "no such folder"
        elif not os.access(folder, os.W_OK):
            yield "its folder is read-only"
    except OSError as error:
        yield str(error.strerror).lower()


def named_place(given: PathLike, what: str) -> Path:
    """For an output of several files, which standard output cannot hold."""
    if os.fspath(given) == STDOUT:
        raise ConformanceError(f"{what} cannot go to standard output; give a name, or write ./- if that is the name")
    return expand(given)


def output_folder(given: PathLike) -> Path:
    folder = named_place(given, "a folder")
    behind_links(folder).mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise ConformanceError(f"cannot write to {folder}: it is read-only")
    return folder


def write_text(given: PathLike, text: str) -> None:
    if is_stdout(given):
        say(text)
    else:
        with atomic_write(expand(given)) as stream:
            stream.write(text.encode())


def say(text: str) -> None:
    """Write to stdout. A reader that has gone, as `head` does, leaves the exit code as it is."""
    try:
        # GitHub's runner obeys a line that starts with two colons.
        send(re.sub(r"(?m)^([^\S\n]*)::", r"\1\\x3a:", text), sys.stdout)
    except BrokenPipeError:
        pass
    except OSError as error:
        raise ConformanceError(f"standard output: {error.strerror}") from None


def send(text: str, stream: TextIO | None) -> None:
    """A stream that was closed before we started is None."""
    if stream is None:
        return
    try:
        stream.write(text)
        stream.flush()
    except OSError:
        # Python flushes once more as it exits, and another failure would change the exit code.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise
