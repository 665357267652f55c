"""A SHA-256 of a model that does not depend on how its files are laid out."""

import hashlib
import json

from ..architectures.slot import significant
from ..container import Model
from ..container.layout import ALIGNMENT_KEY
from ..container.model import SPLIT_KEYS
from ..container.scan import FileScan


def model_digest(model: Model, scans: list[FileScan]) -> str:
    """Over the keys and tensors sorted by name, without the keys that only describe the files' layout."""
    hashes = {name: each.sha256 for file in scans for name, each in file.tensors.items()}
    digest = hashlib.sha256()
    for name, value in sorted(model.metadata.items()):
        if name != ALIGNMENT_KEY and name not in SPLIT_KEYS:
            digest.update(_line("key", name, value.type_label, value.plain()))
    for name, tensor in sorted(model.tensors.items()):
        digest.update(_line("tensor", name, tensor.type_name, significant(tensor.shape), hashes.get(name)))
    return digest.hexdigest()


def _line(*fields: object) -> bytes:
    return json.dumps(fields, separators=(",", ":")).encode() + b"\n"
