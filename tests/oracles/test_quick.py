"""What `run --quick` catches, of the defects that the other tests plant in real llama.cpp."""

import pytest

from gguf_conformance import run
from tests.support.drafts import u32
from tests.support.sabotage import Saboteur
from tests.support.savers import wrapping

pytestmark = pytest.mark.slow

# Each with an architecture whose quick cases show it, since the others would only take time.
PLANTED = {
    ("graph", "forward"): {
        "qwen3": ("no-rope", "rope-type", "rope-base", "activation", "epsilon", "no-mask", "attention-scale"),
        "llama": ("yarn-factor", "yarn-beta", "ignore:llama.rope.freq_base"),
        "bloom": ("alibi",),
        "gpt-oss": ("no-sinks",),
        "qwen3moe": ("routing",),
        "deepseek2": ("router-bias", "ignore:deepseek2.expert_weights_scale"),
        "gemma2": ("no-softcap", "window-blocks"),
    },
    ("decode", "decode"): {
        "gemma2": ("state-restore", "shift-base", "mask-leaks", "copy-loses-first", "flash-softcap")
    },
    ("adapter", "adapter"): {
        "llama": (
            *("skip blk.1.attn_k.weight", "skip blk.0.ffn_down_exps.weight", "mixed up"),
            *("no alpha", "scale 0 means 1", "no removal", "at most 29"),
        ),
        "qwen35": ("skip blk.2.nextn.eh_proj.weight",),
    },
    ("tokenize", "tokenize"): {
        "llama": (
            *("four-digits", "lower-case-contractions", "marks-split-words", "lost-stop", "harmony-stops-early"),
            *("no-bos", "control-tokens-leak", "detokenize-aborts"),
        )
    },
}


@pytest.mark.parametrize(("source", "suite"), PLANTED)
def test_every_planted_defect_fails_it(llama, tmp_path, monkeypatch, source, suite):
    def exit_code(defect, architectures):
        saboteur.plant(defect, monkeypatch)
        return run(target=llama, quick=True, suites=suite, architectures=architectures).exit_code

    saboteur, planted = Saboteur(source, tmp_path), PLANTED[source, suite]
    assert exit_code("none", list(planted)) == 0
    assert [defect for name, defects in planted.items() for defect in defects if exit_code(defect, name) != 1] == []


@pytest.mark.parametrize(
    ("fault", "argument", "architecture"),
    [
        ("keys", {"qwen3.rope.freq_base": None}, "qwen3"),
        ("keys", {"grok.rope.scaling.yarn_beta_slow": None}, "grok"),
        ("keys", {"glm4moe.nextn_predict_layers": u32(0)}, "glm4moe"),
        ("drop-tensor", "output_norm.weight", "qwen3"),
        ("flip-bit", "token_embd.weight", "qwen3"),
        ("truncate", 100, "qwen3"),
        ("write-nothing", None, "qwen3"),
        ("crash", None, "qwen3"),
    ],
)
def test_every_faulty_saver_fails_it(llama, fault, argument, architecture):
    savers = (wrapping(llama, "FaultyLlama", *each) for each in (("keys", {}), (fault, argument)))
    reports = (run(target=each, quick=True, suites="resave", architectures=architecture) for each in savers)
    assert [each.exit_code for each in reports] == [0, 1]
