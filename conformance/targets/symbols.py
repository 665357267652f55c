"""Name the native function at an address."""

import ctypes
import re
import struct
from functools import cache
from mmap import ACCESS_READ, mmap

# The tables of a 64-bit little-endian ELF file, with only the fields that are needed.
_MAGIC = b"\x7fELF\x02\x01"
_HEADER = struct.Struct("<40xQ12xH")
_SECTION = struct.Struct("<4xI16xQQI20x")
_SYMBOL = struct.Struct("<IB3xQQ")
_SYMBOL_TABLE, _FUNCTION = 2, 2

_CXX_RUNTIMES = ("libstdc++.so.6", "libc++abi.so.1")
_OPERATOR = re.compile(r"\boperator(\(\)|\[\]|[<>=!+\-*/%&|^~,]+| (?:new|delete|bool)\b)")
_BRACKETED = re.compile(r"<[^<>()]*>|\([^<>()]*\)|\[[^\[\]]*\]")


@cache
def symbol_at(library: str, offset: int) -> str | None:
    """From the file's full symbol table, which has the static functions and the cold paths that the loader's lacks."""
    try:
        with open(library, "rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as data:
            return _find_symbol(data, offset) if data[: len(_MAGIC)] == _MAGIC else None
    except (OSError, ValueError, IndexError, struct.error):
        return None


def _find_symbol(data: mmap, offset: int) -> str | None:
    first, count = _HEADER.unpack_from(data)
    sections = list(_SECTION.iter_unpack(data[first : first + count * _SECTION.size]))
    for kind, start, size, names in sections:
        table = data[start : start + size] if kind == _SYMBOL_TABLE else b""
        for name, info, address, length in _SYMBOL.iter_unpack(table):
            if address <= offset < address + length and info & 0xF == _FUNCTION:
                at = sections[names][1] + name
                return data[at : data.find(b"\0", at)].decode("utf-8", "replace")
    return None


@cache
def function_name(symbol: str) -> str:
    """With its scopes, and without a return type, arguments, template arguments or a suffix such as `.cold`."""
    name = _demangled(symbol.partition(".")[0]).replace("(anonymous namespace)::", "")
    # An operator's brackets enclose nothing, so they are set aside.
    operators = _OPERATOR.findall(name)
    numbers = iter(range(len(operators)))
    name, removed = _OPERATOR.sub(lambda _: f"@{next(numbers)}", name), 1
    while removed:
        name, removed = _BRACKETED.subn("", name)
    name = re.sub(r" (const|volatile|&&?)(?= |::|$)| (?=::)", "", name).split()[-1]
    return re.sub(r"@(\d+)", lambda number: f"operator{operators[int(number[1])]}", name)


def _demangled(symbol: str) -> str:
    # The demangler would take a C function called `f` for the type float.
    for runtime in _CXX_RUNTIMES if symbol.startswith("_Z") else ():
        try:
            demangle = ctypes.CDLL(runtime)["__cxa_demangle"]
        except (OSError, AttributeError):
            continue
        demangle.restype = ctypes.POINTER(ctypes.c_char)
        if text := demangle(symbol.encode("utf-8", "replace"), None, None, None):
            name = ctypes.string_at(text).decode("utf-8", "replace")
            ctypes.CDLL(None).free(text)
            return name
    return symbol
