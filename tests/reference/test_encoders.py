"""The encoders against `ggml_quantize_chunk`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gguf_conformance.container import TENSOR_TYPES
from gguf_conformance.reference.quantize.encode import ENCODERS

every_type = pytest.mark.parametrize("name", ENCODERS)

zeros = st.sampled_from([0.0, -0.0])
ties = st.integers(-1016, 1016).map(lambda eighths: eighths / 8)
denormals = st.floats(-(2.0**-120), 2.0**-120, width=32)
outliers = st.floats(-65504, 65504, width=32)
ordinary = st.floats(-0.25, 0.25, width=32)
kinds = (zeros, ties, denormals, outliers, ordinary, zeros | ties | denormals | outliers | ordinary)
# Hypothesis fills most of an array with one value, which makes constant runs with a few exceptions.
sub_blocks = st.one_of([arrays(np.float32, 32, elements=kind) for kind in kinds])
rows = st.lists(sub_blocks, min_size=1, max_size=8).map(lambda parts: np.resize(np.concatenate(parts), 256))


def differing_blocks(oracle, name, weights):
    theirs = oracle.ask("quantized", TENSOR_TYPES[name].id, weights.tobytes(), timeout=60)
    ours, theirs = (
        np.frombuffer(data, np.uint8).reshape(-1, TENSOR_TYPES[name].block_bytes)
        for data in (ENCODERS[name](weights), theirs)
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
    assert differing_blocks(oracle, name, awkward_weights(count)) == []


@every_type
def test_a_lone_block_is_summed_in_order(oracle, name):
    for block in np.random.default_rng(0).standard_normal((5, TENSOR_TYPES[name].block_size), np.float32):
        assert differing_blocks(oracle, name, block) == []


@pytest.mark.slow
@settings(max_examples=500)
@given(row=rows)
def test_hypothesis_finds_no_block_that_differs(oracle, row):
    assert [name for name in ENCODERS if differing_blocks(oracle, name, row)] == []
