"""Which reports `report` puts together, and what the merged one claims."""

from dataclasses import replace

import pytest

from gguf_conformance import ConformanceError, report, run
from gguf_conformance.reports import BaselineInfo, GateInfo

OPTIONS = {"target": "reference", "suites": "load", "architectures": "gpt2", "cases": ["*/plain", "*/tied"]}


@pytest.fixture(scope="module")
def shards():
    return [run(**OPTIONS, shard=f"{number}/2") for number in (1, 2)]


@pytest.fixture
def merge(tmp_path):
    def merged(*parts):
        for number, part in enumerate(parts):
            (tmp_path / f"{number}.json").write_text(part.to_json())
        return report([tmp_path / f"{number}.json" for number in range(len(parts))])

    return merged


def test_shards_of_one_run_keep_its_selection(shards, merge):
    merged = merge(*shards)
    assert (merged.exit_code, merged.selection) == (0, run(**OPTIONS).selection)
    assert (merged.selection.suites, merged.selection.cases) == (("load",), ("*/plain", "*/tied"))


@pytest.mark.parametrize(
    ("other", "words"),
    [
        ({"architectures": "qwen2"}, "different selections: --arch qwen2 and --arch gpt2"),
        ({"cases": ()}, r"different selections: no --case and --case \*/plain"),
        ({"shard": "2/3"}, "1.json is shard 2/3 and .*0.json is shard 1/2"),
        ({"baseline": "none"}, "judged with --baseline none, and .* with neither"),
    ],
)
def test_shards_of_different_runs_are_refused_with_the_cause(shards, merge, other, words):
    with pytest.raises(ConformanceError, match=words):
        merge(shards[0], run(**{**OPTIONS, "shard": "2/2", **other}))


def test_the_same_arguments_may_give_other_cases(shards, merge):
    with pytest.raises(ConformanceError, match="another version"):
        merge(shards[0], replace(shards[1], selection=replace(shards[1].selection, digest="0")))


def test_every_shard_needs_a_base_or_none_does_and_its_path_is_free(shards, merge):
    first, second = (replace(each, gate=GateInfo(against=f"{number}/base.json")) for number, each in enumerate(shards))
    assert merge(first, second).exit_code == 0
    with pytest.raises(ConformanceError, match=r"judged with neither .* with --against"):
        merge(first, shards[1])


def test_whole_reports_of_different_selections_merge_and_claim_neither(shards, merge):
    merged = merge(merge(*shards), run(**{**OPTIONS, "architectures": "qwen2"}, baseline="none"))
    assert (merged.exit_code, len(merged.results), merged.selection, merged.gate) == (0, 4, None, None)


@pytest.mark.parametrize(
    ("orders", "expected"), [(("bd", "abcd"), "abcd"), (("cd", "ac"), "acd"), (("ab", "ba"), "ab")]
)
def test_defects_and_labels_stay_ranked(shards, merge, orders, expected):
    ranked = [{name: name.upper() for name in order} for order in orders]
    parts = (
        replace(part, labels=each, baseline=BaselineInfo(name="known", defects=each))
        for part, each in zip(shards, ranked, strict=True)
    )
    merged = merge(*parts)
    assert list(merged.labels.items()) == list(merged.baseline.defects.items()) == [(x, x.upper()) for x in expected]
