"""A folder as a target."""

import re

import pytest

from gguf_conformance import ConformanceError, run
from gguf_conformance.targets.discovery import installed_package
from tests.support.command import command
from tests.support.findings import subjects
from tests.support.oracles import fetched


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (["include/llama.h"], "no build of llama.cpp.*-DBUILD_SHARED_LIBS=ON"),
        (["include/llama.h", "build/src/libllama.a"], "only a static build.*-DBUILD_SHARED_LIBS=ON"),
        (["build/bin/libllama.so"], "no include/llama.h.*-DBUILD_SHARED_LIBS=ON"),
        (["include/llama.h", "build/bin/libllama.so", "build-old/bin/libllama.so"], "several builds"),
        (["include/llama.h", "build/bin/libllama.so"], "cannot be used"),
    ],
)
def test_unusable_folders(tmp_path, files, words):
    touch(tmp_path, *files)
    with pytest.raises(ConformanceError, match=words):
        run(target=str(tmp_path))


@pytest.mark.parametrize("given", ["llama.cpp", "llama.cpp/build"])
def test_a_checkout_with_its_build(llama, tmp_path, given):
    root, checkout = installed_package()[0], tmp_path / "llama.cpp"
    for header in (root / "include").glob("*.h"):
        link = checkout / ("include" if header.name.startswith("llama") else "ggml/include") / header.name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(header)
    (checkout / "build").mkdir()
    (checkout / "build" / "bin").symlink_to(root / "llama_cpp" / "lib")
    finished = command("run", "--target", given, "--case", "load/llama/plain", cwd=tmp_path)
    assert (finished.returncode, finished.stdout.splitlines()[0]) == (0, "target llama.cpp unreleased (f5e6915)")


@pytest.mark.slow
@pytest.mark.parametrize(("build", "mtp"), [("b9222", "cannot load MTP"), ("b6191", "does not know the architecture")])
def test_older_builds(build, mtp):
    cases = ["*/llama/plain*", "load/qwen35/mtp/mtp-on", "load/glm4moe/mtp/mtp-off", "reject/llama/empty"]
    made = run(target=str(fetched(build)), cases=cases)
    results = {result.id: result for result in made.results}
    assert made.target.version == build
    assert mtp in results.pop("load/qwen35/mtp/mtp-on").reason
    assert subjects(results.pop("resave/llama/plain"))["diff.chat-template"] == ["tokenizer.chat_template"]
    # They have no type to fall back to for a head whose rows are not whole blocks.
    refusal = results.pop("quantize/llama/plain/q4_k_m").findings[0].message
    assert re.search("no tensor type fallback|Unsupported tensor size", refusal)
    # Restoring a whole state loses all but the last sequence, which later builds mend. The other defect is still there.
    assert subjects(results.pop("decode/llama/plain/state")) == {"decode.outputs": ["whole-state"]}
    assert subjects(results.pop("decode/llama/plain/shift")) == {"decode.outputs": ["save-after-shift"]}
    if build == "b6191":
        lacking = {results.pop(name).reason for name in list(results) if name.startswith("adapter/")}
        assert lacking == {"this build has no llama_set_adapters_lora"}
    assert {name: result.status for name, result in results.items()} == dict.fromkeys(results, "pass")
