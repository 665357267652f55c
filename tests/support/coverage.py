"""Which keys a saver could lose unnoticed."""

from gguf_conformance.architectures.registry import architectures
from gguf_conformance.architectures.view import ModelView, StoredProvider
from gguf_conformance.compare.metadata import Change, Kind, Side, differences
from gguf_conformance.generators.models import metadata_of
from gguf_conformance.generators.plan import plan
from gguf_conformance.generators.recipes import recipes_of


def loss_is_named(architecture, metadata, shapes, name):
    rest = {each: value for each, value in metadata.items() if each != name}
    sides = [Side(ModelView(architecture, StoredProvider(each, shapes)), each) for each in (metadata, rest)]
    return any(
        isinstance(change, Change) and change.name == name and change.kind in (Kind.HPARAM, Kind.VOCABULARY)
        for change in differences(*sides)
    )


def uncovered(name, wanted):
    """Those of the keys whose loss no case of the architecture would show."""
    architecture, wanted = architectures()[name], set(wanted)
    for recipe in recipes_of(name).values():
        planned = plan(architecture, recipe.variant)
        metadata, shapes = metadata_of(recipe, planned), {slot.name: slot.shape for slot in planned.slots}
        stored = {key: full for key in wanted if (full := planned.view.full_name(architecture.keys[key])) in metadata}
        wanted -= {key for key, full in stored.items() if loss_is_named(architecture, metadata, shapes, full)}
        if not wanted:
            break
    return wanted
