"""`verify` on a folder: what is absent, and what has another's bytes."""

import shutil
from importlib import import_module

import pytest

from gguf_conformance import check, report, verify
from gguf_conformance.reports.text import render
from tests.support.drafts import Draft, text
from tests.support.findings import subjects, warnings
from tests.support.shards import write_shards

MODEL = Draft.of("llama/plain")
SHARD = "set-0000{}-of-00002.gguf".format


def named(name):
    return MODEL.keys({"general.name": text(name)})


@pytest.fixture(scope="module")
def certified(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certified")
    for name in ("a.gguf", "b.gguf", "small/model.gguf", "large/model.gguf"):
        (folder / name).parent.mkdir(exist_ok=True)
        named(name).write(folder / name)
    shutil.copy(folder / "b.gguf", folder / "copy-of-b.gguf")
    write_shards(MODEL, folder, [5], "set")
    assert check(folder, certificate=folder / "certificate.json").exit_code == 0
    return folder


@pytest.fixture
def folder(certified, tmp_path):
    return shutil.copytree(certified, tmp_path / "moved")


def verified(folder, path=".", **options):
    return verify(folder / "certificate.json", folder / path, **options)


def swap(one, other):
    aside = one.rename(one.with_name("aside"))
    other.rename(one)
    aside.rename(other)


def assert_only_strict_fails(folder, expected, path="."):
    lenient, strict = verified(folder, path), verified(folder, path, strict=True)
    assert (warnings(lenient), lenient.exit_code, strict.exit_code) == (expected, 0, 1)
    assert "PASS" not in render(strict)
    return render(lenient)


def test_a_folder_that_has_only_moved_passes(folder):
    assert [verified(folder, path, strict=True).exit_code for path in (".", "a.gguf", "small/model.gguf")] == [0] * 3


@pytest.mark.parametrize("lost", [["a.gguf"], ["copy-of-b.gguf"], ["small/model.gguf"], [SHARD(1), SHARD(2)]])
def test_an_absent_model_is_named_and_not_counted_as_passed(folder, lost):
    for name in lost:
        (folder / name).unlink()
    assert assert_only_strict_fails(folder, {"certificate.absent": lost[:1]}).endswith("5 pass, 1 blocked\n")


@pytest.mark.parametrize(("one", "other"), [("a.gguf", "b.gguf"), ("large/model.gguf", "small/model.gguf")])
def test_swapped_files_are_named(folder, one, other):
    swap(folder / one, folder / other)
    names = [(folder / each).name for each in (one, other)]
    assert f"certified as {one}" in assert_only_strict_fails(folder, {"certificate.misnamed": names})
    assert f"certified as {other}" in assert_only_strict_fails(folder, {"certificate.misnamed": names[:1]}, one)


def test_a_new_name_counts_in_a_folder_and_not_alone(folder):
    (folder / "a.gguf").rename(folder / "a-Q8_0.gguf")
    assert_only_strict_fails(folder, {"certificate.misnamed": ["a-Q8_0.gguf"]})
    assert verified(folder, "a-Q8_0.gguf", strict=True).exit_code == 0


def test_a_model_copied_over_another_leaves_that_one_absent(folder, tmp_path):
    shutil.copy(folder / "b.gguf", folder / "a.gguf")
    assert_only_strict_fails(folder, {"certificate.misnamed": ["a.gguf"], "certificate.absent": ["a.gguf"]})
    made = verified(folder)
    (tmp_path / "report.json").write_text(made.to_json())
    assert report(tmp_path / "report.json").to_dict() == made.to_dict()
    for kind in ("junit", "markdown", "sarif", "html"):
        assert "does not hold it" in import_module(f"gguf_conformance.reports.{kind}").render(made), kind


def test_a_changed_or_foreign_file_is_one_error(folder):
    named("changed").write(folder / "a.gguf")
    named("foreign").write(folder / "c.gguf")
    swap(folder / SHARD(1), folder / SHARD(2))
    made = verified(folder)
    assert (subjects(made), warnings(made)) == ({"certificate.mismatch": ["a.gguf", "c.gguf", SHARD(1), SHARD(2)]}, {})
    assert (made.exit_code, "PASS" in render(made), f"certified as {SHARD(2)}" in render(made)) == (1, False, True)


def test_a_file_that_cannot_be_read_stops_nothing_and_is_not_absent(folder):
    (folder / "a.gguf").unlink()
    (folder / "a.gguf").symlink_to("nowhere")
    made = verified(folder, strict=True)
    assert (made.exit_code, [each.status for each in made.results]) == (2, ["error", *["pass"] * 5])


def test_whole_models_that_are_named_like_shards_verify(tmp_path):
    for number in (1, 2):
        named(str(number)).write(tmp_path / SHARD(number))
    check(tmp_path, certificate=tmp_path / "certificate.json")
    for path, count in ((".", 2), (SHARD(2), 1)):
        assert [each.status for each in verified(tmp_path, path).results] == ["pass"] * count
