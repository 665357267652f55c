"""A SHA-256 of a model that does not depend on how its files are laid out."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

from ..architectures.slot import significant
from ..container import Model
from ..container.layout import ALIGNMENT_KEY
from ..container.model import SPLIT_KEYS

# How many characters, or items of an array, are encoded at a time. A character can take twelve bytes of JSON.
_PIECE_CHARACTERS = 1 << 18
_PIECE_ITEMS = 1 << 12

_encode = json.JSONEncoder(separators=(",", ":")).encode


def model_digest(model: Model, hashes: Mapping[str, str | None]) -> str:
    """Over the keys and tensors sorted by name, without the keys that only describe the files' layout."""
    digest = hashlib.sha256()

    def add_line(*fields: object) -> None:
        for piece in _json_pieces(fields):
            digest.update(piece.encode())
        digest.update(b"\n")

    for name, value in sorted(model.metadata.items()):
        if name != ALIGNMENT_KEY and name not in SPLIT_KEYS:
            add_line("key", name, value.type_label, value.plain())
    for name, tensor in sorted(model.tensors.items()):
        add_line("tensor", name, tensor.type_name, significant(tensor.shape), hashes.get(name))
    return digest.hexdigest()


def value_digest(value: Any) -> str:
    """Of plain data, so that two values can be compared without keeping either."""
    digest = hashlib.blake2b(digest_size=16)
    for piece in _json_pieces(value):
        digest.update(piece.encode())
    return digest.hexdigest()


def _json_pieces(value: Any) -> Iterator[str]:
    """Compact ASCII JSON, in pieces of bounded size."""
    if isinstance(value, str) and len(value) > _PIECE_CHARACTERS:
        yield '"'
        for start in range(0, len(value), _PIECE_CHARACTERS):
            yield _encode(value[start : start + _PIECE_CHARACTERS])[1:-1]
        yield '"'
    elif isinstance(value, tuple):
        yield "["
        for start in range(0, len(value), _PIECE_ITEMS):
            yield "," if start else ""
            yield from _items(value[start : start + _PIECE_ITEMS])
        yield "]"
    else:
        yield _encode(value)


def _items(items: tuple[Any, ...]) -> Iterator[str]:
    """A vocabulary is too long to encode token by token."""
    kinds = set(map(type, items))
    if kinds <= {int, float, bool} or (kinds == {str} and sum(map(len, items)) <= _PIECE_CHARACTERS):
        yield _encode(items)[1:-1]
        return
    for number, item in enumerate(items):
        yield "," if number else ""
        yield from _json_pieces(item)
