"""Mends for the vocabulary."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ..architectures import Key, ModelView, keys
from ..container.edits import Edit, SetItem, SetKey
from .mend import Mend


def set_to(key: Key[Any], data: object, says: str) -> Mend:
    return Mend(says, (SetKey(key.name, key.encode(data)),))


def retyped_tokens(view: ModelView, token_ids: Iterable[int], kind: int, word: str) -> Mend:
    ids, name = tuple(token_ids), keys.TOKEN_TYPES.name

    def edits() -> list[Edit]:
        stored = view.stored(keys.TOKEN_TYPES)
        if stored and len(ids) == 1:
            return [SetItem(name, ids[0], kind)]
        # Each `SetItem` copies the array. Without the key, every token is a normal one.
        array, chosen = stored or keys.TOKEN_TYPES.encode(view[keys.TOKEN_TYPES]), set(ids)
        types = tuple(kind if at in chosen else each for at, each in enumerate(array.data))
        return [SetKey(name, replace(array, data=types))]

    return Mend(f"typed as {word}", edits)
