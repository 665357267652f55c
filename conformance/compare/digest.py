"""A SHA-256 of a model that does not depend on how its files are laid out."""

import hashlib
import json
from collections.abc import Mapping

from ..architectures.slot import significant
from ..container import Model
from ..container.layout import ALIGNMENT_KEY
from ..container.model import SPLIT_KEYS


def model_digest(model: Model, hashes: Mapping[str, str | None]) -> str:
    """Over the keys and tensors sorted by name, without the keys that only describe the files' layout."""
    digest = hashlib.sha256()
    for name, value in sorted(model.metadata.items()):
        if name != ALIGNMENT_KEY and name not in SPLIT_KEYS:
            digest.update(_line("key", name, value.type_label, value.plain()))
    for name, tensor in sorted(model.tensors.items()):
        digest.update(_line("tensor", name, tensor.type_name, significant(tensor.shape), hashes.get(name)))
    return digest.hexdigest()


def _line(*fields: object) -> bytes:
    return json.dumps(fields, separators=(",", ":")).encode() + b"\n"
