"""The reference forward pass on published models, against transformers and llama.cpp."""

import pytest

from gguf_conformance import convert, run
from tests.support.checkpoints import by_the_script, real_checkpoint
from tests.support.findings import subjects
from tests.support.tiny_transformers.running import architecture_of, pretrained, reference_error

pytestmark = pytest.mark.slow

TEXT = "The quick brown fox jumps over the lazy dog, and 12 of its friends look on from the far bank of the river."


def forward_result(path):
    # A quantized file has a second case, with its weights repacked.
    only = [f"forward/*/{path.name}"]
    [result] = run(suites="forward", models=path, cases=only, baseline="none", timeout=300).results
    for name, deviation in result.deviations.items():
        print(f"NMSE of llama.cpp's {name} {deviation.nmse:.1e}, tolerance {deviation.tolerance:.0e}")
    return result


def error_against_transformers(transformers, source, path):
    tokens = transformers.AutoTokenizer.from_pretrained(source)(TEXT).input_ids
    return reference_error(pretrained(source, architecture_of(path)), path, tokens)


@pytest.mark.parametrize("name", ["smollm2", "distilgpt2", "minilm"])
def test_the_reference_matches_transformers_and_llama_cpp(transformers, llama, tmp_path, name):
    source, path = real_checkpoint(name), tmp_path / "model.gguf"
    convert(source, path, type="f32")
    assert error_against_transformers(transformers, source, path) < 1e-6
    assert forward_result(path).status == "pass"
    path.unlink()


def test_t5_matches_transformers_and_shows_llama_cpps_unscaled_head(transformers, llama, llama_source, tmp_path):
    source = real_checkpoint("t5")
    path = by_the_script(llama_source, source, tmp_path / "model.gguf", "--outtype", "f32")
    assert error_against_transformers(transformers, source, path) < 1e-6
    assert subjects(forward_result(path)) == {"forward.departure": ["tied-head-unscaled"]}
    path.unlink()


def test_a_third_partys_quantized_file_passes(llama, smollm2):
    assert forward_result(smollm2).status == "pass"
