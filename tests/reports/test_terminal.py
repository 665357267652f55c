"""What the terminal says of a run."""

import re
import shlex
import tomllib
from dataclasses import replace

import pytest

from gguf_conformance import run
from gguf_conformance.baselines.against import REASONS as EXCUSES
from gguf_conformance.reports import BaselineInfo, SelectionInfo, Severity, State, Status, naming
from gguf_conformance.reports.acceptance import accepting_entry
from gguf_conformance.reports.causes import find_causes
from gguf_conformance.reports.text import render
from tests.support.command import command
from tests.support.made_up_reports import (
    CRASH,
    FRAMES,
    NO_RELOAD,
    REASONS,
    SAME,
    SHORT_ARRAY,
    TEMPLATE,
    case,
    earlier,
    finding,
    fixed,
    many_faults,
    mended,
    old_defects,
    report_of,
    uncovered,
    with_a_dropped_key,
)

RUNS = {
    "known": lambda: report_of(old_defects(earlier), against="base.json"),
    "nothing known": lambda: report_of(old_defects(), baseline="none"),
    "mended": lambda: report_of(mended(), against="base.json"),
    "mended, strict": lambda: report_of(mended(), against="base.json", strict=True),
    "dropped key": lambda: report_of(with_a_dropped_key(mended()), against="base.json"),
    "many faults": lambda: report_of(many_faults(), against="base.json", notes=tuple(map("note {}".format, range(60)))),
}


def flowing(report, **options):
    return " ".join(render(report, **options).split())


def rerun_of(report):
    [line] = [line for line in render(report).splitlines() if line.startswith("  rerun: ")]
    return shlex.split(line)[2:]


@pytest.mark.parametrize("name", RUNS)
def test_a_whole_run_fits_one_screen_in_whole_sentences(name):
    report = RUNS[name]()
    shown = render(report).replace(accepting_entry(report) or "\0", "")
    lines = shown.splitlines()
    assert (len(lines) <= 40, max(map(len, lines)) <= 120, "..." in shown) == (True, True, False), shown
    assert re.fullmatch(r"(PASS|FAIL)( \(strict\))?: \d+ \w+(, \d+ \w+)*", lines[-1])
    assert "next: gguf-conformance explain " in shown


@pytest.mark.parametrize("name", ["known", "nothing known"])
def test_the_most_harmful_defects_come_first(name):
    shown = flowing(RUNS[name]())
    first, second = (f"defect-{n} 1 0 {REASONS[f'defect-{n}'].removesuffix(' More follows.')}" for n in (0, 1))
    assert f"{first} {second}" in shown


def test_a_cause_without_a_label_comes_before_the_labelled_ones():
    shown = flowing(report_of([*old_defects(), case("resave/llama/plain", CRASH)], baseline="none"))
    assert (
        shown.index("FAIL resave/llama/plain") < shown.index(f"at {FRAMES[0]} at {FRAMES[1]}") < shown.index("defect-0")
    )


def test_a_dropped_key_is_one_cause_with_its_effects():
    report = RUNS["dropped key"]()
    [cause] = find_causes(report)
    assert (len(cause.results), cause.subjects[0]) == (470, ("rope.freq_base", 470))
    shown = flowing(report)
    for words in ("resave.reload in 115 cases", "resave.runtime-hparam in 355 cases", "resave.outputs in 345 cases"):
        assert f"then {words}" in shown
    for words in ("arch0.rope.freq_base 100 missing", "other_49 (1 case)", "UNCOVERED in 7 cases", "FIXED in 20 cases"):
        assert words in shown


def test_a_second_fault_in_the_same_cases_is_its_own_cause():
    lost, reload = finding("diff.hparam-lost", "a.key", 1), finding("resave.reload", "b.weight", "success", "refused")
    template, tensor = replace(TEMPLATE, label=None), finding("diff.tensor-lost", "b.weight", "F32")
    causes = find_causes(
        report_of([case("resave/a/v1", template, lost), case("resave/a/v2", template, lost, tensor, reload)])
    )
    assert {each.name: [effect.example.rule for effect in each.effects] for each in causes} == {
        "diff.chat-template": [],
        "diff.hparam-lost": [],
        "diff.tensor-lost": ["resave.reload"],
    }


def test_crashes_in_different_places_are_different_causes():
    other = replace(CRASH, items=(replace(CRASH.items[0], backtrace=("elsewhere",)),))
    results = [case(f"resave/a/v{n}", each) for n, each in enumerate((CRASH, other, CRASH))]
    assert [len(cause.results) for cause in find_causes(report_of(results))] == [2, 1]


def test_a_fix_is_named_with_what_it_uncovered():
    shown = flowing(RUNS["mended"]())
    assert "FIXED in 20 cases cases mtp-array-length 20 Was: Per-layer arrays" in shown
    assert re.search("UNCOVERED in 7 cases, .* only with --strict cases alone defect-3 7 0 Defect 3", shown)
    assert ("2222" in shown, "rerun:" in shown) == (False, False)


def test_a_stale_entry_is_to_be_removed():
    stale = replace(fixed(finding("resave.save", "save")), defect="old-crash")
    report = report_of([case("resave/a/v", stale)], baseline="known.toml", strict=True)
    shown = flowing(replace(report, baseline=BaselineInfo(name="known.toml", defects={"old-crash": "It crashed."})))
    assert "FIXED since the baseline was written old-crash Remove from the baseline" in shown
    # One case cannot show that an entry is stale.
    assert "rerun:" not in shown


def test_the_counts_tell_what_resave_compared():
    skipped = finding("runtime.not-run", "logits", severity=Severity.INFO, message="not checked: it has no main blocks")
    template = earlier(TEMPLATE)
    results = [
        *(case(f"resave/a/same{n}", template, compared=SAME) for n in range(3)),
        case("resave/a/moved", template, earlier(finding("resave.outputs", "logits")), compared={"logits": False}),
        *(case(f"resave/a/refused{n}", earlier(SHORT_ARRAY), compared={}, blocked=NO_RELOAD) for n in range(2)),
        case("resave/a/zero-main", skipped, compared={"keys": True, "token ids": True}),
        case("resave/a/unloaded", earlier(finding("load.failed", "load"))),
        case("resave/b/plain", status=Status.UNSUPPORTED, reason="no saver"),
        case("load/a/plain"),
    ]
    assert (
        "4 of 8 judged resave cases reached the logits or embeddings, and in 3 those were identical "
        "4 never reached them: the target cannot load the file that it saved (2); it has no main blocks (1); "
        "the original does not load (1) 3 resave cases are known for chat-template alone"
    ) in flowing(report_of(results, against="base.json"))
    released = [replace(each, compared=None) for each in results]
    assert "reached" not in flowing(report_of(released, against="base.json"))


def test_known_warnings_do_not_make_a_second_total():
    warning = earlier(finding("diff.metadata", "general.license", "mit", severity=Severity.WARNING))
    error = earlier(replace(TEMPLATE, label=None))
    results = [case(f"resave/a/v{n}", warning, *[error] * (n < 9)) for n in range(12)]
    shown = flowing(report_of(results, against="base.json"))
    assert ("diff.chat-template 9 9" in shown, "diff.metadata 12 warning" in shown) == (True, True)
    assert (shown.endswith("PASS: 3 pass, 9 known"), "earlier" in shown) == (True, False)


def test_every_excuse_of_a_gate_is_told_from_a_defect():
    assert set(naming.EXCUSES) == set(EXCUSES)


@pytest.mark.parametrize(("baseline", "step"), [(None, "pass it with --baseline FILE:"), ("ok.toml", "to ok.toml:")])
def test_the_entry_can_be_pasted(baseline, step):
    odd = finding("diff.hparam-lost", "a.\x1b\u202e##[error] " + "long" * 40, 1)
    report = report_of([case("resave/a/v", odd)], against="base.json", baseline=baseline)
    shown = render(report)
    entry = shown.partition(f"{step}\n")[2].partition("\n\nfail ")[0]
    assert tomllib.loads(entry) == tomllib.loads(accepting_entry(report)) != {}
    assert not re.search(r"\x1b|\u202e|##\[", shown)


def test_a_long_entry_is_left_to_write_baseline():
    report = RUNS["many faults"]()
    assert ("--write-baseline FILE" in render(report), "[[defect]]" in render(report)) == (True, False)
    assert accepting_entry(report) in render(report, verbose=True)


def test_the_rerun_keeps_what_the_failure_depends_on():
    gate = {"against": "the base.json", "baseline": "ok.toml", "strict": True}
    start = ["run", "--target", "build", "--case", "resave/a/v", "--against", "the base.json", "--baseline", "ok.toml"]
    end = ["--keep", "out/"]
    assert rerun_of(report_of([case("resave/a/v", CRASH)], **gate)) == [*start, *end]
    assert rerun_of(report_of([case("resave/a/v", uncovered(CRASH))], **gate)) == [*start, "--strict", *end]
    own = replace(
        report_of([case("decode/a/m.gguf/batch", CRASH)]), selection=SelectionInfo(digest="", models=("m.gguf",))
    )
    assert "--model m.gguf --case decode/a/m.gguf/batch --suite decode" in " ".join(rerun_of(own))


def test_the_rerun_of_a_gate_fails_in_the_same_way(llama, tmp_path):
    """The shipped baseline knows this warning, so only `--against` and `--strict` together fail on it."""
    options = {"target": llama, "architectures": "llama", "cases": "resave/llama/plain"}
    base = run(**options, baseline="none")
    errors = tuple(each for each in base.results[0].findings if each.severity is Severity.ERROR)
    (tmp_path / "base.json").write_text(replace(base, results=(replace(base.results[0], findings=errors),)).to_json())
    report = run(**options, against=tmp_path / "base.json", strict=True)
    assert [(each.rule, each.state) for each in report.results[0].failing(True)] == [("diff.metadata", State.NEW)]
    again = command(*rerun_of(report), cwd=tmp_path)
    assert (again.returncode, "warning diff.metadata" in again.stdout) == (1, True)
