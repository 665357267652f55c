"""The pass over the data hashes the bytes whose header was read, however they fall into chunks."""

import hashlib
import os

import numpy as np
import pytest

from gguf_conformance import check, judging
from gguf_conformance.checking import examine
from gguf_conformance.container import open_model
from gguf_conformance.container import scan as scanning
from gguf_conformance.container.runs import Runs
from tests.support.damage import overwrite
from tests.support.drafts import Draft, bit_flipped, text
from tests.support.server import serving

MODEL = Draft.of("llama/plain").keys({"tokenizer.chat_template": None, "acme.note": text("a" * 100_000)})
SOUND = MODEL.encode()
OTHER_HEADER = SOUND.replace(b"llama.block_count", b"llama.black_count")
OTHER_DATA = bit_flipped(MODEL, "output_norm.weight").encode()


@pytest.mark.parametrize("chunk_bytes", [100, 5000, 1 << 22])
def test_hashes(tmp_path, monkeypatch, chunk_bytes):
    monkeypatch.setattr(scanning, "_CHUNK_BYTES", chunk_bytes)
    small = MODEL.without(*list(MODEL.tensors)[2:])
    (path := tmp_path / "model.gguf").write_bytes(data := small.encode(byte_order="big") + b"more")
    found = scanning.scan(open_model(path).files[0], hashing=True)
    assert found.sha256 == hashlib.sha256(data).hexdigest()
    assert {name: each.sha256 for name, each in found.tensors.items()} == {
        name: hashlib.sha256(np.frombuffer(small.data(name), "u4").byteswap()).hexdigest() for name in small.tensors
    }


def test_only_the_longest_runs_are_kept():
    runs = Runs(least=2, most=4)
    for at in range(1000):
        runs.add(100 * at, 100 * at + (50 if at == 500 else 3))
    assert range(50_000, 50_050) in runs.found() and len(runs.found()) <= 8


def rewritten_with_its_old_time(path):
    before = path.stat()
    overwrite(path, 0, OTHER_HEADER)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def replaced(path):
    path.with_name("new").write_bytes(OTHER_DATA)
    path.with_name("new").replace(path)


def rewritten(path):
    overwrite(path, 0, OTHER_DATA)


def grown(path):
    overwrite(path, len(SOUND), b"more")


def after(monkeypatch, module, name, change):
    real = getattr(module, name)

    def changing(*arguments, **options):
        result = real(*arguments, **options)
        change()
        return result

    monkeypatch.setattr(module, name, changing)


def assert_not_certified(given, certificate, **options):
    report = check(given, certificate=certificate, **options)
    assert (report.exit_code, certificate.exists()) == (2, False)
    assert "changed while it was being read" in report.results[0].reason


@pytest.mark.parametrize(
    ("module", "step", "change"),
    [
        *((examine, "open_model", each) for each in (rewritten_with_its_old_time, replaced, rewritten, grown)),
        (judging, "judge", rewritten),
    ],
)
def test_a_file_that_changes_is_not_certified(tmp_path, monkeypatch, module, step, change):
    (path := tmp_path / "model.gguf").write_bytes(SOUND)
    os.utime(path, (0, 0))
    after(monkeypatch, module, step, lambda: change(path))
    assert_not_certified(path, tmp_path / "certificate.json")


@pytest.mark.slow
def test_a_file_that_changes_while_a_target_loads_it(llama, tmp_path, monkeypatch):
    (path := tmp_path / "model.gguf").write_bytes(SOUND)
    after(monkeypatch, examine, "judge_loading", lambda: replaced(path))
    assert_not_certified(path, tmp_path / "certificate.json", target="llama-cpp-python")


def test_a_header_that_changes_on_a_server_that_does_not_say_so(tmp_path, monkeypatch):
    with serving({"model.gguf": SOUND}) as server:
        after(monkeypatch, examine, "open_model", lambda: server.files.update({"model.gguf": OTHER_HEADER}))
        assert_not_certified(f"{server.url}/model.gguf", tmp_path / "certificate.json")
