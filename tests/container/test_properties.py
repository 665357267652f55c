"""Our reader and saver against each other, and against gguf-py."""

import hashlib

import gguf
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gguf_conformance import check, diff
from gguf_conformance.container import TENSOR_TYPES, FormatError, ValueType, open_model, read_file, resave
from gguf_conformance.container.values import same
from tests.support.strategies import drafts

# gguf-py lacks two types, and has the wrong block size for Q8_1.
SHARED_TYPES = tuple(name for name in TENSOR_TYPES if name not in ("Q2_0", "F8_E4M3", "Q8_1"))
byte_orders = st.sampled_from(["little", "big"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


def assert_holds(file, draft):
    assert list(file.metadata) == list(draft.metadata)
    for name, value in draft.metadata.items():
        assert file.metadata[name].type_label == value.type_label
        assert same(file.metadata[name].plain(), value.plain())
    assert [(each.name, each.shape, each.type, b"".join(each.chunks())) for each in file.tensors] == [
        (each.name, each.shape, each.type, b"".join(each.chunks())) for each in draft.tensors.values()
    ]


@given(drafts(), st.sampled_from([2, 3]), byte_orders)
def test_what_is_saved_is_read_and_saves_to_the_same_bytes(folder, draft, version, byte_order):
    model = open_model(draft.write(folder / "a.gguf", version=version, byte_order=byte_order))
    assert (model.files[0].version, model.files[0].byte_order) == (version, byte_order)
    assert_holds(model.files[0], draft)
    resave(model, folder / "b.gguf")
    assert (folder / "b.gguf").read_bytes() == (folder / "a.gguf").read_bytes()


@given(drafts(exotic=False, types=SHARED_TYPES), byte_orders)
def test_gguf_py_reads_what_we_save(folder, draft, byte_order):
    theirs = gguf.GGUFReader(draft.write(folder / "ours.gguf", byte_order=byte_order))
    for name, value in draft.metadata.items():
        field = theirs.fields[name]
        assert list(field.types) == [each for each in (value.type, value.item_type) if each is not None]
        contents = field.contents()
        assert same(tuple(contents) if isinstance(contents, list) else contents, value.data)
    assert [(each.name, tuple(each.shape), each.tensor_type.name, each.data.tobytes()) for each in theirs.tensors] == [
        (each.name, each.shape, each.type.name, b"".join(each.chunks())) for each in draft.tensors.values()
    ]


@given(drafts(exotic=False, types=SHARED_TYPES))
def test_we_read_what_gguf_py_saves_and_would_save_the_same(folder, draft):
    writer = gguf.GGUFWriter(folder / "theirs.gguf", "test")
    writer.kv_data[0].clear()
    for name, value in draft.metadata.items():
        item_type = None if value.item_type is None else gguf.GGUFValueType(value.item_type)
        writer.add_key_value(name, value.data, gguf.GGUFValueType(value.type), item_type)
    if alignment := draft.metadata.get("general.alignment"):
        writer.data_alignment = alignment.data
    for each in draft.tensors.values():
        rows = np.frombuffer(b"".join(each.chunks()), np.uint8).reshape(*each.shape[:0:-1], -1)
        writer.add_tensor(each.name, rows, raw_dtype=gguf.GGMLQuantizationType[each.type.name])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    assert_holds(read_file(folder / "theirs.gguf"), draft)
    assert draft.write(folder / "ours.gguf").read_bytes() == (folder / "theirs.gguf").read_bytes()


@given(drafts(), st.data())
def test_a_file_cut_anywhere_in_its_content_is_noticed(folder, draft, data):
    path = draft.write(folder / "whole.gguf")
    whole, tensors = path.read_bytes(), read_file(path).tensors
    end = tensors[-1].start + tensors[-1].byte_count if tensors else len(whole.rstrip(b"\0"))
    path.write_bytes(whole[: data.draw(st.integers(0, end - 1))])
    with pytest.raises(FormatError):
        for tensor in read_file(path).tensors:
            tensor.sha256()


@given(drafts(), st.data())
def test_any_damage_to_a_header_ends_in_a_report(folder, draft, data):
    original = draft.write(folder / "original.gguf")
    damaged = bytearray(original.read_bytes())
    for _ in range(data.draw(st.integers(1, 4))):
        damaged[data.draw(st.integers(0, read_file(original).data_start - 1))] = data.draw(st.integers(0, 255))
    (folder / "damaged.gguf").write_bytes(damaged)
    # These files name no architecture, which is an error in itself.
    assert check(folder / "damaged.gguf").exit_code == 1
    assert diff(original, folder / "damaged.gguf").to_json()


@given(st.lists(st.floats(width=16, allow_nan=False), min_size=1), st.sampled_from(["F16", "F32", "F64"]))
def test_hashes_do_not_depend_on_byte_order(folder, numbers, type_name):
    array = np.array(numbers, f"<f{TENSOR_TYPES[type_name].block_bytes}")
    writer = gguf.GGUFWriter(folder / "big.gguf", "test", endianess=gguf.GGUFEndian.BIG)
    writer.add_tensor("numbers", array.copy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    file = read_file(folder / "big.gguf")
    assert (file.byte_order, file.metadata["general.architecture"].type) == ("big", ValueType.STRING)
    assert file.tensors[0].sha256() == hashlib.sha256(array.tobytes()).hexdigest()
