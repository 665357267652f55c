"""Every output treats links, pipes, `-` and inputs alike."""

import json
import os
import shutil
import stat
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

from gguf_conformance import ConformanceError, check, convert, generate, hybrid, merge, quantize, run, split
from gguf_conformance.cli.commands import app
from gguf_conformance.container.atomic import atomic_set
from tests.support.checkpoints import converted
from tests.support.drafts import Draft

ONE_CASE = {"target": "reference", "cases": "resave/gpt2/plain", "architectures": "gpt2"}


def exit_code(*arguments):
    """In this process. A refusal is raised."""
    return app([str(each) for each in arguments], standalone_mode=False)


# Each writes to the name given, and its output starts with these bytes.
WRITERS = {
    "json": (lambda place, out: exit_code("inspect", place.model, "--json", out), b"{"),
    "junit": (lambda place, out: exit_code("diff", place.model, place.model, "--junit", out), b"<"),
    "certificate": (lambda place, out: check(place.model, profile="spec", certificate=out), b"{"),
    "baseline": (lambda place, out: run(**ONE_CASE, write_baseline=out), b"version"),
    "merge": (lambda place, out: merge(place.model, out), b"GGUF"),
    "quantize": (lambda place, out: quantize(place.model, out, "Q8_0"), b"GGUF"),
    "convert": (lambda place, out: convert(place.checkpoint, out), b"GGUF"),
}
each_writer = pytest.mark.parametrize(
    ("write", "start"),
    [pytest.param(*each, id=name, marks=[pytest.mark.slow] * (name == "baseline")) for name, each in WRITERS.items()],
)


def through_a_pipe(path, write):
    """What `write` sends to a named pipe at `path`."""
    os.mkfifo(path)
    # While this end is open, the reader neither waits to open the pipe nor sees its end too early.
    held = os.open(path, os.O_RDWR)
    with path.open("rb") as stream, ThreadPoolExecutor(1) as reader:
        received = reader.submit(stream.read)
        try:
            write()
        finally:
            os.close(held)
    assert stat.S_ISFIFO(path.lstat().st_mode)
    return received.result()


@each_writer
def test_a_link_is_written_through(place, write, start):
    (link := place.out / "link").symlink_to(place.scratch / "real")
    write(place, link)
    assert (link.is_symlink(), link.read_bytes().startswith(start)) == (True, True)
    assert place.leftovers == [link, place.scratch / "real"]


@each_writer
def test_a_pipe_is_written_into(place, write, start):
    assert through_a_pipe(place.out / "pipe", lambda: write(place, place.out / "pipe")).startswith(start)


@each_writer
def test_a_dash_is_standard_output(place, write, start, capfdbinary, monkeypatch):
    monkeypatch.chdir(place.out)
    write(place, "-")
    assert (capfdbinary.readouterr().out.startswith(start), place.leftovers) == (True, [])


@pytest.mark.slow
def test_nothing_else_goes_to_standard_output_beside_it(place, capfdbinary):
    exit_code("check", place.model, "--profile", "spec", "--certificate", "-")
    assert json.loads(capfdbinary.readouterr().out)["subject"]
    exit_code("run", "--target", "reference", "--arch", "gpt2", "--case", ONE_CASE["cases"], "--write-baseline", "-")
    assert tomllib.loads(capfdbinary.readouterr().out.decode())["version"]
    exit_code("merge", place.model, "-")
    merge(place.model, place.out / "a.gguf")
    assert capfdbinary.readouterr().out == (place.out / "a.gguf").read_bytes()


def test_a_dash_is_refused_for_several_files(place, monkeypatch):
    monkeypatch.chdir(place.out)
    for write in (
        lambda: split(place.model, "-", max_tensors=9),
        lambda: generate("-"),
        lambda: hybrid(place.checkpoint, place.model, "-"),
        lambda: run(**ONE_CASE, keep="-"),
    ):
        with pytest.raises(ConformanceError, match="cannot go to standard output"):
            write()
    merge(place.model, "./-")
    assert place.leftovers == [place.out / "-"]


def test_a_descriptor_keeps_its_file_and_what_that_holds(place):
    with (place.out / "log").open("a+b") as log:
        os.write(log.fileno(), b"earlier\n")
        exit_code("inspect", place.model, "--json", f"/dev/fd/{log.fileno()}")
        log.seek(0)
        assert log.read().startswith(b"earlier\n{")


def test_shards_and_generated_files_go_through_links_and_into_pipes(place):
    for link in ("a-00001-of-00002.gguf", "manifest.json"):
        (place.scratch / link).write_text("old")
        (place.out / link).symlink_to(place.scratch / link)
    second = place.out / "a-00002-of-00002.gguf"
    assert (
        through_a_pipe(second, lambda: split(place.model, place.out / "a", max_tensors=20, force=True))[:4] == b"GGUF"
    )
    generate(place.out, architectures="gpt2")
    assert {path.name: path.read_bytes()[:1] for path in place.scratch.iterdir()} == {
        "a-00001-of-00002.gguf": b"G",
        "manifest.json": b"{",
    }
    assert sum(path.is_symlink() for path in place.out.iterdir()) == 2


@pytest.mark.parametrize("option", ["--json", pytest.param("--certificate", marks=pytest.mark.slow)])
def test_no_input_is_destroyed_by_any_name(place, option, monkeypatch):
    """Each is damaged or is text, so that neither its name nor its magic gives it away."""
    folder, store = place.model.parent, place.scratch
    monkeypatch.chdir(place.out)
    model = converted(place.checkpoint)
    manifest, blob = store / "manifests/registry.ollama.ai/library/m/latest", store / "blobs" / f"sha256-{'0' * 64}"
    piece, shard, project = folder / "m.gguf.part1of2", next(folder.glob("*00002-of*")), place.out / "pyproject.toml"
    for path in (manifest, blob, piece, shard, project):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("# damaged")
    layer = {"mediaType": "application/vnd.ollama.image.model", "digest": f"sha256:{'0' * 64}"}
    manifest.write_text(json.dumps({"layers": [layer]}))
    monkeypatch.setenv("OLLAMA_MODELS", str(store))
    for number, (victim, arguments) in enumerate(
        [
            (piece, [folder]),
            (shard, [place.model]),
            (blob, [store]),
            (manifest, ["ollama:m"]),
            (project, [model]),
            (place.checkpoint / "tokenizer_config.json", [model, "--source", place.checkpoint]),
        ]
    ):
        (soft := place.out / f"soft{number}").symlink_to(victim)
        (hard := place.out / f"hard{number}").hardlink_to(victim)
        before = victim.read_bytes()
        for spelling in (victim, os.path.relpath(victim), soft, hard):
            with pytest.raises(ConformanceError, match="would be overwritten"):
                exit_code("check", *arguments, option, spelling)
        assert victim.read_bytes() == before


def test_other_commands_keep_their_inputs_too(place):
    (link := place.out / "a.gguf").symlink_to(place.checkpoint / "config.json")
    (empty := place.out / "model").touch()
    (target := place.out / "target.toml").touch()
    for write in (
        lambda: convert(place.checkpoint, link, force=True),
        lambda: run(target="reference", models=empty, write_baseline=empty),
        lambda: exit_code("run", "--target", target, "--json", target),
        lambda: exit_code("verify", empty, place.model, "--json", empty),
    ):
        with pytest.raises(ConformanceError, match="overwritten"):
            write()


def test_two_outputs_to_one_place_are_refused(place, monkeypatch):
    monkeypatch.chdir(place.out)
    (place.out / "link").symlink_to("a")
    for one, other in (("a", "./a"), ("a", "link"), ("-", "-")):
        for option in ("--junit", "--certificate"):
            with pytest.raises(ConformanceError, match="same destination"):
                exit_code("check", place.model, "--json", one, option, other)
    for number in (1, 2):
        (place.out / f"s-0000{number}-of-00002.gguf").symlink_to("a")
    with pytest.raises(ConformanceError, match="same destination"):
        split(place.model, "s", max_tensors=20)


RACERS = {
    "quantize": lambda place, **more: quantize(place.model, place.out / "a.gguf", "Q8_0", **more),
    "convert": lambda place, **more: convert(place.checkpoint, place.out / "a.gguf", **more),
    "split": lambda place, **more: split(place.model, place.out / "a", max_tensors=9, **more),
}


@pytest.mark.parametrize("racer", RACERS)
def test_of_two_writers_of_one_name_the_later_fails(place, racer):
    written = {}

    def overtake(done, total):
        if not written:
            written.update({each.id: os.stat(each.id).st_ino for each in RACERS[racer](place).results})

    with pytest.raises(ConformanceError, match="another process wrote it"):
        RACERS[racer](place, progress=overtake)
    assert {str(path): path.stat().st_ino for path in place.leftovers} == written


def test_a_set_that_loses_a_later_name_gives_up_the_earlier(tmp_path):
    paths = [tmp_path / "first", tmp_path / "second"]
    with pytest.raises(ConformanceError, match="second exists"), atomic_set(paths, replace=False) as partials:
        for path in (*partials, paths[1]):
            path.touch()
    assert list(tmp_path.iterdir()) == paths[1:]


@pytest.mark.slow
def test_of_several_processes_exactly_one_succeeds(place):
    words = [sys.executable, "-m", "gguf_conformance", "merge", place.model, place.out / "a.gguf"]
    racers = [subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for _ in range(3)]
    assert (sorted(each.wait() for each in racers), place.leftovers) == ([0, 2, 2], [place.out / "a.gguf"])


@pytest.mark.parametrize("option", ["--json", "--sarif", "--certificate"])
def test_a_failure_wins_over_an_unwritable_output(tmp_path, option, capsys):
    good = Draft.of("llama/plain").write(tmp_path / "good.gguf")
    os.truncate(bad := shutil.copy(good, tmp_path / "bad.gguf"), 100)
    for out in (tmp_path / "absent" / "out", tmp_path):
        for model, expected in ((bad, 1), (good, 2)):
            (other := tmp_path / "other.xml").unlink(missing_ok=True)
            assert exit_code("check", model, "--depth", "header", option, out, "--junit", other) == expected
            assert (f"cannot write {out}" in capsys.readouterr().err, other.exists()) == (True, True)


@pytest.mark.slow
@pytest.mark.parametrize("option", ["--json", "--keep", "--write-baseline"])
def test_a_failed_run_wins_over_an_unwritable_output(tmp_path, option, capsys):
    (target := tmp_path / "target.toml").write_text(
        'protocol = 1\nname = "refuser"\nversion = "1"\n[commands]\nload = ["false", "{model}"]'
    )
    arguments = ["run", "--arch", "gpt2", "--case", "load/gpt2/plain", "--jobs", 1, option, target / "out"]
    assert [exit_code(*arguments, "--target", each) for each in (target, "reference")] == [1, 2]
    assert capsys.readouterr().err.count(str(target / "out")) == 2


def test_a_failure_wins_over_an_output_that_breaks(place, capsys):
    reader, writer = os.pipe()
    os.close(reader)
    other = Draft.of("gpt2/plain").write(place.scratch / "other.gguf")
    assert exit_code("diff", place.model, other, "--json", f"/dev/fd/{writer}", "--junit", place.out / "a.xml") == 1
    os.close(writer)
    assert ("Broken pipe" in capsys.readouterr().err, (place.out / "a.xml").exists()) == (True, True)
