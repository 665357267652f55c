"""A saver that writes a key which no declaration has."""

from gguf_conformance import run
from tests.support.drafts import Draft, text, u32
from tests.support.findings import warnings
from tests.support.savers import faulty

UNKNOWN = ["gpt2.attention.novel_scale", "tokenizer.ggml.novel", "general.novel", "vendor.build"]
KNOWN = {"gpt2.ssm.state_size": u32(0), "xielu.beta": u32(0), "general.source.url": text("x")}


def test_each_is_named_once_and_known_ones_are_not():
    target = faulty("keys", dict.fromkeys(UNKNOWN, u32(1)) | KNOWN)
    report = run(target=target, architectures="gpt2", cases="resave/gpt2/minimal")
    assert (report.exit_code, warnings(report)) == (0, {"resave.unknown-key": UNKNOWN})


def test_one_that_the_users_model_brings_is_not_the_savers(tmp_path):
    path = Draft.of("gpt2/minimal").keys(dict.fromkeys(UNKNOWN, u32(1))).write(tmp_path / "a.gguf")
    assert run(target="reference", suites="resave", models=path, strict=True).exit_code == 0


def test_the_pinned_saver_writes_none(llama):
    report = run(target=llama, architectures="llama", cases="resave/llama/minimal", baseline="none", strict=True)
    assert (report.exit_code, report.results[0].compared["keys"]) == (0, True)
