"""One bad input never stops the rest."""

import errno
import os
from pathlib import Path

import pytest

from gguf_conformance import ConformanceError, check
from gguf_conformance.checking.candidates import find_candidates
from tests.support.drafts import Draft
from tests.support.shards import write_shards

MODEL = Draft.of("llama/minimal").keys({"tokenizer.chat_template": None})


def deny_listing(monkeypatch, folder):
    """A mode would not stop root."""
    scandir = os.scandir

    def refusing(path):
        if Path(path) == folder:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)


@pytest.mark.parametrize(
    ("name", "make", "words"),
    [
        ("absent.gguf", None, "does not exist"),
        ("good.gguf/below.gguf", None, "does not exist"),
        ("null\0.gguf", None, "does not exist"),
        ("long" * 100, None, "too long"),
        ("dangling.gguf", lambda path: path.symlink_to("gone"), "is a broken link"),
        ("loop.gguf", lambda path: path.symlink_to(path), "symbolic links"),
        ("pipe.gguf", os.mkfifo, "not a regular file"),
        ("empty", Path.mkdir, "holds no .gguf files"),
        ("locked", Path.mkdir, "cannot be read: permission denied"),
    ],
    ids=lambda value: value[:12].replace("\0", "") if isinstance(value, str) else "",
)
def test_a_bad_path_is_reported_among_others_and_raised_alone(tmp_path, monkeypatch, name, make, words):
    good, bad = MODEL.write(tmp_path / "good.gguf"), tmp_path / name
    if make:
        make(bad)
    deny_listing(monkeypatch, tmp_path / "locked")
    report = check([bad, good, bad], depth="header", certificate=tmp_path / "certificate.json")
    assert [(result.id, result.status) for result in report.results] == [(str(bad), "error"), (str(good), "pass")]
    assert words in report.results[0].reason
    assert (report.exit_code, (tmp_path / "certificate.json").exists()) == (2, False)
    with pytest.raises(ConformanceError, match=words):
        check(bad)


def test_every_cause_is_raised_when_nothing_is_usable(tmp_path):
    with pytest.raises(ConformanceError, match=r"(?s)a\.gguf does not exist.*holds no \.gguf files"):
        check([tmp_path / "a.gguf", tmp_path])


def test_what_cannot_be_read_in_a_folder_hides_nothing_else(tmp_path, monkeypatch):
    for name in ("locked", "open"):
        (tmp_path / name).mkdir()
        MODEL.write(tmp_path / name / "m.gguf")
    for name, target in (("loop.gguf", "loop.gguf"), ("dangling.gguf", "gone"), ("loop", "loop")):
        (tmp_path / name).symlink_to(target)
    deny_listing(monkeypatch, tmp_path / "locked")
    assert {os.path.relpath(result.id, tmp_path): result.status for result in check(tmp_path).results} == {
        "dangling.gguf": "error",
        "locked": "error",
        "loop.gguf": "error",
        "open/m.gguf": "pass",
    }


@pytest.mark.parametrize("number", [0, 1])
def test_a_pipe_among_shards_is_the_error_of_its_set(tmp_path, number):
    shards = write_shards(MODEL, tmp_path, [4])
    shards[number].unlink()
    os.mkfifo(shards[number])
    good = MODEL.write(tmp_path / "other.gguf")
    for given in (tmp_path, [*shards, good]):
        results = check(given, depth="header").results
        by_id = {result.id: result for result in results}
        assert (len(by_id), by_id[str(good)].status) == (len(results), "pass")
        assert by_id[str(shards[0])].reason == f"{shards[number]}: not a regular file"


def test_finding_a_set_names_and_hashes_each_shard_a_few_times(tmp_path, monkeypatch):
    count, calls = 200, []
    for number in range(1, count + 1):
        (tmp_path / f"m-{number:05d}-of-{count:05d}.gguf").touch()

    def counted(method):
        return lambda *arguments: calls.append(method) or method(*arguments)

    for name in ("with_name", "__hash__", "__eq__"):
        monkeypatch.setattr(Path, name, counted(getattr(Path, name)))
    [candidate] = find_candidates(tmp_path)
    assert len(candidate.files) == count <= len(calls) < 10 * count
