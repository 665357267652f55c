"""What `--source` allows each type, against what ggml does to real weights."""

import numpy as np
import pytest

from gguf_conformance.container import TENSOR_TYPES, open_model
from gguf_conformance.reference.quantize.dequantize import dequantize
from tests.support.parents import Pair

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def rows(smollm2):
    """Ordinary rows, and those with the largest outliers."""
    tensor = open_model(smollm2).tensors["blk.28.ffn_down.weight"]
    matrix = dequantize(b"".join(tensor.chunks()), tensor.type_name).reshape(-1, tensor.shape[0])
    peaks = np.abs(matrix).max(axis=1) / np.linalg.norm(matrix, axis=1)
    return matrix[np.r_[:28, np.argsort(peaks)[-4:]]]


@pytest.mark.parametrize("stored", ["Q6_K", "Q5_K", "Q4_K", "IQ4_XS", "Q2_K", "IQ3_S", "IQ3_XXS", "IQ2_XXS"])
def test_an_importance_matrix_is_no_damage_and_swapped_rows_are(oracle, rows, tmp_path, stored):
    importance = np.exp(3 * np.random.default_rng(0).standard_normal(rows.shape[1])).astype(np.float32)
    # Give up the outliers, which costs the most.
    importance[np.abs(rows[-4:]).argmax(axis=1)] = 1e-6
    data = oracle.ask("quantized", TENSOR_TYPES[stored].id, rows.tobytes(), importance.tobytes(), timeout=120)
    assert not Pair(tmp_path).measure(rows, rows, stored, data).is_different
    assert Pair(tmp_path).measure(rows, rows[np.r_[1, 0, 2 : len(rows)]], stored, data).wrong_rows == 2
