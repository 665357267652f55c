"""What a suite has at hand while it judges a case."""

import shutil
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, TypeVarTuple

from ..architectures.plugin import Plugin
from ..architectures.registry import active_plugins
from ..targets.target import Target
from ..targets.worker import DriverWorker

R = TypeVar("R")
Arguments = TypeVarTuple("Arguments")

# Room for the keys that a saver adds.
_SPARE_BYTES = 16 << 20


@dataclass(frozen=True)
class Settings:
    """What is the same for every case of a run."""

    target: Target
    scratch: Path
    timeout: float
    threads: int = 1
    hashes: bool = False
    # Where the files of failed cases go.
    keep: Path | None = None
    # For a later run's `--against`.
    records_outputs: bool = True
    plugins: tuple[Plugin, ...] = field(default_factory=active_plugins)


@dataclass(frozen=True)
class Bench:
    settings: Settings
    worker: DriverWorker
    # Empty at the start of each case.
    folder: Path
    # For files that the cases of a group share.
    shared: Path
    _made: dict[Hashable, Any] = field(default_factory=dict)

    def once(self, make: Callable[["Bench", *Arguments], R], *arguments: *Arguments) -> R:
        """What `make` gives, worked out for the first case of the group that asks."""
        key = (make, arguments)
        if key not in self._made:
            self._made[key] = make(self, *arguments)
        made: R = self._made[key]
        return made

    def require_room(self, byte_count: int) -> None:
        """llama.cpp's saver reports no errors, so a full disk would look like its fault."""
        if shutil.disk_usage(self.folder).free < byte_count + _SPARE_BYTES:
            where = self.settings.scratch.parent
            raise OSError(f"{where} has no room for a copy of {byte_count:,} bytes; point TMPDIR elsewhere")
