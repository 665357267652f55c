import struct
import tracemalloc

import pytest

from gguf_conformance.container import (
    TENSOR_TYPES,
    FormatError,
    Tensor,
    Value,
    ValueType,
    open_model,
    read_file,
    resave,
    save,
)
from tests.support.drafts import Draft, zeros
from tests.support.shards import write_shards


def test_a_long_string_array_is_read_across_buffer_boundaries(tmp_path):
    tokens = [f"{index}é" * (index % 9) for index in range(120_000)]
    path = Draft({"tokens": Value.array(ValueType.STRING, tokens)}, {}).write(tmp_path / "a.gguf")
    assert list(read_file(path).metadata["tokens"].data) == tokens


@pytest.mark.parametrize("counts", [(1 << 60, 0), (0, 1 << 60), (1000, 0)])
def test_counts_that_the_file_cannot_hold_are_refused_at_once(tmp_path, counts):
    (tmp_path / "a.gguf").write_bytes((b"GGUF" + struct.pack("<IQQ", 3, *counts)).ljust(100, b"\0"))
    with pytest.raises(FormatError):
        read_file(tmp_path / "a.gguf")


def test_tensor_data_is_never_held_whole(tmp_path):
    megabyte = bytes(1 << 20)
    save(tmp_path / "a.gguf", {}, [Tensor("big", (1 << 18, 64), TENSOR_TYPES["F32"], lambda: [megabyte] * 64)])
    tracemalloc.start()
    model = open_model(tmp_path / "a.gguf")
    model.tensors["big"].sha256()
    resave(model, tmp_path / "b.gguf")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 << 20


def test_a_failed_save_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "a.gguf").write_bytes(b"precious")
    with pytest.raises(ValueError, match="short has 4 bytes"):
        save(
            tmp_path / "a.gguf",
            {},
            [zeros("fine", (8,)), Tensor("short", (8,), TENSOR_TYPES["F32"], lambda: [b"1234"])],
        )
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a.gguf": b"precious"}


def test_an_input_is_never_overwritten(tmp_path):
    paths = write_shards(Draft.of("llama/plain"), tmp_path, [5])
    with pytest.raises(ValueError, match="is an input"):
        resave(open_model(paths[0]), paths[1])


@pytest.mark.parametrize("given", [0, 1, 2])
def test_any_shard_opens_the_set_which_saves_as_the_unsplit_file(tmp_path, given):
    draft = Draft.of("llama/plain")
    paths = write_shards(draft, tmp_path, [0, 7])
    model = open_model(paths[given])
    assert (model.paths, list(model.tensors)) == (tuple(paths), list(draft.tensors))
    resave(model, tmp_path / "merged.gguf")
    assert (tmp_path / "merged.gguf").read_bytes() == draft.write(tmp_path / "whole.gguf").read_bytes()


def test_a_damaged_shard_is_named(tmp_path):
    paths = write_shards(Draft.of("llama/plain"), tmp_path, [5])
    paths[1].write_bytes(b"")
    with pytest.raises(FormatError, match=r"model-00002-of-00002\.gguf.*empty"):
        open_model(paths[0])
