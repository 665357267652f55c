"""One case's result beside its earlier one, for every step and kind of failure."""

from dataclasses import replace

import pytest

from gguf_conformance.baselines.against import apply_earlier
from gguf_conformance.baselines.steps import STEP_RULES
from gguf_conformance.catalogue import all_rules
from gguf_conformance.globs import matches
from gguf_conformance.reports import Finding, Item, Report, Result, SelectionInfo, Severity, TensorCounts
from gguf_conformance.reports.model import status_of

COMPARED = TensorCounts(expected=1, actual=1, identical=1)


def finding(rule, subject, expected=None, actual=None, **more):
    item = Item(subject=subject, expected=expected, actual=actual, **more)
    return Finding(rule=rule, severity=all_rules()[rule].severity, message="", items=(item,))


def failure(rule, subject, how="refused", signal=None):
    return finding(rule, subject, "success", how, kind=signal)


def result(*findings, case="resave/a/plain"):
    stops_early = any(each.rule in ("load.failed", "resave.save", "container.not-gguf") for each in findings)
    tensors = COMPARED if case.startswith("resave") and not stops_early else None
    return Result(id=case, status=status_of(findings), findings=findings, tensors=tensors)


def judged(before, now, **fields):
    earlier = Report(command="run", verdict="fail", tool={}, results=tuple(before), **fields)
    [marked], _, _ = apply_earlier(earlier, "base.json", [now])
    return [each.defect if each.state == "known" else str(each.state) for each in marked.findings]


LOST, TEMPLATE = finding("diff.hparam-lost", "a.x", 1), finding("diff.chat-template", "template", "t")
HPARAM = finding("resave.runtime-hparam", "n_head", 4, 0)
LOGITS, IDS = finding("resave.outputs", "logits", error=0.01), finding("resave.outputs", "token ids", 1, 2)
SEGFAULT, ABORT = (failure("resave.save", "save", "crashed", name) for name in ("SIGSEGV", "SIGABRT"))
REFUSAL, NEXT_REFUSAL = failure("resave.reload", "a.x"), failure("resave.reload", "blk.0.w")
NO_LOGITS = failure("resave.reload", "logits", "crashed", "SIGABRT")


@pytest.mark.parametrize(
    ("before", "now", "states"),
    [
        ([failure("load.failed", "load")], [LOST, REFUSAL], ["uncovered", "uncovered", "fixed"]),
        ([SEGFAULT], [LOST], ["uncovered", "fixed"]),
        ([finding("container.not-gguf", "magic")], [LOST], ["uncovered", "fixed"]),
        ([REFUSAL], [HPARAM, LOGITS], ["uncovered", "uncovered", "fixed"]),
        ([REFUSAL], [LOST], ["new", "fixed"]),
        ([NO_LOGITS], [HPARAM, IDS, LOGITS], ["new", "new", "uncovered", "fixed"]),
        ([TEMPLATE], [TEMPLATE, LOGITS], ["earlier", "new"]),
        ([], [REFUSAL], ["new"]),
        # A loader that gets further, and one that only fails otherwise.
        ([LOST, REFUSAL], [NEXT_REFUSAL], ["uncovered", "fixed", "fixed"]),
        ([LOST, REFUSAL], [LOST, NEXT_REFUSAL], ["earlier", "new"]),
        ([LOST, REFUSAL], [failure("resave.reload", "reload", "crashed")], ["new", "fixed"]),
        # What a case no longer reaches is not fixed.
        ([LOST, LOGITS], [SEGFAULT], ["new"]),
        ([LOST, LOGITS], [NEXT_REFUSAL], ["new", "fixed"]),
        ([ABORT], [SEGFAULT], ["new"]),
        ([SEGFAULT], [ABORT], ["earlier"]),
        ([SEGFAULT], [failure("resave.save", "save")], ["earlier"]),
        ([SEGFAULT], [failure("resave.save", "save", "timeout")], ["new"]),
        ([LOGITS], [finding("resave.outputs", "logits", error=0.03)], ["earlier"]),
        ([LOGITS], [finding("resave.outputs", "logits", error=0.05)], ["new"]),
        ([LOGITS], [finding("resave.outputs", "logits", error=float("inf"))], ["new"]),
        ([HPARAM], [finding("resave.runtime-hparam", "n_head", 4, 1)], ["new"]),
        # Another model, as after an upgrade.
        ([HPARAM], [finding("resave.runtime-hparam", "n_head", 8, 1)], ["earlier"]),
        ([HPARAM], [finding("resave.runtime-hparam", "n_head", 8)], ["new"]),
    ],
)
def test_a_resave_case(before, now, states):
    assert judged([result(*before)], result(*now)) == states


def test_a_crash_hides_its_own_check_and_no_other():
    crash, case = failure("decode.run", "copy", "crashed"), "decode/a/plain/state"
    wrong = [finding("decode.outputs", check, error=0.1) for check in ("copy", "remove")]
    assert judged([result(crash, case=case)], result(*wrong, case=case)) == ["uncovered", "new", "fixed"]
    nothing_ran = result(failure("decode.run", "logits", "crashed"), case=case)
    assert judged([nothing_ran], result(*wrong, case=case)) == ["uncovered", "uncovered", "fixed"]


def test_an_output_that_is_never_run_excuses_nothing():
    skipped, case = finding("runtime.not-run", "logits"), "forward/a/zero-main/mtp-on"
    now = result(skipped, finding("forward.ignored", "bias", error=0.1), case=case)
    assert judged([result(skipped, case=case)], now) == ["new", "new"]


@pytest.mark.parametrize(("affected", "state"), [(2, "new"), (5, "general")])
def test_a_new_graph_is_excused_only_what_many_graphs_share(affected, state):
    wrong = finding("decode.outputs", "some-outputs", error=0.1)
    before = [result(*[wrong][: number < affected], case=f"decode/a{number}/plain/batch") for number in range(20)]
    assert judged(before, result(wrong, case="decode/new/plain/batch")) == [state]


def test_a_defect_of_every_such_case_in_the_base_is_general_however_few_they_are():
    before = [result(SEGFAULT, case="resave/a/q4_0/repack"), result(case="resave/b/plain")]
    assert judged(before, result(SEGFAULT, case="resave/new/q4_0/repack")) == ["general"]
    assert judged(before, result(SEGFAULT, case="resave/new/plain")) == ["new"]


def test_a_suite_that_the_base_left_out_by_choice_is_not_excused():
    now = [result(), result(finding("decode.outputs", "copy", error=0.1), case="decode/a/plain/state")]
    whole = Report(command="run", verdict="pass", tool={}, results=(result(),), selection=SelectionInfo(digest=""))
    narrowed = replace(whole, selection=SelectionInfo(digest="", suites=("resave",)))
    assert [apply_earlier(each, "base", now)[0][1].status for each in (whole, narrowed)] == ["known", "fail"]


def test_each_step_names_rules_that_exist():
    errors = [name for name, rule in all_rules().items() if rule.severity is not Severity.WARNING]
    unused = [glob for globs in STEP_RULES.values() for glob in globs if not any(matches(n, [glob]) for n in errors)]
    assert unused == []
