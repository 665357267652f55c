"""Runs that find nothing new, and still must not pass."""

import json

import pytest

from gguf_conformance import ConformanceError, report, run
from gguf_conformance.generators.tokenizing.catalogue import tiny_vocabularies
from gguf_conformance.reporting.gaps import gaps_in
from gguf_conformance.reports import Finding, Result, SelectionInfo, Severity, State, Status
from tests.support.crashes import crashing
from tests.support.drafts import Draft, text
from tests.support.findings import subjects
from tests.support.savers import faulty
from tests.support.stored import stored

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return [Draft.of(f"{name}/minimal").write(folder / f"{name}.gguf") for name in ("gpt2", "qwen2")]


@pytest.mark.parametrize(
    ("step", "rule", "subject"),
    [
        ("load", "load.failed", "load"),
        ("tokenize", "load.run", "token ids"),
        ("evaluate", "load.run", "logits"),
        ("save", "resave.save", "save"),
        ("reload", "resave.reload", "reload"),
        ("unload", "load.run", "unload"),
        ("unload after saving", "resave.save", "save"),
    ],
)
def test_a_target_that_crashes_on_every_model_never_passes(llama, models, tmp_path, step, rule, subject):
    # One case that fails after its files were compared is a defect like any other.
    paths = models if step == "reload" else models[:1]
    made = run(target=crashing(llama, step), suites="resave", models=paths, write_baseline=tmp_path / "known.toml")
    assert (made.exit_code, subjects(made)) == (2, {rule: [subject] * len(paths)})
    assert made.notes[0].startswith("suite resave proves nothing")


def test_nor_does_it_against_a_base_that_crashed_too(crashing_commands, models, tmp_path):
    options = {"target": crashing_commands, "suites": "resave", "models": models}
    base = run(**options, baseline="none")
    gated = run(**options, against=stored(base, tmp_path / "base.json"))
    assert (base.exit_code, gated.exit_code, {result.status for result in gated.results}) == (1, 2, {"known"})
    again = report(stored(gated, tmp_path / "gated.json"))
    assert (again.exit_code, again.notes) == (2, gated.notes)


def test_a_suite_that_the_target_declines_is_not_void_for_the_models_that_do_not_load():
    stop = Finding(rule="load.failed", severity=Severity.ERROR, state=State.KNOWN, message="")
    unloadable = [Result(id=f"{suite}/a/plain", status=Status.KNOWN, findings=(stop,)) for suite in ("load", "adapter")]
    loadable = [Result(id="load/b/plain", status=Status.PASS), Result(id="adapter/b/plain", status=Status.UNSUPPORTED)]
    assert [len(gaps_in(each, SelectionInfo(digest=""))) for each in (unloadable + loadable, unloadable)] == [0, 2]


def test_a_vocabulary_that_cannot_be_freed_fails(llama):
    made = run(target=crashing(llama, "unload"), suites="tokenize", cases="tokenize/llama/spm")
    assert (made.exit_code, subjects(made)) == (1, {"tokenize.failed": ["free the vocabulary"]})


@pytest.fixture
def crashing_commands(tmp_path):
    crash = json.dumps(["sh", "-c", "kill -SEGV $$", "{model}", "{out}", "{type}"])
    resave = crash.replace(', "{type}"', "")
    (tmp_path / "target.toml").write_text(
        f'[commands]\nload = ["true", "{{model}}"]\nresave = {resave}\nquantize = {crash}'
    )
    return str(tmp_path / "target.toml")


def test_a_baseline_of_crashes_excuses_only_cases_that_were_picked(crashing_commands, models, tmp_path):
    options = {"target": crashing_commands, "suites": ["load", "resave", "quantize"], "models": models}
    written = run(**options, write_baseline=tmp_path / "known.toml")
    assert (written.exit_code, [note.split()[1] for note in written.notes]) == (2, ["resave", "quantize"])
    assert run(**options, baseline=tmp_path / "known.toml", cases="resave/gpt2/*").exit_code == 0


def test_shards_of_crashes_do_not_pass_together(crashing_commands, models, tmp_path):
    options = {"target": crashing_commands, "suites": ["load", "resave"], "models": models}
    base = stored(run(**options), tmp_path / "base.json")
    parts = [stored(run(**options, against=base, shard=f"{k}/2"), tmp_path / f"{k}.json") for k in (1, 2)]
    assert (report(parts).exit_code, report(parts).notes[0].split()[:2]) == (2, ["suite", "resave"])


def test_a_shard_in_which_every_case_crashes_does_not_pass(crashing_commands, tmp_path):
    options = {"target": crashing_commands, "suites": "resave", "architectures": "gpt2"}
    made = run(**options, against=stored(run(**options), tmp_path / "base.json"), shard="1/2")
    assert (made.exit_code, made.notes[0].split()[:3]) == (2, ["shard", "1/2", "proves"])


def test_a_known_crash_beside_a_sound_case_passes(models, tmp_path):
    options = {"target": faulty("crash", only="gpt2"), "suites": "resave", "models": models}
    made = run(**options, write_baseline=tmp_path / "known.toml")
    assert (made.exit_code, [result.status for result in made.results]) == (0, ["known", "pass"])


@pytest.mark.parametrize(("suite", "architecture"), [("resave", "eurobert"), ("quantize", "wavtokenizer-dec")])
def test_known_defects_that_stop_a_reload_are_found_by_comparing(llama, suite, architecture):
    made = run(target=llama, suites=suite, architectures=architecture, quick=suite == "resave")
    assert (made.exit_code, [list(subjects(each))[-1] for each in made.results]) == (0, [f"{suite}.reload"])


@pytest.fixture
def novel(tmp_path):
    return Draft.of("llama/minimal").keys({"general.architecture": text("novel")}).write(tmp_path / "novel.gguf")


def test_a_model_of_an_unknown_architecture_is_named_beside_a_known_one(llama, models, novel, tmp_path):
    made = run(target=llama, models=[models[0], novel])
    note = "the model novel.gguf (novel) was not judged: the target does not know the architecture"
    assert (made.exit_code, made.notes) == (2, (note,))
    again = report(stored(made, tmp_path / "run.json"))
    assert (again.exit_code, again.notes) == (2, (note,))


def test_a_failure_wins_over_a_model_that_was_not_judged(models, novel):
    target = faulty("drop-tensor", "output_norm.bias", architectures={"gpt2": True})
    assert run(target=target, suites="resave", models=[models[0], novel]).exit_code == 1


def test_the_gap_outlasts_shards_and_merges_with_other_runs(models, novel, tmp_path):
    options = {"target": "reference", "models": [models[0], novel]}
    parts = [stored(run(**options, shard=f"{k}/2"), tmp_path / f"{k}.json") for k in (1, 2)]
    other = stored(run(target="reference", models=models[1]), tmp_path / "other.json")
    merged = report([other, *parts])
    assert (report(other).exit_code, merged.exit_code, merged.selection) == (0, 2, None)
    assert report(stored(merged, tmp_path / "merged.json")).exit_code == 2


def test_one_suite_that_judges_a_model_is_enough(llama, models, tmp_path):
    [spm] = [each for each in tiny_vocabularies() if (each.architecture, each.name, each.mode) == ("llama", "spm", "")]
    unsaved = Draft.of("bitnet/minimal").write(tmp_path / "bitnet.gguf")
    paths = [models[0], spm.write(tmp_path / "vocabulary.gguf"), unsaved]
    made = run(target=llama, models=paths)
    assert (made.exit_code, sum(result.status == "unsupported" for result in made.results)) == (0, 3)
    assert [note.split()[2] for note in run(target=llama, models=paths, suites="resave").notes] == [
        "vocabulary.gguf",
        "bitnet.gguf",
    ]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cases": ["load/gpt2/plain", "load/gpt2/plian"]}, "--case 'load/gpt2/plian' matches no"),
        ({"cases": ["load/gpt2/plain", "resave/*"], "shard": "1/2"}, r"--case 'resave/\*' matches no"),
        ({"cases": ["load/gpt2/plain", "load/gpt2/tied"], "quick": True}, "tied' matches no .* --quick"),
        ({"architectures": ["llama", "gpt2"], "suites": "reject"}, "--arch 'gpt2' matches no"),
    ],
)
def test_a_glob_that_matches_nothing_is_named_beside_one_that_does(options, words):
    with pytest.raises(ConformanceError, match=words):
        run(**{"target": "reference", "suites": "load", "architectures": "gpt2", **options})


def test_an_architecture_that_none_of_the_users_models_has_is_named(models):
    with pytest.raises(ConformanceError, match="--arch 'llama' matches no"):
        run(target="reference", models=models, architectures=["gpt2", "llama"])


def test_a_glob_may_match_only_what_is_unsupported_or_undeclared_or_in_another_shard():
    target = faulty("rewrite", architectures={"gpt2": True, "gpt9": True})
    cases = ["resave/gpt2/plain", "resave/qwen2/plain", "resave/gpt9/undeclared"]
    options = {"target": target, "suites": "resave", "architectures": ["gpt2", "gpt9", "qwen2"], "cases": cases}
    assert [result.id for result in run(**options).results] == cases
    assert run(**options, shard="1/3").exit_code == 0


def test_a_suite_that_is_left_without_a_case_is_noted():
    made = run(target="reference", suites=["load", "reject"], architectures="gpt2", cases="*/plain")
    assert (made.exit_code, made.notes) == (0, ("the selection leaves no case of the suite reject",))
