"""The rule that holds a block's optional tensors against those of its like."""

from collections import defaultdict
from collections.abc import Iterator

from gguf_conformance.reports import Severity

from ..architectures import Need, Slot
from ..architectures.inventory import CACHE_SCALES, absent_parts, is_read, part_of
from .data import Data
from .rule import Problem, rule
from .subject import Subject


def _alike(subject: Subject) -> list[list[Slot]]:
    """The optional slots that a sound model fills in all of their blocks or in none."""
    slots, left_out = subject.slots, absent_parts(subject.view)
    groups: dict[tuple[str, ...], list[Slot]] = defaultdict(list)
    for slot in slots.values():
        is_even = slot.need in (Need.OPTIONAL, Need.RARE) and not (slot.uneven or slot.only_for) and all(slot.shape)
        if is_even and slot.block is not None and part_of(slot) not in left_out and is_read(subject.view, slot):
            prefix, name = slot.place
            # Only weights of a type that is scaled come with a scale.
            scaled = subject.model.tensors.get(slot.name.removesuffix("scale") + "weight")
            if name not in CACHE_SCALES and not name.startswith("nextn."):
                groups[prefix, name, scaled.type.name if scaled and scaled.type else ""].append(slot)
    return list(groups.values())


def _has_effect(data: Data, slot: Slot) -> bool:
    """A bias of zeros and a scale of 1 are the same as none."""
    scan = data.scans and data.scans.get(slot.name)
    if not scan:
        return data.scans is None
    is_one = scan.lowest == scan.peak == 1
    return not is_one if slot.name.endswith(".scale") else scan.peak > 0


@rule("tensors.uneven", Severity.WARNING, says="blocks like this one have it, so it was probably lost")
def like_blocks_have_like_tensors(data: Data) -> Iterator[Problem]:
    """No block lacks an optional tensor, such as a Q bias or a Q norm, that at least half of its like have.

    llama.cpp runs that block without it, and the outputs drift. If only the header is read, a tensor that is seldom
    present must be in more than half.
    """
    tensors = data.model.tensors
    for slots in _alike(data.subject):
        absent = [slot for slot in slots if slot.name not in tensors]
        having = sum(slot.name in tensors and _has_effect(data, slot) for slot in slots) if absent else 0
        for slot in absent:
            if having >= len(absent) + (data.scans is None and slot.need is Need.RARE):
                yield Problem(slot.name, slot.shape, detail=f"{having} of {len(slots)} blocks have it")
