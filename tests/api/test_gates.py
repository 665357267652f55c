"""--against, --write-baseline, --shard, and merging reports."""

import json

import pytest

from gguf_conformance import ConformanceError, report, run
from tests.support.stored import stored

BASE, EPSILON = "llama.rope.freq_base", "llama.attention.layer_norm_rms_epsilon"
CASE = "resave/llama/plain"


def saver(folder, dropped):
    words = ["{python}", "-m", "tests.support.program", dropped, "{model}", "{out}"]
    (folder / "saver.toml").write_text(f"[commands]\nresave = {json.dumps(words)}")
    return str(folder / "saver.toml")


def by_state(made, state):
    findings = [finding for result in made.results for finding in result.findings if finding.state == state]
    return {item.subject for each in findings if each.rule.startswith("diff.hparam") for item in each.items}


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("earlier")
    return stored(run(target=saver(folder, BASE), cases=CASE), folder / "base.json")


def test_only_what_is_new_fails(earlier, tmp_path):
    same = run(target=saver(tmp_path, BASE), cases=CASE, against=earlier, strict=True)
    assert (same.exit_code, by_state(same, "known")) == (0, {BASE})
    worse = run(target=saver(tmp_path, f"{BASE},{EPSILON}"), cases=CASE, against=earlier)
    assert (worse.exit_code, by_state(worse, "known"), by_state(worse, "new")) == (1, {BASE}, {EPSILON})


@pytest.mark.parametrize("strict", [False, True])
def test_what_is_fixed_shows_and_fails_under_strict(earlier, strict):
    better = run(target="reference", cases=CASE, against=earlier, strict=strict)
    assert (better.exit_code, by_state(better, "fixed")) == (strict, {BASE})


def test_losing_support_fails(earlier, tmp_path):
    (tmp_path / "reader.toml").write_text('[commands]\nload = ["true", "{model}"]')
    assert run(target=str(tmp_path / "reader.toml"), suites="resave", cases=CASE, against=earlier).exit_code == 1


def test_a_report_of_other_cases_is_refused(earlier):
    with pytest.raises(ConformanceError, match="none of this run's cases"):
        run(target="reference", cases="load/llama/plain", against=earlier)


def test_a_written_baseline_knows_exactly_what_was_found(tmp_path):
    known = tmp_path / "known.toml"
    assert run(target=saver(tmp_path, BASE), cases=CASE, write_baseline=known).exit_code == 0
    assert run(target=saver(tmp_path, BASE), cases=CASE, baseline=known, strict=True).exit_code == 0
    assert by_state(run(target=saver(tmp_path, EPSILON), cases=CASE, baseline=known), "new") == {EPSILON}
    before = known.read_text()
    with pytest.raises(ConformanceError, match="leaves out"):
        run(target="reference", cases="load/llama/plain", write_baseline=known)
    assert known.read_text() == before


def test_a_written_baseline_keeps_the_shipped_reasons(llama, tmp_path):
    options = {"target": llama, "cases": "resave/bert/plain"}
    shipped = run(**options, write_baseline=tmp_path / "known.toml")
    again = run(**options, baseline=tmp_path / "known.toml", strict=True)
    assert (again.exit_code, again.baseline.defects) == (0, run(**options).baseline.defects)
    assert shipped.results == again.results


def test_a_file_that_is_no_baseline_is_not_replaced(tmp_path):
    (tmp_path / "notes.toml").write_text("name = 'mine'")
    with pytest.raises(ConformanceError, match="not a valid baseline"):
        run(target="reference", cases=CASE, write_baseline=tmp_path / "notes.toml")
    assert (tmp_path / "notes.toml").read_text() == "name = 'mine'"


def test_shards_make_up_the_whole_and_none_may_be_missing(tmp_path):
    options = {"target": "reference", "architectures": "gpt2", "suites": ["load", "resave"]}
    parts = [stored(run(**options, shard=f"{number}/3"), tmp_path / f"{number}.json") for number in (1, 2, 3)]
    whole, merged = run(**options), report(parts)
    assert sum(len(report(part).results) for part in parts) == len(whole.results)
    assert ({each.id: each for each in merged.results}, merged.exit_code) == (
        {each.id: each for each in whole.results},
        0,
    )
    partial = report(parts[:2])
    assert (partial.exit_code, partial.notes) == (2, ("shard 3/3 is missing",))
    assert report([stored(partial, tmp_path / "partial.json"), parts[2]]).exit_code == 0


@pytest.mark.parametrize("shard", ["0/2", "3/2", "2", "a/b", ""])
def test_bad_shards(shard):
    with pytest.raises(ConformanceError, match="K/N"):
        run(target="reference", shard=shard)


@pytest.mark.parametrize(
    ("content", "words"),
    [("", "not a report"), ("[]", "no 'schema'"), ('{"schema": 2}', "schema 2"), ('{"schema": 1}', "lacks 'command'")],
)
def test_bad_reports(tmp_path, content, words):
    (tmp_path / "report.json").write_text(content)
    with pytest.raises(ConformanceError, match=words):
        report(tmp_path / "report.json")
