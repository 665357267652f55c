"""Mends for keys whose right value the file itself gives."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from ..architectures import Key, KeyFault, ModelView, keys
from ..architectures.graph import breaches
from ..architectures.inventory import absent_parts, slots
from ..architectures.key import Form
from ..architectures.view import StoredProvider
from ..container import Value, ValueType
from ..container.edits import SetKey
from .diagnosis import misfits
from .key_types import items_of, retyped
from .mend import Mend
from .subject import Subject

# Of ways to fill several arrays at once. Each costs a pass over the slots.
_MOST_TRIALS = 64


def key_mends(subject: Subject, faults: Sequence[KeyFault]) -> dict[str, Mend]:
    """By the key's full name, for faults that are all of one kind."""
    if not faults:
        return {}
    view = subject.view
    declared = {view.full_name(key): key for key in view.architecture.keys.values()}
    faulty = {fault.subject: declared[fault.subject] for fault in faults if fault.subject in declared}
    match faults[0].kind:
        case "type":
            return {name: mend for name, key in faulty.items() if (mend := _of_declared_type(view, key))}
        case "array-length":
            return _resized(subject, faulty)
        case "contradiction":
            return _by_the_tensors(subject, faults, faulty)
    return {}


def _of_declared_type(view: ModelView, key: Key[Any]) -> Mend | None:
    scalar = None if key.form in (Form.PADDED, Form.LIST) else key.type
    item = None if key.form is Form.SCALAR else key.item_type or key.type
    stored = view.stored(key)
    return retyped(view.full_name(key), stored, scalar, item) if stored else None


def _by_the_tensors(subject: Subject, faults: Sequence[KeyFault], faulty: Mapping[str, Key[Any]]) -> dict[str, Mend]:
    view = subject.view
    counts = [each for each in faults if each.subject == view.full_name(keys.BLOCK_COUNT)]
    fault, key = (counts or faults)[0], faulty[(counts or faults)[0].subject]
    stored = view.stored(key)
    if key.name in (keys.BLOCK_COUNT.name, keys.NEXTN_PREDICT_LAYERS.name):
        # A smaller count would fit just as well if whole blocks were lost. Only MTP blocks say by name what they are.
        has_mtp = any(".nextn." in name for name in subject.model.tensors)
        is_certain = has_mtp and isinstance(fault.expected, int) and fault.expected > view[key]
    else:
        is_certain = len(faults) == 1 and (stored is None or len(set(items_of(stored))) == 1)
    mend = Mend(
        "set to the one value with which every tensor fits", (SetKey(fault.subject, key.encode(fault.expected)),)
    )
    return {fault.subject: mend} if is_certain else {}


def _resized(subject: Subject, faulty: Mapping[str, Key[Any]]) -> dict[str, Mend]:
    """Arrays that are too short are filled together, since no tensor can be tried until all have their lengths."""
    view = subject.view
    per_block = {name: key for name, key in faulty.items() if key.form is Form.REPEATED and isinstance(key.length, str)}
    try:
        options = {name: found for name, key in per_block.items() if (found := _arrays_for(view, key))}
    except KeyFault:
        return {}
    if math.prod(map(len, options.values())) > _MOST_TRIALS:
        return {}
    trials = [dict(zip(options, values, strict=True)) for values in product(*options.values())]
    fitting = [trial for trial in trials if _fits(subject, trial)] if len(trials) > 1 else trials
    mends = {}
    for name, values in options.items():
        possible = [value for value in values if any(trial[name] is value for trial in fitting)]
        if possible and (len(possible) == 1 or not _drafts(view)):
            mends[name] = Mend("given one entry for each block", (SetKey(name, possible[0]),))
    return mends


def _drafts(view: ModelView) -> bool:
    """Whether anything reads what an array says of the MTP blocks."""
    return view.architecture.mtp is not None and "mtp" not in absent_parts(view)


def _arrays_for(view: ModelView, key: Key[Any]) -> list[Value]:
    """Each array of the right length that the stored one may stand for."""
    stored, wanted = view.stored(key), key.item_count(view)
    if stored is None or not stored.data:
        return []
    held, main = stored.data, view.main_block_count
    if len(held) == view.block_count:
        return [replace(stored, data=held[:wanted])]
    if len(held) != main:
        # After pruning, nothing says which entries went, unless they are all alike.
        return [replace(stored, data=held[:1] * wanted)] if len(set(held)) == 1 else []
    if key.item_type is ValueType.BOOL and not key.required:
        # A flag marks a kind of main block, and the loader's own default says what an MTP block is.
        endings = [key.effective(view, None)[main:]]
    else:
        # A hybrid's sizes are 0 in the blocks without attention or a feed-forward part, and an MTP block has both.
        sizes = [each for each in reversed(held) if each or key.type is ValueType.F32]
        endings = [(each,) * (wanted - main) for each in dict.fromkeys(sizes or held)]
    return [replace(stored, data=(*held, *map(type(held[0]), ending))) for ending in endings]


def _fits(subject: Subject, changes: Mapping[str, Value]) -> bool:
    model = subject.model
    shapes = {name: tensor.shape for name, tensor in model.tensors.items()}
    trial = ModelView(subject.view.architecture, StoredProvider({**model.metadata, **changes}, shapes))
    try:
        found = {slot.name: slot for slot in slots(trial)}
        is_broken = any(not each.limit for each in breaches(trial, found.values()))
    except KeyFault:
        return False
    of_blocks = (name for name in shapes if name.startswith(f"blk.{trial.main_block_count}."))
    return not is_broken and not any(misfits(found.values(), model)) and found.keys() >= set(of_blocks)
