"""A model beside the plan that its source implies."""

from dataclasses import dataclass
from functools import cached_property

from ...architectures import keys as k
from ...architectures.inventory import absent_parts, part_of
from ...architectures.keys.tokenizer_defaults import UNUSED
from ...architectures.slot import significant
from ...container.values import same
from ...reference.convert.weights import Weights
from ...reference.tokenizing.algorithm import NoReference
from ...rules.rule import Blocked
from ...rules.subject import Subject
from .layouts import expected_tensors
from .original import Original
from .probes import PROBES, ids_by_checkpoint, ids_by_keys
from .values import Measure, measure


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
        if self.subject.effective(k.NEXTN_PREDICT_LAYERS) == 0:
            absent.add("mtp")
        left_out = [slot for slot in self.source.slots.values() if part_of(slot) in absent]
        prefixes = tuple({slot.name if slot.block is None else f"blk.{slot.block}." for slot in left_out})
        padded = len(self.source.vocabulary.types)
        found = {}
        for name, weights in expected_tensors(self.source, stored).items():
            is_per_token = name.endswith(("token_embd.weight", "embed_tokens.weight", "shared_head_head.weight"))
            if name in stored or not name.startswith(prefixes):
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
        return [measure(tensor, tensor.type, self.expected[tensor.name]) for tensor in tensors if tensor.type]
