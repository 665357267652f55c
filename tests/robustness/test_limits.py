"""Past a limit of docs/limits.md, input is refused before memory is spent on it."""

import json
import os
import struct

import pytest

from gguf_conformance import ConformanceError
from gguf_conformance.container import Value, ValueType, open_model
from gguf_conformance.container.cursor import MAX_ARRAY_ITEMS, MAX_NESTING, MAX_STRING_BYTES
from gguf_conformance.container.reader import MAX_KEYS, MAX_TENSORS
from gguf_conformance.reference.checkpoints.checkpoint import INDEX, open_checkpoint
from gguf_conformance.rules.chat import MAX_TEMPLATE_LENGTH, MAX_TEMPLATES, TEMPLATE_KEY
from gguf_conformance.rules.judge import judge
from gguf_conformance.rules.rendering import Rendering
from tests.support.command import command
from tests.support.drafts import Draft, text, u32

ONE_GIB = "import resource; resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))"


def capped(*arguments):
    # OpenBLAS reserves address space for each core.
    return command(*arguments, prelude=ONE_GIB, OPENBLAS_NUM_THREADS="1")


def sparse(path, start, size=4 << 30):
    """Large enough for whatever its start claims."""
    path.write_bytes(start)
    os.truncate(path, size)
    return path


def header(tensors=0, keys=0):
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, keys)


def one_key(value_type, payload):
    return header(keys=1) + struct.pack("<Q1sI", 1, b"k", value_type) + payload


def array(item_type, count):
    return struct.pack("<IQ", item_type, count)


def test_headers_past_a_limit_are_refused_under_a_memory_cap(tmp_path):
    starts = {
        "tensors": header(tensors=MAX_TENSORS + 1),
        "keys": header(keys=MAX_KEYS + 1),
        "keys-and-tensors": header(MAX_TENSORS, MAX_KEYS),
        "string": one_key(ValueType.STRING, struct.pack("<Q", MAX_STRING_BYTES + 1)),
        "array": one_key(ValueType.ARRAY, array(ValueType.U8, MAX_ARRAY_ITEMS + 1)),
        "nesting": one_key(ValueType.ARRAY, array(ValueType.ARRAY, 1) * MAX_NESTING),
        "dimensions": header(tensors=1) + struct.pack("<Q1sI", 1, b"t", 2**32 - 1),
        **{
            f"memory-{each.label}": one_key(ValueType.ARRAY, array(each, MAX_ARRAY_ITEMS))
            for each in (ValueType.F64, ValueType.STRING, ValueType.ARRAY)
        },
    }
    paths = [sparse(tmp_path / f"{name}.gguf", start) for name, start in starts.items()]
    paths.append(sparse(tmp_path / "tiny.gguf", header(tensors=1 << 60), 100))
    results = json.loads(capped("check", *paths, "--json", "-").stdout)["results"]
    assert {each["id"]: [finding["rule"] for finding in each["findings"]] for each in results} == {
        str(path): ["container.malformed"] for path in paths
    }


def test_counts_of_blocks_and_shards_cost_nothing(tmp_path):
    draft = Draft.of("llama/plain")
    blocks = draft.keys({"llama.block_count": u32(2**32 - 1)}).write(tmp_path / "blocks.gguf")
    shards = draft.keys({"split.count": Value(ValueType.U64, 1 << 60)}).write(tmp_path / "a-00001-of-00002.gguf")
    results = json.loads(capped("check", blocks, shards, "--json", "-").stdout)["results"]
    assert [each["status"] for each in results] == ["fail", "fail"]
    assert "1 to 512" in json.dumps(results)


def test_a_model_given_as_a_baseline_is_not_read(tmp_path):
    finished = capped("run", "--baseline", sparse(tmp_path / "model.gguf", header()))
    assert (finished.returncode, "larger than 256 MiB" in finished.stderr) == (2, True)


def test_templates_past_a_limit_are_not_rendered(tmp_path):
    rendered = []

    def render(source, bos, eos):
        rendered.append(source)
        return Rendering("rendered")

    named = {f"{TEMPLATE_KEY}.{number}": text("short") for number in range(MAX_TEMPLATES)}
    draft = Draft.of("llama/bpe").keys({TEMPLATE_KEY: text("x" * (MAX_TEMPLATE_LENGTH + 1))}).keys(named)
    findings = judge(open_model(draft.write(tmp_path / "a.gguf")), render=render).findings
    assert [item.subject for each in findings if each.rule == "chat.limits" for item in each.items] == [
        TEMPLATE_KEY,
        f"{TEMPLATE_KEY}.{MAX_TEMPLATES - 1}",
    ]
    assert rendered == ["short"] * (MAX_TEMPLATES - 1)


def write_weights(path, entries, size=4):
    path.with_name("config.json").write_text("{}")
    encoded = json.dumps(entries).encode()
    path.write_bytes(struct.pack("<Q", len(encoded)) + encoded + bytes(size))


def entry(dtype, shape, start, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


@pytest.mark.parametrize("named", ["../a.safetensors", "sub/../../a.safetensors", "{parent}/a.safetensors"])
def test_an_index_cannot_name_a_file_outside_its_folder(tmp_path, named):
    write_weights(tmp_path / "a.safetensors", {"w": entry("F32", [1], 0, 4)})
    (tmp_path / "model" / "sub").mkdir(parents=True)
    (tmp_path / "model" / "config.json").write_text("{}")
    (tmp_path / "model" / INDEX).write_text(json.dumps({"weight_map": {"w": named.format(parent=tmp_path)}}))
    with pytest.raises(ConformanceError, match="not a file in that folder"):
        open_checkpoint(tmp_path / "model")


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({"w": entry("F32", [1] * 17, 0, 4)}, "17 dimensions"),
        ({"w": entry("F32", [2**62, 2**62], 0, 4)}, "overflow"),
        ([[1, entry("F8_E4M3", [1], 0, 1)]], "invalid JSON"),
    ],
)
def test_impossible_safetensors_headers_are_refused(tmp_path, entries, words):
    write_weights(tmp_path / "model.safetensors", entries)
    with pytest.raises(ConformanceError, match=words):
        open_checkpoint(tmp_path)


def test_weights_larger_than_the_address_space_are_named(tmp_path):
    path = tmp_path / "model.safetensors"
    write_weights(path, {"w": entry("U8", [4 << 30], 0, 4 << 30)}, 0)
    os.truncate(path, path.stat().st_size + (4 << 30))
    finished = capped("convert", tmp_path, tmp_path / "out.gguf")
    assert (finished.returncode, f"{path} cannot be mapped" in finished.stderr) == (2, True)


def test_a_huge_fp8_block_costs_no_more_than_its_matrix(tmp_path):
    entries = {"w": entry("F8_E4M3", [2, 2], 0, 4), "w_scale_inv": entry("F32", [1, 1], 4, 8)}
    write_weights(tmp_path / "model.safetensors", entries, 8)
    (tmp_path / "config.json").write_text(json.dumps({"quantization_config": {"weight_block_size": [2**70, 2**60]}}))
    assert open_checkpoint(tmp_path).rows("w", 0, 2).tolist() == [[0, 0], [0, 0]]
