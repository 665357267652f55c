"""A model's tensor data under judgement, with what several rules need worked out once."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from ..container import Model
from ..container.scan import TensorScan
from .damage import Damage, find_holes, find_texts
from .downloads import holds_one_copy
from .rule import Blocked
from .subject import Subject


@dataclass(frozen=True)
class Data:
    subject: Subject
    # None if the data was not read.
    scans: Mapping[str, TensorScan] | None

    @property
    def model(self) -> Model:
        return self.subject.model

    @property
    def read(self) -> Mapping[str, TensorScan]:
        if self.scans is None:
            raise Blocked("only the header was read")
        return self.scans

    @cached_property
    def holes(self) -> list[Damage]:
        return find_holes(self.read.values())

    @cached_property
    def texts(self) -> list[Damage]:
        found = find_texts(self.read.values())
        return [] if found and self.is_out_of_step else found

    @cached_property
    def is_out_of_step(self) -> bool:
        """A second download lies where tensors should, which explains whatever is found there."""
        return bool(holds_one_copy(self.model))

    def each(self) -> Iterator[tuple[str, TensorScan]]:
        """The tensors that no hole reaches, for rules about zeros."""
        return iter(self._without_holes.items())

    @cached_property
    def _without_holes(self) -> dict[str, TensorScan]:
        holed = {scan.tensor.name for hole in self.holes for scan in hole.scans}
        return {name: scan for name, scan in self.read.items() if name not in holed}

    def without_text(self) -> Iterator[TensorScan]:
        """The tensors that hold no text, for rules about numbers."""
        explained = {scan.tensor.name for text in self.texts for scan in text.scans}
        return (scan for name, scan in self.read.items() if name not in explained)
