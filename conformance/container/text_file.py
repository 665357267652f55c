"""Read a text file however an editor or a shell saved it."""

import codecs
from pathlib import Path


def read_text(path: Path) -> str:
    """UTF-8, or the UTF-16 that Windows PowerShell writes. Raises `ValueError` for anything else."""
    data = path.read_bytes()
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"line {data.count(10, 0, error.start) + 1} is not UTF-8; save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
