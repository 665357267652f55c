"""What every format must say alike."""

import json
import re
from collections import Counter
from xml.etree import ElementTree

import pytest

from gguf_conformance.reports import Severity, Status, html, junit, markdown, text
from tests.support.made_up_reports import (
    CRASH,
    FRAMES,
    SHORT_ARRAY,
    TEMPLATE,
    case,
    earlier,
    finding,
    fixed,
    mended,
    report_of,
    uncovered,
)


@pytest.mark.parametrize(
    ("strict", "counts"),
    [
        (False, {"pass": 3, "fail": 2, "known": 2, "unsupported": 1}),
        (True, {"pass": 1, "fail": 5, "known": 1, "unsupported": 1}),
    ],
)
def test_a_case_that_fails_the_run_counts_as_failed(strict, counts):
    declined = {"status": Status.UNSUPPORTED, "reason": "no saver"}
    results = [
        case("resave/a/sound"),
        case("resave/a/warned", finding("diff.metadata", "general.name", severity=Severity.WARNING)),
        case("resave/a/mended", fixed(SHORT_ARRAY)),
        case("resave/a/known", earlier(TEMPLATE)),
        case("resave/a/further", uncovered(CRASH)),
        case("resave/a/broken", CRASH),
        case("resave/b/dropped", finding("target.unsupported", "b"), **declined),
        case("resave/c/declined", **declined),
    ]
    report = report_of(results, against="base.json", strict=strict)
    tally, shown, page = (
        ", ".join(f"{n} {name}" for name, n in counts.items()),
        text.render(report),
        html.render(report),
    )
    assert (shown.endswith(f": {tally}\n"), f": {tally}**" in markdown.render(report)) == (True, True)
    assert ("\n1 unsupported" in shown, "3 cases counted as fail only" in " ".join(shown.split())) == (True, strict)
    assert {name: int(n) for n, name in re.findall(r"<b>(\d+)</b> (\w+)</button>", page)} == counts
    assert Counter(entry[1] for entry in json.loads(re.search("data-entries='(.*?)'", page)[1])) == counts
    root = ElementTree.fromstring(junit.render(report))
    assert (int(root.get("failures")), int(root.get("skipped"))) == (counts["fail"], counts["known"] + 1)


@pytest.mark.parametrize("module", [text, markdown, html])
def test_the_same_counts_of_what_was_compared(module):
    shown = " ".join(module.render(report_of(mended(), against="base.json")).split())
    assert "480 of 480 judged resave cases reached the logits or embeddings" in shown
    assert "353 resave cases are known for chat-template alone" in shown


@pytest.mark.parametrize("module", [text, markdown, html, junit])
def test_a_crash_shows_its_frames(module):
    shown = module.render(report_of([case("resave/a/v", CRASH)]))
    assert [f"at {frame}" in shown for frame in FRAMES] == [True] * len(FRAMES)


@pytest.mark.parametrize("strict", [False, True])
def test_a_fixed_finding_says_that_its_values_are_old(strict):
    report = report_of([case("resave/a/v", fixed(SHORT_ARRAY))], against="base.json", strict=strict)
    for shown in (text.render(report, verbose=True), html.render(report), junit.render(report)):
        assert re.search(r"before the fix(</th></tr>)?\s+(<tr>.*|recurrent_layers +3 +)?2222", shown)
        assert shown.count("recurrent_layers is wrong") == shown.count("before the fix, recurrent_layers is wrong") > 0
    assert "2222" not in text.render(report) + markdown.render(report)
