"""The `decode` suite sees silent defects in real llama.cpp's caches and batches, and raises no false alarms."""

import pytest

from gguf_conformance import run
from gguf_conformance.generators.models import write_model
from gguf_conformance.generators.recipes import find_recipe
from gguf_conformance.reports import Severity, State
from gguf_conformance.reports.text import render
from tests.support.findings import subjects
from tests.support.sabotage import Saboteur


@pytest.fixture(scope="module")
def saboteur(llama, tmp_path_factory):
    return Saboteur("decode", tmp_path_factory.mktemp("saboteur"))


def decode(llama, *cases, **options):
    names = sorted({case.partition("/")[0] for case in cases})
    globs = [f"decode/{case}" for case in cases]
    return run(target=llama, suites="decode", architectures=names, cases=globs, jobs=1, **options)


def new_subjects(report):
    findings = [each for result in report.results for each in result.findings if each.state is State.NEW]
    return {rule: set(names) for rule, names in subjects(findings).items()}


SHIFTS = {"shift-back", "shift-twice", "shift-one-of-two", "shift-one-of-two-unified", "shift-by-default"}
STATES = {"whole-state", "whole-state-unified", "sequence-state", "sequence-state-unified", "fragmented-state"}


@pytest.mark.parametrize(
    ("defect", "case", "named", "words"),
    [
        ("state-restore", "llama/plain/state", STATES | {"state-by-default"}, "first at token 13"),
        ("state-restore", "gemma3/plain/window", {"small-window-state"}, "wrapped around"),
        ("shift-base", "llama/plain/shift", SHIFTS | {"shift-scaled", "discard", "copy-after-shift"}, "shifted back"),
        ("mask-leaks", "llama/plain/sequences", {"together-unified", "interleaved-unified", "in-turns"}, "unified"),
        ("mask-leaks", "qwen35/mtp/draft", {"interleaved-unified"}, "drafting"),
        ("copy-loses-first", "llama/plain/copy", {"copy", "copy-unified"}, "its copy"),
        (
            "flash-softcap",
            "gemma2/plain/settings",
            {"defaults", "flash-attention", "defaults-two-sequences"},
            "flash attention",
        ),
    ],
)
def test_a_silent_defect_fails_the_checks_that_it_concerns(llama, saboteur, monkeypatch, defect, case, named, words):
    sound = decode(llama, case)
    assert sound.exit_code == 0, render(sound)
    saboteur.plant(defect, monkeypatch)
    report = decode(llama, case, case.partition("/")[0] + "/plain/batch")
    assert (report.exit_code, new_subjects(report)) == (1, {"decode.outputs": named})
    assert [result.id for result in report.results if result.status == "fail"] == [f"decode/{case}"]
    assert words in render(report)


def test_the_magnitude_is_all_that_is_wrong_with_a_shift_under_yarn(llama, saboteur, monkeypatch):
    cases = ("llama/yarn/shift", "llama/all-keys/shift", "gemma3/yarn/shift")
    for result in decode(llama, *cases, baseline="none").results:
        assert subjects(result) == {"decode.outputs": ["yarn-there-and-back", "yarn-shift-back"]}
    saboteur.plant("shift-without-magnitude", monkeypatch)
    assert [result.status for result in decode(llama, *cases, baseline="none").results] == ["pass"] * 3


def test_a_crash_hides_no_other_check(llama):
    [result] = decode(llama, "plm/plain/shift", baseline="none").results
    assert subjects(result) == {"decode.run": ["shift-by-default"], "decode.outputs": ["save-after-shift"]}


def test_what_a_model_declines_is_unsupported_and_known(llama):
    report = decode(llama, "mamba/plain/rollback", "qwen2vl/plain/shift", "qwen35/plain/rollback")
    assert report.exit_code == 0
    assert [(result.status, result.reason) for result in report.results] == [
        ("unsupported", "llama_memory_seq_rm refuses part of a sequence"),
        ("unsupported", "llama_memory_can_shift says no"),
        ("pass", None),
    ]


def test_a_model_with_learned_positions_is_only_shifted_there_and_back(llama):
    [result] = decode(llama, "gpt2/plain/shift", baseline="none").results
    not_run = set(subjects(result, Severity.INFO)["runtime.not-run"])
    assert result.status == "pass"
    assert not_run > SHIFTS
    assert "there-and-back" not in not_run


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["llama/q4_0", "olmoe/q8_0", "hy_v4/plain", "bert/q8_0"])
def test_a_users_own_file_raises_no_false_alarm(llama, tmp_path, recipe):
    write_model(find_recipe(recipe), tmp_path / "own.gguf")
    report = run(target=llama, suites="decode", models=[tmp_path / "own.gguf"], jobs=1)
    assert report.exit_code == 0, render(report)
    assert sum(result.status == "pass" for result in report.results) >= 3


@pytest.mark.slow
def test_a_defect_shows_in_a_users_own_file(llama, saboteur, monkeypatch, tmp_path):
    write_model(find_recipe("llama/q4_0"), tmp_path / "own.gguf")
    saboteur.plant("state-restore", monkeypatch)
    report = run(target=llama, suites="decode", models=[tmp_path / "own.gguf"], cases=["*/state"], jobs=1)
    assert new_subjects(report)["decode.outputs"] >= STATES


@pytest.mark.slow
def test_a_real_quantized_model_raises_no_false_alarm(llama, smollm2):
    report = run(target=llama, suites="decode", models=[smollm2], cases=["*/settings"], baseline="none")
    assert [result.status for result in report.results] == ["pass"], render(report)
