"""Say what a file is when it is not GGUF."""

import os
import re
import struct
from pathlib import Path

# How `split`, 7-Zip and uploaders name the pieces of a file that was cut by bytes.
PIECE_NAME = re.compile(r"\.gguf[._-](part_?\d+(of\d+)?|(part|split)[_-]?[a-z]{1,2}|\d{2,3}|a[a-z])$", re.I)
PIECE_ADVICE = "this is one piece of a file that was cut by bytes; join all the pieces with cat"

_OLD_IMATRIX = (
    "an importance matrix in the format from before GGUF, which llama-quantize still reads; "
    "to check it, convert it with `llama-imatrix -m MODEL --in-file OLD -o NEW.gguf`"
)
_LEGACY_MAGICS = {b"lmgg": "GGML", b"fmgg": "GGMF", b"tjgg": "GGJT", b"algg": "GGLA"}


def _is_old_imatrix(head: bytes) -> bool:
    """The format has no magic: a count of entries, then each one's name, number of calls and number of values."""
    if len(head) < 8:
        return False
    entries, length = struct.unpack_from("<ii", head)
    if not (0 < entries < 1 << 20 and 0 < length <= len(head) - 16):
        return False
    name, calls, values = struct.unpack_from(f"<{length}sii", head, 8)
    return bool(re.fullmatch(rb"\w+(\.\w+)+", name)) and calls >= 0 and values > 0


def old_imatrix_note(folder: Path) -> str:
    """To end the message about a folder without GGUF files. Empty unless it holds such a file, under a usual name."""
    for path in sorted((*folder.glob("*imatrix*"), *folder.glob("*.dat"))):
        if os.path.isfile(path) and os.access(path, os.R_OK):
            with path.open("rb") as stream:
                if _is_old_imatrix(stream.read(512)):
                    return f"; {path.name} is {_OLD_IMATRIX}"
    return ""


def identify(head: bytes, name: str) -> str:
    """What these first bytes belong to, and what to do about it."""
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if not head:
        return "the file is empty; download it again"
    if b"GGUF".startswith(head):
        return "the file ends after a few bytes; download it again"
    if text.startswith(b"version https://git-lfs"):
        return "this is a Git LFS pointer, not the model; run `git lfs pull`"
    if text.startswith((b"<!doctype", b"<html", b"<?xml", b"<head")):
        return "this is a web page, not the model; download the file itself"
    if head[:4] in _LEGACY_MAGICS:
        return f"this is a {_LEGACY_MAGICS[head[:4]]} file, a format that GGUF replaced; convert the model again"
    if head[4:10] == b'\0\0\0\0{"':
        return "this is a safetensors file; convert it to GGUF"
    if head.startswith(b"PK\3\4"):
        return "this is a zip archive, such as a PyTorch checkpoint; unpack or convert it"
    if _is_old_imatrix(head):
        return f"this is {_OLD_IMATRIX}"
    if PIECE_NAME.search(name):
        return PIECE_ADVICE
    if not any(head[:24]):
        return "the header is all zeros, as when a writer dies before it finishes; produce the file again"
    return "the file does not start with the GGUF magic"
