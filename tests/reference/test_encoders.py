"""The encoders against `ggml_quantize_chunk`."""

from zlib import crc32

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gguf_conformance.container import TENSOR_TYPES
from gguf_conformance.reference.quantize.encode import CALIBRATED_ENCODERS, ENCODERS

GRID_TYPES = ("IQ3_S", "IQ3_XXS", "IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ1_S", "IQ1_M")


def each_of(names):
    """ggml takes up to 14 seconds to prepare a grid."""
    marks = dict.fromkeys(GRID_TYPES, pytest.mark.slow)
    return pytest.mark.parametrize("name", [pytest.param(name, marks=marks.get(name, ())) for name in names])


every_type, every_calibrated_type = each_of(ENCODERS), each_of(CALIBRATED_ENCODERS)

zeros = st.sampled_from([0.0, -0.0])
ties = st.integers(-1016, 1016).map(lambda eighths: eighths / 8)
denormals = st.floats(-(2.0**-120), 2.0**-120, width=32)
outliers = st.floats(-65504, 65504, width=32)
ordinary = st.floats(-0.25, 0.25, width=32)
kinds = (zeros, ties, denormals, outliers, ordinary, zeros | ties | denormals | outliers | ordinary)
# Hypothesis fills most of an array with one value, which makes constant runs with a few exceptions.
sub_blocks = st.one_of([arrays(np.float32, 32, elements=kind) for kind in kinds])
rows = st.lists(sub_blocks, min_size=1, max_size=8).map(lambda parts: np.resize(np.concatenate(parts), 256))


def calibrated(name, weights, activations):
    rows = weights.reshape(-1, len(activations))
    return CALIBRATED_ENCODERS[name](rows, np.broadcast_to(activations, rows.shape))


def uneven_activations(width):
    """Over many orders of magnitude, with scattered zeros, a sub-block of zeros and a block of them."""
    random = np.random.default_rng(width)
    activations = random.lognormal(0, 3, width).astype(np.float32)
    activations[256:288] = activations[512:768] = activations[288:512:3] = 0
    return activations


def differing_blocks(oracle, name, weights, activations=None):
    columns = None if activations is None else activations.tobytes()
    theirs = oracle.ask("quantized", TENSOR_TYPES[name].id, weights.tobytes(), columns, timeout=300)
    ours = ENCODERS[name](weights) if activations is None else calibrated(name, weights, activations)
    ours, theirs = (
        np.frombuffer(data, np.uint8).reshape(-1, TENSOR_TYPES[name].block_bytes) for data in (ours, theirs)
    )
    return np.flatnonzero((ours != theirs).any(axis=1)).tolist()


def awkward_weights(count):
    """Blocks at every magnitude from denormal up: normal, heavy-tailed, tied, sparse, one-signed and nearly flat."""
    random, shape = np.random.default_rng(count), (count, 8, 32)
    normal = random.standard_normal(shape)
    forms = [
        normal,
        random.standard_cauchy(shape).clip(-1000, 1000),
        random.integers(-8, 9, shape) / 8,
        normal * (random.random(shape) < 0.05),
        np.abs(normal),
        normal[..., :1] * (1 + normal * 10.0 ** random.integers(-8, 0, (count, 1, 1))),
        normal * 10.0 ** random.integers(-9, 1, (count, 8, 1)),
        np.nextafter(np.sign(normal), 0, dtype=np.float32),
    ]
    exponents = np.where(random.random(count) < 0.5, random.integers(-150, 6, count), random.integers(-20, 6, count))
    return (np.stack(forms) * 2.0 ** exponents[:, None, None]).astype(np.float32).ravel()


@every_type
@pytest.mark.parametrize("count", [100, pytest.param(2000, marks=pytest.mark.slow)])
def test_awkward_blocks_have_ggmls_bytes(oracle, name, count):
    weights = awkward_weights(count // 10 if name in GRID_TYPES else count)
    assert differing_blocks(oracle, name, weights) == []


@every_calibrated_type
@pytest.mark.parametrize("count", [12, pytest.param(200, marks=pytest.mark.slow)])
def test_awkward_rows_have_ggmls_bytes_under_a_matrix(oracle, name, count):
    assert differing_blocks(oracle, name, awkward_weights(count), uneven_activations(1024)) == []


@every_calibrated_type
def test_a_lone_block_is_summed_in_order_under_a_matrix(oracle, name):
    size = TENSOR_TYPES[name].block_size
    block = np.random.default_rng(0).standard_normal(size, np.float32)
    assert differing_blocks(oracle, name, block, uneven_activations(size)) == []


def formula_rows():
    """With no random numbers, whose streams numpy may change. One sub-block is zeros, and many weights are equal."""
    places = np.arange(2048)
    weights = ((places**2 % 127 - 63) * (places**3 % 31) / 4096).astype(np.float32)
    weights[32:64] = 0
    return weights, (1 + places[:512] ** 2 % 61).astype(np.float32)


# Of ggml's bytes for `formula_rows`, so that the grids are tested without waiting for ggml to prepare its own.
GGML_CHECKSUMS = {
    "IQ3_S": 0xF23A0146,
    "IQ3_XXS": 0x39304E4A,
    "IQ2_S": 0xD854BC7B,
    "IQ2_XS": 0x420268D4,
    "IQ2_XXS": 0xA7D91CF6,
    "IQ1_S": 0x74964ECB,
    "IQ1_M": 0x9AB7C805,
}


@pytest.mark.parametrize("name", GRID_TYPES)
def test_the_grid_types_have_ggmls_checksums(name):
    assert crc32(calibrated(name, *formula_rows())) == GGML_CHECKSUMS[name]


@each_of(GRID_TYPES)
def test_the_checksums_are_ggmls(oracle, name):
    data = oracle.ask("quantized", TENSOR_TYPES[name].id, *(each.tobytes() for each in formula_rows()), timeout=300)
    assert crc32(data) == GGML_CHECKSUMS[name]


@every_type
def test_a_lone_block_is_summed_in_order(oracle, name):
    for block in np.random.default_rng(0).standard_normal((5, TENSOR_TYPES[name].block_size), np.float32):
        assert differing_blocks(oracle, name, block) == []


@pytest.mark.slow
@settings(max_examples=500)
@given(row=rows)
def test_hypothesis_finds_no_block_that_differs(oracle, row):
    assert [name for name in ENCODERS if name not in GRID_TYPES and differing_blocks(oracle, name, row)] == []
