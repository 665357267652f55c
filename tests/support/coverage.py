"""Which keys a saver could lose unnoticed."""

from gguf_conformance.architectures.registry import architectures
from gguf_conformance.architectures.shape import Shape, StoredSource
from gguf_conformance.compare.metadata import Change, Kind, Side, differences
from gguf_conformance.generators.cases import cases_of
from gguf_conformance.generators.models import metadata_of
from gguf_conformance.generators.plan import plan


def loss_is_named(architecture, metadata, shapes, name):
    rest = {each: value for each, value in metadata.items() if each != name}
    sides = [Side(Shape(architecture, StoredSource(each, shapes)), each) for each in (metadata, rest)]
    return any(
        isinstance(change, Change) and change.name == name and change.kind in (Kind.HPARAM, Kind.VOCABULARY)
        for change in differences(*sides)
    )


def uncovered(name, wanted):
    """Those of the keys whose loss no case of the architecture would show."""
    architecture, wanted = architectures()[name], set(wanted)
    for case in cases_of(name).values():
        planned = plan(architecture, case.variant)
        metadata, shapes = metadata_of(case, planned), {slot.name: slot.shape for slot in planned.slots}
        stored = {key: full for key in wanted if (full := planned.shape.full_name(architecture.keys[key])) in metadata}
        wanted -= {key for key, full in stored.items() if loss_is_named(architecture, metadata, shapes, full)}
        if not wanted:
            break
    return wanted
