import numpy as np
import pytest

from gguf_conformance.container import TENSOR_TYPES
from gguf_conformance.reference.quantize.dequantize import dequantize

WITHOUT_GGML_DECODER = ("F32", "F64", "I8", "I16", "I32", "I64", "Q8_1", "Q8_K")


@pytest.mark.parametrize("name", [name for name in TENSOR_TYPES if name not in WITHOUT_GGML_DECODER])
def test_random_blocks_decode_as_in_ggml(oracle, name):
    data = np.random.default_rng(0).bytes(4096 * TENSOR_TYPES[name].block_bytes)
    theirs = np.frombuffer(oracle.ask("dequantized", TENSOR_TYPES[name].id, data, timeout=60), np.float32)
    np.testing.assert_array_equal(dequantize(data, name), theirs, strict=True)


@pytest.mark.parametrize("extra", [[], [0x7C00], [0xFC00], [0x7E01], [0xFFFF]], ids=str)
def test_every_f16_value_has_the_bits_of_numpys_cast(extra):
    halves = np.arange(1 << 16, dtype="<u2").view("<f2")
    halves = np.append(halves[np.isfinite(halves)], np.array(extra, "<u2").view("<f2"))
    assert dequantize(halves.tobytes(), "F16").tobytes() == halves.astype(np.float32).tobytes()


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("F64", np.array([-3, 2], "<f8").tobytes()),
        ("I16", np.array([-3, 2], "<i2").tobytes()),
        ("Q8_1", np.array([0.5, 9], "<f2").tobytes() + bytes([250, 4] * 16)),
        ("Q8_K", np.array([0.5], "<f4").tobytes() + bytes([250, 4] * 128) + bytes(32)),
    ],
)
def test_types_that_ggml_does_not_decode(name, data):
    assert dequantize(data, name).reshape(-1, 2).tolist() == [[-3, 2]] * max(1, TENSOR_TYPES[name].block_size // 2)
