"""Rules that hold a model's tensors against its architecture's slots."""

import math
from collections.abc import Iterator

from gguf_conformance.reports import Severity

from ..architectures import Need, Slot
from ..architectures.inventory import Part, absent_parts, part_of
from ..architectures.slot import significant
from .rule import Problem, rule
from .subject import Subject


def _unfilled(subject: Subject, need: Need) -> list[Slot]:
    return [slot for slot in subject.slots.values() if slot.need is need and slot.name not in subject.model.tensors]


def _partly_present(subject: Subject) -> set[Part]:
    """The parts that the loader takes to be left out, though some of their tensors are there."""
    present = (slot for slot in subject.slots.values() if slot.name in subject.model.tensors)
    return {part_of(slot) for slot in present} & absent_parts(subject.shape)


@rule("tensors.missing", Severity.ERROR)
def required_tensors_are_present(subject: Subject) -> Iterator[Problem]:
    """Every tensor that the architecture requires is present."""
    missing = _unfilled(subject, Need.REQUIRED)
    if not subject.model.tensors:
        yield Problem("tensors", len(missing), 0, "the file has no tensors; it is a vocabulary or a failed conversion")
        return
    left_out = absent_parts(subject.shape)
    for slot in missing:
        if part_of(slot) not in left_out:
            yield Problem(slot.name, slot.shape, None, "required by this architecture; convert the model again")


@rule("tensors.incomplete", Severity.ERROR)
def needed_tensors_are_present(subject: Subject) -> Iterator[Problem]:
    """Tensors that the model cannot run without are present, even where the loader does not ask for them.

    llama.cpp loads such a file, and then crashes or computes nonsense.
    """
    unchecked = _unfilled(subject, Need.UNCHECKED)
    left_out, partial = absent_parts(subject.shape), _partly_present(subject)
    needed = [slot for slot in unchecked if part_of(slot) not in left_out - partial]
    needed += [slot for slot in _unfilled(subject, Need.REQUIRED) if part_of(slot) in partial]
    for slot in needed if subject.model.tensors else ():
        yield Problem(slot.name, slot.shape, None, "llama.cpp loads the file without them, but cannot run it")


@rule("tensors.mtp-absent", Severity.WARNING)
def declared_mtp_blocks_have_tensors(subject: Subject) -> Iterator[Problem]:
    """A declared MTP block has tensors.

    llama.cpp accepts a file without them as trunk-only. It runs, but cannot draft.
    """
    partial = _partly_present(subject)
    if "mtp" in absent_parts(subject.shape) - partial and subject.model.tensors:
        for block in subject.shape.all_blocks[subject.shape.main_block_count :]:
            yield Problem(
                f"blk.{block.index}", message="declared as an MTP block, with no tensors; the model cannot draft"
            )


@rule("tensors.unexpected", Severity.ERROR)
def all_tensors_have_a_place(subject: Subject) -> Iterator[Problem]:
    """Every tensor is one that the architecture has."""
    slots, tensors = subject.slots, subject.model.tensors
    extra = [tensor for name, tensor in tensors.items() if name not in slots]
    counts = f"expected {len(tensors)}, got {len(tensors) - len(extra)}"
    for tensor in extra:
        message = f'not part of this architecture; llama.cpp reports "wrong number of tensors; {counts}"'
        yield Problem(tensor.name, None, tensor.shape, message)


@rule("tensors.shape", Severity.ERROR)
def shapes_follow_the_hparams(subject: Subject) -> Iterator[Problem]:
    """Each tensor has the shape that the hparams give it.

    Trailing dimensions of 1 may be written or left out.
    """
    for name, slot in subject.slots.items():
        if (tensor := subject.model.tensors.get(name)) and not fits(slot, tensor.shape):
            yield Problem(name, slot.shape, tensor.shape, "the shape contradicts the hparams or the token list")


def fits(slot: Slot, shape: tuple[int, ...]) -> bool:
    if slot.any_shape:
        return math.prod(shape) == math.prod(slot.shape)
    return significant(shape) == significant(slot.shape)


TENSOR_RULES = (
    required_tensors_are_present,
    needed_tensors_are_present,
    declared_mtp_blocks_have_tensors,
    all_tensors_have_a_place,
    shapes_follow_the_hparams,
)
