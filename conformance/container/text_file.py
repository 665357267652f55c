"""Read a text file however an editor or a shell saved it."""

import codecs
from pathlib import Path

MAX_TEXT_BYTES = 1 << 28

_CHUNK_BYTES = 1 << 20


def read_bounded(path: Path) -> bytes:
    """Raises `ValueError` for a file too large to be a config, a tokenizer or a report."""
    data = bytearray()
    with path.open("rb") as stream:
        # A pipe or a device has no size until it is read.
        size = path.stat().st_size
        while max(size, len(data)) <= MAX_TEXT_BYTES and (chunk := stream.read(_CHUNK_BYTES)):
            data += chunk
    if max(size, len(data)) > MAX_TEXT_BYTES:
        raise ValueError(f"it is larger than {MAX_TEXT_BYTES >> 20} MiB")
    return bytes(data)


def read_text(path: Path) -> str:
    """UTF-8, or the UTF-16 that Windows PowerShell writes. Raises `ValueError` for anything else."""
    data = read_bounded(path)
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"line {data.count(10, 0, error.start) + 1} is not UTF-8; save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
