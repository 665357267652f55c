"""Every single change that can be made to a tiny model."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gguf_conformance.architectures import Key
from gguf_conformance.architectures.key import Form
from gguf_conformance.container import TENSOR_TYPES, Value, ValueType
from gguf_conformance.generators.drafts import Draft, held
from gguf_conformance.generators.weights import tensor_for
from gguf_conformance.reference.quantize.encode import ENCODERS

HPARAM, KEY_TYPE, TENSOR_TYPE, TENSOR = KINDS = ("hparam", "key type", "tensor type", "tensor")

_NUMPY_TYPES = {"F32": "<f4", "F64": "<f8", "I8": "i1", "I16": "<i2", "I32": "<i4", "I64": "<i8"}
_TRIED_TYPES = ("F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_K", "I8", "I32", "F64")
# What a converter writes for -1.
_ALL_BITS = 0xFFFFFFFF


@dataclass(frozen=True)
class Change:
    kind: str
    # The key without its architecture, or the tensor.
    subject: str
    to: str
    apply: Callable[[Draft], Draft]

    def __str__(self):
        return f"{self.subject} {self.to}"


def changes_of(planned):
    view = planned.view
    for key in view.architecture.keys.values():
        name, stored = view.full_name(key), view.stored(key)
        setting = partial(_setting, key, name)
        sample = key.sample_for(view) if view.reads(key) else None
        if not key.name.startswith("tokenizer.") and (stored or sample is not None):
            current = stored or key.encode(sample)
            values = {repr(data): key.encode(data) for data in (current.data, *_values(key, current, view))}
            yield from (setting(HPARAM, f"= {label}", value) for label, value in values.items() if value != stored)
        if stored:
            yield setting(HPARAM, "removed", None)
            yield from (setting(KEY_TYPE, f"as {value.type_label}", value) for value in _other_types(stored))
    for slot in planned.slots:
        yield Change(TENSOR, slot.name, "removed", partial(_removed, slot.name))
        yield Change(TENSOR, slot.name, "longer", partial(Draft.reshaped, name=slot.name))
        if slot.shape != slot.shape[::-1]:
            yield Change(TENSOR, slot.name, "transposed", partial(_transposed, slot.name))
        for type_name in _TRIED_TYPES:
            stored_as = tensor_for(slot, "F32", "").type.name
            if slot.shape[0] % TENSOR_TYPES[type_name].block_size == 0 and type_name != stored_as:
                yield Change(TENSOR_TYPE, slot.name, f"as {type_name}", partial(retyped, slot.name, type_name))
    for slot in planned.unfilled:
        if all(slot.shape):
            yield Change(TENSOR, slot.name, "added", partial(_added, slot))


def _setting(key, name, kind, to, value):
    return Change(kind, key.name, to, lambda draft: draft.keys({name: value}))


def _values(key: Key, current, view):
    data = current.data
    if key.type is ValueType.STRING:
        return [(), data[:-1]] if isinstance(data, tuple) else ["", *(key.choices or ())]
    if key.type is ValueType.BOOL:
        return [tuple(not each for each in data)] if isinstance(data, tuple) else [not data]
    others = _other_floats if key.type is ValueType.F32 else _other_integers
    if key.item_type is ValueType.BOOL and isinstance(data, tuple):
        others = _other_flags
    scalars = [] if isinstance(data, tuple) else others(data, key)
    if key.form is Form.SCALAR:
        return scalars
    items = data if isinstance(data, tuple) else (data,) * key.item_count(view)
    if not items:
        return scalars
    arrays = [(), items[:-1], items[::-1], (items[0] * 0,) * len(items), (type(items[0])(1),) * len(items)]
    arrays += [(other, *items[1:]) for other in others(items[0], key)]
    arrays += [(*items[:-1], other) for other in others(items[-1], key)[:3]]
    return scalars + arrays


def _other_flags(flag, key):
    return [not flag]


def _other_floats(number, key):
    return [0.0, -(number or 1.0), math.inf, -math.inf, math.nan, 64 * number]


def _other_integers(number, key):
    numbers = [0, number + 1, 2 * number, 1, number - 1, number // 2, 1000, -1]
    if key.type is ValueType.I32:
        return numbers
    return [each & _ALL_BITS for each in numbers if each >= 0 or key.form is Form.SCALAR]


def _other_types(stored):
    is_array = stored.item_type is not None
    kind, items = (stored.item_type, stored.data) if is_array else (stored.type, (stored.data,))
    others = {
        ValueType.U32: ((ValueType.I32, int), (ValueType.U64, int), (ValueType.F32, float)),
        ValueType.I32: ((ValueType.U32, abs), (ValueType.I64, int)),
        ValueType.F32: ((ValueType.F64, float), (ValueType.STRING, str)),
        ValueType.BOOL: ((ValueType.U8, int), (ValueType.U32, int)),
    }.get(kind, ((ValueType.U32, lambda item: 1),))
    for other, convert in others:
        yield Value.array(other, map(convert, items)) if is_array else Value(other, convert(stored.data))
    if not is_array:
        yield Value.array(kind, items)
    elif items:
        yield Value(kind, items[0])


def _removed(name, draft):
    return draft.without(name)


def _added(slot, draft):
    return draft.with_tensor(held(tensor_for(slot, "F32", "added")))


def _transposed(name, draft):
    return draft.with_tensor(replace(draft.tensors[name], shape=draft.tensors[name].shape[::-1]))


def retyped(name, type_name, draft):
    """The same numbers, as nearly as the type holds them."""
    tensor = draft.tensors[name]
    numbers = np.frombuffer(draft.data(name), _NUMPY_TYPES[tensor.type.name])
    if type_name in _NUMPY_TYPES:
        data = numbers.astype(_NUMPY_TYPES[type_name]).tobytes()
    else:
        data = ENCODERS[type_name](numbers)
    return draft.with_tensor(held(replace(tensor, type=TENSOR_TYPES[type_name]), data))
