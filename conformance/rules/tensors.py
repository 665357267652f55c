"""Rules that hold a model's tensors against its architecture's slots."""

import re
from collections.abc import Iterator

from gguf_conformance.reports import Severity

from ..architectures import Need, Slot
from ..architectures.inventory import Part, absent_parts, part_of
from .diagnosis import misfits
from .rule import Problem, rule
from .subject import Subject
from .tensor_mends import without_surplus

_KNOWN_EXTRAS = {
    r"attn_rot_embd|inv_freq": "RoPE frequency tables, a training buffer that the converter should have dropped",
    r"^output\.weight$": "an output head, which this architecture always ties to token_embd.weight",
    r"^(model|transformer|lm_head)\.": "tensors still under their checkpoint names",
}


def _unfilled(subject: Subject, need: Need) -> list[Slot]:
    return [slot for slot in subject.slots.values() if slot.need is need and slot.name not in subject.model.tensors]


def _partly_present(subject: Subject) -> set[Part]:
    """The parts that the loader takes to be left out, though some of their tensors are there."""
    present = (slot for slot in subject.slots.values() if slot.name in subject.model.tensors)
    return {part_of(slot) for slot in present} & absent_parts(subject.view)


@rule("tensors.missing", Severity.ERROR)
def required_tensors_are_present(subject: Subject) -> Iterator[Problem]:
    """Every tensor that the architecture requires is present."""
    missing = _unfilled(subject, Need.REQUIRED)
    if not subject.model.tensors:
        message = "the file has no tensors: a failed conversion, or a vocabulary, which `--kind vocab` checks"
        yield Problem("tensors", len(missing), 0, message)
        return
    left_out = absent_parts(subject.view)
    for slot in missing:
        if part_of(slot) not in left_out:
            yield Problem(slot.name, slot.shape, None, "required by this architecture; convert the model again")


@rule("tensors.incomplete", Severity.ERROR)
def needed_tensors_are_present(subject: Subject) -> Iterator[Problem]:
    """Tensors that the model cannot run without are present, even where the loader does not ask for them.

    llama.cpp loads such a file, and then crashes or computes nonsense.
    """
    unchecked = _unfilled(subject, Need.UNCHECKED)
    left_out, partial = absent_parts(subject.view), _partly_present(subject)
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
    if "mtp" in absent_parts(subject.view) - partial and subject.model.tensors:
        for block in subject.view.all_blocks[subject.view.main_block_count :]:
            yield Problem(
                f"blk.{block.index}", message="declared as an MTP block, with no tensors; the model cannot draft"
            )


def _is_bundled(name: str) -> bool:
    return name.startswith(("v.", "a.", "mm.", "resampler."))


@rule("tensors.bundled-vision", Severity.ERROR)
def encoders_are_in_their_own_file(subject: Subject) -> Iterator[Problem]:
    """Vision and audio tensors are not bundled with the text model.

    Ollama's own engine keeps them in one file. llama.cpp wants them in a separate projector file.
    """
    message = "vision or audio tensors in the text model, as Ollama bundles them; llama.cpp needs a separate mmproj"
    slots = subject.slots
    return (Problem(name, message=message) for name in subject.model.tensors if name not in slots and _is_bundled(name))


@rule("tensors.unexpected", Severity.ERROR)
def all_tensors_have_a_place(subject: Subject) -> Iterator[Problem]:
    """Every tensor is one that the architecture has.

    llama.cpp reports "wrong number of tensors; expected N, got M", where N counts the file's tensors and M those that
    it has a use for.
    """
    slots, tensors = subject.slots, subject.model.tensors
    extra = [tensor for name, tensor in tensors.items() if name not in slots]
    counts = f'llama.cpp says "wrong number of tensors; expected {len(tensors)}, got {len(tensors) - len(extra)}"'
    for tensor in extra:
        if not _is_bundled(tensor.name):
            known = (what for word, what in _KNOWN_EXTRAS.items() if re.search(word, tensor.name))
            message = f"{next(known, 'not part of this architecture')}; {counts}"
            yield Problem(tensor.name, None, tensor.shape, message, mend=without_surplus(subject.model, tensor))


@rule("tensors.vocabulary-size", Severity.ERROR)
def embeddings_have_a_row_per_token(subject: Subject) -> Iterator[Problem]:
    """The embedding has one row for each token.

    Tokens were added without resizing it, or it was padded and the token list was not.
    """
    for slot, shape in misfits(subject.slots.values(), subject.model):
        if _differs_in_vocabulary(subject, slot, shape):
            message = f"tokenizer.ggml.tokens has {slot.shape[-1]} tokens, and these have {shape[-1]} rows"
            yield Problem(slot.name, slot.shape, shape, message)


@rule("tensors.shape", Severity.ERROR)
def shapes_follow_the_hparams(subject: Subject) -> Iterator[Problem]:
    """Each tensor has the shape that the hparams give it.

    Trailing dimensions of 1 may be written or left out.
    """
    for slot, shape in misfits(subject.slots.values(), subject.model):
        if not _differs_in_vocabulary(subject, slot, shape):
            yield Problem(slot.name, slot.shape, shape, "the shape contradicts the hparams")


def _differs_in_vocabulary(subject: Subject, slot: Slot, shape: tuple[int, ...]) -> bool:
    return bool(shape) and slot.shape == (*shape[:-1], subject.view.vocab)
