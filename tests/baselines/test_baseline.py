from dataclasses import replace

import pytest

from gguf_conformance import ConformanceError, run
from gguf_conformance.baselines.baseline_file import read_baseline, shipped_baseline
from gguf_conformance.reports import TargetInfo
from tests.support.drafts import f32
from tests.support.findings import subjects
from tests.support.savers import faulty

ROPE, KV_HEADS = "gpt2.rope.freq_base", "gpt2.attention.head_count_kv"
LOSES_ROPE = """version = 1
[[defect]]
id = "rope"
reason = "The saver drops the RoPE base, hélas."
[[defect.match]]
cases = ["resave/gpt2/*"]
"diff.hparam-lost" = ["*.rope.freq_base"]
"""


@pytest.fixture
def baseline(tmp_path):
    def write(text=LOSES_ROPE):
        (tmp_path / "known.toml").write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / "known.toml"

    return write


def gpt2(target, **options):
    return run(target=target, **{"suites": "resave", "architectures": "gpt2", **options})


def states(result):
    return {
        (finding.state, item.subject)
        for finding in result.findings
        for item in finding.items
        if finding.defect or finding.severity == "error"
    }


def test_a_known_defect_is_shown_and_passes(baseline):
    report = gpt2(faulty("keys", {ROPE: None}), baseline=baseline(), strict=True)
    assert (report.exit_code, report.results[0].status, states(report.results[0])) == (0, "known", {("known", ROPE)})
    assert report.baseline.defects == {"rope": "The saver drops the RoPE base, hélas."}


def test_a_new_item_under_a_known_rule_in_a_known_case_fails(baseline):
    report = gpt2(faulty("keys", {ROPE: None, KV_HEADS: None}), baseline=baseline())
    assert (report.exit_code, report.results[0].status) == (1, "fail")
    assert {("known", ROPE), ("new", KV_HEADS)} <= states(report.results[0])


@pytest.mark.parametrize(
    ("narrowing", "exit_code"),
    [("expected = 100.0, actual = 0.1", 0), ('actual = "0.1"', 0), ("actual = 0.2", 1), ('kind = "shape"', 1)],
)
def test_a_subject_may_be_narrowed_to_its_values(baseline, narrowing, exit_code):
    entry = f'"diff.hparam-changed" = {{ subject = "*.freq_base", {narrowing} }}'
    known = baseline(LOSES_ROPE.replace('"diff.hparam-lost" = ["*.rope.freq_base"]', entry))
    assert gpt2(faulty("keys", {ROPE: f32(0.1)}), cases="*/plain", baseline=known).exit_code == exit_code


def test_a_known_defect_in_another_case_fails(baseline):
    assert (
        gpt2(faulty("keys", {ROPE: None}), baseline=baseline(LOSES_ROPE.replace("gpt2/*", "gpt2/plain"))).exit_code == 1
    )


def test_a_case_may_be_left_out_of_a_glob(baseline):
    known = baseline(LOSES_ROPE + 'except = ["*/tied"]')
    report = gpt2(faulty("keys", {ROPE: None}), cases=["*/plain", "*/tied"], baseline=known)
    assert [result.status for result in report.results] == ["known", "fail"]


def test_a_fixed_defect_is_shown_and_fails_only_when_strict(baseline):
    report = gpt2("reference", baseline=baseline())
    assert (report.exit_code, states(report.results[0])) == (0, {("fixed", "*.rope.freq_base")})
    assert gpt2("reference", baseline=baseline(), strict=True).exit_code == 1


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (LOSES_ROPE.replace("[[defect.match]]", "cpu_dependent = true\n[[defect.match]]"), {}),
        (LOSES_ROPE.replace("gpt2/*", "*"), {}),
        (LOSES_ROPE, {"cases": "*/minimal"}),
        (LOSES_ROPE, {"suites": "load"}),
    ],
)
def test_a_defect_is_not_called_fixed_unless_it_had_every_chance_to_show(baseline, text, options):
    assert gpt2("reference", baseline=baseline(text), strict=True, **options).exit_code == 0


@pytest.mark.parametrize("known", [{"bert": True}, {"bert": True, "gpt2": False}])
def test_dropping_an_architecture_or_its_saver_fails_unless_the_baseline_says_so(baseline, known):
    target, options = faulty("rewrite", architectures=known), {"architectures": ["gpt2", "bert"], "cases": "*/plain"}
    report = gpt2(target, **options)
    assert (report.exit_code, [result.status for result in report.results]) == (0, ["pass", "unsupported"])
    report = gpt2(target, baseline=baseline("version = 1"), **options)
    assert (report.exit_code, subjects(report)) == (1, {"target.unsupported": ["gpt2"]})
    listed = LOSES_ROPE.replace('"diff.hparam-lost" = ["*.rope.freq_base"]', 'target.unsupported = "gpt2"')
    assert gpt2(target, baseline=baseline(listed), **options).exit_code == 0


def test_a_run_that_judges_nothing_is_incomplete():
    assert gpt2(faulty("rewrite", architectures={})).exit_code == 2


def test_the_shipped_baseline_is_for_its_own_version_only(llama):
    assert shipped_baseline(TargetInfo(name="llama-cpp-python", version="0.3.39")) is None
    assert gpt2(llama, cases="*/plain").exit_code == 0
    assert gpt2(replace(llama, info=replace(llama.info, version="0.3.39")), cases="*/plain").exit_code == 1
    assert gpt2(llama, cases="*/plain", baseline="none").exit_code == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_baseline_as_windows_saves_it(baseline, encoding):
    clean = read_baseline(baseline())
    assert read_baseline(baseline(LOSES_ROPE.replace("\n", "\r\n").encode(encoding))) == clean


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "has no version"),
        ("version = 2", "has version 2"),
        ("version = 1\n[[defect]", "line 2"),
        (LOSES_ROPE.encode("latin-1"), "line 4 is not UTF-8"),
        (LOSES_ROPE.replace("reason", "because"), "unknown field 'because'"),
        (LOSES_ROPE.replace("The saver drops the RoPE base, hélas.", " "), "needs a text 'reason'"),
        (LOSES_ROPE.replace("hparam-lost", "hparam-gone"), "'diff.hparam-gone', which does not exist"),
        (LOSES_ROPE.replace('["resave/gpt2/*"]', "[]"), "'cases' must be a list"),
        (LOSES_ROPE.replace("[[defect.match]]", "[defect.match]"), "double brackets"),
        (LOSES_ROPE.replace('"*.rope.freq_base"', "{ actual = 1 }"), "'subject' must be a list"),
        (LOSES_ROPE.replace('"*.rope.freq_base"', '{ subject = "*", value = 1 }'), "unknown field 'value'"),
        (LOSES_ROPE.replace('"*.rope.freq_base"', '{ subject = "*", at_most = "1" }'), "must be a number"),
        (LOSES_ROPE + LOSES_ROPE.partition("\n")[2], "listed twice"),
    ],
)
def test_a_bad_baseline_is_refused_with_the_cause(baseline, text, words):
    with pytest.raises(ConformanceError, match=words):
        gpt2("reference", baseline=baseline(text))
