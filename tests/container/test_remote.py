import itertools

import pytest

from gguf_conformance import check, verify
from gguf_conformance.container.remote import RemoteFile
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


def test_credentials_in_an_address_stay_out_of_reports_and_certificates(server, tmp_path):
    private = server.url.replace("//", "//me:hush@")
    written = check(f"{private}/good.gguf?key=hush", certificate=tmp_path / "certificate.json").to_json()
    written += check(f"{private}/absent.gguf?key=hush").to_json() + (tmp_path / "certificate.json").read_text()
    assert (written.count(f"{server.url}/good.gguf"), "hush" in written) == (3, False)


def test_a_malformed_address_stops_no_other_and_shows_no_credentials(server):
    report = check(["http://me:hush@[::1/m.gguf?key=hush", f"{server.url}/good.gguf"], depth="header")
    assert [result.status for result in report.results] == ["error", "pass"]
    assert ("not a valid address" in report.results[0].reason, "hush" in report.to_json()) == (True, False)


@pytest.mark.parametrize(
    "settings",
    [
        {"cuts": itertools.repeat(1000)},
        {"cuts": itertools.cycle([0, 0, 0, 5000])},
        {"cuts": itertools.count(1000, 1000), "ranges": False},
        {"longest_range": 1000},
    ],
)
def test_retries_that_make_progress_do_not_count(server, settings):
    vars(server).update(settings)
    with RemoteFile.from_url(f"{server.url}/good.gguf").open("rb") as stream:
        assert stream.read(12_000) == server.files["good.gguf"][:12_000]
    assert len(server.seen) == 12


def test_sending_the_same_bytes_again_is_no_progress(server):
    server.ranges, server.cuts = False, itertools.repeat(1000)
    assert "keeps dropping" in check(f"{server.url}/good.gguf").results[0].reason


@pytest.mark.parametrize("ranges", [True, False])
def test_seeking_either_way(server, ranges):
    server.ranges, data = ranges, server.files["good.gguf"]
    with RemoteFile.from_url(f"{server.url}/good.gguf").open("rb") as stream:
        for offset, size in ((10, 5), (3, 70_000), (900_000, 10), (0, 1), (len(data) - 4, 10), (len(data) + 1, 1)):
            stream.seek(offset)
            assert stream.read(size) == data[offset : offset + size]


MONDAY, TUESDAY = "Mon, 01 Jun 2026 00:00:00 GMT", "Tue, 02 Jun 2026 00:00:00 GMT"


@pytest.mark.parametrize(
    ("tag", "later", "status"),
    [(None, TUESDAY, "error"), ('W/"a"', TUESDAY, "error"), (None, MONDAY, "pass"), ('"a"', TUESDAY, "pass")],
)
def test_the_date_tells_of_a_replaced_file_unless_a_strong_etag_vouches_for_it(server, tag, later, status, tmp_path):
    server.tags, server.dates = itertools.repeat(tag), itertools.chain([MONDAY], itertools.repeat(later))
    [result] = check(f"{server.url}/good.gguf", certificate=tmp_path / "certificate.json").results
    assert (result.status, (tmp_path / "certificate.json").exists()) == (status, status == "pass")
    assert status == "pass" or "changed on the server" in result.reason


@pytest.mark.parametrize("date", [MONDAY, None])
def test_a_header_that_changes_under_the_same_date_and_size_is_not_certified(server, date, tmp_path):
    def dates():
        server.files["good.gguf"] = server.files["good.gguf"].replace(b"output_norm", b"output_gone")
        yield from itertools.repeat(date)

    # The first answer holds the whole header, and has its body by the time that it takes a date.
    server.tags, server.dates = itertools.repeat(None), dates()
    [result] = check(f"{server.url}/good.gguf", certificate=tmp_path / "certificate.json").results
    assert (result.status, (tmp_path / "certificate.json").exists()) == ("error", False)
    assert "the file changed" in result.reason
