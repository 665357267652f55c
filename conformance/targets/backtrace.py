"""Reduce a crashed worker's stack to the few function names that say where the target went wrong."""

import os
import re
from collections.abc import Iterator
from itertools import groupby, islice

from .symbols import function_name, symbol_at

_SHOWN = 5
# `PATH(SYMBOL+0x1f)[0x7f00]`. Without a symbol, the offset is from the library's start.
_FRAME = re.compile(r"^(.+)\(([^()+]*)\+0x([0-9a-f]+)\) ?\[0x[0-9a-f]+\]$", re.M)
_RUNTIME_LIBRARY = re.compile(
    r"(lib(c|pthread|gcc_s|stdc\+\+|c\+\+(abi)?|unwind|ffi)|ld|linux-vdso)[.-]|(lib)?python|_ctypes|_cffi_backend"
)
# Which thread of a team crashes first is chance, and only one of them has callers beyond OpenMP.
_OPENMP_LIBRARY = re.compile(r"lib[gi]?omp")
_RUNTIME_FUNCTION = re.compile(r"(std|__gnu_cxx)::|ggml_abort$|__clang_call_terminate$")


def innermost_frames(stack: str) -> tuple[str, ...]:
    """The innermost comes first. Functions that a stripped library does not name show as `? in LIBRARY`."""
    return tuple(islice((name for name, _ in groupby(_names(stack))), _SHOWN))


def _names(stack: str) -> Iterator[str]:
    for path, exported, offset in _FRAME.findall(stack):
        library = os.path.basename(path)
        if _OPENMP_LIBRARY.match(library):
            return
        if _RUNTIME_LIBRARY.match(library):
            continue
        symbol = exported or symbol_at(path, int(offset, 16))
        name = function_name(symbol) if symbol else f"? in {library.partition('.')[0]}"
        if not _RUNTIME_FUNCTION.match(name):
            yield name
