"""Projectors and importance matrices, held against the programs that read them."""

import os
import subprocess
from dataclasses import replace

import pytest

from gguf_conformance import check
from gguf_conformance.container import open_model
from gguf_conformance.generators.drafts import ones
from gguf_conformance.generators.faults.projectors import FATAL, SILENT, projector
from gguf_conformance.rules.companions import Outline
from gguf_conformance.targets.driver import LoadOptions
from tests.support.checkpoints import by_the_script, real_checkpoint
from tests.support.drafts import Draft, held, u32
from tests.support.findings import subjects, warnings

pytestmark = pytest.mark.slow


def succeeds(*command):
    environment = {**os.environ, "GGML_NO_BACKTRACE": "1"}
    return subprocess.run(command, capture_output=True, timeout=300, env=environment).returncode == 0


@pytest.fixture(scope="module")
def smolvlm(llama_source, transformers, tmp_path_factory):
    out = tmp_path_factory.mktemp("smolvlm") / "mmproj.gguf"
    return by_the_script(llama_source, real_checkpoint("smolvlm"), out, "--mmproj", "--outtype", "f16")


@pytest.fixture(scope="module")
def cut_down(smolvlm):
    """Three blocks and 64 patches, for speed. The whole one takes minutes over an image."""
    draft = Draft.read(smolvlm)
    table = draft.tensors["v.position_embd.weight"]
    table = held(replace(table, shape=(768, 64)), draft.data(table.name)[: 768 * 64 * 4])
    later = (name for name in draft.tensors if name.startswith("v.blk.") and int(name.split(".")[2]) >= 3)
    sizes = {"block_count": 3, "image_size": 128, "preproc_image_size": 128}
    return draft.without(*later).with_tensor(table).keys({f"clip.vision.{key}": u32(n) for key, n in sizes.items()})


@pytest.fixture(scope="module")
def model(smollm2, tmp_path_factory):
    """SmolVLM's language model is a SmolLM2, with tokens to go around an image. Here they replace two unused ones."""
    draft = Draft.read(smollm2).items("tokenizer.ggml.tokens", {15: "<fake_token_around_image>", 16: "<global-img>"})
    return draft.write(tmp_path_factory.mktemp("model") / "model.gguf")


@pytest.fixture
def describes_an_image(llama_tools, model, tmp_path):
    """Whether llama-mtmd-cli does with this projector, and the rules of its errors and of its warnings."""
    image = tmp_path / "image.ppm"
    image.write_bytes(b"P6 16 16 255\n" + bytes(range(256)) * 3)

    def judge(draft):
        path = draft.write(tmp_path / "mmproj.gguf")
        options = ["--image", image, "-p", "hi", "-n", "1", "-t", "1", "-c", "512", "--no-warmup", "-fit", "off"]
        works = succeeds(llama_tools / "llama-mtmd-cli", "-m", model, "--mmproj", path, *options)
        # Checking the model beside it is most of the time, so only a projector that passes alone gets that.
        result = check(path, depth="header").results[0]
        if not result.findings:
            result = check([path, model], depth="header").results[0]
        path.unlink()
        return works, list(subjects(result)), list(warnings(result))

    return judge


def test_the_real_projector_passes_beside_a_model_of_its_width(smolvlm, model):
    result = check([smolvlm, model]).results[0]
    assert (result.status, result.findings, result.blocked) == ("pass", (), None)


def test_sound_ones_run_and_one_of_another_width_does_not(cut_down, model, describes_an_image):
    assert describes_an_image(cut_down) == (True, [], [])
    assert describes_an_image(projector(Draft.read(model))) == (True, [], [])
    assert describes_an_image(cut_down.reshaped("mm.model.fc.weight")) == (False, ["projector.fit"], [])


@pytest.mark.parametrize("name", FATAL)
def test_an_error_stops_llama_mtmd_cli(cut_down, describes_an_image, name):
    rule, change = FATAL[name]
    assert describes_an_image(change(cut_down)) == (False, [rule], [])


@pytest.mark.parametrize("name", SILENT)
def test_a_warning_does_not(cut_down, describes_an_image, name):
    rule, change = SILENT[name]
    assert describes_an_image(change(cut_down)) == (True, [], [rule])


@pytest.mark.parametrize(
    "architecture", ["llama", "qwen3vl", "qwen3vlmoe", "qwen3tts", "qwen35", "granite", "granitemoe", "granite_swa"]
)
def test_a_models_input_is_as_wide_as_llama_cpp_says(architecture, oracle, tmp_path):
    path = Draft.of(f"{architecture}/all-keys").write(tmp_path / "model.gguf")
    outline = Outline.of(open_model(path))
    assert outline.width * outline.inputs == oracle.ask("load", str(path), LoadOptions(), timeout=60)["n_embd_inp"]


def test_importance_matrices_of_experts_and_latent_attention(llama_tools, tmp_path):
    model, text = Draft.of("deepseek2/q4_0").write(tmp_path / "model.gguf"), tmp_path / "text.txt"
    text.write_text(" ".join(map(str, range(400))))
    new, old, converted, wrong = (tmp_path / name for name in ("new.gguf", "old.dat", "converted.gguf", "wrong.gguf"))
    calibrate = (llama_tools / "llama-imatrix", "-m", model, "-t", "1", "-c", "64", "--no-ppl")
    assert succeeds(*calibrate, "-f", text, "-o", new)
    assert succeeds(*calibrate, "-f", text, "-o", old, "--output-format", "dat")

    [finding] = check(old).results[0].findings
    assert "`llama-imatrix -m MODEL --in-file OLD -o NEW.gguf`" in finding.message
    assert succeeds(llama_tools / "llama-imatrix", "-m", model, "--in-file", old, "-o", converted)

    draft = Draft.read(new)
    sums = next(each for name, each in draft.tensors.items() if name.endswith("ffn_up_exps.weight.in_sum2"))
    counts = ones(sums.name.replace("in_sum2", "counts"), (1, sums.shape[1] + 1))
    draft.reshaped(sums.name).with_tensor(counts).write(wrong)
    for matrix, errors in ((new, {}), (converted, {}), (wrong, {"imatrix.fit": [sums.name]})):
        assert subjects(check([matrix, model])) == errors
        quantize = (llama_tools / "llama-quantize", "--allow-requantize", "--imatrix", matrix)
        assert succeeds(*quantize, model, tmp_path / "out.gguf", "Q5_0", "1") == (not errors)
