"""Say what a file is when it is not GGUF."""

import re

# How `split`, 7-Zip and uploaders name the pieces of a file that was cut by bytes.
PIECE_NAME = re.compile(r"\.gguf[._-](part_?\d+(of\d+)?|(part|split)[_-]?[a-z]{1,2}|\d{2,3}|a[a-z])$", re.I)
PIECE_ADVICE = "this is one piece of a file that was cut by bytes; join all the pieces with cat"

_LEGACY_MAGICS = {b"lmgg": "GGML", b"fmgg": "GGMF", b"tjgg": "GGJT", b"algg": "GGLA"}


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
    if PIECE_NAME.search(name):
        return PIECE_ADVICE
    if not any(head[:24]):
        return "the header is all zeros, as when a writer dies before it finishes; produce the file again"
    return "the file does not start with the GGUF magic"
