"""What a certificate says of `--source`."""

import hashlib
import io
import json
from pathlib import Path

import pytest

from gguf_conformance import ConformanceError, check, convert, verify
from gguf_conformance.checking.files_read import checkpoint_files
from gguf_conformance.generators.checkpoints.catalogue import CHECKPOINTS
from tests.support.checkpoints import converted, edit_json, real_checkpoint, tiny, with_modules


@pytest.fixture
def source(tmp_path):
    return tiny("llama/base", tmp_path)


def predicate(model, source, **options):
    assert check(model, source=source, certificate=source / "certificate.json", **options).exit_code == 0
    return json.loads((source / "certificate.json").read_text())["predicate"]


def test_the_digest_is_of_what_sha256sum_prints_and_adds_no_limit(source):
    files = sorted(source.iterdir())
    listing = "".join(f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in files)
    first = predicate(model := converted(source), source)
    assert first["source_digest"] == {"sha256": hashlib.sha256(listing.encode()).hexdigest()}
    assert [each["name"] for each in first["source_files"]] == [file.name for file in files]
    assert (first["result"], verify(source / "certificate.json", model, strict=True).exit_code) == ("pass", 0)
    (source / "README.md").write_text("Neither this nor the certificate is read.")
    assert predicate(model, source) == first
    edit_json(source / "config.json", {"comment": "x"})
    assert predicate(model, source)["source_digest"] != first["source_digest"]


def test_a_source_that_changes_during_the_check_is_not_certified(source):
    with pytest.raises(ConformanceError, match=r"config\.json changed during the check"):
        predicate(converted(source), source, progress=lambda *_: edit_json(source / "config.json", {"comment": "x"}))
    assert not (source / "certificate.json").exists()


def assert_lists_what_is_opened(source, model, monkeypatch):
    opened, real = set(), io.open

    def recording(file, *arguments, **options):
        stream = real(file, *arguments, **options)
        opened.add(Path(str(file)))
        return stream

    with monkeypatch.context() as patch:
        patch.setattr(io, "open", recording)
        check(model, source=source, depth="header")
    read = {path for path in opened if path.is_relative_to(source)}
    assert source / "config.json" in read
    assert read <= set(checkpoint_files(source))


def test_a_module_is_listed_whatever_its_folder_is_called(tmp_path, monkeypatch):
    source = tiny("qwen3/base", tmp_path)
    with_modules(source, 64, 40)
    (source / "2_Dense").rename(source / "head")
    (source / "modules.json").write_text((source / "modules.json").read_text().replace("2_Dense", "head"))
    assert_lists_what_is_opened(source, converted(source), monkeypatch)
    assert source / "head" / "model.safetensors" in checkpoint_files(source)


@pytest.mark.slow
def test_every_file_that_is_opened_is_listed(tmp_path, monkeypatch):
    for source in (real_checkpoint("minilm"), *(tiny(case, tmp_path) for case in CHECKPOINTS if "llama/" in case)):
        try:
            convert(source, tmp_path / "model.gguf", force=True)
        except ConformanceError:
            continue
        assert_lists_what_is_opened(source, tmp_path / "model.gguf", monkeypatch)
