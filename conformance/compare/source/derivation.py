"""A model beside the plan that its source implies."""

from dataclasses import dataclass, replace
from functools import cached_property

from ...architectures import keys as k
from ...architectures.inventory import absent_parts, is_read, part_of
from ...architectures.keys.tokenizer_defaults import UNUSED
from ...architectures.slot import significant
from ...container import TensorInfo, TensorType
from ...container.values import same
from ...reference.convert.weights import Weights
from ...reference.tokenizing.algorithm import NoReference
from ...rules.rule import Blocked
from ...rules.subject import Subject
from .layouts import expected_tensors
from .limits import allowance
from .original import Original
from .probes import PROBES, ids_by_checkpoint, ids_by_keys
from .values import Measure, earlier_type, measure


@dataclass(frozen=True)
class Mismatch:
    """A probe that the model tokenizes differently from its source."""

    text: str
    expected: list[int]
    actual: list[int]
    # A faithful conversion gives the same ids as the model: no key can make llama.cpp do what the source does.
    is_inherent: bool


@dataclass(frozen=True)
class Derivation:
    subject: Subject
    source: Original
    reads_data: bool

    @cached_property
    def token_count(self) -> int:
        """The source's, less any padding that the file leaves out."""
        types, count = self.source.vocabulary.types, self.subject.view.vocab
        return count if count < len(types) and set(types[count:]) == {UNUSED} else len(types)

    @cached_property
    def expected(self) -> dict[str, Weights]:
        """Without the main blocks of an MTP-only file, or the MTP blocks of a trunk-only one."""
        stored, absent = self.subject.model.tensors, absent_parts(self.subject.view)
        left_out = [slot for slot in self.source.slots.values() if part_of(slot) in absent]
        prefixes = tuple({slot.name if slot.block is None else f"blk.{slot.block}." for slot in left_out})
        return {name: each for name, each in self.laid_out.items() if name in stored or not name.startswith(prefixes)}

    @cached_property
    def laid_out(self) -> dict[str, Weights]:
        """All of the source's tensors, in the file's layout."""
        padded, found = len(self.source.vocabulary.types), {}
        for name, weights in expected_tensors(self.source, self.subject.model.tensors).items():
            is_per_token = name.endswith(("token_embd.weight", "embed_tokens.weight", "shared_head_head.weight"))
            is_trimmed = (is_per_token or name == "output.weight") and self.token_count < padded == weights.height
            found[name] = Weights((self.token_count, weights.width), weights.rows) if is_trimmed else weights
        return found

    @cached_property
    def mismatches(self) -> list[Mismatch]:
        if self.source.model and self._has_the_sources_tokenizer:
            return []
        try:
            actual, expected = ids_by_keys(self.subject.view), None
            if self.source.folder:
                expected = ids_by_checkpoint(self.source.folder)
            planned = actual if expected == actual else ids_by_keys(self.source.view)
        except NoReference as reason:
            raise Blocked(str(reason)) from None
        rows = zip(PROBES, expected or planned, actual, planned, strict=True)
        return [Mismatch(text, wanted, found, found == best) for text, wanted, found, best in rows if wanted != found]

    @property
    def _has_the_sources_tokenizer(self) -> bool:
        """Then the ids are the same, even where no library can run that tokenizer."""
        return all(same(self.source.view[key], self.subject.view[key]) for key in k.TOKENIZER)

    def fits(self, name: str) -> bool:
        stored = self.subject.model.tensors.get(name)
        return stored is not None and significant(stored.shape) == significant(self.expected[name].shape[::-1])

    @cached_property
    def measures(self) -> list[Measure]:
        model = self.subject.model
        if not self.reads_data:
            raise Blocked("the tensor data was not read")
        if model.files[0].byte_order != "little":
            raise Blocked("the file is big-endian")
        tensors = (model.tensors[name] for name in self.expected if self.fits(name))
        return [self._measure(tensor, tensor.type) for tensor in tensors if tensor.type]

    def _measure(self, stored: TensorInfo, stored_as: TensorType) -> Measure:
        """The file need not descend from a GGUF source: each may have been rounded from the same weights."""
        weights, own = self.expected[stored.name], self.counterpart(stored.name)
        if own and own.type == stored_as and own.byte_order == "little" and _have_the_same_data(own, stored):
            return Measure(stored.name, stored_as.name, True, 0.0, allowance(stored_as.name).relative)
        theirs = [own.type_name] if own else self._types_behind(stored.name)
        found = measure(stored, stored_as, weights, allowance(stored_as.name, *theirs))
        if found.is_different and stored_as.is_quantized and (earlier := earlier_type(stored, weights)):
            found = measure(stored, stored_as, weights, allowance(stored_as.name, earlier, *theirs))
            return replace(found, earlier_type=earlier)
        return found

    def counterpart(self, name: str) -> TensorInfo | None:
        """The tensor of a GGUF source, if it is in the file's layout as it stands."""
        is_as_stored = name in self.laid_out and self.laid_out[name] is self.source.tensors.get(name)
        return self.source.model.tensors[name] if self.source.model and is_as_stored else None

    def _types_behind(self, name: str) -> list[str]:
        """For a tensor that is fused, split or borrowed: the coarsest type of those that it may come from."""
        if not self.source.model:
            return []
        tensors, block = self.source.model.tensors, name.split(".")[:2]
        moved = [each for each in tensors if not self.counterpart(each) and each.split(".")[:2] == block]
        names = moved or [each for each in ("token_embd.weight", "output.weight") if each in tensors]
        types = (tensors[each].type_name for each in names if each.endswith(".bias") == name.endswith(".bias"))
        return [max(types, key=lambda each: allowance(each).relative, default="F32")]

    def is_idle(self, name: str) -> bool:
        """The loader accepts the tensor and no graph reads it, so converters differ in whether they keep it."""
        try:
            slot = self.subject.slots.get(name)
        except Blocked:
            return False
        return slot is not None and not slot.mtp and not is_read(self.subject.view, slot)

    def has_a_place_for(self, name: str) -> bool:
        """True as well where that cannot be told."""
        try:
            return name in self.subject.slots
        except Blocked:
            return True


def _have_the_same_data(left: TensorInfo, right: TensorInfo) -> bool:
    return all(ours == theirs for ours, theirs in zip(left.chunks(), right.chunks(), strict=True))
