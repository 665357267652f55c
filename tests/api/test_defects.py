"""The ranking of llama.cpp's defects, its page, and looking one up."""

import re

import pytest

from docs.generate import ROOT
from gguf_conformance import ConformanceError
from gguf_conformance.architectures.registry import architectures
from gguf_conformance.baselines import shipped
from gguf_conformance.baselines.baseline_file import Defect, Match
from gguf_conformance.baselines.shipped import Harm, Published
from gguf_conformance.catalogue import all_rules
from gguf_conformance.listings import explain
from tests.support.command import command, strict_json

PAGE = (ROOT / "docs" / "llama-cpp-defects.md").read_text("utf-8")


def test_exactly_the_baselines_defects_are_ranked():
    assert sorted(shipped.ranking()) == sorted(each.id for each in shipped.pinned_baseline().defects)


def test_no_defect_has_the_id_of_a_rule():
    assert not set(shipped.ranking()) & set(all_rules())


def test_faults_of_published_models_come_first_unless_they_are_slight(monkeypatch):
    def entry(harm, published):
        return {"harm": harm, "published": published, "source": ["a.cpp: f"], "evidence": "Some."}

    entries = {
        "intended": entry("by-design", "yes"),
        "slight": entry("slight", "yes"),
        "aborts": entry("crash", "yes"),
        "latent": entry("wrong-outputs", "no"),
        "perhaps": entry("wrong-outputs", "unknown"),
        "widespread": entry("wrong-outputs", "yes"),
        "rare": entry("wrong-outputs", "yes"),
    }
    monkeypatch.setattr(shipped, "read_toml", lambda path: entries)
    ranked = list(shipped.assessments.__wrapped__())
    assert ranked == ["widespread", "rare", "aborts", "perhaps", "latent", "slight", "intended"]


def test_the_page_ranks_the_faults_and_lists_the_others_apart():
    faults, others = (re.findall(r"(?m)^\| \[([^]]+)\]", part) for part in PAGE.split("\n## No fault\n"))
    assert faults + others == shipped.ranking() == re.findall(r"(?m)^### (.+)", PAGE)
    assert {"skipped-tensors", "mtp-off", "saver-declines", "reshaped-tensors", "no-split-tool"} <= set(others)
    assert "| [no-split-tool](#no-split-tool) | packaging |" in PAGE
    first = shipped.assessments()[faults[0]]
    assert (first.harm, first.published) == (Harm.WRONG_OUTPUTS, Published.YES)


def test_the_page_calls_only_architectures_affected():
    lists = re.findall(r"Affects (?!up to)(.+?)\. Case:", " ".join(PAGE.split()))
    assert len(lists) > 50
    assert {name for each in lists for name in each.split(", ")} <= set(architectures())


@pytest.mark.parametrize(
    ("glob", "expected"),
    [
        ("*/mtp-all-tensors/mtp-off", "glm4, qwen35"),
        ("load/qwen*", "qwen2, qwen35"),
        ("load/bert/*", ""),
        ("tokenize/*", ""),
    ],
)
def test_architectures_are_those_of_the_cases_that_a_glob_matches(glob, expected):
    ids = [
        "load/qwen35/mtp-all-tensors/mtp-off",
        "resave/glm4/mtp-all-tensors/mtp-off",
        "load/qwen2/plain",
        "tokenize/llama/spm",
    ]
    assert shipped.affected(Defect("some", "Why.", (Match((glob,), {}),)), ids) == expected


def test_explain_takes_a_defect():
    finished = command("explain", "phimoe-rms-norm")
    assert finished.returncode == 0
    assert "where the model has layer norms." in finished.stdout
    fields = dict(re.split(r"  +", line) for line in finished.stdout.split("\n\n")[-1].splitlines())
    assert fields == {
        "harm": f"wrong outputs. {Harm.WRONG_OUTPUTS.meaning}",
        "source": "src/models/phi3.cpp: graph::graph",
        "published models": "yes. Phi-3.5-MoE.",
        "architectures": "phimoe",
        "reproduce": "gguf-conformance run --baseline none --case forward/phimoe/plain",
    }


@pytest.mark.parametrize(
    ("name", "hint"),
    [("zero-mian", "did you mean zero-main?"), ("key.types", "did you mean keys.type?"), ("", "`list defects`")],
)
def test_a_misspelt_id_gets_a_suggestion(name, hint):
    with pytest.raises(ConformanceError, match=f"there is no rule or defect .*{re.escape(hint)}"):
        explain(rule_id=name)


def test_defects_are_listed_in_their_ranking():
    assert [line.split()[0] for line in command("list", "defects").stdout.splitlines()] == shipped.ranking()
    rows = {row["id"]: row for row in strict_json(command("list", "defects", "--json", "-").stdout)}
    assert rows["chat-template"]["harm"] == "lost-data"
    assert rows["chat-template"]["source"] == {"src/llama-model-saver.cpp": ["add_kv_from_model"]}
