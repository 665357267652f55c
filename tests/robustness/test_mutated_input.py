"""Damaged input ends in a report or a `ConformanceError`, and never in another exception."""

import json
import struct
import tomllib
from functools import cache

import numpy as np
import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

from gguf_conformance import ConformanceError, diff, inspect
from gguf_conformance.api.baseline_file import read_baseline
from gguf_conformance.container import FormatError, Value, ValueType, open_model, read_file
from gguf_conformance.reference.checkpoint import INDEX, open_checkpoint
from gguf_conformance.reference.safetensors_file import DECODERS
from gguf_conformance.reports.json_format import to_json
from gguf_conformance.reports.text import render
from gguf_conformance.rules.judge import judge, judge_files, judge_format
from gguf_conformance.suites.selection import select_cases
from tests.support.drafts import Draft, u32, zeros

EDGES = [0, 1, 2, 3, 7, 64, 513, 2**16, 2**31 - 1, 2**31, 2**32 - 1]
WIDE_EDGES = [*EDGES, 2**32, 2**61, 2**62, 2**63 - 1, 2**63, 2**64 - 1]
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
ODD_DATA = [None, True, -1, 0, 3, 2**40, 10**400, 1.5, "", "\0", "é", "F8_E4M3", "I8", [], [0], [[1, 2]], {}, {"a": 1}]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("mutants")


def damaged(data, original, end):
    """Bytes with a field overwritten by an edge value, or a run inserted or removed, before `end`."""
    # Hypothesis's own integers favour the start of the file.
    random, mutant = data.draw(st.randoms(use_true_random=True)), bytearray(original)
    for _ in range(random.choice([1, 1, 2])):
        at, width = random.randrange(end), random.choice([1, 1, 4, 8])
        field = random.choice(WIDE_EDGES).to_bytes(8, "little")[:width]
        mutant[at : at + random.choice([width] * 8 + [0, 2 * width])] = field
    return bytes(mutant)


def altered(random, document):
    """A document with one part, at any depth, replaced or removed."""
    if not isinstance(document, dict | list) or not document or random.random() < 0.1:
        return random.choice(ODD_DATA)
    copy = document.copy()
    part = random.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
    if random.random() < 0.1:
        del copy[part]
    else:
        copy[part] = altered(random, copy[part])
    return copy


@cache
def cases():
    return list(select_cases([]))


def assert_is_handled(original, mutant):
    report = diff(original, mutant)
    assert report.exit_code in (0, 1)
    assert render(report, verbose=True)
    assert json.loads(report.to_json())
    try:
        model = open_model(mutant)
    except FormatError:
        assert report.exit_code == 1
        with pytest.raises(ConformanceError):
            inspect(mutant)
    else:
        # `check` would turn an exception into a result, and start a process for each template.
        assert to_json([judge(model).findings, judge_format(model).findings, inspect(mutant)])


@settings(max_examples=40)
@given(st.randoms(use_true_random=True))
def test_any_value_in_any_key_of_a_model_is_judged(folder, random):
    draft = Draft.of(random.choice(cases()))
    original = draft.write(folder / "original.gguf")
    changes = {name: random.choice(ODD_VALUES) for name in random.sample(list(draft.metadata), random.choice([1, 2]))}
    assert_is_handled(original, draft.keys(changes).write(folder / "mutant.gguf"))


@settings(max_examples=30)
@given(st.randoms(use_true_random=True))
def test_any_shape_or_type_of_a_tensor_is_judged(folder, random):
    original = Draft.of(random.choice(cases())).write(folder / "original.gguf")
    content, tensor = bytearray(original.read_bytes()), random.choice(read_file(original).tensors)
    name = struct.pack("<Q", len(tensor.name)) + tensor.name.encode()
    field = content.index(name) + len(name) + 4 + 8 * random.randrange(len(tensor.shape) + 1)
    content[field : field + 8] = struct.pack("<Q", random.choice(WIDE_EDGES))
    (folder / "mutant.gguf").write_bytes(content)
    assert_is_handled(original, folder / "mutant.gguf")


SMALL = Draft(
    {"a": u32(1), "a1": Value.array(ValueType.STRING, ["x"]), "b": Value(ValueType.BOOL, True)},
    {each.name: each for each in (zeros("t", (8, 2)), zeros("t1", (32,), "Q8_0"), zeros("u", (2, 1, 2), "F16"))},
)


def assert_agrees_with_ggml(oracle, path):
    try:
        model = open_model(path)
        rules = {finding.rule for finding in judge_files(model).findings}
    except FormatError as error:
        rules = {error.message}
    if rules == {"container.data-truncated"}:
        # Asked for no data, ggml misses this unless the size is past what it can count.
        rules = rules if model.files[0].data_end >= 2**64 else set()
    assert (oracle.call("parses", str(path), timeout=60) is True) == (not rules), (rules, oracle.output)


@settings(max_examples=300)
@given(st.data())
def test_ggml_refuses_the_damaged_headers_that_we_refuse(oracle, folder, data):
    path = SMALL.write(folder / "small.gguf")
    path.write_bytes(damaged(data, path.read_bytes(), read_file(path).data_start))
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
@given(st.sampled_from(list(CHECKPOINT)), st.data())
def test_a_damaged_checkpoint_is_read_or_refused_by_name(folder, name, data):
    contents = {each: json.dumps(document).encode() for each, document in CHECKPOINT.items()}
    random = data.draw(st.randoms(use_true_random=True))
    if random.random() < 0.2:
        contents[name] = damaged(data, contents[name], len(contents[name]))
    else:
        contents[name] = json.dumps(altered(random, CHECKPOINT[name])).encode()
    try:
        weights = checkpoint_weights(folder, contents)
    except ConformanceError as error:
        assert str(folder) in str(error) or "a.safetensors" in str(error)
    else:
        assert all(values.size == np.prod(tensor.shape) for tensor, values in weights.items())


BASELINE = b"""
version = 1
[[defect]]
id = "a"
reason = "b"
cpu_dependent = true
[[defect.match]]
cases = ["resave/*"]
diff.metadata = ["general.*"]
"load.failed" = "load"
"""


@settings(max_examples=200)
@given(st.data())
def test_a_damaged_baseline_is_read_or_refused_by_name(folder, data):
    random, path = data.draw(st.randoms(use_true_random=True)), folder / "baseline.toml"
    try:
        path.write_bytes(tomli_w.dumps(altered(random, tomllib.loads(BASELINE.decode()))).encode())
    except (TypeError, AttributeError):
        # TOML has no null, and no document but a table.
        path.write_bytes(damaged(data, BASELINE, len(BASELINE)))
    try:
        baseline = read_baseline(path)
    except ConformanceError as error:
        assert str(error).startswith(f"{path} is not a valid baseline: ")
    else:
        matches = [match for defect in baseline.defects for match in defect.matches]
        assert all(isinstance(glob, str) for match in matches for glob in sum(match.subjects.values(), match.cases))
