"""Work grows no faster than the number of shards, and a long string is not multiplied in memory."""

import cProfile
import hashlib
import json
import tracemalloc

import pytest

from gguf_conformance import check, inspect, split, verify
from gguf_conformance.compare import digest
from gguf_conformance.container import Value, ValueType, open_model
from gguf_conformance.reports.json_format import to_json
from tests.support.drafts import Draft, text, zeros


def calls(job):
    with cProfile.Profile() as profile:
        assert job().exit_code == 0
    return sum(entry.callcount for entry in profile.getstats())


def calls_with(count, folder):
    (out := folder / "shards").mkdir(parents=True)
    tensors = {f"t{number}": zeros(f"t{number}", (8,)) for number in range(count)}
    whole = Draft({"general.architecture": text("toy")}, tensors).write(folder / "whole.gguf")
    first = split(whole, out / "a", max_tensors=1).results[0].id
    return {
        "check": calls(lambda: check(out, profile="spec", certificate=folder / "certificate.json")),
        "verify": calls(lambda: verify(folder / "certificate.json", out)),
        "split": calls(lambda: split(whole, out / "a", max_tensors=1, force=True)),
        "split shards": calls(lambda: split(first, out / "b", max_tensors=1)),
        "split shards again": calls(lambda: split(first, out / "b", max_tensors=1, force=True)),
    }


def test_work_is_linear_in_shards(tmp_path):
    _, few, many = (calls_with(count, tmp_path / str(count)) for count in (2, 10, 40))
    assert {name: (few[name], many[name]) for name in few if many[name] > 4.4 * few[name]} == {}


def test_the_digest_in_pieces_is_that_of_whole_lines(tmp_path, monkeypatch):
    words = ["", 'é"\\\0', "😀\udcff" * 9, *"abcdefg"]
    numbers = Value.array(ValueType.F32, [0.5, float("nan"), float("inf")] * 3)
    keys = {
        "a" * 20: text("".join(words)),
        "b": Value.array(ValueType.STRING, words),
        "c": Value.array(ValueType.ARRAY, [numbers, Value.array(ValueType.BOOL, []), numbers, numbers]),
    }
    model = open_model(Draft(keys, {"t": zeros("t", (8, 2))}).write(tmp_path / "a.gguf"))
    lines = [["key", name, value.type_label, value.plain()] for name, value in keys.items()]
    lines.append(["tensor", "t", "F32", [8, 2], None])
    whole = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)
    monkeypatch.setattr(digest, "_PIECE_CHARACTERS", 5)
    monkeypatch.setattr(digest, "_PIECE_ITEMS", 3)
    assert digest.model_digest(model, {}) == hashlib.sha256(whole.encode()).hexdigest()


SIZE = 32 << 20
LONG = {
    "a value": lambda: {"acme.blob": text("\1" * SIZE)},
    "an array": lambda: {"acme.blobs": Value.array(ValueType.STRING, ["\1" * (SIZE // 2)] * 2)},
    "the architecture": lambda: {"general.architecture": text("a" * SIZE)},
}


@pytest.mark.slow
@pytest.mark.parametrize("where", LONG)
def test_a_long_string_costs_little_more_than_reading_it(tmp_path, where):
    path = Draft.of("llama/plain").keys(LONG[where]()).write(tmp_path / "a.gguf")
    for job in (lambda: check(path, profile="spec", certificate=tmp_path / "c.json"), lambda: to_json(inspect(path))):
        tracemalloc.start()
        job()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 4 * SIZE
    assert (tmp_path / "c.json").stat().st_size < 10_000


def test_inspect_says_where_it_cut_a_text(tmp_path):
    keys = {"whole": text("a" * (1 << 20)), "cut": text("a" * (1 + (1 << 20)))}
    shown = inspect(Draft(keys, {}).write(tmp_path / "a.gguf"))["keys"]
    assert [shown[name]["value"].lstrip("a") for name in keys] == ["", "... (1048577 characters)"]
