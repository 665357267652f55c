import itertools

import pytest

from gguf_conformance import ConformanceError, check, verify
from tests.support.command import command, strict_json
from tests.support.drafts import Draft
from tests.support.findings import subjects
from tests.support.server import serving

MODEL = Draft.of("llama/q8_0").keys({"tokenizer.chat_template": None})
LAST = list(MODEL.tensors)[-1]


@pytest.fixture
def server():
    with serving({"good.gguf": MODEL.encode(), "nan.gguf": MODEL.with_data(LAST, b"\xff\xff").encode()}) as running:
        yield running


def test_header_depth_fetches_little_more_than_the_header(server):
    assert check(f"{server.url}/good.gguf", depth="header").exit_code == 0
    assert server.sent == 1 << 16 < len(server.files["good.gguf"]) / 20


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("cuts", [[], [100, None, 30_000, 0]], ids=["steady", "dropping"])
def test_all_data_arrives_whatever_the_server_does(server, ranges, cuts, tmp_path):
    server.ranges, server.cuts = ranges, iter(cuts)
    assert subjects(check(f"{server.url}/nan.gguf")) == {"values.not-finite": [LAST]}
    server.cuts = iter(cuts)
    assert check(f"{server.url}/good.gguf", certificate=tmp_path / "certificate.json").exit_code == 0
    assert verify(tmp_path / "certificate.json", MODEL.write(tmp_path / "local.gguf"), strict=True).exit_code == 0


def test_any_remote_shard_stands_for_its_set(server):
    shards = MODEL.shards([0, 9], prefix="my model")
    server.files |= {name.replace(" ", "%20"): shard.encode() for name, shard in shards.items()}
    url = f"{server.url}/folder/my%20model-00003-of-00003.gguf"
    assert check(url).exit_code == 0
    del server.files["my%20model-00002-of-00003.gguf"]
    assert subjects(check(url)) == {"shards.missing": ["my model-00002-of-00003.gguf"]}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"refusals": [401]}, "HTTP 401: the server wants credentials"),
        ({"refusals": [404]}, "HTTP 404"),
        ({"refusals": [429] * 9}, "HTTP 429"),
        ({"cuts": itertools.repeat(0)}, "keeps dropping"),
        ({"tags": itertools.count()}, "changed on the server"),
    ],
)
def test_a_failing_server_is_not_the_files_fault_and_stops_no_other(server, settings, words, tmp_path):
    vars(server).update(settings)
    report = check([f"{server.url}/good.gguf", MODEL.write(tmp_path / "local.gguf")])
    assert (report.exit_code, [result.status for result in report.results]) == (2, ["error", "pass"])
    assert words in report.results[0].reason


def test_a_passing_rate_limit_is_waited_out(server):
    server.refusals = [429, 503]
    assert check(f"{server.url}/good.gguf").exit_code == 0


def test_an_empty_remote_file_is_damaged(server):
    server.files["empty.gguf"] = b""
    assert list(subjects(check(f"{server.url}/empty.gguf"))) == ["container.not-gguf"]


def test_a_token_goes_to_the_hub_alone_and_into_no_report(server, tmp_path):
    with serving({}) as hub:
        hub.redirect = server.url
        sources = ("hf://org/repo@v1/sub/good.gguf", "hf://org/repo/absent.gguf", f"{server.url}/good.gguf")
        finished = command(
            "check", *sources, "--json", "-", HF_ENDPOINT=hub.url, HF_TOKEN="hf_secret", HF_HOME=str(tmp_path)
        )
    results = strict_json(finished.stdout)["results"]
    assert [(result["id"], result["status"]) for result in results] == list(
        zip(sources, ["pass", "error", "pass"], strict=True)
    )
    assert hub.seen[0] == ("/org/repo/resolve/v1/sub/good.gguf", "Bearer hf_secret")
    assert {authorization for _, authorization in server.seen} == {None}
    assert not any(secret in finished.stdout + finished.stderr for secret in ("hf_secret", "hush"))


def test_credentials_in_an_address_stay_out_of_reports_and_certificates(server, tmp_path):
    private = server.url.replace("//", "//me:hush@")
    written = check(f"{private}/good.gguf?key=hush", certificate=tmp_path / "certificate.json").to_json()
    written += check(f"{private}/absent.gguf?key=hush").to_json() + (tmp_path / "certificate.json").read_text()
    assert (written.count(f"{server.url}/good.gguf"), "hush" in written) == (3, False)


def test_a_hub_address_must_name_a_file():
    with pytest.raises(ConformanceError, match="does not name a file"):
        check("hf://org/repo")
