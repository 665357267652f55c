"""Each kind of intended change fails a gate, and passes with the entry that the failure gives."""

import pytest

from gguf_conformance import run
from gguf_conformance.reports.acceptance import accepting_entry
from tests.support.findings import subjects
from tests.support.quantizers import FaultyTools, target_of
from tests.support.sabotage import Saboteur
from tests.support.stored import stored


@pytest.fixture
def accepted(tmp_path):
    def rules_accepted(base, changed, cases):
        gate = {"cases": cases, "against": stored(base, tmp_path / "base.json")}
        failed = run(target=changed, **gate)
        (tmp_path / "intended.toml").write_text(accepting_entry(failed))
        passed = run(target=changed, baseline=tmp_path / "intended.toml", **gate)
        assert (base.exit_code, failed.exit_code, passed.exit_code) == (0, 1, 0)
        return set(subjects(failed))

    return rules_accepted


@pytest.mark.slow
def test_other_logits(accepted, llama, tmp_path, monkeypatch):
    cases = ["load/gemma2/plain", "forward/gemma2/plain"]
    base = run(target=llama, cases=cases)
    Saboteur("graph", tmp_path).plant("no-softcap", monkeypatch)
    assert accepted(base, llama, cases) == {"outputs.moved", "forward.outputs"}


def test_another_quantization_mix(accepted):
    case = "quantize/llama/plain/q4_k_m"
    changed = target_of(FaultyTools, "quantize", "type")
    assert accepted(run(target="reference", cases=case), changed, case) == {"quantize.tensor-type"}


def test_a_key_made_optional(accepted, tmp_path):
    case = "reject/llama/key-missing"
    (tmp_path / "lenient.toml").write_text('profile = "llama.cpp"\n[commands]\nload = ["true", "{model}"]')
    assert accepted(run(target="reference", cases=case), str(tmp_path / "lenient.toml"), case) == {"reject.accepted"}
