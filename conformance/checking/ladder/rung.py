"""What is kept of a model to place it in a ladder and compare it: a few kilobytes, whatever its vocabulary."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from gguf_conformance.reports.model import Size

from ...architectures import KeyFault
from ...architectures.registry import architecture_name, is_declared, view_of
from ...architectures.slot import significant
from ...compare.digest import value_digest
from ...compare.known_keys import CHAT_TEMPLATE
from ...container import FormatError, Model, TensorInfo
from ...container.remote import Location
from ...rules.companions import role_of

# Hparams that are stored as tensors.
ROPE_TENSORS = ("rope_freqs.weight", "rope_factors_long.weight", "rope_factors_short.weight")
_NAMING_KEYS = ("general.name", "general.finetune", "general.version")
# Each is one request to a server.
_SAMPLED_VECTORS = 4
_LONGEST_VECTOR = 1 << 16


class Trait(NamedTuple):
    """A key's effective value."""

    digest: str
    is_stored: bool = True
    # The number or flag that the loader takes for a key that is left out.
    assumed: float | None = None


@dataclass(frozen=True)
class Rung:
    path: Location
    # Digests. Of the architecture and the blocks' shapes; the embedding's would change with the vocabulary.
    shapes: str
    # Of the types of the blocks' matrices.
    quantization: str
    # Of what the header calls the model, if anything.
    name: str | None
    # Of some vectors, which quantizing leaves alone and training does not. None if they were not read.
    weights: str | None
    # By the key's name. A faulty key has none.
    traits: Mapping[str, Trait]


def size_of(model: Model) -> Size | None:
    """None unless it is a model with all its shards, and tensors of known sizes."""
    counts = [tensor.byte_count for tensor in model.tensors.values()]
    if role_of(model) != "model" or model.missing or None in counts or not (parameters := model.parameter_count):
        return None
    bits = 8 * sum(filter(None, counts)) / parameters
    return Size(bytes=model.size, parameters=parameters, bits_per_weight=round(bits, 4))


def rung_of(model: Model, reads_data: bool) -> Rung:
    tensors = [tensor for _, tensor in sorted(model.tensors.items())]
    tensors = [tensor for tensor in tensors if "blk." in tensor.name] or tensors
    names = tuple(value.plain() if (value := model.metadata.get(key)) else None for key in _NAMING_KEYS)
    return Rung(
        path=model.path,
        shapes=value_digest((architecture_name(model), *((each.name, significant(each.shape)) for each in tensors))),
        quantization=value_digest(tuple(each.type_name for each in tensors if len(significant(each.shape)) > 1)),
        name=value_digest(names) if any(names) else None,
        weights=_sample(tensors) if reads_data else None,
        traits=dict(_traits(model)),
    )


def _sample(tensors: list[TensorInfo]) -> str | None:
    vectors = [each for each in tensors if len(significant(each.shape)) == 1 and each.element_count <= _LONGEST_VECTOR]
    sampled = vectors[:: max(len(vectors) // _SAMPLED_VECTORS, 1)][:_SAMPLED_VECTORS]
    # A vector in another type or past the file's end is a finding of its own, and says nothing of whose it is.
    with suppress(FormatError):
        if sampled and all(each.type_name == "F32" for each in sampled):
            return value_digest(tuple(each.sha256() for each in sampled))
    return None


def _traits(model: Model) -> Iterator[tuple[str, Trait]]:
    view = view_of(model)
    # Of an unknown architecture's keys, only the stored values are known.
    as_stored = (CHAT_TEMPLATE,) if is_declared(view) else (CHAT_TEMPLATE, f"{view.architecture.name}.")
    for name, value in model.metadata.items():
        if name.startswith(as_stored):
            yield name, Trait(value_digest(value.plain()))
    for name in ROPE_TENSORS:
        if name in model.tensors:
            yield name, Trait(value_digest(model.tensors[name].element_count))
    for key in view.architecture.keys.values():
        if key.has_effect and not key.spells and not view.full_name(key).startswith(as_stored):
            with suppress(KeyFault):
                is_stored = view.stored(key) is not None
                if is_stored or not key.alternatives or len(key.alternatives(view)) < 2:
                    effective: Any = view[key]
                    is_plain = not is_stored and key.meaning is None and isinstance(effective, int | float)
                    yield (
                        view.full_name(key),
                        Trait(value_digest(effective), is_stored, effective if is_plain else None),
                    )
