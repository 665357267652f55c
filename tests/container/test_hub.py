"""hf:// addresses, against a stand-in for the Hub on the loopback interface."""

import itertools
import time

import pytest
from huggingface_hub import constants

from gguf_conformance import ConformanceError, check, convert, verify
from gguf_conformance.container import open_model
from gguf_conformance.generators.faults.companions import adapter
from tests.support.checkpoints import converted, edit_json, tiny, with_modules
from tests.support.command import command, strict_json
from tests.support.drafts import Draft
from tests.support.findings import subjects
from tests.support.server import COMMIT, serving

MODEL = Draft.of("llama/minimal").keys({"tokenizer.chat_template": None})
GOOD = MODEL.encode()
FILE = "hf://org/repo/good.gguf"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The library reads HF_ENDPOINT on import, so in this process what it made of it is replaced too."""
    with serving({"good.gguf": GOOD}) as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_TOKEN", "hf_secret")
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        for name in ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_IMPLICIT_TOKEN"):
            monkeypatch.delenv(name, raising=False)
            monkeypatch.setattr(constants, name, False)
        yield server


@pytest.fixture
def waits(monkeypatch):
    asked = []
    monkeypatch.setattr(time, "sleep", asked.append)
    return asked


def statuses(report):
    return {result.id: result.status for result in report.results}


@pytest.mark.parametrize(
    ("address", "path"),
    [
        ("org/repo@refs%2Fpr%2F3/good.gguf", "/org/repo/resolve/refs%2Fpr%2F3/good.gguf"),
        ("org/repo@refs/pr/3/good.gguf", "/org/repo/resolve/refs%2Fpr%2F3/good.gguf"),
        ("models/org/repo/good.gguf", "/org/repo/resolve/main/good.gguf"),
        ("datasets/org/repo@v1/a b#/good.gguf", "/datasets/org/repo/resolve/v1/a%20b%23/good.gguf"),
        ("org/repo/model.bin", "/org/repo/resolve/main/model.bin"),
    ],
)
def test_an_address_means_what_it_does_to_the_hubs_library(hub, address, path):
    hub.files["model.bin"] = GOOD
    assert statuses(check(f"hf://{address}", depth="header")) == {f"hf://{address}": "pass"}
    assert set(hub.seen) == {(path, "Bearer hf_secret")}


@pytest.mark.parametrize("address", ["hf://", "hf://org", "hf://org/repo@/m.gguf", "hf://buckets/org/bucket/m.gguf"])
def test_a_bad_address_is_refused_without_a_request(hub, address):
    with pytest.raises(ConformanceError, match=r"is not hf://ORG/REPO|is a bucket"):
        check(address)
    assert hub.seen == []


@pytest.fixture
def repository(hub):
    hub.files |= {f"Q8/{name}": shard.encode() for name, shard in MODEL.shards([0, 4]).items()}
    hub.files |= {"Q8/lora.gguf": adapter(MODEL, 16).encode(), ".old/m.gguf": b"", "docs/README.md": b""}
    return hub


def test_a_repository_has_its_shard_sets_as_one_and_its_companions_with_their_models(repository):
    report = check("hf://org/repo@refs/pr/3", depth="header")
    assert statuses(report) == {
        "hf://org/repo@refs/pr/3/Q8/lora.gguf": "fail",
        "hf://org/repo@refs/pr/3/Q8/model-00001-of-00003.gguf": "pass",
        "hf://org/repo@refs/pr/3/good.gguf": "pass",
    }
    assert list(subjects(report)) == ["adapter.fit"]
    assert all("/refs%2Fpr%2F3" in path and token == "Bearer hf_secret" for path, token in repository.seen)


@pytest.mark.parametrize("address", ["hf://org/repo/Q8", "hf://org/repo/Q8/"])
def test_a_folder_in_a_repository(repository, address):
    assert statuses(check(address, depth="header")) == {
        "hf://org/repo/Q8/lora.gguf": "fail",
        "hf://org/repo/Q8/model-00001-of-00003.gguf": "pass",
    }


def test_a_repository_can_be_certified_and_verified(hub, tmp_path):
    certificate = tmp_path / "certificate.json"
    assert check("hf://org/repo", certificate=certificate).exit_code == 0
    assert verify(certificate, "hf://org/repo").exit_code == 0
    hub.files["good.gguf"] = GOOD[:-1] + bytes([GOOD[-1] ^ 1])
    assert verify(certificate, "hf://org/repo").exit_code == 1


@pytest.mark.parametrize(
    ("address", "settings", "words"),
    [
        ("hf://org/repo/docs", {}, "holds no .gguf files"),
        ("hf://org/repo/absent", {}, "no such file or folder"),
        ("hf://org/repo", {"refusals": [401], "refusal_headers": {"X-Error-Code": "RepoNotFound"}}, "no such repo"),
        ("hf://org/repo", {"refusals": [200]}, "does not list files as the Hub does"),
        ("hf://org/repo", {"refusals": [503] * 9}, "HTTP 503"),
        ("hf://org/repo", {"cuts": itertools.repeat(1)}, "cannot be reached"),
        (FILE, {"refusals": [404], "refusal_headers": {"X-Error-Code": "RevisionNotFound"}}, "no such revision"),
        (FILE, {"refusals": [403], "refusal_headers": {"X-Error-Code": "GatedRepo"}}, "accept its terms"),
        (FILE, {"refusals": [401]}, "set HF_TOKEN"),
        (FILE, {"refusals": [429] * 9}, "HTTP 429"),
        (FILE, {"cuts": itertools.repeat(0)}, "keeps dropping"),
    ],
)
def test_what_the_hub_does_not_give_stops_no_other(repository, waits, address, settings, words, tmp_path):
    vars(repository).update(settings)
    refused, local = check([address, MODEL.write(tmp_path / "local.gguf")], depth="header").results
    assert (refused.id, refused.status, local.status) == (address, "error", "pass")
    assert words in refused.reason


@pytest.mark.parametrize("address", [FILE, "hf://org/repo"])
def test_a_rate_limit_is_waited_out_for_as_long_as_the_hub_says(hub, waits, address):
    hub.refusals, hub.refusal_headers = [429], {"RateLimit": '"resolvers";r=0;t=200'}
    assert check(address, depth="header").exit_code == 0
    assert 200 <= max(waits) < 205


def test_a_connection_that_drops_after_some_progress_is_taken_up_again(hub):
    hub.cuts = itertools.repeat(len(GOOD) // 20)
    assert check(FILE).exit_code == 0


def test_the_hubs_own_url_gets_the_token_and_its_query_is_not_logged(hub, waits, caplog):
    hub.refusals = [503]
    assert check(f"{hub.url}/org/repo/resolve/main/good.gguf?key=hush", depth="header").exit_code == 0
    assert hub.seen[-1] == ("/org/repo/resolve/main/good.gguf?key=hush", "Bearer hf_secret")
    assert ("503" in caplog.text, "hush" in caplog.text) == (True, False)


def test_no_token_is_sent_if_implicit_ones_are_disabled(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    assert check("hf://org/repo", depth="header").exit_code == 0
    assert {token for _, token in hub.seen} == {None}


def test_offline_mode_keeps_us_from_the_hub_and_from_no_other_server(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with serving(hub.files) as other:
        *on_hub, elsewhere = check([FILE, "hf://org/repo", f"{other.url}/good.gguf"], depth="header").results
    assert ["HF_HUB_OFFLINE" in result.reason for result in on_hub] == [True, True]
    assert (hub.seen, elsewhere.status) == ([], "pass")


def test_a_token_goes_to_the_hub_alone_in_spite_of_netrc_and_into_no_report(hub, tmp_path):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password other")
    sources = {"hf://org/repo@v1/sub/good.gguf": "pass", "hf://org/repo/absent.gguf": "error"}
    with serving(hub.files) as storage:
        hub.redirect = storage.url
        finished = command("check", *sources, "--json", "-", HF_HOME=str(tmp_path), NETRC=str(tmp_path / "netrc"))
        assert check(f"{storage.url}/good.gguf", depth="header").exit_code == 0
    assert {result["id"]: result["status"] for result in strict_json(finished.stdout)["results"]} == sources
    assert hub.seen[0] == ("/org/repo/resolve/v1/sub/good.gguf", "Bearer hf_secret")
    assert ({token for _, token in hub.seen}, {token for _, token in storage.seen}) == ({"Bearer hf_secret"}, {None})
    assert not any(secret in finished.stdout + finished.stderr for secret in ("hf_secret", "hush"))


def publish(hub, folder):
    hub.files |= {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def downloaded(hub):
    return {path.partition("/resolve/")[2].partition("/")[2] for path, _ in hub.seen if "/resolve/" in path}


def test_a_source_is_downloaded_at_one_commit_without_what_is_not_read(hub, tmp_path):
    source = tiny("qwen3/base", tmp_path)
    with_modules(source, 64, 40)
    model, hub.files = converted(source), {}
    publish(hub, source)
    needed = set(hub.files)
    hub.files |= dict.fromkeys(["pytorch_model.bin", "consolidated.safetensors", "onnx/config.json", "q4.gguf"], b"x")
    report = check(model, source="hf://org/repo", certificate=tmp_path / "certificate.json")
    assert (report.exit_code, report.results[0].blocked, report.scope["source"]) == (0, None, "hf://org/repo")
    assert downloaded(hub) == needed
    assert {path for path, _ in hub.seen if "/resolve/" in path and COMMIT not in path} == {
        "/org/repo/resolve/main/config.json"
    }


def test_convert_takes_an_address_and_names_the_model_for_it(hub, tmp_path):
    source, out = tiny("llama/base", tmp_path), tmp_path / "out.gguf"
    (source / "README.md").write_text("---\nlicense: mit\n---\n")
    publish(hub, source)
    convert("hf://org/repo", out)
    assert [open_model(out).metadata[f"general.{key}"].data for key in ("name", "license")] == ["repo", "mit"]
    assert check(out, source=source).exit_code == 0


def test_the_weights_of_an_unsupported_source_stay_on_the_hub(hub, tmp_path):
    model = converted(source := tiny("llama/base", tmp_path))
    edit_json(source / "config.json", {"model_type": "newcomer"})
    publish(hub, source)
    assert "newcomer" in check(model, source="hf://org/repo").results[0].blocked["source.hparam"]
    assert downloaded(hub) == {"config.json"}


def test_a_source_may_be_a_shard_set_on_the_hub(repository, tmp_path):
    model = MODEL.write(tmp_path / "model.gguf")
    [result] = check(model, source="hf://org/repo/Q8/model-00002-of-00003.gguf").results
    assert result.tensors.identical == len(MODEL.tensors)
    assert downloaded(repository) == {f"Q8/{name}" for name in MODEL.shards([0, 4])}
    for address, words in (("Q8", "2 GGUF models"), ("absent.gguf", "no such file"), ("docs", "no config.json")):
        with pytest.raises(ConformanceError, match=words):
            check(model, source=f"hf://org/repo/{address}")
