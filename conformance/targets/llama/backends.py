"""Find the libraries of a build's ggml backends.

ggml's own search is no use here: it looks beside the running program, which is Python, and in the working folder, and
either may hold another build's.
"""

import re
from pathlib import Path

_BACKEND = re.compile(r"(lib)?ggml-(?!base\.)[\w.-]+\.(so|dylib|dll)")
_CONFIGURED_FOLDER = re.compile(r'^set\(GGML_BACKEND_DIR "(.+)"\)', re.M)


def backends_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*ggml-*") if _BACKEND.fullmatch(path.name))


def backend_folders(libraries: Path) -> list[Path]:
    """Where a GGML_BACKEND_DL build may keep them, the likeliest first."""
    if libraries.name not in ("lib", "lib64"):
        return [libraries]
    prefix = libraries.parent
    # Those in lib/ come late, since an earlier installation without GGML_BACKEND_DL may have left them.
    usual = [prefix / "bin", libraries, prefix / "libexec", *sorted(prefix.glob("libexec/*/"))]
    return list(dict.fromkeys([*_configured_folders(libraries), *usual]))


def _configured_folders(libraries: Path) -> list[Path]:
    """GGML_BACKEND_DIR, from the installed CMake package. The prefix may have moved since, and taken it along."""
    package = libraries / "cmake" / "ggml" / "ggml-config.cmake"
    if not (package.is_file() and (setting := _CONFIGURED_FOLDER.search(package.read_text("utf-8", "replace")))):
        return []
    folder, prefix = Path(setting[1]), libraries.parent
    moved = (prefix.joinpath(*folder.parts[start:]) for start in range(1, len(folder.parts)))
    return [*(each for each in moved if each.is_dir()), prefix / folder]
