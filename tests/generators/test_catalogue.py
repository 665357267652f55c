"""What holds for the tiny models of every architecture, with no llama.cpp."""

from gguf_conformance import check
from gguf_conformance.architectures import Use, keys
from gguf_conformance.architectures.registry import architectures
from gguf_conformance.architectures.shape import Shape, StoredSource
from gguf_conformance.compare.metadata import Change, Kind, Side, differences
from gguf_conformance.generators.cases import cases_of
from gguf_conformance.generators.models import metadata_of, write_model
from gguf_conformance.generators.plan import plan
from tests.support.catalogue import every_architecture
from tests.support.findings import subjects, warnings

# These mean the same in every architecture, so it is enough that some case has them.
SHARED = {key.name for key in (*keys.TOKENIZER, *keys.PRECISION, keys.ROPE_SCALE_LINEAR, keys.NEXTN_PREDICT_LAYERS)}


@every_architecture
def test_every_case_passes_check(name, tmp_path):
    for case in cases_of(name).values():
        write_model(case, tmp_path / "model.gguf")
        [result] = check(tmp_path / "model.gguf").results
        assert (result.status, subjects(result), result.blocked) == ("pass", {}, None), case.id
        assert set(warnings(result)) <= ({"tensors.mtp-absent"} if case.variant.part == "trunk" else set()), case.id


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


@every_architecture
def test_losing_any_hparam_fails_some_case(name):
    variable = {key.name for key in architectures()[name].keys.values() if key.use is not Use.PINNED and not key.inert}
    assert uncovered(name, variable - SHARED) == set()


def test_losing_any_shared_key_fails_some_case():
    assert uncovered("qwen35", uncovered("llama", SHARED)) == set()
