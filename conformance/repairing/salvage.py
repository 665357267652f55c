"""Set aside the few keys and tensors that cannot be read, so that a source can restore them like any that are lost."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gguf_conformance.reports import Finding

from ..container import TENSOR_TYPES, Model
from ..container.edits import DropTensor, UnsetKey
from ..rules import container
from ..rules.judgement import Offer
from ..rules.mend import Mend
from .revision import Revision

_OF_KEYS = (container.keys_are_named_once.id,)
_OF_TENSORS = (
    container.tensors_are_named_once.id,
    container.tensor_types_are_known.id,
    container.shapes_are_storable.id,
)
# More than this share of the tensors, as when a whole model has a retired type, calls for quantizing again.
_MOST_LOST = 0.1
_SAYS = "removed, for the source to restore"


@dataclass(frozen=True)
class Salvage:
    # Fit to be revised: a tensor that is about to go has a known type.
    model: Model
    offers: Sequence[Offer]

    def is_restored_in(self, revision: Revision) -> bool:
        return all(
            each.subject in (revision.metadata if each.rule in _OF_KEYS else revision.tensors) for each in self.offers
        )


def salvage(model: Model, faults: Sequence[Finding]) -> Salvage | None:
    """None if a fault is not confined to some keys or a few tensors."""
    if any(each.rule not in (*_OF_KEYS, *_OF_TENSORS) for each in faults):
        return None
    items = [(finding, item.subject) for finding in faults for item in finding.items]
    lost = {name for finding, name in items if finding.rule in _OF_TENSORS}
    if len(lost) > max(1, _MOST_LOST * len(model.tensors)):
        return None
    offers = [
        Offer(finding.rule, finding.message, name, Mend(_SAYS, (DropTensor(name) if name in lost else UnsetKey(name),)))
        for finding, name in items
    ]
    known = TENSOR_TYPES["F32"].id
    files = (
        replace(
            file, tensors=tuple(replace(each, type_id=known) if each.name in lost else each for each in file.tensors)
        )
        for file in model.files
    )
    return Salvage(replace(model, files=tuple(files)), offers)
