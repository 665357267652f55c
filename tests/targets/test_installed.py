"""A prefix as `cmake --install` leaves it: no run paths, and with GGML_BACKEND_DL the backends apart."""

import shutil
import sys

import pytest

from gguf_conformance import ConformanceError, run
from gguf_conformance.targets.discovery import find_target, installed_package
from gguf_conformance.targets.llama.programs import run_program
from tests.support.command import command
from tests.support.native import compile_to

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the prefix is made of ELF files")

# llama-cpp-python's ggml links its CPU backend. With this in its place none is registered, as under GGML_BACKEND_DL.
NO_BACKEND = "void * ggml_backend_cpu_reg(void) { return 0; }"
# And this is the real one as a module.
MODULE = """
#include <dlfcn.h>
void * ggml_backend_init(void) { return ((void * (*)(void)) dlsym(dlopen(REAL, RTLD_NOW), "ggml_backend_cpu_reg"))(); }
"""
SHARED = ("-shared", "-fPIC")


@pytest.fixture(scope="module")
def built(llama):
    return installed_package()[0] / "llama_cpp" / "lib"


@pytest.fixture(scope="module")
def module(built, tmp_path_factory):
    out = tmp_path_factory.mktemp("module") / "libggml-cpu.so"
    return compile_to(out, MODULE, *SHARED, f'-DREAL="{built / "libggml-cpu.so"}"', "-ldl")


def install(built, libraries, names):
    libraries.mkdir(parents=True)
    (libraries.parent / "include").symlink_to(installed_package()[0] / "include")
    for name in names:
        (libraries / name).write_bytes((built / name).read_bytes().replace(b"$ORIGIN\0", b"/absent\0"))


@pytest.fixture
def prefix(built, tmp_path, request):
    """Of a GGML_BACKEND_DL build, with no backend yet."""
    libraries = tmp_path / "prefix" / getattr(request, "param", "lib")
    install(built, libraries, ["libggml-base.so", "libllama.so"])
    # This one keeps its run path, by which it finds the stand-in.
    shutil.copy(built / "libggml.so", libraries)
    compile_to(libraries / "libggml-cpu.so.1", NO_BACKEND, *SHARED)
    return libraries.parent


def put(file, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(file, path)


def test_backends_in_bin(prefix, module):
    put(module, prefix / "bin" / module.name)
    assert [each.status for each in run(target=str(prefix), cases="forward/llama/plain").results] == ["pass"]


@pytest.mark.parametrize(
    ("prefix", "folder", "configured"),
    [
        ("lib64", "libexec/ggml", ""),
        ("lib", "lib/ggml/backends", "/where/it/was/lib/ggml/backends"),
        ("lib", "../elsewhere", "{prefix}/../elsewhere"),
    ],
    indirect=["prefix"],
)
def test_backends_in_other_places(prefix, module, folder, configured, tmp_path):
    package = next(prefix.glob("lib*")) / "cmake" / "ggml" / "ggml-config.cmake"
    package.parent.mkdir(parents=True)
    package.write_text(f'set(GGML_BACKEND_DIR "{configured.format(prefix=prefix)}")\nset(GGML_BACKEND_DL "ON")\n')
    put(module, prefix / folder / module.name)
    assert list(find_target(str(prefix), tmp_path).devices) == ["CPU"]


def test_no_backend_is_exit_2_even_beside_another_builds(prefix, module):
    finished = command("run", "--target", prefix, "--case", "load/llama/plain", cwd=module.parent)
    assert finished.returncode == 2
    assert f"it has no ggml backend; there is no ggml-cpu library in {prefix / 'bin'} or" in finished.stderr


@pytest.mark.parametrize(
    ("name", "source", "words"),
    [
        ("libggml-cuda.so", "", "no CPU backend.*has only libggml-cuda.so"),
        ("libggml-cpu.so", "void absent(void); void f(void) { absent(); }", "does not load.*undefined symbol: absent"),
        ("libggml-cpu-sse4.2.so", "int ggml_backend_score(void) { return 0; }", "for another processor"),
    ],
)
def test_no_cpu_backend_is_an_error_with_its_cause(prefix, name, source, words, tmp_path):
    compile_to(prefix / "bin" / name, source, *SHARED)
    with pytest.raises(ConformanceError, match=f"cannot be used.*{words}"):
        find_target(str(prefix), tmp_path)


def test_linked_backends_are_found_without_run_paths(built, tmp_path):
    install(built, tmp_path / "prefix" / "lib", [path.name for path in built.glob("*.so")])
    assert list(find_target(str(tmp_path / "prefix"), tmp_path).devices) == ["CPU"]


def test_a_program_finds_its_libraries_without_a_run_path(tmp_path, capfd):
    libraries = compile_to(tmp_path / "lib" / "libword.so", 'const char * word = "found";', *SHARED).parent
    source = "#include <stdio.h>\nextern const char * word; int main(void) { puts(word); }"
    compile_to(tmp_path / "bin" / "tool", source, f"-L{libraries}", "-lword")
    run_program(str(libraries), "tool")
    assert capfd.readouterr().out == "found\n"
