"""Write a revision: streaming, all or nothing, and judged before it takes its name."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from ..container import GgufFile
from ..container.atomic import atomic_set, atomic_write, is_stream
from ..container.saver import encode_entries
from ..errors import ConformanceError
from ..inputs import PathLike
from ..outputs import named_place
from ..reference.shards import shard_names
from ..rewriting.files import destinations
from .revision import Revision

Progress = Callable[[int, int], None]

_SUFFIX = re.compile(r"(-\d{5}-of-\d{5})?\.gguf$", re.I)


class _Refused(Exception):
    """Leaves `atomic_set` without its renames."""


def output_paths(revision: Revision, out: PathLike, inputs: Iterable[PathLike], force: bool) -> list[Path]:
    """One for each file. For shards, `NAME`, `NAME.gguf` and a shard's name all give `NAME-0000N-of-0000M.gguf`."""
    if len(revision.files) == 1:
        return destinations([out], inputs, force)
    place = named_place(out, "shards")
    if place.is_dir() or os.fspath(out).endswith(os.sep) or is_stream(place) or not _SUFFIX.sub("", place.name):
        raise ConformanceError(f"{os.fspath(out)} cannot name {len(revision.files)} shards; give one such as NAME.gguf")
    return destinations(shard_names(place.with_name(_SUFFIX.sub("", place.name)), len(revision.files)), inputs, force)


def write(
    revision: Revision,
    paths: Sequence[Path],
    *,
    replace: bool = False,
    accept: Callable[[Path], bool] | None = None,
    sources: Sequence[GgufFile] = (),
    progress: Progress | None = None,
) -> bool:
    """Whether it was written to `paths`, which are those of `output_paths`.

    `accept` is given the finished model in a temporary folder, under the name that it is to have. If it says no, or
    raises, nothing is written. Nor is it if one of `sources` has changed since its header was read.
    """
    with suppress(_Refused), atomic_set(paths, replace=replace) as partials:
        if accept is None:
            _save(revision, partials, progress)
        else:
            _save_if(accept, revision, [path.name for path in paths], partials, progress)
        for file in sources:
            file.confirm_unchanged()
        return True
    return False


def _save_if(
    accept: Callable[[Path], bool],
    revision: Revision,
    names: Sequence[str],
    partials: Sequence[Path],
    progress: Progress | None,
) -> None:
    """Shards find one another by name, so links give the files theirs. What goes into a pipe waits in the folder."""
    with tempfile.TemporaryDirectory(prefix="gguf-conformance-") as folder:
        named = [Path(folder, name) for name in names]
        for link, partial in zip(named, partials, strict=True):
            if not is_stream(partial):
                link.symlink_to(partial)
        _save(revision, [link.readlink() if link.is_symlink() else link for link in named], progress)
        if not accept(named[0]):
            raise _Refused
        for waiting, partial in zip(named, partials, strict=True):
            if not waiting.is_symlink():
                with waiting.open("rb") as source, atomic_write(partial) as stream:
                    shutil.copyfileobj(source, stream)


def _save(revision: Revision, paths: Sequence[Path], progress: Progress | None) -> None:
    done, total = 0, sum(each.type.byte_count(each.shape) for file in revision.files for each in file.tensors)
    for file, path in zip(revision.files, paths, strict=True):
        with atomic_write(path) as stream:
            for piece in encode_entries(file.entries, file.tensors, version=file.version, byte_order=file.byte_order):
                stream.write(piece)
                done += len(piece)
                if progress:
                    progress(min(done, total), total)
