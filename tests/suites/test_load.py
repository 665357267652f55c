import struct

import pytest

from gguf_conformance import run
from gguf_conformance.reports import Severity
from tests.support.findings import subjects
from tests.support.savers import wrapping


@pytest.mark.parametrize(
    ("getters", "output", "expected"),
    [
        ({}, None, {}),
        ({"n_head_kv": 4, "n_params": 1}, None, {"load.getter": ["n_params", "n_head_kv"]}),
        ({}, struct.pack("f", float("nan")), {"load.outputs": ["logits"]}),
        ({}, struct.pack("f", 1.0), {"load.outputs": ["logits"]}),
        ({}, "crash", {"load.run": ["logits"]}),
    ],
)
def test_each_check_can_fail(llama, getters, output, expected):
    target = wrapping(llama, "MisreportingLlama", getters, output)
    assert subjects(run(target=target, architectures="llama", cases="load/llama/plain")) == expected


def test_a_model_that_crashes_when_run_is_still_saved_and_compared(llama):
    target = wrapping(llama, "MisreportingLlama", {}, "crash")
    [result] = run(target=target, architectures="llama", cases="resave/llama/minimal").results
    assert (result.status, result.tensors.identical) == ("fail", result.tensors.expected)
    assert subjects(result) == {"load.run": ["logits"]}


@pytest.mark.parametrize(
    ("case", "not_run"),
    [("mtp/mtp-on", None), ("mtp-2/mtp-on", ["MTP logits"]), ("zero-main/mtp-on", ["logits"])],
)
def test_the_report_says_what_was_not_run(llama, case, not_run):
    [result] = run(target=llama, architectures="qwen35", cases=f"load/qwen35/{case}").results
    assert (result.status, subjects(result, Severity.INFO).get("runtime.not-run")) == ("pass", not_run)
