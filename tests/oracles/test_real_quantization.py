"""SmolLM2-135M-Instruct, which llama.cpp dequantizes from Q4_1 to F16, through our tools and llama.cpp's."""

import filecmp
import subprocess

import numpy as np
import pytest

from gguf_conformance import check, diff, merge, quantize, split
from gguf_conformance.container import TENSOR_TYPES, open_model
from gguf_conformance.generators.imatrices import imatrix_for
from gguf_conformance.reference.quantize.dequantize import dequantize
from gguf_conformance.reference.quantize.encode import CALIBRATED_ENCODERS

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def f16(smollm2, oracle, tmp_path_factory):
    path = tmp_path_factory.mktemp("smollm2") / "f16.gguf"
    assert oracle.ask("quantize", str(smollm2), str(path), "F16", 2, timeout=600) is None
    yield path
    path.unlink()


@pytest.mark.parametrize("mix", ["Q8_0", "Q4_1", "Q4_K_M", "Q6_K"])
def test_the_whole_file_is_llama_cpps(f16, oracle, tmp_path, mix):
    ours, theirs = tmp_path / "ours.gguf", tmp_path / "theirs.gguf"
    quantize(f16, ours, mix, jobs=2)
    assert oracle.ask("quantize", str(f16), str(theirs), mix, 2, timeout=600) is None
    assert filecmp.cmp(ours, theirs, shallow=False)


def test_the_whole_file_is_llama_quantizes_under_a_matrix(f16, llama_tools, tmp_path):
    shapes = {name: each.shape for name, each in open_model(f16).tensors.items()}
    matrix, ours, theirs = imatrix_for(shapes).write(tmp_path / "matrix.gguf"), tmp_path / "a.gguf", tmp_path / "b.gguf"
    quantize(f16, ours, "Q4_K_M", imatrix=matrix, jobs=2)
    # b9222 stores the matrix's path as it was given, and later builds store its name.
    tool = [llama_tools / "llama-quantize", "--imatrix", matrix.name, f16, theirs, "Q4_K_M", "2"]
    subprocess.run(tool, cwd=tmp_path, check=True, capture_output=True)
    assert filecmp.cmp(ours, theirs, shallow=False)


@pytest.mark.parametrize("name", CALIBRATED_ENCODERS)
def test_real_rows_have_ggmls_bytes_under_a_matrix(smollm2, oracle, name):
    """Weights from Q4_1 repeat, so these rows also have the ties that IQ1's sort must order."""
    stored = open_model(smollm2).tensors["blk.7.ffn_down.weight"]
    rows = dequantize(next(stored.chunks()), stored.type_name)[: 32 * stored.shape[0]].reshape(32, -1)
    columns = np.random.default_rng(0).lognormal(0, 2, stored.shape[0]).astype(np.float32)
    theirs = oracle.ask("quantized", TENSOR_TYPES[name].id, rows.tobytes(), columns.tobytes(), timeout=300)
    assert CALIBRATED_ENCODERS[name](rows, np.broadcast_to(columns, rows.shape)) == theirs


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (["--split-max-tensors", "100"], {"max_tensors": 100}),
        (["--split-max-size", "40M", "--no-tensor-first-split"], {"max_size": "40M", "no_tensor_first_split": True}),
    ],
)
def test_either_tool_merges_the_others_shards(f16, llama_tools, tmp_path, flags, options):
    tool, source = llama_tools / "llama-gguf-split", tmp_path / "q8_0.gguf"
    quantize(f16, source, "Q8_0")
    subprocess.run([tool, *flags, source, tmp_path / "theirs"], check=True, capture_output=True)
    split(source, tmp_path / "ours", **options)
    ours, theirs = (sorted(tmp_path.glob(f"{prefix}-*")) for prefix in ("ours", "theirs"))
    assert len(ours) > 2
    assert all(filecmp.cmp(*pair, shallow=False) for pair in zip(ours, theirs, strict=True))
    subprocess.run([tool, "--merge", ours[0], tmp_path / "by-them.gguf"], check=True, capture_output=True)
    merge(theirs[0], tmp_path / "by-us.gguf")
    assert diff(source, tmp_path / "by-them.gguf", strict=True).exit_code == 0
    assert filecmp.cmp(source, tmp_path / "by-us.gguf", shallow=False)
    assert check(ours[0], strict=True).exit_code == 0
