"""What was written for, or by, a released version still works. A folder holds the files of the commit it names."""

import json
import struct
from pathlib import Path

import pytest

from gguf_conformance import check, report, run, verify
from tests.released import interface
from tests.support.command import command
from tests.support.findings import subjects, warnings
from tests.support.savers import wrapping

RELEASE = Path(__file__).parent / "51ecd3c"
INTERFACE = json.loads((RELEASE / "interface.json").read_bytes())


def stored(name):
    return json.loads((RELEASE / name).read_bytes())


def ids_in(name):
    return [result["id"] for result in stored(name)["results"]]


def by_position(parameters):
    return [each for each in parameters if each.split()[1] in ("positional_or_keyword", "argument")]


@pytest.mark.parametrize("name", INTERFACE["functions"])
def test_a_function_takes_what_it_took(name):
    before, now = INTERFACE["functions"][name], interface.functions()[name]
    assert [each for each in before if each not in now] == []
    assert by_position(now)[: len(by_position(before))] == by_position(before)
    assert [each for each in now if each not in before and len(each.split()) < 3] == [], "new and without a default"


@pytest.mark.parametrize("name", INTERFACE["commands"])
def test_a_command_takes_what_it_took(name):
    before, now = INTERFACE["commands"][name], interface.commands()[name]
    assert [each for each in before if each not in now] == []
    assert by_position(now) == by_position(before)


@pytest.mark.parametrize("name", ["run", "run-target", "run-convert", "check", "diff", "verify"])
def test_a_report_opens_whole(name):
    assert report(RELEASE / f"{name}.json").to_dict() == stored(f"{name}.json")


def test_a_report_renders_in_every_format(tmp_path):
    formats = {f"--{name}": tmp_path / name for name in ("junit", "markdown", "sarif", "html")}
    finished = command("report", RELEASE / "run-target.json", *(word for pair in formats.items() for word in pair))
    assert finished.returncode == 1
    assert all("reject/llama/tensor-twice" in path.read_text("utf-8") for path in formats.values())


def test_shards_merge():
    assert report([RELEASE / "shard-1.json", RELEASE / "shard-2.json"]).exit_code == 0
    assert report(RELEASE / "shard-1.json").exit_code == 2


@pytest.mark.parametrize("gate", [{"against": RELEASE / "run.json"}, {"baseline": RELEASE / "baseline.toml"}])
def test_a_report_and_a_baseline_gate(llama, gate):
    same = run(target=llama, cases=ids_in("run.json"), **gate)
    assert same.exit_code == 0
    assert {each.id: each.status for each in same.results} == {
        each["id"]: each["status"] for each in stored("run.json")["results"]
    }
    worse = wrapping(llama, "FaultyLlama", "drop-tensor", "output_norm.bias")
    broken = run(target=worse, cases="resave/gpt2/plain", **gate)
    assert (broken.exit_code, subjects(broken)["diff.tensor-lost"]) == (1, ["output_norm.bias"])


def test_what_a_report_holds_nothing_for_is_noted_and_does_not_fail(llama, with_toy):
    made = run(target=llama, cases=["load/gpt2/plain", "toy/gpt2/tied"], against=RELEASE / "run.json", strict=True)
    assert (made.exit_code, [result.status for result in made.results]) == (0, ["pass", "known"])
    assert [("suite toy" in note, "holds no outputs" in note) for note in made.notes] == [(True, False), (False, True)]


def test_a_suite_that_a_report_left_out_by_choice_is_not_excused(llama):
    cases = ["load/gpt2/minimal", "resave/gpt2/plain"]
    assert run(target=llama, cases=cases, against=RELEASE / "shard-1.json").exit_code == 1


def test_a_report_of_a_converter_gates():
    options = {"cases": ids_in("run-convert.json"), "against": RELEASE / "run-convert.json"}
    assert run(converter="reference", **options).exit_code == 0
    assert run(converter="false {source} {out}", **options).exit_code == 1


def test_a_target_file_gives_the_same_results():
    made = run(target=str(RELEASE / "target.toml"), cases=ids_in("run-target.json"))
    results = made.to_dict()["results"]
    for result in results:
        result.pop("compared", None)
    assert results == stored("run-target.json")["results"]


def certified_model(path, first_weight=0):
    def text(value):
        return struct.pack("<Q", len(value)) + value

    key = text(b"general.architecture") + struct.pack("<I", 8) + text(b"toy")
    header = b"GGUF" + struct.pack("<IQQ", 3, 1, 1) + key + text(b"weight") + struct.pack("<IQIQ", 1, 8, 0, 0)
    path.write_bytes(header + bytes(-len(header) % 32) + struct.pack("<8f", first_weight, *range(1, 8)))
    return path


def test_a_certificate_verifies_its_model_and_no_other(tmp_path):
    same = verify(RELEASE / "certificate.json", certified_model(tmp_path / "model.gguf"))
    assert (same.exit_code, warnings(same)) == (0, {"certificate.partial": ["profile spec"]})
    other = verify(RELEASE / "certificate.json", certified_model(tmp_path / "model.gguf", first_weight=9))
    assert (other.exit_code, subjects(other)) == (1, {"certificate.mismatch": ["model.gguf"]})


def test_a_new_certificate_has_every_field_and_digest_of_the_old(tmp_path):
    check(certified_model(tmp_path / "model.gguf"), profile="spec", certificate=tmp_path / "new.json")
    old, new = stored("certificate.json"), json.loads((tmp_path / "new.json").read_bytes())
    assert new["subject"] == old["subject"]
    assert [name for name, value in old["predicate"].items() if new["predicate"][name] != value] in ([], ["tool"])
