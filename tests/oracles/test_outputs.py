"""`--against` sees what real llama.cpp computes."""

import json
from functools import partial

import pytest

from gguf_conformance import ConformanceError, run
from gguf_conformance.reports.causes import find_causes
from gguf_conformance.reports.text import render
from gguf_conformance.suites.probes import probes_for
from tests.support.catalogue import sampled_architectures
from tests.support.drafts import Draft, f32
from tests.support.margins import margins, routed_recipes, wanted_margin
from tests.support.sabotage import Saboteur

MODELS = ("llama/plain", "llama/yarn", "qwen3/plain", "gemma2/plain", "deepseek2/plain", "bert/plain", "mamba2/plain")
SELECTION = {
    "suites": "load",
    "cases": [f"load/{each}" for each in MODELS],
    "architectures": [each.partition("/")[0] for each in MODELS],
}
WITH_ROPE = {"llama/plain", "llama/yarn", "qwen3/plain", "gemma2/plain", "deepseek2/plain"}


@pytest.fixture(scope="module")
def saboteur(llama, tmp_path_factory):
    return Saboteur("graph", tmp_path_factory.mktemp("saboteur"))


@pytest.fixture(scope="module")
def base(llama, tmp_path_factory):
    path = tmp_path_factory.mktemp("base") / "base.json"
    path.write_text(run(target=llama, **SELECTION).to_json())
    return path


def moved(report):
    findings = ((result.id.removeprefix("load/"), each) for result in report.results for each in result.findings)
    return {name: finding for name, finding in findings if finding.rule == "outputs.moved"}


@pytest.mark.parametrize(
    ("defect", "affected", "example", "where"),
    [
        ("none", set(), None, None),
        ("attention-scale", {*WITH_ROPE, "bert/plain"}, "bert/plain", "embeddings moved, first in block 0's attention"),
        ("no-mask", WITH_ROPE, "llama/plain", "logits moved, first in block 0's attention"),
        ("no-rope", WITH_ROPE, "deepseek2/plain", "first in block 0's attention"),
        ("rope-type", {"qwen3/plain", "gemma2/plain"}, "qwen3/plain", "first in block 0's attention"),
        ("rope-base", WITH_ROPE, "llama/plain", "first in block 0's attention"),
        ("yarn-factor", {"llama/yarn"}, "llama/yarn", "first in block 0's attention"),
        ("yarn-beta", {"llama/yarn"}, "llama/yarn", "first in block 0's attention"),
        ("window-blocks", {"gemma2/plain"}, "gemma2/plain", "first in block 0's attention"),
        ("router-bias", {"deepseek2/plain"}, "deepseek2/plain", "first in block 1's experts"),
        ("no-softcap", {"gemma2/plain"}, "gemma2/plain", "first in block 0's attention"),
        ("epsilon", {*WITH_ROPE, "mamba2/plain"}, "mamba2/plain", "first in block 0's output"),
    ],
)
def test_a_silent_defect_fails_just_the_models_that_it_touches(
    llama, base, saboteur, monkeypatch, defect, affected, example, where
):
    saboteur.plant(defect, monkeypatch)
    report = run(target=llama, against=base, **SELECTION)
    assert (report.exit_code, set(moved(report)), report.notes) == (bool(affected), affected, ())
    assert len(find_causes(report)) == bool(affected)
    if example:
        finding = moved(report)[example]
        assert (where in finding.message, finding.items[0].actual > 1e-5) == (True, True), finding
        assert "outputs.moved" in render(report)


def test_a_base_whose_outputs_had_moved_excuses_nothing(llama, base, saboteur, monkeypatch, tmp_path):
    saboteur.plant("rope-base", monkeypatch)
    (tmp_path / "merged.json").write_text(run(target=llama, against=base, **SELECTION).to_json())
    assert run(target=llama, against=tmp_path / "merged.json", strict=True, **SELECTION).exit_code == 0
    saboteur.plant("no-rope", monkeypatch)
    assert set(moved(run(target=llama, against=tmp_path / "merged.json", **SELECTION))) == WITH_ROPE


def test_a_users_model_is_compared_only_with_itself(llama, saboteur, monkeypatch, tmp_path):
    draft, earlier = Draft.of("llama/plain"), tmp_path / "base.json"
    options = {"target": llama, "suites": "load", "models": draft.write(tmp_path / "a.gguf")}
    earlier.write_text(run(**options).to_json())
    saboteur.plant("attention-scale", monkeypatch)
    assert run(against=earlier, **options).exit_code == 1
    draft.keys({"llama.rope.freq_base": f32(7.0)}).write(tmp_path / "a.gguf")
    report = run(against=earlier, **options)
    assert (report.exit_code, "of another model" in report.notes[0]) == (0, True)
    assert list(report.results[0].blocked) == ["outputs.moved"]


def altered(base, path, change):
    document = json.loads(base.read_bytes())
    change(document["results"][0]["outputs"])
    path.write_text(json.dumps(document))
    return path


def test_other_token_ids_for_the_probe_texts_fail(llama, base, tmp_path):
    earlier = altered(base, tmp_path / "base.json", lambda outputs: outputs.update(tokenized="0" * 16))
    [finding] = moved(run(target=llama, against=earlier, **SELECTION)).values()
    assert finding.items[0].subject == "token ids"


@pytest.mark.parametrize("text", ["", "not base64", "AAAA"])
def test_a_damaged_sketch_is_named(llama, base, tmp_path, text):
    earlier = altered(base, tmp_path / "base.json", lambda outputs: outputs["sketches"].update(embeddings=text))
    with pytest.raises(ConformanceError, match="damaged sketch in load/bert/plain"):
        run(target=llama, against=earlier, **SELECTION)


def chosen_probes(recipe, vocabulary_size):
    return [probes_for(vocabulary_size, recipe.id)]


@sampled_architectures
def test_no_router_is_near_a_tie_on_the_probes(name, oracle, tmp_path):
    """`make probes` chooses them anew."""
    for recipe in routed_recipes([name]):
        [margin] = margins(recipe, partial(chosen_probes, recipe), oracle, tmp_path)
        assert margin >= wanted_margin(recipe), recipe.id
