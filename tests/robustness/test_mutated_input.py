"""Damaged input ends in a report or a `ConformanceError`, and never in another exception."""

import json
import struct
from contextlib import suppress
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gguf_conformance import ConformanceError, check, convert, diff, report, verify
from gguf_conformance.container import Value, ValueType, read_file
from gguf_conformance.generators.recipes import select_recipes
from gguf_conformance.reference.checkpoints.checkpoint import INDEX, open_checkpoint
from gguf_conformance.reference.floats import DECODERS
from gguf_conformance.reports import html, junit, markdown, sarif
from gguf_conformance.reports.text import render
from tests.support.checkpoints import tiny
from tests.support.drafts import Draft, zeros
from tests.support.mutants import (
    BASELINE,
    EDGES,
    SMALL,
    WIDE_EDGES,
    Checkpoints,
    altered,
    assert_agrees_with_ggml,
    assert_baseline_is_handled,
    assert_is_handled,
    damaged,
    mutated,
)

# Hypothesis seeds it. Its own integers would favour the start of a file.
RANDOM = st.randoms(use_true_random=True)
ODD_VALUES = [
    *(Value(ValueType.U32, number) for number in EDGES),
    Value(ValueType.I32, -1),
    Value(ValueType.U64, 2**64 - 1),
    *(Value(ValueType.F32, number) for number in (0.0, -1.0, 1e38, float("nan"), float("inf"))),
    Value(ValueType.BOOL, True),
    *(Value(ValueType.STRING, text) for text in ("", "\udcff", "llama")),
    *(Value.array(ValueType.I32, items) for items in ((), (0,), (-1, 2**31 - 1), (0,) * 4)),
    Value.array(ValueType.STRING, [""]),
    Value.array(ValueType.ARRAY, [Value.array(ValueType.U8, [1])]),
    None,
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("mutants")


@cache
def cases():
    return list(select_recipes([]))


@settings(max_examples=40)
@given(RANDOM)
def test_any_value_in_any_key_of_a_model_is_judged(folder, random):
    draft = Draft.of(random.choice(cases()))
    original = draft.write(folder / "original.gguf")
    changes = {name: random.choice(ODD_VALUES) for name in random.sample(list(draft.metadata), random.choice([1, 2]))}
    assert_is_handled(original, draft.keys(changes).write(folder / "mutant.gguf"))


@settings(max_examples=30)
@given(RANDOM)
def test_any_shape_or_type_of_a_tensor_is_judged(folder, random):
    original = Draft.of(random.choice(cases())).write(folder / "original.gguf")
    content, tensor = bytearray(original.read_bytes()), random.choice(read_file(original).tensors)
    name = struct.pack("<Q", len(tensor.name)) + tensor.name.encode()
    field = content.index(name) + len(name) + 4 + 8 * random.randrange(len(tensor.shape) + 1)
    content[field : field + 8] = struct.pack("<Q", random.choice(WIDE_EDGES))
    (folder / "mutant.gguf").write_bytes(content)
    assert_is_handled(original, folder / "mutant.gguf")


@settings(max_examples=300)
@given(RANDOM)
def test_ggml_refuses_the_damaged_headers_that_we_refuse(oracle, folder, random):
    path = SMALL.write(folder / "small.gguf")
    path.write_bytes(damaged(random, path.read_bytes(), read_file(path).data_start))
    assert_agrees_with_ggml(oracle, path)


@pytest.mark.parametrize("shape", [(), (0,), (2, 2**62, 0), (0, 2**62, 2), (2**63 - 1, 0), (0, 2**63)])
def test_ggml_agrees_on_the_shapes_of_empty_tensors(oracle, tmp_path, shape):
    assert_agrees_with_ggml(oracle, SMALL.with_tensor(zeros("u", shape)).write(tmp_path / "a.gguf"))


CHECKPOINT = {
    "config.json": {"quantization_config": {"quant_method": "fp8", "weight_block_size": [4, 4]}},
    INDEX: {"weight_map": {"w": "a.safetensors", "w_scale_inv": "a.safetensors"}},
    "a.safetensors": {
        "w": {"dtype": "F8_E4M3", "shape": [4, 4], "data_offsets": [0, 16]},
        "w_scale_inv": {"dtype": "F32", "shape": [1, 1], "data_offsets": [16, 20]},
    },
}


def checkpoint_weights(folder, contents):
    for name, text in contents.items():
        is_weights = name.endswith(".safetensors")
        (folder / name).write_bytes(struct.pack("<Q", len(text)) + text + bytes(20) if is_weights else text)
    checkpoint = open_checkpoint(folder)
    tensors = [each for each in checkpoint.tensors.values() if each.dtype in DECODERS and each.byte_count]
    return {each: checkpoint.rows(each.name, 0, int(np.prod(each.shape[:-1]))) for each in tensors}


@settings(max_examples=300)
@given(st.sampled_from(list(CHECKPOINT)), RANDOM)
def test_a_damaged_checkpoint_is_read_or_refused_by_name(folder, name, random):
    contents = {each: json.dumps(document).encode() for each, document in CHECKPOINT.items()}
    if random.random() < 0.2:
        contents[name] = damaged(random, contents[name], len(contents[name]))
    else:
        contents[name] = json.dumps(altered(random, CHECKPOINT[name])).encode()
    try:
        weights = checkpoint_weights(folder, contents)
    except ConformanceError as error:
        assert str(folder) in str(error) or "a.safetensors" in str(error)
    else:
        assert all(values.size == np.prod(tensor.shape) for tensor, values in weights.items())


@pytest.fixture(scope="module")
def checkpoints(folder):
    return Checkpoints(folder / "checkpoints")


@settings(max_examples=250)
@given(RANDOM)
def test_a_damaged_config_or_tokenizer_is_converted_or_refused(checkpoints, random):
    path = random.choice(checkpoints.files)
    checkpoints.assert_is_handled(path, mutated(random, path.read_bytes()))


@settings(max_examples=200)
@given(RANDOM)
def test_a_damaged_baseline_is_read_or_refused_by_name(folder, random):
    assert_baseline_is_handled(folder / "baseline.toml", mutated(random, BASELINE))


@pytest.fixture(scope="module")
def stored(folder):
    """A model, its certificate, and a report with findings."""
    model = Draft.of("llama/plain").write(folder / "certified.gguf")
    check(model, certificate=folder / "certificate.json")
    other = Draft.of("llama/minimal").write(folder / "other.gguf")
    return model, (folder / "certificate.json").read_bytes(), diff(model, other, hashes=True).to_json().encode()


@settings(max_examples=200)
@given(RANDOM)
def test_a_damaged_certificate_or_report_is_read_or_refused(folder, stored, random):
    (model, certificate, document), path = stored, folder / "document.json"
    path.write_bytes(mutated(random, certificate))
    with suppress(ConformanceError):
        assert render(verify(path, model))
    path.write_bytes(mutated(random, document))
    with suppress(ConformanceError):
        read = report(path)
        assert all(each(read) for each in (render, html.render, junit.render, markdown.render, sarif.render))


def test_a_sentencepiece_piece_that_is_not_utf_8_is_named(tmp_path):
    path = tiny("llama/base", tmp_path) / "tokenizer.model"
    path.write_bytes(path.read_bytes().replace(b"<0x00>", b"<0x\xff0>"))
    with pytest.raises(ConformanceError, match=r"piece \d+ is not UTF-8"):
        convert(path.parent, tmp_path / "out.gguf")
