"""A model beside the plan that its source implies."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ...architectures.inventory import absent_parts, part_of
from ...architectures.keys.tokenizer_defaults import UNUSED
from ...architectures.slot import significant
from ...reference.convert.conversion import Conversion
from ...reference.convert.weights import Weights
from ...reference.tokenizing.algorithm import NoReference
from ...rules.rule import Blocked
from ...rules.subject import Subject
from .layouts import expected_tensors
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
    folder: Path
    conversion: Conversion
    reads_data: bool

    @cached_property
    def token_count(self) -> int:
        """The source's, less any padding that the file leaves out."""
        types, count = self.conversion.vocabulary.types, self.subject.view.vocab
        return count if count < len(types) and set(types[count:]) == {UNUSED} else len(types)

    @cached_property
    def expected(self) -> dict[str, Weights]:
        """Without the main blocks of an MTP-only file, or the MTP blocks of a trunk-only one."""
        stored, absent = self.subject.model.tensors, absent_parts(self.subject.view)
        left_out = {slot.block for slot in self.conversion.tensors if part_of(slot) in absent}
        prefixes = tuple(f"blk.{block}." for block in left_out)
        found = {}
        for name, weights in expected_tensors(self.conversion, stored).items():
            is_per_token = name.endswith(("token_embd.weight", "embed_tokens.weight", "shared_head_head.weight"))
            if name in stored or not name.startswith(prefixes):
                trimmed = Weights((self.token_count, weights.width), weights.rows)
                found[name] = trimmed if is_per_token or name == "output.weight" else weights
        return found

    @cached_property
    def mismatches(self) -> list[Mismatch]:
        try:
            actual, expected = ids_by_keys(self.subject.view), ids_by_checkpoint(self.folder)
            planned = actual if expected == actual else ids_by_keys(self.conversion.view)
        except NoReference as reason:
            raise Blocked(str(reason)) from None
        rows = zip(PROBES, expected or planned, actual, planned, strict=True)
        return [Mismatch(text, wanted, found, found == best) for text, wanted, found, best in rows if wanted != found]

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
