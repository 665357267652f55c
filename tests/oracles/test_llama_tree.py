"""The real vocabularies and chat templates in llama.cpp's tree, and the facts that we took from its source."""

import re

import pytest

from gguf_conformance import check, run
from gguf_conformance.architectures.keys import tokenizer_defaults
from gguf_conformance.container import open_model
from gguf_conformance.rules.rendering import render_template
from tests.support.drafts import Draft, zeros
from tests.support.findings import subjects, warnings

pytestmark = pytest.mark.slow


def test_the_vocabularies_pass_and_only_two_old_ones_are_warned_of(llama_source):
    report = check(llama_source / "models", kind="vocab")
    assert (report.exit_code, len(report.results)) == (0, 19)
    warned = {
        result.id.rpartition("vocab-")[2]: list(warnings(result)) for result in report.results if warnings(result)
    }
    # llama.cpp prints its own warning for these two.
    assert warned == {"aquila.gguf": ["tokenizer.pre-missing"], "gpt-neox.gguf": ["tokenizer.pre-missing"]}


@pytest.mark.parametrize("name", ["llama-spm", "bert-bge", "starcoder", "gpt-neox"])
def test_llama_cpps_saver_is_not_accused_over_a_real_vocabulary(llama_source, llama, tmp_path, name):
    """It writes out every default, so this holds ours against the loader's."""
    real = open_model(llama_source / "models" / f"ggml-vocab-{name}.gguf").metadata
    draft = Draft.of("qwen3/minimal")
    draft = draft.keys({key: None for key in draft.metadata if key.startswith("tokenizer.")})
    draft = draft.keys({key: value for key, value in real.items() if key.startswith("tokenizer.ggml.")})
    draft = draft.with_tensor(zeros("token_embd.weight", (48, len(real["tokenizer.ggml.tokens"].data)), "F16"))
    report = run(models=draft.write(tmp_path / "model.gguf"), suites="resave", baseline="none")
    assert (report.exit_code, subjects(report)) == (0, {})


def test_every_chat_template_parses_and_stays_within_bounds(llama_source):
    templates = sorted((llama_source / "models" / "templates").glob("*.jinja"))
    outcomes = {path.name: render_template(path.read_text("utf-8"), "<s>", "</s>") for path in templates}
    assert {name: each.reason for name, each in outcomes.items() if each.outcome in ("syntax", "limits")} == {}
    assert sum(each.outcome == "rendered" for each in outcomes.values()) > 0.9 * len(templates) > 70


def test_we_know_the_pre_tokenizers_that_the_loader_knows(llama_source):
    source = (llama_source / "src" / "llama-vocab.cpp").read_text("utf-8")
    assert set(re.findall(r'tokenizer_pre == "([^"]+)"', source)) == tokenizer_defaults.PRE_TOKENIZERS
