import json
import os
import struct
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
import safetensors

from gguf_conformance import ConformanceError
from gguf_conformance.reference.checkpoints.checkpoint import open_checkpoint
from gguf_conformance.reference.checkpoints.safetensors_file import read_safetensors, write_safetensors
from gguf_conformance.reference.floats import DECODERS
from gguf_conformance.suites.convert import CHECKPOINTS
from tests.support.checkpoints import converted, tiny

QUERY = "model.layers.0.self_attn.q_proj.weight"
RARE_BITS = {"F4": 4, "F6_E2M3": 6, "F6_E3M2": 6, "C64": 64, "F8_E4M3FNUZ": 8, "F8_E5M2FNUZ": 8}


def file_of(size, **offsets):
    entries = {name: {"dtype": "U8", "shape": [b - a], "data_offsets": [a, b]} for name, (a, b) in offsets.items()}
    header = json.dumps(entries).encode()
    return struct.pack("<Q", len(header)) + header + bytes(range(size))


def put(folder, name, dtype, shape, data):
    path = folder / "model.safetensors"
    stored = safetensors.deserialize(path.read_bytes())
    tensors = {key: (each["dtype"], each["shape"], [each["data"]]) for key, each in stored}
    write_safetensors(path, tensors | {name: (dtype, shape, [data])})
    return folder


BROKEN = {
    "overlap": (file_of(6, a=(0, 4), b=(2, 6)), "invalid offset for tensor `b`"),
    "same-bytes": (file_of(4, a=(0, 4), b=(0, 4)), "invalid offset"),
    "gap": (file_of(8, a=(0, 2), b=(4, 8)), "invalid offset for tensor `b`"),
    "trailing-bytes": (file_of(5, a=(0, 4)), "bytes after its last tensor"),
    "cut-in-data": (file_of(3, a=(0, 4)), "cut short"),
    "cut-in-header": (file_of(4, a=(0, 4))[:20], "cut short"),
    "empty": (b"", "cut short"),
    "web-page": (b"<!DOCTYPE html>", "not a safetensors file"),
    "pointer": (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_file_is_refused_with_its_name_and_the_cause(tmp_path, fault):
    content, cause = BROKEN[fault]
    (tmp_path / "a.safetensors").write_bytes(content)
    with pytest.raises(ConformanceError, match=rf"a\.safetensors .*{cause}"):
        read_safetensors(tmp_path / "a.safetensors")


@pytest.mark.parametrize("file", [b"a.safetensors", b"\xe9.safetensors"])
def test_tensors_are_found_whatever_the_order_of_the_header(tmp_path, file):
    path = tmp_path / os.fsdecode(file)
    path.write_bytes(file_of(5, a=(3, 5), b=(3, 3), c=(0, 3)))
    read = {name: list(b"".join(each.chunks())) for name, each in read_safetensors(path).items()}
    assert read == {"a": [3, 4], "b": [], "c": [0, 1, 2]}


def test_rare_types_are_listed_with_their_bytes(tmp_path):
    data = {dtype: np.random.default_rng(at).bytes(bits) for at, (dtype, bits) in enumerate(RARE_BITS.items())}
    write_safetensors(tmp_path / "a", {dtype: (dtype, (2, 4), [each]) for dtype, each in data.items()})
    read = {each.dtype: (each.shape, b"".join(each.chunks())) for each in read_safetensors(tmp_path / "a").values()}
    assert read == {dtype: ((2, 4), each) for dtype, each in data.items()}


@pytest.mark.parametrize("dtype", ["F4", "C64"])
def test_an_undecodable_tensor_is_refused_only_where_it_is_needed(tmp_path, dtype):
    source, data = tiny("llama/base", tmp_path), bytes(64 * 64 * RARE_BITS[dtype] // 8)
    plain = converted(source).read_bytes()
    assert converted(put(source, "vision_tower.weight", dtype, (64, 64), data)).read_bytes() == plain
    put(source, QUERY, dtype, (64, 64), data)
    with pytest.raises(ConformanceError, match=f"{QUERY} holds {dtype}"):
        converted(source)
    with pytest.raises(ConformanceError, match=f"{QUERY} in .*model.safetensors holds {dtype}"):
        open_checkpoint(source).rows(QUERY, 0, 1)


@pytest.mark.parametrize(("dtype", "largest"), [("F8_E4M3FNUZ", 240), ("F8_E5M2FNUZ", 57_344)])
def test_fnuz_weights_need_a_scale_and_convert_with_it(tmp_path, dtype, largest):
    source = put(tiny("llama/base", tmp_path), QUERY, dtype, (64, 64), bytes([0, 0x40, 0x7F, 0xFF]) * 1024)
    with pytest.raises(ConformanceError, match=f"{QUERY} has no {QUERY}_scale_inv"):
        converted(source)
    put(source, f"{QUERY}_scale", "F32", (), struct.pack("<f", 0.5))
    query = np.tile(np.array([0, 1, largest, -largest], np.float32) / 2, (64, 16))
    same = replace(CHECKPOINTS["llama/base"], change=lambda contents: contents.tensors.update({QUERY: query}))
    assert converted(source).read_bytes() == converted(same.write(tmp_path / "f32" / "base")).read_bytes()


@pytest.mark.parametrize(
    ("dtype", "codes", "values"),
    [
        ("F8_E4M3", [0x01, 0x38, 0xFE, 0x7F], [2**-9, 1, -448, np.nan]),
        ("F8_E5M2", [0x01, 0x3C, 0xFC, 0x7F], [2**-16, 1, -np.inf, np.nan]),
        ("F8_E4M3FNUZ", [0x01, 0x80], [2**-10, np.nan]),
        ("F8_E5M2FNUZ", [0x01, 0x80], [2**-17, np.nan]),
        ("F8_E8M0", [0, 127, 254, 255], [2**-127, 1, 2**127, np.nan]),
    ],
)
def test_each_fp8_type_has_its_own_edges(dtype, codes, values):
    np.testing.assert_array_equal(DECODERS[dtype](bytes(codes)), np.array(values, np.float32), strict=True)


def test_every_bf16_code_decodes_as_in_ml_dtypes():
    codes = np.arange(1 << 16, dtype="<u2")
    assert DECODERS["BF16"](codes.tobytes()).tobytes() == codes.view(ml_dtypes.bfloat16).astype(np.float32).tobytes()
