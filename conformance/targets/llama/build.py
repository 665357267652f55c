"""Find the libraries and headers of a llama.cpp checkout, build folder or install prefix."""

import re
from dataclasses import dataclass
from pathlib import Path

from ...errors import ConformanceError
from .library import library_in

_HOW_TO_BUILD = "cmake -B build -DBUILD_SHARED_LIBS=ON && cmake --build build --target llama"
_LIBRARY_FOLDERS = ("bin", "bin/Release", "lib", "lib64", ".")
_SOURCE_FOLDER = re.compile(r"^CMAKE_HOME_DIRECTORY:INTERNAL=(.*?)\r?$", re.M)


@dataclass(frozen=True)
class Build:
    libraries: Path
    include: Path
    # Known only for a packaged build; a build's own number is unreliable.
    version: str | None


def find_build(folder: Path) -> Build:
    root, libraries = _libraries(folder)
    # A checkout may have moved since it was configured, as in a CI cache, so where it is now comes first.
    homes = [folder, root.parent] if root != folder else [folder, *_configured_source(root), root.parent]
    home = next((each for each in homes if (each / "include" / "llama.h").is_file()), None)
    if home is None:
        raise ConformanceError(
            f"{folder} has llama.cpp's library and no include/llama.h, which gives that build's struct layouts; "
            f"name the checkout that it was built in ({_HOW_TO_BUILD}), or a prefix from `cmake --install`"
        )
    packaged = sorted(folder.glob("conda-meta/llama.cpp-[0-9]*.json"))
    version = f"b{packaged[0].name.split('-')[1]}" if packaged else None
    return Build(libraries, home / "include", version)


def _libraries(folder: Path) -> tuple[Path, Path]:
    """The build folder or prefix, and the folder in it that holds the shared libraries."""
    builds = sorted({*folder.glob("build*/"), *(cache.parent for cache in folder.glob("*/CMakeCache.txt"))})
    found = {}
    for root in (folder, *builds):
        if libraries := next((root / name for name in _LIBRARY_FOLDERS if library_in(root / name, "llama")), None):
            found[root] = libraries
    if folder in found:
        return folder, found[folder]
    if len(found) > 1:
        # Taking one could test a stale build.
        raise ConformanceError(f"{folder} has several builds; name one of {', '.join(map(str, found))}")
    if found:
        return found.popitem()
    is_static = any(any(root.glob(f"*/{name}")) for root in (folder, *builds) for name in ("libllama.a", "llama.lib"))
    problem = "has only a static build of llama.cpp" if is_static else "has no build of llama.cpp"
    raise ConformanceError(f"{folder} {problem}; build a shared library with: {_HOW_TO_BUILD}")


def _configured_source(build: Path) -> list[Path]:
    cache = build / "CMakeCache.txt"
    return list(map(Path, _SOURCE_FOLDER.findall(cache.read_text("utf-8", "replace")))) if cache.is_file() else []
