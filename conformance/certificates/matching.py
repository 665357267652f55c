"""Find which of a certificate's models some files are, or are meant to be."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

from gguf_conformance.reports.json_format import well_formed

from ..container.remote import Location
from ..rules.certificates import Certified, Claim

Hashes = Mapping[Location, str | None]


class Matcher:
    """Remembers which models it has met, so that it can tell which are absent."""

    def __init__(self, certified: Sequence[Certified]) -> None:
        self._certified = certified
        self._met = set[Certified]()
        self._owners: dict[str, str] = {}
        self._by_bytes: dict[tuple[str | None, ...], list[Certified]] = defaultdict(list)
        self._by_shard: dict[str | None, list[Certified]] = defaultdict(list)
        self._by_ending: dict[tuple[str, ...], list[Certified]] = defaultdict(list)
        for model in certified:
            self._by_bytes[model.sha256s].append(model)
            for name, sha256 in zip(model.names, model.sha256s, strict=True):
                self._owners[sha256] = name
                self._by_shard[sha256].append(model)
                for ending in _endings(name):
                    self._by_ending[ending].append(model)

    @property
    def absent(self) -> list[Certified]:
        return [model for model in self._certified if model not in self._met]

    def is_whole_model(self, sha256: str | None) -> bool:
        return (sha256,) in self._by_bytes

    def claim(self, hashes: Hashes, *, in_folder: bool) -> Claim:
        (first, first_sha256), sha256s = next(iter(hashes.items())), tuple(hashes.values())
        files, named = {shard.name: sha256 for shard, sha256 in hashes.items()}, self._named(first)
        if own := next((model for model in named if model.sha256s == sha256s), None):
            self._met.add(own)
            return Claim(own, files, self._owners)
        if same := self._by_bytes.get(sha256s):
            self._met.update(same)
            # A store names a blob by its digest, so that name says nothing else.
            is_blob = any(name.endswith(f"sha256-{first_sha256}") for name in (first.name, same[0].names[0]))
            return Claim(same[0], files, self._owners, is_misnamed=bool(named) or (in_folder and not is_blob))
        shared = Counter(model for sha256 in set(sha256s) for model in self._by_shard.get(sha256, ()))
        if meant := max(named or shared, key=shared.__getitem__, default=None):
            self._met.add(meant)
        elif len(self._certified) == 1 and not in_folder:
            meant = self._certified[0]
        return Claim(meant, files, self._owners)

    def unreadable(self, location: Location) -> None:
        """A file that is there, and cannot be read, is not also absent."""
        self._met.update(self._named(location))

    def _named(self, location: Location) -> list[Certified]:
        """Those whose name ends most like its path: the folder may have moved, and subfolders may repeat a name."""
        path = Path(os.path.abspath(location)).as_posix() if isinstance(location, Path) else str(location)
        return next((self._by_ending[ending] for ending in _endings(path) if ending in self._by_ending), [])


def _endings(name: str) -> list[tuple[str, ...]]:
    """The longest first. No real tree is deeper than this, and a certificate is untrusted."""
    parts = (unquote(name) if name.startswith(("http://", "https://")) else well_formed(name)).split("/")[-32:]
    return [tuple(parts[start:]) for start in range(len(parts))]
