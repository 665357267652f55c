"""Our type table, container rules and encoders against ggml itself."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gguf_conformance.container import TENSOR_TYPES, open_model
from gguf_conformance.container.floats import FLOAT_FIELDS, Numbers
from gguf_conformance.container.tensor_types import RETIRED_TYPES
from gguf_conformance.reference.quantize.encode import ENCODERS
from gguf_conformance.rules.judge import judge_files
from tests.support.strategies import drafts


def test_the_type_table_is_ggmls(oracle):
    theirs = oracle.ask("tensor_types", timeout=60)
    live = {index: (name.upper(), *sizes) for index, (name, *sizes) in theirs.items() if sizes[0]}
    assert {each.id: (each.name, each.block_size, each.block_bytes) for each in TENSOR_TYPES.values()} == live
    assert set(RETIRED_TYPES) == set(theirs) - set(live)
    assert len(live) == 36


@given(draft=drafts(), version=st.sampled_from([2, 3]), byte_order=st.sampled_from(["little", "little", "big"]))
def test_ggml_parses_exactly_the_files_that_pass_the_container_rules(oracle, tmp_path, draft, version, byte_order):
    path = draft.write(tmp_path / "a.gguf", version=version, byte_order=byte_order)
    assert oracle.ask("parses", str(path), timeout=60) == (judge_files(open_model(path)).findings == [])


# Multiples of 1/8 make ties; the rest are of the size that weights have.
weights = st.integers(-1016, 1016).map(lambda eighths: eighths / 8) | st.just(-0.0) | st.floats(2**-20, 8, width=32)


@pytest.mark.parametrize("type_name", ["F16", "BF16", "Q8_0", "Q4_0"])
@given(row=arrays(np.float32, 64, elements=weights))
def test_encoders_give_ggmls_bytes(oracle, type_name, row):
    assert ENCODERS[type_name](row) == oracle.ask("quantized", TENSOR_TYPES[type_name].id, row.tobytes(), timeout=60)


# ggml has no check for the first two, and narrows a double to a float, where a large one becomes infinite.
UNCHECKED_BY_GGML = ("NVFP4", "Q8_1", "F64")


@pytest.mark.parametrize("type_name", [name for name in FLOAT_FIELDS if name not in UNCHECKED_BY_GGML])
def test_we_find_the_same_non_finite_numbers_as_ggml(oracle, type_name):
    tensor_type = TENSOR_TYPES[type_name]
    size = tensor_type.block_bytes
    # Eight bytes of ones at every offset reach each field of a block, and only some of them are floats.
    blocks = [(bytes(start) + b"\xff" * 8 + bytes(size))[:size] for start in range(size)] + [bytes(size)]
    ours = [Numbers(block, tensor_type).not_finite() == 0 for block in blocks]
    assert ours == [oracle.ask("is_valid_data", tensor_type.id, block, timeout=60) for block in blocks]
    assert set(ours) == {True, False}
