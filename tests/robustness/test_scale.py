"""Memory does not grow with a model or its largest tensor. `make bench` shows the times."""

import shutil
import tracemalloc

import numpy as np
import pytest

from gguf_conformance import check, convert, diff, merge, quantize, split
from gguf_conformance.container import Value, ValueType, open_model
from gguf_conformance.reference.checkpoints.checkpoint import open_checkpoint
from tests.support.drafts import Draft
from tests.support.large import large_checkpoint, sparse_deepseek_v3

# For each, the config at a multiple of its size. The largest tensor fills every buffer even at 1.
GROWING = {
    "llama/base": lambda times: {"hidden_size": 256, "intermediate_size": 16_384 * times, "num_hidden_layers": 1},
    # Stored transposed.
    "gpt2/base": lambda times: {"n_embd": 256, "n_inner": 16_384 * times, "n_layer": 1},
    # Stored with each expert's gate and up projections fused.
    "qwen35moe/base": lambda times: {"hidden_size": 256, "moe_intermediate_size": 256, "num_experts": 32 * times},
}
JOBS = {
    "convert": lambda folder: convert(folder / "source", folder / "out.gguf", force=True),
    "check": lambda folder: check(folder / "model.gguf", certificate=folder / "certificate.json"),
    "check-source": lambda folder: check(folder / "model.gguf", source=folder / "source"),
    "diff": lambda folder: diff(folder / "model.gguf", folder / "model.gguf"),
    "quantize": lambda folder: quantize(folder / "model.gguf", folder / "out.gguf", "Q8_0", force=True),
    "merge": lambda folder: merge(next(folder.glob("part-00001-*")), folder / "out.gguf", force=True),
}


def peak_of(job):
    tracemalloc.start()
    try:
        assert job().exit_code == 0
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.slow
@pytest.mark.parametrize("case", GROWING)
def test_a_model_ten_times_as_large_needs_no_more_memory(case, tmp_path):
    peaks = []
    for times in (1, 10):
        source = large_checkpoint(case, tmp_path / "source", **GROWING[case](times))
        convert(source, tmp_path / "model.gguf")
        split(tmp_path / "model.gguf", tmp_path / "part", max_tensors=8)
        peaks.append({name: peak_of(lambda job=job: job(tmp_path)) for name, job in JOBS.items()})
        shutil.rmtree(tmp_path)
    # The largest tensor has grown by 36 MiB or more, and how threads take turns moves the peak by a few.
    assert {name: (small, peaks[1][name]) for name, small in peaks[0].items() if peaks[1][name] > small + 2**24} == {}


def test_a_large_transposed_matrix_is_converted_whole(tmp_path):
    source = large_checkpoint("gpt2/base", tmp_path / "source", n_embd=128, n_inner=20_000, n_layer=1)
    convert(source, tmp_path / "model.gguf", type="f32")
    for ours, theirs in (("ffn_up", "c_fc"), ("ffn_down", "c_proj")):
        stored = open_checkpoint(source).tensors[f"h.0.mlp.{theirs}.weight"]
        written = b"".join(open_model(tmp_path / "model.gguf").tensors[f"blk.0.{ours}.weight"].chunks())
        assert np.array_equal(np.frombuffer(written, "<f4"), stored.floats().reshape(stored.shape).T.ravel())


def test_vocabularies_do_not_pile_up(tmp_path):
    words = Value.array(ValueType.STRING, [f"{number:0100}" for number in range(20_000)])
    paths = [Draft.of("bert/plain").keys({"acme.words": words}).write(tmp_path / f"{at}.gguf") for at in range(8)]
    check(paths[0])
    assert peak_of(lambda: check(paths)) < 1.5 * peak_of(lambda: check(paths[0]))


def test_deepseek_v3_passes_on_its_headers_alone(tmp_path):
    first = sparse_deepseek_v3(tmp_path)
    model = open_model(first)
    assert (model.parameter_count, len(model.files), model.size // 10**10) == (671_026_419_200, 6, 25)
    [result] = check(first, depth="header", strict=True).results
    assert (result.status, result.findings) == ("pass", ())
