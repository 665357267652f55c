"""Quantizations of one model are held against each other, and other models are not."""

import pickle

import pytest

from gguf_conformance import check, generate
from gguf_conformance.checking.ladder.rung import rung_of
from gguf_conformance.container import Value, ValueType, open_model
from gguf_conformance.generators.drafts import ones
from gguf_conformance.generators.faults.ladders import stored_as
from tests.container.test_hub import hub  # noqa: F401
from tests.support.drafts import Draft, f32, text, u32

BASE, TEMPLATE, NAME = "llama.rope.freq_base", "tokenizer.chat_template", "general.name"
OTHER_BASE = {BASE: f32(123_456.0)}


@pytest.fixture(scope="module")
def types():
    model = Draft.of("llama/plain")
    return {"F32": model, "F16": stored_as(model, "F16"), "BF16": stored_as(model, "BF16")}


def written(folder, models):
    for name, model in models.items():
        (folder / name).parent.mkdir(exist_ok=True)
        model.write(folder / name)
    return folder


def ladder(types, odd=None, changes=None):
    return {f"Tiny-{name}.gguf": model.keys(changes) if name == odd else model for name, model in types.items()}


def named(report):
    """The ladder's findings, as file, rule and subjects."""
    return [
        (result.id.rpartition("/")[2], finding.rule, [item.subject for item in finding.items])
        for result in report.results
        for finding in result.findings
        if finding.rule.startswith("ladder.")
    ]


@pytest.mark.parametrize(
    ("odd", "changes", "rule"),
    [
        ("F16", OTHER_BASE, "hparam"),
        ("F32", OTHER_BASE, "hparam"),
        ("F16", {BASE: None}, "hparam"),
        ("F16", {"llama.context_length": u32(64)}, "hparam"),
        ("BF16", {"tokenizer.ggml.add_bos_token": Value(ValueType.BOOL, True)}, "vocabulary"),
        ("BF16", {TEMPLATE: None}, "template"),
        ("BF16", {f"{TEMPLATE}.tool_use": text("{{ messages }}")}, "template"),
    ],
)
def test_the_odd_one_out_is_named(types, tmp_path, odd, changes, rule):
    report = check(written(tmp_path, ladder(types, odd, changes)), depth="header")
    assert named(report) == [(f"Tiny-{odd}.gguf", f"ladder.{rule}", list(changes))]
    assert {result.ladder for result in report.results} == {str(tmp_path / "Tiny-F32.gguf")}


def test_a_finding_has_both_values_and_fails_a_strict_check(types, tmp_path):
    report = check(written(tmp_path, ladder(types, "F16", OTHER_BASE)), strict=True)
    [finding] = [finding for result in report.results for finding in result.findings]
    assert (finding.items[0].expected, finding.items[0].actual) == (types["F32"].metadata[BASE].data, 123_456)
    assert ("Tiny-F32.gguf and 1 more" in finding.message, report.exit_code) == (True, 1)


def test_a_finding_says_where_a_long_template_differs(types, tmp_path):
    usual = types["F32"].metadata[TEMPLATE].data
    report = check(written(tmp_path, ladder(types, "F16", {TEMPLATE: text(usual + "{# new #}")})), depth="header")
    [finding] = [finding for result in report.results for finding in result.findings]
    assert finding.items[0].detail == f"from character {len(usual)}: '' to '{{# new #}}'"


def test_lost_rope_factors_are_an_hparam(types, tmp_path):
    models = {name: model.with_tensor(ones("rope_freqs.weight", (4,))) for name, model in ladder(types).items()}
    models["Tiny-F16.gguf"] = types["F16"].without("rope_freqs.weight")
    report = check(written(tmp_path, models), depth="header")
    assert named(report) == [("Tiny-F16.gguf", "ladder.hparam", ["rope_freqs.weight"])]


def test_a_default_that_is_written_out_is_no_difference(types, tmp_path):
    unstated = {name: model.keys({BASE: None}) for name, model in types.items()}
    report = check(written(tmp_path, ladder(unstated, "F16", {BASE: f32(10_000.0)})), depth="header")
    assert (named(report), all(result.ladder for result in report.results)) == ([], True)


@pytest.mark.parametrize("value", [f32(-1.0), text("high")])
def test_a_key_that_is_faulty_in_itself_is_one_finding(types, tmp_path, value):
    report = check(written(tmp_path, ladder(types, "F16", {BASE: value})), depth="header")
    assert (named(report), report.exit_code) == ([], 1)


@pytest.mark.parametrize("scope", [{"kind": "vocab"}, {"profile": "spec"}])
def test_a_narrower_check_compares_nothing(types, tmp_path, scope):
    assert named(check(written(tmp_path, ladder(types, "F16", OTHER_BASE)), depth="header", **scope)) == []


def test_the_source_overrules_the_majority(types, tmp_path):
    source = types["F32"].keys(OTHER_BASE).write(tmp_path / "parent.gguf")
    report = check(written(tmp_path / "quants", ladder(types, "F16", OTHER_BASE)), source=source, depth="header")
    rules = [[finding.rule for finding in result.findings] for result in report.results]
    assert rules == [["source.hparam"], [], ["source.hparam"]]


@pytest.mark.parametrize(
    ("precise", "other", "changes", "depth", "is_ladder"),
    [
        ("Tiny.gguf", "tiny.i1-F16.gguf", {}, "header", True),
        ("Tiny-F32.gguf", "F16/Tiny-UD-F16.gguf", {}, "header", True),
        ("f32.gguf", "f16.gguf", {}, "header", True),
        ("parent.gguf", "child.gguf", {}, "header", True),
        ("Tiny-F32.gguf", "Tiny-F16.gguf", {NAME: None}, "header", True),
        ("Tiny-F32.gguf", "Tiny-F16.gguf", {NAME: text("Converted again")}, "data", True),
        ("Tiny-F32.gguf", "Renamed-F16.gguf", {}, "data", True),
        ("Tiny-F32.gguf", "Tiny-Chat-F16.gguf", {}, "header", False),
        # A merged LoRA keeps its base's norms.
        ("Tiny-F32.gguf", "Tiny-Chat-F16.gguf", {NAME: text("Tiny Chat")}, "data", False),
        ("ggml-model-f32.gguf", "ggml-model-f16.gguf", {NAME: text("Tiny Chat")}, "data", False),
        ("model-F32.gguf", "chat/model-F16.gguf", {}, "data", False),
    ],
)
def test_what_makes_two_files_one_model(types, tmp_path, precise, other, changes, depth, is_ladder):
    report = check(
        written(tmp_path, {precise: types["F32"], other: types["F16"].keys(OTHER_BASE | changes)}), depth=depth
    )
    assert named(report) == [(other.rpartition("/")[2], "ladder.hparam", [BASE])] * is_ladder


def test_other_weights_are_another_model_whatever_the_names(types, tmp_path):
    tuned = stored_as(Draft.of("llama/plain", seed=1), "F16").keys(OTHER_BASE)
    report = check(written(tmp_path, ladder(types) | {"Tiny-F16.gguf": tuned}))
    assert (named(report), [bool(result.ladder) for result in report.results]) == ([], [True, False, True])


def test_a_remote_folder(types, hub):  # noqa: F811
    hub.files |= {name: model.encode() for name, model in ladder(types, "F16", OTHER_BASE).items()}
    report = check("hf://org/repo", depth="header")
    assert named(report) == [("Tiny-F16.gguf", "ladder.hparam", [BASE])]


def test_what_is_kept_does_not_grow_with_the_vocabulary(types, tmp_path):
    tokens = Value.array(ValueType.STRING, (f"token {number}" for number in range(20_000)))
    model = open_model(types["F32"].keys({"tokenizer.ggml.tokens": tokens}).write(tmp_path / "model.gguf"))
    assert len(pickle.dumps(rung_of(model, reads_data=True))) < 10_000


@pytest.mark.slow
@pytest.mark.parametrize("depth", ["header", "data"])
def test_tiny_models_and_the_fault_corpus_are_no_ladders(tmp_path, depth):
    generate(tmp_path / "models", architectures=["llama", "bert", "qwen35"])
    generate(tmp_path / "faults", kind="faults")
    ladders = {result.ladder for result in check(tmp_path, depth=depth).results if result.ladder}
    assert ladders == set(map(str, (tmp_path / "faults").rglob("ladder*/model-F32.gguf")))
