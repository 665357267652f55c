"""`--device` on a real backend: b9222's Vulkan, through Mesa's software driver."""

import json

import pytest

from gguf_conformance import ConformanceError, run
from tests.support.command import command
from tests.support.findings import subjects
from tests.support.oracles import fetched
from tests.support.placement import watched

pytestmark = pytest.mark.slow

# The first step waits for the driver to compile its shaders.
OPTIONS = {"architectures": "llama", "timeout": 600}
LOAD = {"cases": "load/llama/plain", **OPTIONS}


@pytest.fixture
def build(monkeypatch):
    [driver] = fetched("lavapipe/share/vulkan/icd.d").glob("lvp_icd*.json")
    monkeypatch.setenv("VK_ICD_FILENAMES", str(driver))
    monkeypatch.setenv("MESA_SHADER_CACHE_DIR", str(fetched("lavapipe") / "shaders"))
    # ggml passes over a Vulkan device that is no GPU, unless it is named.
    monkeypatch.setenv("GGML_VK_VISIBLE_DEVICES", "0")
    # The driver offers cooperative matrices, with which the logits are wrong.
    monkeypatch.setenv("GGML_VK_DISABLE_COOPMAT", "1")
    monkeypatch.setenv("GGML_VK_DISABLE_COOPMAT2", "1")
    return fetched("b9222")


def test_every_suite_computes_on_the_device_and_passes(build, tmp_path):
    target, buffers = watched(build, tmp_path)
    for case in ("load/llama/plain", "split/llama/plain/shards", "decode/llama/plain/batch", "adapter/llama/plain"):
        made = run(target=target, device="Vulkan0", cases=case, **OPTIONS)
        assert (made.results[0].status, buffers()) == ("pass", {"Vulkan0"}), case

    # That build's saver loses keys wherever it runs. The weights come back from the device, and give the same logits.
    [saved] = run(target=target, device="Vulkan0", cases="resave/llama/plain", **OPTIONS).results
    assert (saved.tensors.identical, buffers()) == (saved.tensors.expected, {"Vulkan0"})
    assert [rule for rule in subjects(saved) if rule.startswith("resave.")] == []

    made = run(target=target, device="vulkan0", cases="forward/llama/plain", **OPTIONS)
    found = made.results[0].deviations["logits"]
    assert (made.exit_code, buffers(), found.tolerance) == (0, {"Vulkan0"}, 1e-4)
    # The CPU gives 1e-13.
    assert 1e-8 < found.nmse < 1e-5
    assert (made.target.device, made.target.device_description.split()[0]) == ("Vulkan0", "llvmpipe")


@pytest.mark.parametrize("device", [None, "CPU"])
def test_nothing_else_leaves_the_cpu(build, tmp_path, device):
    target, buffers = watched(build, tmp_path)
    assert "Vulkan0" in target.devices
    made = run(target=target, device=device, cases=["forward/llama/plain", "decode/llama/plain/batch"], **OPTIONS)
    assert (made.exit_code, buffers(), made.target.device) == (0, {"CPU"}, device)
    assert made.results[-1].deviations["logits"].nmse < 1e-11


def test_the_cpu_and_the_device_are_each_a_base_for_the_other(build, tmp_path):
    selection = {**OPTIONS, "cases": ["load/llama/plain", "load/llama/yarn"]}
    (cpu := tmp_path / "cpu.json").write_text(run(target=str(build), **selection).to_json())
    on_device = run(target=str(build), device="Vulkan0", against=cpu, **selection)
    (device := tmp_path / "device.json").write_text(on_device.to_json())
    assert (on_device.exit_code, run(target=str(build), against=device, **selection).exit_code) == (0, 0)

    # Both passed by the device's tolerance, and not for want of a difference.
    narrowed = json.loads(device.read_text())
    for result in narrowed["results"]:
        assert result["outputs"]["tolerance"] == 1e-4
        result["outputs"]["tolerance"] = 0
    device.write_text(json.dumps(narrowed))
    assert "outputs.moved" in subjects(run(target=str(build), against=device, **selection))


def test_an_unknown_device_is_refused_with_the_list(build):
    finished = command("run", "--target", build, "--device", "CUDA0")
    assert finished.returncode == 2
    assert all(name in finished.stderr for name in ("'CUDA0'", "Vulkan0 (llvmpipe", "CPU ("))
    # It takes no blocks, so a run that named it would test the CPU.
    with pytest.raises(ConformanceError, match="has no device 'BLAS'"):
        run(target=str(build), device="BLAS", **LOAD)
