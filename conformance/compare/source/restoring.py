"""The edits that give a model its source's keys and tensors."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...architectures import Key, KeyFault, ModelView
from ...architectures import keys as k
from ...architectures.view import StoredProvider
from ...container import TENSOR_TYPES, Model, Tensor, TensorInfo, TensorType, Value
from ...container.values import same
from ...reference.convert.weights import Weights
from ...reference.quantize.encode import ENCODERS
from ...reference.quantize.transcode import transcode
from .derivation import Derivation
from .hparams import LATENT_HEADS
from .original import Original

# None stands for a key that goes.
Changes = dict[str, Value | None]


def hparam_keys(model: Model, source: Original) -> list[Key[Any]]:
    """Those that say how latent attention is laid out belong to the model's own tensors."""
    is_split = [any(name.endswith("attn_k_b.weight") for name in side) for side in (model.tensors, source.tensors)]
    is_whole = [any(name.endswith("attn_kv_b.weight") for name in side) for side in (model.tensors, source.tensors)]
    own = {key.name for key in LATENT_HEADS} if is_split[0] != is_split[1] and is_whole[0] != is_whole[1] else set()
    keys = source.view.architecture.keys.values()
    return [key for key in keys if not key.name.startswith("tokenizer.") and key.name not in own]


def key_changes(model: Model, source: Original, keys: Iterable[Key[Any]]) -> Changes:
    """What gives each of the keys the source's meaning. Another spelling of that meaning stays."""
    declared, names = source.view.architecture.keys, {key.name for key in keys}
    waiting = [key for key in declared.values() if key.name in names or key.spells in names]
    shapes = {name: tensor.shape for name, tensor in model.tensors.items()}
    changes: Changes = {}
    # One at a time, since the meaning of a key may follow another's.
    while True:
        view = ModelView(source.view.architecture, StoredProvider(_changed(model.metadata, changes), shapes))
        unlike = [key for key in waiting if not _is_stored_alike(view.stored(key), source.view.stored(key))]
        key = next((key for key in unlike if _is_faulty(view, key)), None)
        if not (key := key or next((key for key in unlike if _differs(view, source.view, key)), None)):
            return changes
        waiting.remove(key)
        changes[view.full_name(key)] = source.view.stored(key)


def _is_stored_alike(left: Value | None, right: Value | None) -> bool:
    return left is right if left is None or right is None else left.type_label == right.type_label and same(left, right)


def _is_faulty(view: ModelView, key: Key[Any]) -> bool:
    try:
        view[key]
    except KeyFault as fault:
        return fault.subject == view.full_name(key)
    return False


def _differs(view: ModelView, source: ModelView, key: Key[Any]) -> bool:
    principal = view.architecture.keys[key.spells or key.name]
    try:
        return not same(view[principal], source[principal])
    except KeyFault:
        return False


def _changed(metadata: Mapping[str, Value], changes: Changes) -> dict[str, Value]:
    return {name: value for name, value in {**metadata, **changes}.items() if value is not None}


def with_keys(model: Model, changes: Changes) -> Model:
    """As the model would be read once changed."""
    first, *others = model.files
    return replace(model, files=(replace(first, entries=tuple(_changed(model.metadata, changes).items())), *others))


def without_padding(changes: Changes, derived: Derivation) -> Changes:
    """A file may leave out the unused tokens at the end of the source's list, with their embeddings."""
    per_token = (k.TOKENS.name, k.TOKEN_TYPES.name, k.SCORES.name)
    return {
        name: replace(value, data=value.data[: derived.token_count]) if value and name in per_token else value
        for name, value in changes.items()
    }


def tensor_from_source(derived: Derivation, name: str) -> Tensor:
    """A GGUF source's own bytes, if they are of the right type."""
    weights, own = derived.laid_out[name], derived.counterpart(name)
    shape = weights.shape[::-1]
    wanted = _type_for(derived, name, own)
    if own and own.type and (own.type == wanted or own.type.name.startswith(("I8", "I16", "I32", "I64"))):
        return Tensor(name, own.shape, own.type, partial(_copied, own))
    if wanted.name not in ENCODERS:
        # Encoding the IQ types takes an importance matrix, which the file does not hold.
        wanted = TENSOR_TYPES["Q8_0"]
    if shape[0] % wanted.block_size:
        wanted = TENSOR_TYPES["F16"]
    return Tensor(name, shape, wanted, partial(_encoded, name, weights, wanted))


def _copied(stored: TensorInfo) -> Iterator[bytes]:
    return (bytes(stored.little_endian(chunk)) for chunk in stored.chunks())


def _encoded(name: str, weights: Weights, stored_as: TensorType) -> Iterator[bytes]:
    with np.errstate(all="ignore"):
        for rows in weights.chunks():
            yield transcode(name, ENCODERS["F32"](rows), TENSOR_TYPES["F32"], stored_as)


def _type_for(derived: Derivation, name: str, own: TensorInfo | None) -> TensorType:
    """What the file has for the tensor; for a lost one, for its like in other blocks, or else for most matrices."""
    stored, slot = derived.subject.model.tensors, derived.source.slots.get(name)
    if slot and name in stored and stored[name].type_name not in slot.effective_types.names:
        # The type is what is wrong, so the tensor is as good as lost.
        stored = {other: each for other, each in stored.items() if other != name}
    if name in stored and (kept := stored[name].type):
        return kept
    pairs = [(each, derived.counterpart(each.name)) for each in stored.values()]
    if own and own.type and all(each.type == theirs.type for each, theirs in pairs if theirs):
        # The file was not quantized again.
        return own.type
    role = name.split(".", 2)[-1] if name.startswith("blk.") else None
    alike = [each.type for each in stored.values() if each.name.startswith("blk.") and each.name.endswith(f".{role}")]
    if not alike and (slot.is_quantizable if slot else derived.laid_out[name].height > 1):
        alike = [each.type for each in stored.values() if len(each.shape) > 1]
        if name == "output.weight" and derived.subject.model.is_quantized:
            # llama-quantize spares the head too.
            alike = [TENSOR_TYPES["Q8_0"]]
    counts = Counter(filter(None, alike))
    return max(counts, key=counts.__getitem__, default=TENSOR_TYPES["F32"])
