"""`--device`, as far as it shows without one. tests/oracles/test_device.py has a real backend."""

import json
from dataclasses import replace
from xml.etree import ElementTree

import jsonschema
import pytest

from gguf_conformance import ConformanceError, report, run
from gguf_conformance.fixtures import FOLDER
from gguf_conformance.reports import html, junit, markdown, sarif, text
from tests.support.command import WITHOUT_LLAMA, command
from tests.support.findings import subjects

pytestmark = pytest.mark.slow

CASE = {"cases": "load/llama/plain", "architectures": "llama"}


def written(path, made):
    path.write_text(made.to_json())
    return path


def scaled(llama, factors, noise):
    return replace(
        llama, driver="tests.support.logits:ScaledLlama", arguments=(*llama.arguments, *factors), noise=noise
    )


def test_the_cpu_by_name_is_the_cpu(llama):
    named, default = run(target=llama, device="cpu", **CASE), run(target=llama, **CASE)
    assert (named.target.device, named.results) == ("CPU", default.results)
    assert "device" not in default.to_dict()["target"]
    jsonschema.validate(named.to_dict(), json.loads((FOLDER / "report.schema.json").read_bytes()))


@pytest.mark.parametrize("name", ["CUDA9", ""])
def test_an_unknown_device_is_refused_with_the_list(llama, name):
    finished = command("run", "--device", name)
    assert (finished.returncode, finished.stdout) == (2, "")
    assert f"has no device '{name}'; its devices are " in finished.stderr
    assert "CPU (" in finished.stderr


@pytest.mark.parametrize("options", [{"target": "reference"}, {"target": "gguf-py"}, {"converter": "reference"}])
def test_a_target_without_a_runtime_has_no_device(options):
    with pytest.raises(ConformanceError, match=r"--device is for suites that run a llama\.cpp build"):
        run(device="CPU", **options)


def test_a_run_on_a_device_does_not_fall_back():
    finished = command("run", "--device", "CPU", prelude=WITHOUT_LLAMA)
    assert (finished.returncode, "is not installed" in finished.stderr) == (2, True)


def test_every_format_names_the_device(llama):
    made = run(target=llama, device="CPU", cases="resave/bert/plain", architectures="bert", baseline="none")
    made = replace(made, target=replace(made.target, device="CUDA1", device_description="Card <9>"))
    assert "on CUDA1 (Card <9>)" in text.render(made).splitlines()[0]
    assert "rerun: gguf-conformance run --device CUDA1 --case resave/bert/plain" in text.render(made)
    assert "on CUDA1 (Card <9>)" in markdown.render(made)
    assert "on CUDA1 (Card &lt;9&gt;)" in html.render(made)
    named = {"device": "CUDA1", "device_description": "Card <9>"}
    assert json.loads(sarif.render(made))["runs"][0]["properties"] == named
    properties = ElementTree.fromstring(junit.render(made)).findall("testsuite/properties/property")
    assert {each.get("name"): each.get("value") for each in properties} == named


def test_shards_merge_only_if_they_are_of_one_device(llama, tmp_path):
    def shard(number, **target):
        cases = ["load/llama/plain", "load/llama/yarn"]
        made = run(target=llama, device="CPU", cases=cases, architectures="llama", shard=f"{number}/2")
        return written(tmp_path / f"{number}.json", replace(made, target=replace(made.target, **target)))

    merged = report([shard(1), shard(2, device_description="another machine's")])
    assert (merged.exit_code, merged.target.device) == (0, "CPU")
    with pytest.raises(ConformanceError, match="another --device"):
        report([shard(1), shard(2, device="CUDA0")])


@pytest.mark.parametrize("noisy", ["base", "run", None])
def test_outputs_are_held_to_the_wider_of_two_tolerances(llama, tmp_path, noisy):
    base = run(target=replace(llama, noise=1e-4 * (noisy == "base")), **CASE)
    target = scaled(llama, (1.005, 1.005), noise=1e-4 * (noisy == "run"))
    made = run(target=target, against=written(tmp_path / "base.json", base), **CASE)
    assert subjects(made) == ({} if noisy else {"outputs.moved": ["outputs"]})


@pytest.mark.parametrize(
    ("model", "factors", "noise", "passes"),
    [
        ("moe", (1.1, 1), 1e-4, True),
        ("moe", (1, 1.1), 1e-4, True),
        ("moe", (1.1, 1.1, 1.1, 1), 1e-4, True),
        ("moe", (1.1, 1.1), 1e-4, False),
        ("moe", (1, 3), 1e-4, False),
        ("moe", (1, 1.1), 0, False),
        ("plain", (1, 1.1), 1e-4, False),
    ],
)
def test_only_a_router_that_rounding_may_tip_excuses_some_sequences(llama, tmp_path, model, factors, noise, passes):
    case = {"cases": f"load/llama/{model}", "architectures": "llama"}
    base = written(tmp_path / "base.json", run(target=llama, **case))
    assert run(target=scaled(llama, factors, noise), against=base, **case).exit_code == (0 if passes else 1)


@pytest.mark.parametrize(
    ("model", "spoilt", "noise", "passes"),
    [
        ("moe", (0,), 1e-4, True),
        # The spare probes are four sequences.
        ("moe", (0, 1, 2), 1e-4, True),
        ("moe", (0, 1, 2, 3), 1e-4, False),
        ("moe", (0,), 0, False),
        ("plain", (0,), 1e-4, False),
    ],
)
def test_forward_excuses_no_more(llama, model, spoilt, noise, passes):
    driver, arguments = "tests.support.logits:SpoiltLlama", (*llama.arguments, *spoilt)
    target = replace(llama, driver=driver, arguments=arguments, noise=noise)
    made = run(target=target, cases=f"forward/llama/{model}", architectures="llama")
    assert subjects(made) == ({} if passes else {"forward.outputs": ["logits"]})
