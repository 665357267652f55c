import hashlib
import json

import pytest

from gguf_conformance import ConformanceError, check, verify
from gguf_conformance.generators.faults.companions import imatrix
from tests.support.command import command
from tests.support.drafts import Draft, bit_flipped, text, u32
from tests.support.findings import subjects, warnings
from tests.support.shards import write_shards

MODEL = Draft.of("llama/plain")


@pytest.fixture
def certificate(tmp_path):
    return tmp_path / "certificate.json"


def certify(path, certificate, **options):
    assert check(path, certificate=certificate, **options).exit_code == 0
    return json.loads(certificate.read_text())


def test_a_statement_has_a_subject_for_each_shard(tmp_path, certificate):
    shards = write_shards(MODEL, tmp_path, [0, 9])
    statement = certify(shards[1], certificate)
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    assert statement["subject"] == [
        {"name": shard.name, "digest": {"sha256": hashlib.sha256(shard.read_bytes()).hexdigest()}} for shard in shards
    ]
    predicate = statement["predicate"]
    assert [predicate[name] for name in ("schema", "result", "profile", "depth")] == [1, "pass", "llama.cpp", "data"]
    assert str(tmp_path) not in certificate.read_text()


def test_the_model_digest_ignores_layout_and_nothing_else(tmp_path, certificate):
    def digest(path):
        return certify(path, certificate)["predicate"]["models"][0]["digest"]["sha256"]

    path = tmp_path / "model.gguf"
    relaid = Draft(dict(reversed(MODEL.metadata.items())), dict(reversed(MODEL.tensors.items())))
    same = [digest(each.write(path)) for each in (MODEL, relaid.keys({"general.alignment": u32(64)}))]
    others = [
        digest(each.write(path))
        for each in (bit_flipped(MODEL, "output.weight"), MODEL.keys({"general.name": text("x")}))
    ]
    assert len({*same, digest(write_shards(MODEL, tmp_path, [3, 4])[0])}) == 1
    assert len({*same, *others}) == 3


def test_verify_rehashes_every_shard(tmp_path, certificate):
    shards = write_shards(MODEL, tmp_path, [0, 9])
    certify(shards[0], certificate)
    assert [verify(certificate, path, strict=True).exit_code for path in (shards[2], tmp_path)] == [0, 0]
    shards[1].write_bytes(b"X" + shards[1].read_bytes()[1:])
    shards[2].unlink()
    report = verify(certificate, shards[0])
    assert (report.exit_code, subjects(report)) == (1, {"certificate.mismatch": [shards[1].name, shards[2].name]})


def test_a_renamed_file_verifies_and_another_does_not(tmp_path, certificate):
    certify(MODEL.write(tmp_path / "a.gguf"), certificate)
    certificate.write_bytes(certificate.read_text().replace("\n", "\r\n").encode("utf-16"))
    assert command("verify", certificate, (tmp_path / "a.gguf").rename(tmp_path / "b.gguf")).returncode == 0
    assert (
        command("verify", certificate, bit_flipped(MODEL, "output.weight").write(tmp_path / "a.gguf")).returncode == 1
    )


@pytest.mark.parametrize(
    ("options", "limit"),
    [
        ({"depth": "header"}, "depth header"),
        ({"profile": "spec"}, "profile spec"),
        ({"ignore": "values.*"}, "findings waived"),
    ],
)
def test_a_narrowed_check_never_reads_as_a_full_pass(tmp_path, certificate, options, limit):
    path = MODEL.with_data("output.weight", b"\xff" * 4).write(tmp_path / "model.gguf")
    assert certify(path, certificate, **options)["predicate"]["result"] == "partial"
    assert limit in warnings(verify(certificate, path))["certificate.partial"]
    assert verify(certificate, path, strict=True).exit_code == 1


@pytest.mark.slow
def test_a_target_adds_no_limit_for_a_companion(tmp_path, certificate, llama):
    paths = [MODEL.write(tmp_path / "model.gguf"), imatrix(MODEL).write(tmp_path / "imatrix.gguf")]
    assert certify(paths, certificate, target="llama-cpp-python")["predicate"]["result"] == "pass"


def test_a_failed_check_writes_no_certificate(tmp_path, certificate):
    report = check(MODEL.without("output_norm.weight").write(tmp_path / "model.gguf"), certificate=certificate)
    assert (report.exit_code, certificate.exists(), "no certificate" in report.notes[0]) == (1, False, True)


def test_a_certificate_never_overwrites_a_model(tmp_path):
    path = MODEL.write(tmp_path / "model.gguf")
    with pytest.raises(ConformanceError, match="would be overwritten"):
        check(path, certificate=path)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"subject"', '"object"', "lacks 'subject'"),
        ('"schema": 1', '"schema": 2', "schema 2"),
        ("urn:gguf-conformance", "urn:other", "another kind"),
        ('"sha256": "', '"sha256": "x', "not a SHA-256"),
        ('"models": [', '"models": [], "others": [', "no models"),
        ("{", "", "line 2"),
    ],
)
def test_a_bad_certificate_is_refused_with_the_cause(tmp_path, certificate, old, new, words):
    certify(MODEL.write(tmp_path / "model.gguf"), certificate)
    certificate.write_text(certificate.read_text().replace(old, new, 1))
    with pytest.raises(ConformanceError, match=words):
        verify(certificate, tmp_path / "model.gguf")
