"""Read a text file however an editor or a shell saved it."""

import io
import json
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
    """UTF-8, UTF-16 or UTF-32, with every line ending in LF. Raises `ValueError` for anything else."""
    data = read_bounded(path)
    try:
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding).count("\n") + 1
        raise ValueError(f"line {line} is not {error.encoding.upper()}; save the file as UTF-8") from None
