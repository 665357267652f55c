"""Hold each declaration against llama.cpp's loader."""

import re
from functools import cache

from gguf_conformance.architectures import KeyFault, Need, Shape, Use, keys
from gguf_conformance.architectures.inventory import slots
from gguf_conformance.architectures.registry import architectures
from gguf_conformance.architectures.shape import StoredSource
from gguf_conformance.container import Value, ValueType, open_model
from gguf_conformance.generators.cases import Case, cases_of
from gguf_conformance.generators.models import companion_of
from gguf_conformance.suites.load import judge_load
from gguf_conformance.suites.modes import Mode
from gguf_conformance.suites.observe import observe, steps_for
from gguf_conformance.suites.trial import Trial
from gguf_conformance.targets.discovery import installed_package
from gguf_conformance.targets.driver import LoadOptions
from gguf_conformance.targets.target import Session
from gguf_conformance.targets.worker import Failure
from tests.support.catalogue import sampled_architectures
from tests.support.drafts import Draft, shape_under
from tests.support.findings import subjects


def refusal(oracle, path):
    outcome = oracle.call("load", str(path), LoadOptions(mtp=True), timeout=60)
    return outcome if isinstance(outcome, Failure) else None


def in_both_sizes(case):
    return [Case(case.architecture, case.variant.but(wide=wide)) for wide in (False, True)]


def slot_mismatches(architecture, metadata, wanted):
    """How our slots differ from the loader's tensors, for a file that had every one of those."""
    ours = {slot.name: slot for slot in slots(Shape(architecture, StoredSource(metadata, wanted)))}
    found = [f"{name} {shape}: no slot" for name, shape in wanted.items() if name not in ours]
    for name, slot in ours.items():
        if name in wanted and not slot.fits(wanted[name]):
            found.append(f"{name}: {slot.shape}, not {wanted[name]}")
        # The loader looks for the head's scales in a real file only, and passes over tensors of no size.
        elif name not in wanted and slot.loaded and all(slot.shape) and not re.fullmatch(r"output\.\w*scale", name):
            found.append(f"{name}: the loader does not ask for it")
    return found


@sampled_architectures
def test_slots_match_what_the_loader_asks_for_in_both_sizes(name, oracle, tmp_path):
    cases = cases_of(name)
    compared = [cases[variant] for variant in ("plain", "minimal", "all-keys", "mtp", "moe") if variant in cases]
    for case in (sized for each in compared for sized in in_both_sizes(each)):
        draft = Draft.of(case)
        wanted = oracle.call("wanted_tensors", str(Draft(draft.metadata, {}).write(tmp_path / "keys")), timeout=60)
        if not isinstance(wanted, Failure):
            assert slot_mismatches(case.architecture, draft.metadata, wanted) == [], (case.id, case.variant.wide)
        # That call fails on some architectures, so the real file with every slot filled must load too.
        filled = Case(case.architecture, case.variant.but(tensors=Need.RARE))
        assert refusal(oracle, Draft.of(filled).write(tmp_path / "model")) is None, (case.id, case.variant.wide)


@cache
def key_names_in_the_library():
    """Every hparam name that the library holds a string for, without its architecture."""
    library = next((installed_package()[0] / "llama_cpp" / "lib").glob("*llama.*")).read_bytes()
    scoped = {match.decode() for match in re.findall(rb"%s\.([a-z][a-z0-9_.]+)\0", library)}
    unscoped = re.findall(rb"((?:xielu|prism\.hadamard|tokenizer\.ggml)\.[a-z0-9_.]+)\0", library)
    assert len(scoped) > 200
    return scoped, {match.decode() for match in unscoped}


@sampled_architectures
def test_the_loader_reads_no_key_that_is_not_declared(name, oracle, tmp_path):
    """The loader refuses a key of the wrong type only if it reads it."""
    scoped, unscoped = key_names_in_the_library()
    for case in cases_of(name).values():
        if case.variant.tensor_type != "F32":
            continue
        draft = Draft.of(case)
        shape = shape_under(case.architecture, draft)
        read = {shape.full_name(key) for key in case.architecture.keys.values() if shape.reads(key)}
        unread = ({f"{name}.{key}" for key in scoped} | unscoped) - read
        for poison in (Value(ValueType.I8, 1), Value.array(ValueType.I16, [1])):
            poisoned = draft.keys(dict.fromkeys(sorted(unread), poison))
            assert refusal(oracle, poisoned.write(tmp_path / "model")) is None, case.id


def runs_cleanly(case, oracle, tmp_path):
    try:
        model = open_model(Draft.of(case).write(tmp_path / "model"))
    except KeyFault:
        return False
    shape, mode = shape_under(case.architecture, Draft.of(case)), Mode(mtp=True)
    companion = companion_of(case, shape)
    steps = steps_for(shape, mode, companion and Draft.of(companion).write(tmp_path / "companion"), None)
    seen = observe(Session(oracle, model.path, mode.options(1), 60), steps.calls)
    return not isinstance(seen.loaded, Failure) and not subjects(judge_load(Trial(model, shape, mode, steps, seen)))


@sampled_architectures
def test_a_pinned_key_really_cannot_leave_its_default(name, oracle, tmp_path):
    architecture, plain = architectures()[name], cases_of(name)["plain"].variant
    pinned = {key.name: key for key in architecture.keys.values() if key.use is Use.PINNED}
    # Key and value lengths move together, or their difference alone would be the obstacle.
    pairs = [(keys.KEY_LENGTH.name, keys.VALUE_LENGTH.name), (keys.KEY_LENGTH_SWA.name, keys.VALUE_LENGTH_SWA.name)]
    groups = {next((pair for pair in pairs if each in pair and set(pair) <= set(pinned)), (each,)) for each in pinned}
    needless = [
        group
        for group in sorted(groups)
        if runs_cleanly(Case(architecture, plain.but({pinned[n]: pinned[n].sample for n in group})), oracle, tmp_path)
    ]
    assert needless == []
