"""When many tensors do not fit their slots, find the key that is to blame."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from ..architectures import Key, KeyFault, ModelView, Need, Slot, Use, keys
from ..architectures.inventory import absent_parts, part_of, slots
from ..architectures.key import Form
from ..architectures.view import StoredProvider
from ..container import Model, ValueType

_BLOCK = re.compile(r"blk\.(\d{1,9})\.(nextn\.)?")


def misfits(candidates: Iterable[Slot], model: Model) -> Iterator[tuple[Slot, tuple[int, ...]]]:
    """Each slot whose tensor has another shape, with that shape."""
    for slot in candidates:
        if (tensor := model.tensors.get(slot.name)) and not slot.fits(tensor.shape):
            yield slot, tensor.shape


def blame_keys(model: Model, view: ModelView, found: Mapping[str, Slot]) -> list[KeyFault]:
    """`view` has consulted just the keys that went into `found`."""
    wrong = list(misfits(found.values(), model))
    if any(0 in slot.shape for slot, _ in wrong):
        message = "absent, so the loader takes it for 0 and refuses the tensors' shapes"
        absent = (key for key in view.consulted if view.reads(key) and view.stored(key) is None)
        if zeros := [key for key in absent if key.use is Use.MINIMAL and key.default == 0]:
            return [KeyFault("missing", view.full_name(key), message, key.type_label) for key in zeros]
    extra = [name for name in model.tensors if name not in found]
    missing = [slot.name for slot in _missing(view, found, model)] if model.tensors else []
    # One odd tensor is more likely at fault than any key.
    if len(wrong) > 1:
        guesses = _sizes(view, wrong)
    elif len(extra) + len(missing) > 1:
        guesses = _block_counts(model)
    else:
        return []
    fitting = {key.name: (key, value) for key, value in guesses if _fits_entirely(model, view, key, value)}
    affected = [*(slot.name for slot, _ in wrong), *extra, *missing]
    state = "have other shapes" if wrong else "have no place" if extra else "are missing"
    message = f"{affected[0]} and {len(affected) - 1} more {state}; with the expected value, every tensor fits"
    if keys.BLOCK_COUNT.name in fitting and any(".nextn." in name for name in extra):
        message = f"it leaves out MTP blocks, which it must count: {message}"
    elif len(fitting) > 1:
        message += ", for any one of these keys"
    return [
        KeyFault("contradiction", view.full_name(key), message, value, (stored := view.stored(key)) and stored.data)
        for key, value in fitting.values()
    ]


def _missing(view: ModelView, found: Mapping[str, Slot], model: Model) -> Iterator[Slot]:
    left_out = absent_parts(view)
    required = (slot for slot in found.values() if slot.need is Need.REQUIRED and part_of(slot) not in left_out)
    return (slot for slot in required if slot.name not in model.tensors)


def _sizes(view: ModelView, wrong: list[tuple[Slot, tuple[int, ...]]]) -> Iterator[tuple[Key[Any], int]]:
    """Each sizing key, scaled by the ratios in which the first tensors differ from their slots."""
    pairs = (pair for slot, actual in wrong[:4] for pair in zip(slot.shape, actual, strict=False))
    ratios = dict.fromkeys(pair for pair in pairs if all(pair) and pair[0] != pair[1])
    # A head count divides the embedding into heads, so sizes also shrink as it grows.
    ratios |= dict.fromkeys((actual, expected) for expected, actual in ratios)
    sizing = [
        key
        for key in view.consulted
        if key.prefixed and key.type is ValueType.U32 and key.form in (Form.SCALAR, Form.REPEATED)
    ]
    for key in sizing:
        value = view[key] if key.form is Form.SCALAR else max(view[key], default=0)
        scaled = (value * actual // expected for expected, actual in ratios if value * actual % expected == 0)
        yield from ((key, guess) for guess in dict.fromkeys(scaled) if 0 < guess < 1 << 32)


def _block_counts(model: Model) -> Iterator[tuple[Key[Any], int]]:
    blocks = [match for name in model.tensors if (match := _BLOCK.match(name))]
    if blocks:
        yield keys.BLOCK_COUNT, max(int(match[1]) for match in blocks) + 1
        yield keys.NEXTN_PREDICT_LAYERS, len({match[1] for match in blocks if match[2]})


def _fits_entirely(model: Model, view: ModelView, key: Key[Any], value: int) -> bool:
    changes = {view.full_name(key): key.encode(value)}
    shapes = {name: tensor.shape for name, tensor in model.tensors.items()}
    trial, found = ModelView(view.architecture, StoredProvider({**model.metadata, **changes}, shapes)), {}
    with suppress(KeyFault):
        for slot in slots(trial):
            if slot.name in shapes and not slot.fits(shapes[slot.name]):
                return False
            found[slot.name] = slot
        return shapes.keys() <= found.keys() and not any(_missing(trial, found, model))
    return False
