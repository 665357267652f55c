"""Rules that hold each tensor's type against the operation that reads it."""

from collections.abc import Iterator

from gguf_conformance.reports import Severity

from ..architectures import Slot, keys
from ..architectures.inventory import CACHE_SCALES, has_trunk, types_taken
from .mend import Mend
from .rule import Problem, rule
from .subject import Subject
from .tensor_mends import as_f32


def _side_purpose(subject: Subject, slot: Slot) -> str | None:
    """The one use that reads the tensor, unless that is what the file is for."""
    pooling = subject.effective(keys.POOLING_TYPE)
    is_main = {
        "drafting": not has_trunk(subject.view),
        "ranking": pooling == keys.RANK_POOLING,
        "embeddings": pooling != keys.POOLING_TYPE.default,
    }
    purpose = slot.only_for or ("drafting" if slot.mtp and slot.local_name not in CACHE_SCALES else None)
    return None if purpose is None or is_main.get(purpose) else purpose


def _misfits(subject: Subject) -> Iterator[tuple[Slot, str, str, Mend | None]]:
    """Each slot whose tensor is of another type, with the types that it takes, the one that it has, and a mend."""
    for slot in subject.slots.values():
        # A type that ggml does not know, or cannot give these rows, is a fault of the container.
        if (tensor := subject.model.tensors.get(slot.name)) and tensor.type and tensor.byte_count is not None:
            taken = types_taken(subject.view, slot)
            if tensor.type.name not in taken.names:
                yield slot, taken.words, tensor.type.name, as_f32(tensor) if "F32" in taken.names else None


@rule("tensors.type", Severity.ERROR)
def types_suit_their_operations(subject: Subject) -> Iterator[Problem]:
    """Each tensor has a type that its operation takes.

    Norms, biases and most convolutions must be F32, and a matrix cannot hold integers. llama.cpp loads such a file, and
    on a CPU aborts or computes nonsense at the first token.
    """
    message = "the operation that reads it does not take this type, so llama.cpp cannot run the model"
    for slot, expected, actual, mend in _misfits(subject):
        if not _side_purpose(subject, slot):
            yield Problem(slot.name, expected, actual, message, mend=mend)


@rule("tensors.type-side-use", Severity.WARNING)
def types_suit_side_uses(subject: Subject) -> Iterator[Problem]:
    """A tensor that only drafting, ranking, embeddings or images use has a type that its operation takes.

    The model runs until that is asked of it.
    """
    for slot, expected, actual, mend in _misfits(subject):
        if purpose := _side_purpose(subject, slot):
            message = f"the operation that reads it does not take this type: the model runs, but not for {purpose}"
            yield Problem(slot.name, expected, actual, message, mend=mend)
