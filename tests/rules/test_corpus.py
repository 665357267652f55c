"""Every file of the fault corpus gets the verdict that its manifest gives it."""

import json
import shutil

import pytest

from gguf_conformance import check, generate
from gguf_conformance.catalogue import all_rules
from gguf_conformance.generators.faults import FAULTS
from gguf_conformance.generators.faults.fault import ANY_LLAMA
from gguf_conformance.reports import Severity
from gguf_conformance.targets.driver import LoadOptions
from gguf_conformance.targets.worker import Failure
from tests.support.drafts import Draft
from tests.support.findings import subjects

# Rules about two files or a running target have tests of their own.
NOT_ABOUT_A_FILE = (
    "diff.",
    "load.",
    "outputs.",
    "decode.",
    "forward.",
    "resave.",
    "runtime.",
    "target.",
    "certificate.",
    "quality.",
    "quantize.",
    "split.",
    "reject.",
    "source.",
    "tokenize.",
    "convert.",
    *(f"adapter.{name}" for name in ("skipped", "misapplied", "run", "alpha", "scale", "removal", "stacked")),
)
# A second rule that is also true of the file.
ALSO = {"name-of-64-bytes": {"tensors.unexpected"}}

by_name = pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    generate(folder, kind="faults")
    cases = json.loads((folder / "manifest.json").read_text())["cases"]
    assert len({case["path"] for case in cases}) == len(FAULTS)
    return {case["id"].partition("/")[2]: folder / case["path"] for case in cases}


def assert_verdict(fault, path, also=()):
    report = check(path, profile=fault.profile, kind=fault.kind)
    errors, warned, noted = (set(subjects(report, severity)) for severity in Severity)
    expected = {fault.rule} | ALSO.get(fault.name, set()) | set(also)
    assert (errors, warned) == {"invalid": (expected, set()), "acceptable": (set(), expected), "valid": (set(), set())}[
        fault.expect
    ]
    assert fault.rule in {None, *errors, *warned, *noted}
    assert all(finding.message for result in report.results for finding in result.findings)
    assert report.exit_code == (fault.expect == "invalid")


@by_name
def test_in_a_tiny_model(fault, corpus):
    assert_verdict(fault, corpus[fault.name])


@pytest.fixture(scope="module")
def real(smollm2):
    return Draft.read(smollm2)


@pytest.mark.slow
@pytest.mark.parametrize("fault", [each for each in FAULTS if each.base == ANY_LLAMA], ids=lambda fault: fault.name)
def test_in_a_real_model(fault, real, tmp_path):
    # Read out of step, quantized bytes make scales that are not finite.
    also = ["values.not-finite"] if fault.name == "appended-download" else []
    assert_verdict(fault, fault.write(real, tmp_path), also)
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize("fault", [each for each in FAULTS if each.loads is not None], ids=lambda fault: fault.name)
def test_llama_cpp_does_what_the_manifest_says(fault, corpus, oracle):
    path = corpus[fault.name]
    outcome = oracle.ask("load", str(min(path.iterdir()) if path.is_dir() else path), LoadOptions(mtp=True), timeout=60)
    assert isinstance(outcome, Failure) != fault.loads, outcome


def test_every_rule_has_a_file_that_trips_it():
    assert {rule for rule in all_rules() if not rule.startswith(NOT_ABOUT_A_FILE)} == {each.rule for each in FAULTS} - {
        None
    }
