"""What is said of a crash in native code."""

import platform
import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from gguf_conformance import run
from gguf_conformance.targets.backtrace import innermost_frames
from gguf_conformance.targets.logs import declines_to_save, explain
from gguf_conformance.targets.symbols import function_name
from gguf_conformance.targets.target import Capability
from gguf_conformance.targets.worker import DriverWorker
from tests.support.native import compile_to

on_linux = pytest.mark.skipif(
    (sys.platform, platform.libc_ver()[0], platform.machine()) != ("linux", "glibc", "x86_64"),
    reason="only glibc gives a stack, and processors differ in what traps",
)
COMPUTE = ("model::layer::operator()", "compute")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    source, out = Path(__file__).with_name("crashes.cpp"), tmp_path_factory.mktemp("a (b) c") / "libcrashes.so"
    return compile_to(out, source.read_text(), "-shared", "-fPIC", "-pthread", language="c++")


def crash(library, function):
    with closing(DriverWorker("tests.support.native:NativeDriver", (str(library),))) as worker:
        failure = worker.ask(function, timeout=600)
    assert failure.kind == "crashed"
    return failure.ending, failure.backtrace


@on_linux
@pytest.mark.parametrize(
    ("function", "ending", "frames"),
    [
        ("read_null", "SIGSEGV", (*COMPUTE, "read_null")),
        ("recurse", "SIGSEGV", (*COMPUTE, "descend", "recurse")),
        ("crash_on_four_threads", "SIGSEGV", (*COMPUTE, "compute_thread")),
        ("call_null", "SIGSEGV", ("call_null",)),
        ("call_garbage", "SIGSEGV", ("call_garbage",)),
        ("divide", "SIGFPE", ("divide",)),
        ("trap", "SIGILL", ("trap",)),
        ("read_past_a_file", "SIGBUS", ("read_past_a_file",)),
        ("throw_uncaught", "SIGABRT", ("check", "throw_uncaught")),
        ("overflow_the_stack", "SIGSEGV", ()),
        ("abort_on_a_spoilt_stack", "SIGABRT", ()),
    ],
)
def test_a_crash_has_its_signal_and_its_frames(library, function, ending, frames):
    assert crash(library, function) == (ending, frames)


@on_linux
def test_a_handler_that_blocks_leaves_the_crash_a_crash(library, monkeypatch):
    monkeypatch.setattr("gguf_conformance.processes.worker._GRACE_SECONDS", 0)
    assert crash(library, "crash_while_python_is_locked") == ("SIGSEGV", ())


@on_linux
def test_a_stripped_library_names_what_it_exports(library, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONFAULTHANDLER", "1")
    subprocess.run(["strip", stripped := shutil.copy(library, tmp_path)], check=True)
    assert crash(stripped, "recurse")[1] == (COMPUTE[0], "? in libcrashes", "recurse")


def test_every_thread_of_a_team_gives_the_same_frames():
    inner = "/b/libggml-cpu.so(ggml_compute_forward_add+0x1)[0x1]\n/lib/libgomp.so.1(+0x2)[0x2]\n"
    callers = ("/b/libggml-cpu.so(ggml_graph_compute+0x3)[0x3]\n", "/lib/libc.so.6(+0x4)[0x4]\n")
    assert {innermost_frames(inner + each) for each in callers} == {("ggml_compute_forward_add",)}


@on_linux
@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("f", "f"),
        ("ggml_graph_compute._omp_fn.0", "ggml_graph_compute"),
        ("_ZN12_GLOBAL__N_14loadEPFviE.isra.0.cold", "load"),
        ("_ZN5saver6add_kvISt6vectorIiSaIiEEEEPKcRKT_", "saver::add_kv"),
        ("_ZNK6LLM_KVclB5cxx11E6llm_kv", "LLM_KV::operator()"),
        ("_ZZNK5vocab4loadEvENKUliE_clEi", "vocab::load::{lambda#1}::operator()"),
        ("_ZlsIiEvR4sinkT_", "operator<<"),
        ("_Znonsense", "_Znonsense"),
    ],
)
def test_function_names(symbol, name):
    assert function_name(symbol) == name


@on_linux
def test_real_crashes_name_their_functions(llama):
    expected = {
        "resave/qwen35/q4_0/repack": ("gguf_write_to_file_ptr", "gguf_write_to_file", "llama_model_save_to_file"),
        "resave/llama/unigram": ("llama_model_saver::add_kv_from_model", "llama_model_save_to_file"),
        "decode/deci/pruned/shift": ("llama_kv_cache::build_rope_shift", "llama_kv_cache::build_graph_shift"),
    }
    found = {}
    for result in run(target=llama, cases=list(expected)).results:
        for item in (item for finding in result.findings for item in finding.items if item.actual == "crashed"):
            assert len(item.backtrace) <= 5
            found[result.id] = tuple(each for each in item.backtrace if not each.startswith("?"))
    # Only some processors repack.
    assert found.keys() >= expected.keys() - {"resave/qwen35/q4_0/repack"}
    assert all(frames[: len(expected[name])] == expected[name] for name, frames in found.items()), found


def test_a_savers_refusal_is_unsupported_without_the_cxx_symbols(llama):
    cases = ["resave/bitnet/plain", "resave/llama/unigram"]
    unlisted = run(target=replace(llama, architectures=None), cases=cases, baseline="none").results
    refused, crashed = sorted(unlisted, key=lambda result: result.id)
    assert (refused.status, crashed.status) == ("unsupported", "fail")
    assert refused.reason == llama.lacking({Capability.RESAVE}, "bitnet")
    assert "crashes when saving the model: SIGABRT: llama-model-saver.cpp" in crashed.findings[0].message


@pytest.mark.parametrize("folder", ["/src/", "/my work/src/", "C:\\Program Files\\src\\", ""])
@pytest.mark.parametrize(
    ("asserted", "is_refusal"),
    [
        ("llama_arch_supports_save(model->arch)", True),
        ("llama_model_saver_supports_arch(model->arch)", True),
        ("llama_arch_supports_save(model->arch) && gguf_ctx", False),
        ("n_values <= value.size()", False),
    ],
)
def test_assertions_of_the_saver(folder, asserted, is_refusal):
    line = f"llama-model-saver.cpp:19: GGML_ASSERT({asserted}) failed"
    log = f"load_tensors: done\n{folder}{line}\n"
    assert (explain(log), declines_to_save(log)) == (line, is_refusal)
