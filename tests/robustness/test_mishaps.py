"""Whatever goes wrong around a command, it says so and leaves nothing behind."""

import errno
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from gguf_conformance import ConformanceError, check, convert, diff, generate, merge, quantize, run, split
from gguf_conformance.container import model as model_module
from tests.support.command import command

C_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
# Python would cache bytecode that the limit has cut short, and every later import of it would fail.
FULL_DISK = (
    "import resource, sys; sys.dont_write_bytecode = True; resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))"
)
# The last moment at which nothing has been published, and again during the cleanup.
SIGNAL_AT_RENAME = """
import os, signal, sys
signal.signal({0}, {1})
def hook(event, arguments):
    if event == "os.rename" and "__pycache__" not in str(arguments[0]):
        hook.fired = True
        os.kill(os.getpid(), {0})
    elif event in ("os.remove", "os.rmdir") and hasattr(hook, "fired"):
        os.kill(os.getpid(), {0})
sys.addaudithook(hook)
"""
needs_dev_full = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")


def with_streams(arguments, **streams):
    words = [sys.executable, "-m", "gguf_conformance", *map(str, arguments)]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    return subprocess.run(words, text=True, env=environment, **{"stderr": subprocess.PIPE, **streams})


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.mark.slow
def test_a_full_disk_is_named_and_leaves_nothing(place, name):
    finished = command(*place.arguments(name), prelude=FULL_DISK)
    assert (finished.returncode, place.leftovers) == (2, [])
    assert finished.stderr.startswith(f"gguf-conformance: {place.out}")
    assert finished.stderr.endswith(f": {os.strerror(errno.EFBIG)}\n")
    assert ".partial" not in finished.stderr


WRITERS = {
    "generate": lambda place: generate(place.out / "new", architectures="gpt2"),
    "convert": lambda place: convert(place.checkpoint, place.out / "a.gguf"),
    "quantize": lambda place: quantize(place.model, place.out / "a.gguf", "Q8_0"),
    "split": lambda place: split(place.model, place.out / "a", max_tensors=9),
    "merge": lambda place: merge(place.model, place.out / "a.gguf"),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_an_unwritable_output_is_named(place, writer, monkeypatch):
    """Permissions do not stop root, so this stands in for a read-only file system."""

    def read_only(real):
        def method(path, *arguments, **options):
            if path.is_relative_to(place.out):
                raise OSError(errno.EROFS, os.strerror(errno.EROFS), str(path))
            return real(path, *arguments, **options)

        return method

    for each in ("open", "mkdir", "unlink"):
        monkeypatch.setattr(Path, each, read_only(getattr(Path, each)))
    with pytest.raises(OSError, match="Read-only") as raised:
        WRITERS[writer](place)
    assert Path(raised.value.filename).parent == place.out
    assert (".partial" in raised.value.filename, place.leftovers) == (False, [])


def test_a_failed_generate_leaves_the_earlier_output_as_it_was(tmp_path):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def interrupt(done, total):
        raise KeyboardInterrupt

    generate(tmp_path, architectures="gpt2")
    before = contents()
    with pytest.raises(KeyboardInterrupt):
        generate(tmp_path, architectures="gpt2", seed=1, progress=interrupt)
    assert contents() == before


@pytest.fixture
def shrinking(place, monkeypatch):
    """Cuts the model once its header has been read this many times."""

    def after(reads):
        real, counts = model_module.read_file, iter(range(1, 1000))

        def read_file(path):
            file = real(path)
            if path == place.model and next(counts) == reads:
                os.truncate(path, file.data_start + 10)
            return file

        monkeypatch.setattr(model_module, "read_file", read_file)

    return after


@pytest.mark.parametrize("writer", ["quantize", "split", "merge"])
def test_a_source_that_shrinks_gives_no_output(place, shrinking, writer):
    shrinking(1)
    with pytest.raises(ConformanceError, match="changed while it was being read"):
        WRITERS[writer](place)
    assert place.leftovers == []


def test_a_checkpoint_that_shrinks_gives_no_output(place):
    with pytest.raises(ConformanceError, match=r"model\.safetensors was cut short"):
        convert(
            place.checkpoint,
            place.out / "a.gguf",
            progress=lambda *_: os.truncate(place.checkpoint / "model.safetensors", 100),
        )
    assert place.leftovers == []


def test_diff_names_a_file_that_shrinks(place, shards, shrinking):
    shrinking(1)
    with pytest.raises(ConformanceError, match=f"changed while it was being read.*{place.model.name}"):
        diff(shards[0], place.model)


def test_check_and_run_do_not_pass_a_file_that_shrinks(place, shrinking):
    shrinking(1)
    assert "shrank while it was being read" in check(place.model).results[0].findings[0].message
    assert run(target="reference", models=place.model, suites="resave").exit_code != 0


def assert_stops_cleanly(place, name, number):
    finished = command(*place.arguments(name), prelude=SIGNAL_AT_RENAME.format(int(number), "signal.SIG_DFL"))
    assert (finished.returncode, finished.stderr) == (128 + number, f"gguf-conformance: interrupted by {number.name}\n")
    assert place.leftovers == []


@pytest.mark.slow
def test_ctrl_c_says_so_and_leaves_nothing(place, name):
    assert_stops_cleanly(place, name, signal.SIGINT)


@pytest.mark.parametrize(("writer", "number"), [("split", signal.SIGTERM), ("generate", signal.SIGHUP)])
def test_other_signals_do_the_same(place, writer, number):
    assert_stops_cleanly(place, writer, number)


def test_nohup_is_obeyed(place):
    prelude = SIGNAL_AT_RENAME.format(int(signal.SIGHUP), "signal.SIG_IGN")
    assert command(*place.arguments("merge"), prelude=prelude).returncode == 0


def test_a_closed_stdout_changes_neither_the_exit_code_nor_the_files(place, closed_pipe):
    finished = with_streams(place.arguments("diff"), stdout=closed_pipe)
    assert (finished.returncode, finished.stderr) == (0, "")
    assert json.loads((place.out / "report.json").read_bytes())["results"]


def test_a_closed_stderr_does_not_change_the_exit_code(closed_pipe):
    assert with_streams(["check", "absent.gguf"], stderr=closed_pipe).returncode == 2


@needs_dev_full
def test_a_full_stdout_is_named(place):
    with open("/dev/full", "wb") as full:
        finished = with_streams(["diff", place.model, place.model], stdout=full)
    assert (finished.returncode, finished.stderr) == (2, "gguf-conformance: standard output: No space left on device\n")


def test_a_report_that_is_sent_to_a_closed_pipe_is_named(place, closed_pipe):
    arguments = ["diff", place.model, place.model, "--json", f"/dev/fd/{closed_pipe}"]
    finished = with_streams(arguments, pass_fds=[closed_pipe], stdout=subprocess.DEVNULL)
    assert (finished.returncode, finished.stderr) == (2, f"gguf-conformance: /dev/fd/{closed_pipe}: Broken pipe\n")


def test_any_path_works_in_the_c_locale(place, name):
    finished = command(*place.arguments(name), **C_LOCALE)
    assert (finished.returncode, finished.stderr) == (0, "")
    assert [path.parent for path in place.leftovers if ".partial" not in path.name][-1:] == [place.out]
    if name in ("run", "check", "diff"):
        assert {each["status"] for each in json.loads(place.leftovers[0].read_bytes())["results"]} == {"pass"}


@pytest.mark.slow
def test_llama_cpp_takes_any_path_in_the_c_locale(place, llama):
    # llama.cpp itself finds shards only under a suffix in lower case.
    for shard in list(place.model.parent.glob("*.GGUF")):
        shard.rename(shard.with_suffix(".gguf"))
    arguments = ["--model", place.model.parent, "--suite", "load", "--suite", "resave", "--json", "-"]
    finished = command("run", *arguments, **C_LOCALE)
    assert (finished.returncode, place.leftovers) == (0, [])
    assert {each["status"] for each in json.loads(finished.stdout)["results"]} <= {"pass", "known"}


AT_IMPORT = """
import os, signal, sys, time
signal.signal(signal.SIGINT, signal.default_int_handler)
def directly():
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(30)
def in_an_extension():
    try:
        directly()
    except BaseException:
        raise ImportError("as numpy's does") from None
def in_a_finalizer():
    type("Lock", (), {{"__del__": lambda _: directly()}})()
    time.sleep(30)
sys.addaudithook(lambda event, arguments: event == "import" and arguments[0] == "{0}" and {1}())
"""


@pytest.mark.parametrize(
    ("module", "how"), [("typer", "directly"), ("typer", "in_a_finalizer"), ("numpy", "in_an_extension")]
)
def test_ctrl_c_during_start_up_says_so(module, how):
    finished = command("check", "absent.gguf", prelude=AT_IMPORT.format(module, how))
    assert (finished.returncode, finished.stderr) == (130, "gguf-conformance: interrupted by SIGINT\n")
