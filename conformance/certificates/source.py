"""Say in a certificate exactly which source the models were held against."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..checking.files_read import source_files
from ..compare.source.sources import Source, SourceCheckpoint, SourceGguf
from ..container.scan import file_sha256
from ..errors import ConformanceError


@dataclass(frozen=True)
class SourceFiles:
    """Noted before the check. They are hashed only once it has passed, and must not have changed between."""

    source: SourceCheckpoint | SourceGguf
    folder: Path
    # By the path within the folder.
    stamps: Mapping[str, tuple[int, ...]]

    @classmethod
    def of(cls, source: Source | None) -> "SourceFiles | None":
        """None where nothing is held against a source."""
        if not isinstance(source, SourceCheckpoint | SourceGguf):
            return None
        folder = source.folder if isinstance(source, SourceCheckpoint) else source.path.parent
        return cls(source, folder, _stamps(source, folder))

    def fields(self) -> dict[str, Any]:
        hashes = {name: file_sha256(self.folder / name) for name in sorted(self.stamps, key=os.fsencode)}
        if changed := set(self.stamps.items()) ^ set(_stamps(self.source, self.folder).items()):
            name, _ = min(changed)
            raise ConformanceError(f"{self.folder / name} changed during the check, so no certificate was written")
        # What `sha256sum` prints for them.
        listing = b"".join(os.fsencode(f"{sha256}  {name}\n") for name, sha256 in hashes.items())
        return {
            "source_digest": {"sha256": hashlib.sha256(listing).hexdigest()},
            "source_files": [{"name": name, "digest": {"sha256": sha256}} for name, sha256 in hashes.items()],
        }


def _stamps(source: Source, folder: Path) -> dict[str, tuple[int, ...]]:
    return {path.relative_to(folder).as_posix(): _stamp(path) for path in source_files(source)}


def _stamp(path: Path) -> tuple[int, ...]:
    """A writer can set the time of modification back, but not that of change."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
