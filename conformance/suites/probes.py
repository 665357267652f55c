"""The texts and the token ids that models are run on."""

import hashlib
import json
import struct
from functools import cache

from gguf_conformance.fixtures import FOLDER

# Several times the tiny models' windows and indexer selections, and far enough for a wrong RoPE base to show.
PROBE_LENGTH = 32
# Their numbers are clear of those that models start with.
_SPARE = (1000, 1001)

Probes = tuple[tuple[int, ...], tuple[int, ...]]


@cache
def probe_texts() -> list[str]:
    texts: list[str] = json.loads((FOLDER / "probes.json").read_text("utf-8"))
    return texts


def numbered_probes(vocabulary_size: int, number: int) -> Probes:
    """Two sequences of token ids."""
    stream = hashlib.shake_128(f"probes/{number}".encode()).digest(8 * PROBE_LENGTH)
    ids = tuple(word % max(vocabulary_size, 1) for (word,) in struct.iter_unpack("<I", stream))
    return ids[:PROBE_LENGTH], ids[PROBE_LENGTH:]


def spare_probes(vocabulary_size: int) -> list[Probes]:
    """Other tokens to try, where rounding may have tipped a router."""
    return [numbered_probes(vocabulary_size, number) for number in _SPARE]


def probes_for(vocabulary_size: int, recipe_id: str | None) -> Probes:
    """For a tiny model with experts, ones on which no router is near a tie, which rounding could tip either way."""
    return numbered_probes(vocabulary_size, _clear_of_ties().get(recipe_id or "", 0))


@cache
def _clear_of_ties() -> dict[str, int]:
    numbers: dict[str, int] = json.loads((FOLDER / "probe-numbers.json").read_text("utf-8"))
    return numbers
