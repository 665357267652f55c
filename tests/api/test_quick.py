"""`run --quick`: which cases it has, and that they are the whole run's."""

from dataclasses import replace

import pytest

from gguf_conformance import ConformanceError, run
from gguf_conformance.architectures import KeyFault
from gguf_conformance.architectures.registry import architectures
from gguf_conformance.generators.plan import plan
from gguf_conformance.generators.recipes import find_recipe, select_recipes
from gguf_conformance.listings import list_cases
from gguf_conformance.reports import CaseId, State, TargetInfo
from gguf_conformance.suites.catalogue import SUITES, choose_suites
from gguf_conformance.suites.selection import Selection
from gguf_conformance.targets.target import Target
from tests.support.drafts import Draft


@pytest.fixture(scope="module")
def quick():
    return [CaseId.parse(each["id"]) for each in list_cases(quick=True)]


def test_it_has_every_suite_and_every_architecture(quick):
    assert {each.suite for each in quick} == {suite.name for suite in choose_suites(())}
    for suite in ("load", "resave", "forward"):
        assert {each.architecture for each in quick if each.suite == suite} == set(architectures())
    for variant in ("mtp", "zero-main"):
        assert len({each.architecture for each in quick if (each.suite, each.variant) == ("resave", variant)}) >= 5


@pytest.mark.parametrize("suite", SUITES, ids=lambda suite: suite.name)
def test_no_glob_has_gone_stale(quick, suite):
    if not suite.by_default:
        quick = [case.id for case in suite.cases(Selection(Target(TargetInfo(name="any", version="any"), "")))]
    own = [each for each in quick if each.suite == suite.name]
    assert [glob for glob in suite.quick if not any(map(replace(suite, quick=(glob,)).is_quick, own))] == []


def test_its_results_are_those_of_the_whole_run(llama, tmp_path):
    options = {"target": llama, "architectures": "mamba2"}
    whole, part = run(**options), run(**options, quick=True)
    assert 3 < len(part.results) < len(whole.results)
    assert [each for each in part.results if each not in whole.results] == []
    (tmp_path / "base.json").write_text(whole.to_json())
    assert run(**options, quick=True, against=tmp_path / "base.json", strict=True).exit_code == 0


def test_only_an_entry_within_it_is_reported_as_fixed(tmp_path):
    entries = {"inside": "load/gpt2/plain", "outside": "load/gpt2/tied", "partly": "load/gpt2/*"}
    entry = '[[defect]]\nid = "{}"\nreason = "x"\n[[defect.match]]\ncases = ["{}"]\n"load.failed" = ["load"]\n'
    (tmp_path / "known.toml").write_text("version = 1\n" + "".join(entry.format(*each) for each in entries.items()))
    made = run(target="reference", suites="load", architectures="gpt2", quick=True, baseline=tmp_path / "known.toml")
    findings = [finding for result in made.results for finding in result.findings]
    assert [each.defect for each in findings if each.state is State.FIXED] == ["inside"]


def test_it_is_not_for_the_users_models(tmp_path):
    with pytest.raises(ConformanceError, match="--quick"):
        run(target="reference", models=Draft.of("gpt2/minimal").write(tmp_path / "a.gguf"), quick=True)


def keys_off_default(recipe):
    view = plan(recipe.architecture, recipe.variant).view
    stored = (key for key in recipe.architecture.keys.values() if key.has_effect and view.stored(key) is not None)
    return {key.name for key in stored if differs_from_default(view, key)}


def differs_from_default(view, key):
    try:
        return key.effective(view, None) != view[key]
    except KeyFault:
        return True


@pytest.mark.slow
def test_each_key_of_any_tiny_model_is_resaved(quick, llama):
    def keys_of(recipes):
        return set().union(*(keys_off_default(each) for each in recipes if llama.architectures[each.architecture.name]))

    resaved = {f"{each.architecture}/{each.variant}" for each in quick if each.suite == "resave"}
    assert keys_of(select_recipes(())) - keys_of(map(find_recipe, resaved)) == set(), "add a model to RARE_KEYS"
