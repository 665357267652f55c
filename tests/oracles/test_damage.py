"""The rules about data, on what ggml's quantizers write and on a real model."""

import shutil

import numpy as np
import pytest

from gguf_conformance import check
from gguf_conformance.container import TENSOR_TYPES
from gguf_conformance.container.floats import FLOAT_FIELDS, Numbers
from tests.support.damage import data_findings, file_of, named, normal, overwrite, start_of, stored

pytestmark = pytest.mark.slow

EMBEDDING = "token_embd.weight"
# ggml_quantize_chunk has no encoder for the first four, and wants an importance matrix for the rest.
NOT_ENCODED = ("F64", "F8_E4M3", "Q8_1", "Q8_K", "IQ2_XXS", "IQ2_XS", "IQ1_S")
by_type = pytest.mark.parametrize("type_name", [name for name in FLOAT_FIELDS if name not in NOT_ENCODED])


def quantized(oracle, weights, type_name):
    return oracle.ask("quantized", TENSOR_TYPES[type_name].id, weights.tobytes(), timeout=120)


@by_type
def test_the_peak_is_near_the_largest_weight(oracle, type_name):
    data = quantized(oracle, normal(1024) * 100, type_name)
    decoded = data if type_name == "F32" else oracle.ask("dequantized", TENSOR_TYPES[type_name].id, data, timeout=60)
    largest = np.abs(np.frombuffer(decoded, np.float32)).max()
    assert largest * 0.5 <= Numbers(data, TENSOR_TYPES[type_name]).peak() <= largest * 2.2


@by_type
def test_untrained_tokens_make_no_hole_however_small_their_weights(oracle, type_name, tmp_path):
    sound, zero = (quantized(oracle, normal(512) * scale, type_name) for scale in (1, 0))
    rows = []
    for scale in (1e-3, 1e-5, 1e-6, 1e-13, 2e-14, 1e-20):
        small = quantized(oracle, normal(512) * scale, type_name)
        rows += [sound, small, *[zero] * ((64 << 10) // len(zero) + 1), small]
    tensor = stored(EMBEDDING, np.empty((len(rows), 512), bool), type_name, b"".join(rows))
    assert data_findings(file_of(tmp_path / "model.gguf", tensor)) == []


def test_four_mebibytes_of_zeros_in_a_real_embedding(smollm2, tmp_path):
    path = shutil.copy(smollm2, tmp_path / smollm2.name)
    overwrite(path, start_of(path, EMBEDDING), bytes(4 << 20))
    report = check(path)
    assert (report.exit_code, named(report.results[0].findings)) == (1, [("values.hole", EMBEDDING)])
    path.unlink()
