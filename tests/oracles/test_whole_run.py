"""The whole catalogue against llama-cpp-python 0.3.38: coverage, and the truth of the baseline."""

import re

import pytest

from docs.generate import example_of, pinned_baseline
from gguf_conformance import run
from gguf_conformance.architectures.registry import NOT_LOADABLE, architectures
from gguf_conformance.generators.plan import plan
from gguf_conformance.generators.recipes import recipes_of
from gguf_conformance.globs import matches
from gguf_conformance.processes.pools import usable_cores
from gguf_conformance.reports import Severity
from gguf_conformance.reports.text import render
from gguf_conformance.targets.driver import LoadOptions
from tests.support.coverage import uncovered
from tests.support.drafts import Draft, text
from tests.support.findings import subjects
from tests.support.overreach import other_faults_excused, sound_cases_covered

pytestmark = pytest.mark.slow


def test_the_default_run(llama):
    """One test, since the run takes a minute and each process of the test runner would repeat it."""
    report = run(strict=True, jobs=usable_cores())
    results = {result.id: result for result in report.results}
    assert report.exit_code == 0, render(report)
    assert len(render(report).splitlines()) <= 50

    plain = [result for name, result in results.items() if re.fullmatch(r"load/[^/]+/plain(/mtp-on)?", name)]
    assert (len(plain), {result.status for result in plain}) == (len(architectures()), {"pass"})
    assert [result.id for result in plain if subjects(result, Severity.INFO)] == ["load/gemma4-assistant/plain/mtp-on"]

    for defect in (each for each in pinned_baseline().defects if not each.cpu_dependent):
        shows = [name for name, result in results.items() if any(each.defect == defect.id for each in result.findings)]
        assert example_of(defect, list(results)) in shows, "the command in the docs does not reproduce it"
        globs = [glob for match in defect.matches for glob in match.cases]
        assert [glob for glob in globs if not any(matches(name, [glob]) for name in shows)] == [], defect.id
    assert list(sound_cases_covered(pinned_baseline(), report.results)) == []
    assert list(other_faults_excused(pinned_baseline(), report.results)) == []


def test_every_architecture_that_the_library_names_is_declared_or_cannot_load(llama):
    assert set(llama.architectures) == {*architectures(), *NOT_LOADABLE}
    assert len(llama.architectures) == 180


@pytest.mark.parametrize(("name", "words"), [("clip", "cannot be used as main model"), ("gptj", "unsupported model")])
def test_the_others_have_no_loader(oracle, tmp_path, name, words):
    path = Draft.of("llama/plain").keys({"general.architecture": text(name)}).write(tmp_path / "model.gguf")
    assert words in oracle.ask("load", str(path), LoadOptions(), timeout=60).message


def test_every_loader_with_nextn_tensors_has_mtp_cases(llama_source):
    sources = [path.read_text("utf-8") for path in (llama_source / "src" / "models").glob("*.cpp")]
    with_mtp = [name for name, each in architectures().items() if each.mtp]
    assert len(with_mtp) >= max(24, sum("LLM_TENSOR_NEXTN_" in source for source in sources))
    for name in with_mtp:
        assert "zero-main" in recipes_of(name)
        recipe = recipes_of(name).get("mtp") or recipes_of(name)["plain"]
        assert any("nextn." in slot.name for slot in plan(recipe.architecture, recipe.variant).slots), name


def test_losing_any_key_that_the_saver_writes_fails_some_case(llama_source):
    names = dict(
        re.findall(r'\{ (LLM_KV_\w+),\s*"([^"]+)"', (llama_source / "src" / "llama-arch.cpp").read_text("utf-8"))
    )
    saver = (llama_source / "src" / "llama-model-saver.cpp").read_text("utf-8")
    written = {names[each].removeprefix("%s.") for each in re.findall(r"^[^/\n]*add_kv\((LLM_KV_\w+)", saver, re.M)}
    left = set(written)
    for name, architecture in architectures().items():
        if here := left & architecture.keys.keys():
            left -= here - uncovered(name, here)
    # The first two are not hparams, and their loss is tested with faulty savers. The third can only be true.
    assert (len(written), left) == (214, {"general.architecture", "general.name", "kda.safe_gate"})
