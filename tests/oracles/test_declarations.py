"""Hold each declaration against llama.cpp's loader."""

import re
from functools import cache

import pytest

from gguf_conformance import check
from gguf_conformance.architectures import KeyFault, ModelView, Need, Use, keys
from gguf_conformance.architectures.inventory import slots
from gguf_conformance.architectures.key import Form
from gguf_conformance.architectures.registry import architectures
from gguf_conformance.architectures.view import StoredProvider
from gguf_conformance.container import Value, ValueType, open_model
from gguf_conformance.generators.models import main_model_of
from gguf_conformance.generators.plan import start
from gguf_conformance.generators.recipes import Recipe, recipes_of
from gguf_conformance.rules.judgement import Judgement
from gguf_conformance.rules.rule import rules_of
from gguf_conformance.suites import load
from gguf_conformance.suites.observe import observe, steps_for
from gguf_conformance.suites.probes import numbered_probes
from gguf_conformance.suites.trial import Trial, model_runs
from gguf_conformance.targets.discovery import installed_package
from gguf_conformance.targets.driver import LoadOptions
from gguf_conformance.targets.target import Session
from gguf_conformance.targets.worker import Failure
from tests.support.catalogue import sampled_architectures
from tests.support.drafts import Draft, text, view_under
from tests.support.findings import subjects


def refusal(oracle, path):
    outcome = oracle.ask("load", str(path), LoadOptions(mtp=True), timeout=60)
    return outcome if isinstance(outcome, Failure) else None


def in_both_sizes(recipe):
    return [Recipe(recipe.architecture, recipe.variant.but(wide=wide)) for wide in (False, True)]


def slot_mismatches(architecture, metadata, wanted):
    """How our slots differ from the loader's tensors, for a file that had every one of those."""
    ours = {slot.name: slot for slot in slots(ModelView(architecture, StoredProvider(metadata, wanted)))}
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
    cases = recipes_of(name)
    compared = [cases[variant] for variant in ("plain", "minimal", "all-keys", "mtp", "moe") if variant in cases]
    for recipe in (sized for each in compared for sized in in_both_sizes(each)):
        draft = Draft.of(recipe)
        wanted = oracle.ask("wanted_tensors", str(Draft(draft.metadata, {}).write(tmp_path / "keys")), timeout=60)
        if not isinstance(wanted, Failure):
            assert slot_mismatches(recipe.architecture, draft.metadata, wanted) == [], (recipe.id, recipe.variant.wide)
        # That call fails on some architectures, so the real file with every slot filled must load too.
        filled = Recipe(recipe.architecture, recipe.variant.but(tensors=Need.RARE))
        assert refusal(oracle, Draft.of(filled).write(tmp_path / "model")) is None, (recipe.id, recipe.variant.wide)


def doubled_values(view, key):
    """Twice the key's value, or its sample in place of 0. A per-layer key is also doubled in every other block."""
    stored = view.stored(key)
    data = stored.data if stored else view[key]
    items = data if isinstance(data, tuple) else (data,)
    if not any(items):
        if (sample := key.sample_for(view)) is not None:
            yield key.encode(sample)
    elif max(items) < 2**31:
        yield key.encode(tuple(2 * item for item in items) if isinstance(data, tuple) else 2 * data)
        if key.form in (Form.REPEATED, Form.PADDED) and not isinstance(key.length, int):
            items = data if isinstance(data, tuple) else items * key.item_count(view)
            yield key.encode(tuple(item * (1 + index % 2) for index, item in enumerate(items)))


def numeric_hparams(view):
    """The u32 keys that the loader reads, but for expert counts of 0: it aborts if one is set without the others."""
    counts = {key.name for key in (*keys.EXPERTS, keys.EXPERT_GROUP_COUNT, keys.EXPERT_GROUP_USED_COUNT)}
    for key in view.architecture.keys.values():
        is_number = key.prefixed and key.type is ValueType.U32 and key.item_type is not ValueType.BOOL
        if is_number and view.reads(key) and (key.name not in counts or view.stored(key)):
            yield key


def cases_with_new_numbers(name):
    """`plain`, and each own variant that writes a u32 hparam which no case before it did."""
    architecture, cases, seen = architectures()[name], recipes_of(name), set()
    for recipe in (cases["plain"], *(cases[each.name] for each in architecture.variants if each.name in cases)):
        view = start(architecture, recipe.variant)
        written = set(filter(view.stored, numeric_hparams(view)))
        if not written <= seen:
            seen |= written
            yield recipe, view


@sampled_architectures
def test_slots_follow_each_hparam_on_its_own(name, oracle, tmp_path):
    """The samples leave some dimensions equal, which would hide a declaration that takes one for the other."""

    def ask(metadata):
        return oracle.ask("wanted_tensors", str(Draft(metadata, {}).write(tmp_path / "keys")), timeout=60)

    found = {}
    for recipe, view in cases_with_new_numbers(name):
        original = Draft.of(recipe).metadata
        if isinstance(ask(original), Failure):
            continue
        for key in numeric_hparams(view):
            for value in doubled_values(view, key):
                metadata, label = {**original, view.full_name(key): value}, f"{recipe.id}, {key.name} = {value.data}"
                if isinstance(wanted := ask(metadata), Failure):
                    continue
                try:
                    found[label] = slot_mismatches(recipe.architecture, metadata, wanted)
                except KeyFault as fault:
                    found[label] = [f"the loader accepts what we refuse: {fault}"]
    if not found:
        pytest.skip("the loader cannot list this architecture's tensors from its keys alone")
    assert {label: mismatches for label, mismatches in found.items() if mismatches} == {}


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
    for recipe in recipes_of(name).values():
        if recipe.variant.tensor_type != "F32":
            continue
        draft = Draft.of(recipe)
        view = view_under(recipe.architecture, draft)
        read = {view.full_name(key) for key in recipe.architecture.keys.values() if view.reads(key)}
        unread = ({f"{name}.{key}" for key in scoped} | unscoped) - read
        for poison in (Value(ValueType.I8, 1), Value.array(ValueType.I16, [1])):
            poisoned = draft.keys(dict.fromkeys(sorted(unread), poison))
            assert refusal(oracle, poisoned.write(tmp_path / "model")) is None, recipe.id


def runs_cleanly(recipe, oracle, tmp_path):
    try:
        model = open_model(Draft.of(recipe).write(tmp_path / "model"))
    except KeyFault:
        return False
    view, options = view_under(recipe.architecture, Draft.of(recipe)), LoadOptions(mtp=True)
    main_model = main_model_of(recipe, view)
    steps = steps_for(
        view,
        numbered_probes(view.vocab, 0),
        options.mtp,
        main_model and Draft.of(main_model).write(tmp_path / "main_model"),
        None,
    )
    seen = observe(Session(oracle, model.path, options, 60), steps.calls)
    return not isinstance(seen.loaded, Failure) and not subjects(
        Judgement().run((*rules_of(load), model_runs), Trial(model, view, options, steps, seen, oracle, 60))
    )


@sampled_architectures
def test_a_pinned_key_really_cannot_leave_its_default(name, oracle, tmp_path):
    architecture, plain = architectures()[name], recipes_of(name)["plain"].variant
    pinned = {key.name: key for key in architecture.keys.values() if key.use is Use.PINNED}
    # Key and value lengths move together, or their difference alone would be the obstacle.
    pairs = [(keys.KEY_LENGTH.name, keys.VALUE_LENGTH.name), (keys.KEY_LENGTH_SWA.name, keys.VALUE_LENGTH_SWA.name)]
    groups = {next((pair for pair in pairs if each in pair and set(pair) <= set(pinned)), (each,)) for each in pinned}
    needless = [
        group
        for group in sorted(groups)
        if runs_cleanly(Recipe(architecture, plain.but({pinned[n]: pinned[n].sample for n in group})), oracle, tmp_path)
    ]
    assert needless == []


@pytest.mark.parametrize(
    ("recipe", "sections", "loads"),
    [
        ("dflash/plain", (8, 0, 0, 0), True),
        ("dflash/plain", None, False),
        ("glm4/plain", (8, 0, 0, 0), False),
        ("glm4/plain", (4, 4, 0, 0), True),
        ("paddleocr/plain", None, True),
        ("sensenova_u1/plain", None, True),
        ("ernie4_5/plain", (4, 4, 0, 0), False),
    ],
)
def test_a_section_order_needs_mrope(recipe, sections, loads, oracle, tmp_path):
    name = recipe.partition("/")[0]
    changes = {
        f"{name}.rope.section_order": text("zyxt"),
        f"{name}.rope.dimension_sections": sections and Value.array(ValueType.I32, sections),
    }
    path = Draft.of(recipe).keys(changes).write(tmp_path / "model")
    # PaddleOCR loads without sections, and cannot run.
    refused = subjects(check(path)).keys() - {"keys.breaks-graph"}
    assert (refusal(oracle, path) is None, not refused) == (loads, loads)


@pytest.mark.parametrize(("recipe", "loads"), [("exaone-moe/plain", True), ("exaone-moe/mtp", False)])
def test_exaone_moe_takes_rope_frequencies_only_without_mtp(recipe, loads, oracle, tmp_path):
    draft, table = Draft.of(recipe), Draft.of("exaone-moe/all-tensors").tensors["rope_freqs.weight"]
    path = Draft(draft.metadata, {**draft.tensors, table.name: table}).write(tmp_path / "model")
    assert (refusal(oracle, path) is None, check(path).exit_code == 0) == (loads, loads)
