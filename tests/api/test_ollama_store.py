"""Ollama's store, with the names and manifests that Ollama allows, and with damaged ones."""

import hashlib
import json
import os

import pytest

from gguf_conformance import ConformanceError, check
from gguf_conformance.generators.faults.companions import adapter
from tests.support.drafts import Draft
from tests.support.findings import subjects

MODEL = Draft.of("llama/minimal").keys({"tokenizer.chat_template": None})
GOOD = MODEL.encode()
LIBRARY = "registry.ollama.ai/library"


@pytest.fixture
def store(tmp_path, monkeypatch):
    for name in ("manifests", "blobs"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path))
    return tmp_path


def manifest_at(store, name):
    path = store / "manifests" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def add(store, name, spell=str.lower, **blobs):
    (store / "blobs").mkdir(parents=True, exist_ok=True)
    layers = []
    for kind, data in blobs.items():
        digest = spell(hashlib.sha256(data).hexdigest())
        (store / "blobs" / f"sha256-{digest}").write_bytes(data)
        layers.append({"mediaType": f"application/vnd.ollama.image.{kind}", "digest": f"sha256:{digest}"})
    manifest_at(store, name).write_text(json.dumps({"schemaVersion": 2, "layers": layers}))


def statuses(report):
    return {result.id: result.status for result in report.results}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'{"schemaVersion": 2, "layers": null}', "has no GGUF layer; cloud"),
        (b'{"layers": []}', "has no GGUF layer"),
        (b'{"layers": [{"mediaType": ["a"]}]}', "has no GGUF layer"),
        (b'{"layers": [{"mediaType": "application/vnd.ollama.image.model", "digest": 3}]}', "not a SHA-256"),
        (b'{"layers": [null]}', "not a list of objects"),
        (b'{"layers": 0}', "not a list of objects"),
        (b"[]", "it has no 'layers'"),
        (b"", "not an Ollama manifest"),
        (b"\xff{", "not an Ollama manifest"),
        pytest.param(b"[" * 100_000, "not an Ollama manifest", id="deep"),
        (None, "not a regular file"),
    ],
)
def test_a_manifest_without_a_model_stops_no_other(store, content, words):
    add(store, f"{LIBRARY}/tiny/latest", model=GOOD)
    manifest = manifest_at(store, f"{LIBRARY}/odd/cloud")
    if content is None:
        os.mkfifo(manifest)
    else:
        manifest.write_bytes(content)
    report = check(store, depth="header")
    assert statuses(report) == {"ollama:odd:cloud": "error", "ollama:tiny:latest": "pass"}
    assert words in report.results[0].reason
    with pytest.raises(ConformanceError, match=words):
        check("ollama:odd:cloud")


def test_a_store_hides_no_files_beside_it_and_a_tag_is_no_file(store):
    beside = str(MODEL.write(store / "beside.gguf"))
    assert statuses(check(store)) == {beside: "pass"}
    add(store, "hf.co/org/repo/m.gguf", model=GOOD)
    assert statuses(check(store)) == {"ollama:hf.co/org/repo:m.gguf": "pass", beside: "pass"}


@pytest.mark.parametrize(
    ("stored", "name"),
    [
        (f"{LIBRARY}/Tiny/Q4_K_M", "TINY:q4_k_m"),
        ("hf.co/Org/Repo-GGUF/latest", "HF.co/org/repo-gguf"),
        ("localhost:5000/me/tiny/latest", "localhost:5000/me/tiny"),
        ("localhost:5000/me/tiny/v1", "http://localhost:5000/me/tiny:v1"),
    ],
)
def test_names_as_ollama_takes_them(store, stored, name):
    add(store, stored, model=GOOD)
    [listed] = check(store, depth="header").results
    for each in (f"ollama:{name}", listed.id):
        assert statuses(check(each, depth="header")) == {each: "pass"}


def test_a_draft_model_is_checked_and_no_companion_is_held_against_it(store):
    wider = Draft.of("qwen2/plain")
    add(store, f"{LIBRARY}/tiny/latest", model=GOOD, draft=wider.encode(), adapter=adapter(wider).encode())
    report = check("ollama:tiny", depth="header")
    assert statuses(report) == {
        "ollama:tiny": "pass",
        "ollama:tiny (layer 2, adapter)": "fail",
        "ollama:tiny (layer 3, draft)": "pass",
    }
    assert list(subjects(report)) == ["adapter.fit"]


def test_each_blob_is_held_to_its_own_digest_in_either_case(tmp_path):
    add(tmp_path / "a", f"{LIBRARY}/tiny/latest", model=GOOD)
    add(tmp_path / "b", f"{LIBRARY}/tiny/latest", str.upper, model=MODEL.keys({"general.name": None}).encode())
    assert [result.status for result in check([tmp_path / "a", tmp_path / "b"]).results] == ["pass", "pass"]
