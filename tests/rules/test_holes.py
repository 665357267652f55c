"""Zeros and foreign bytes that a download left are found, and the zeros that models have are not."""

import random
import re

import numpy as np
import pytest

from gguf_conformance import check
from gguf_conformance.container import TENSOR_TYPES, open_model, scan
from gguf_conformance.container.floats import FLOAT_FIELDS
from tests.support.damage import data_findings, file_of, named, noise, normal, overwrite, start_of, stored
from tests.support.drafts import Draft, text, zeros
from tests.support.findings import subjects
from tests.support.server import serving
from tests.support.shards import write_shards

EMBEDDING, UP = "token_embd.weight", "blk.0.ffn_up.weight"
HOLE = 64 << 10
PAGE = b"<html><head><title>403 Forbidden</title></head><body>" + b"<p>The request was not allowed.</p>" * 3


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gguf"


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(scan, "_CHUNK_BYTES", 20_000)


def range_of(finding):
    return tuple(map(int, re.search(r"bytes (\d+) to (\d+) of", finding.message).groups()))


@pytest.mark.parametrize("type_name", FLOAT_FIELDS)
def test_a_hole_in_any_type_is_told_from_whole_rows(path, type_name):
    width = TENSOR_TYPES[type_name].byte_count((1024,))
    rows = HOLE // width + 1
    for before, after, is_hole in ((0, 0, False), (5, 5, False), (width // 3, 0, True), (0, width // 3, True)):
        start = start_of(file_of(path, noise(EMBEDDING, (1024, rows + 4), type_name)), EMBEDDING) + 2 * width - before
        stop = start + before + rows * width + after
        overwrite(path, start, bytes(stop - start))
        assert [(each.rule, range_of(each)) for each in data_findings(path)] == [
            ("values.hole", (start, stop))
        ] * is_hole


@pytest.mark.usefixtures("small_chunks")
def test_a_hole_anywhere_in_a_model_is_one_finding(path):
    sound, places = Draft.of("llama/q8_0").encode(), random.Random(0)
    path.write_bytes(sound)
    file = open_model(path).files[0]
    for _ in range(8):
        start = places.randrange(file.data_start, file.data_end - HOLE)
        stop = min(start + HOLE + places.choice([0, 1001, file.size]), file.data_end)
        overwrite(path, 0, sound[:start] + bytes(stop - start) + sound[stop:])
        reached = [each.name for each in file.tensors if each.start < stop and start < each.start + each.byte_count]
        findings = data_findings(path)
        assert named(findings) == [("values.hole", *reached)]
        assert range_of(findings[0]) == pytest.approx((start, stop), abs=32)


def test_a_writer_that_stopped_between_tensors_leaves_one_hole(path):
    start = start_of(Draft.of("llama/q8_0").write(path), "blk.1.attn_q.weight")
    overwrite(path, start, bytes(path.stat().st_size - start))
    assert [(each.rule, range_of(each)) for each in data_findings(path)] == [
        ("values.hole", (start, path.stat().st_size))
    ]


def test_a_hole_within_one_row_that_is_longer_than_a_chunk(path, small_chunks):
    overwrite(path, start_of(file_of(path, stored(UP, normal(2, 30_000))), UP) + 10_000, bytes(HOLE))
    assert named(data_findings(path)) == [("values.hole", UP)]


def test_a_hole_is_placed_in_its_shard_here_and_on_a_server(tmp_path):
    first, second = write_shards(Draft.of("llama/q8_0").keys({"tokenizer.chat_template": None}), tmp_path, [4])
    start = open_model(first).files[1].data_start + 5000
    overwrite(second, start, bytes(HOLE))
    with serving({each.name: each.read_bytes() for each in (first, second)}) as server:
        for given in (first, f"{server.url}/{first.name}"):
            report = check(given, certificate=tmp_path / "certificate.json")
            [finding] = report.results[0].findings
            assert f"bytes {start} to {start + HOLE} of {second.name}" in finding.message
            assert (report.exit_code, (tmp_path / "certificate.json").exists()) == (1, False)


def test_many_holes_do_not_fill_the_report(path):
    start = start_of(file_of(path, stored(EMBEDDING, normal(2600, 512), "F16")), EMBEDDING)
    for at in range(20):
        overwrite(path, start + 300 + 2 * HOLE * at, bytes(HOLE))
    assert [len(each.items) for each in data_findings(path)] == [1] * 16 + [4]


def padded_columns(weights):
    weights[:, 200:] = 0


def pruned(weights):
    weights[np.random.default_rng(0).random(weights.shape) < 0.9] = 0
    weights[49, -20:] = weights[150, :20] = 0


@pytest.mark.parametrize("alter", [padded_columns, pruned])
def test_zeros_that_are_usual_at_the_end_of_a_row_make_no_hole(path, alter):
    weights = normal(300, 256)
    alter(weights)
    weights[50:150] = 0
    assert data_findings(file_of(path, stored(EMBEDDING, weights))) == []
    overwrite(path, start_of(path, EMBEDDING) + 150 * 1024, bytes(600))
    assert named(data_findings(path)) == [("values.hole", EMBEDDING)]


def test_valid_zeros_side_by_side_make_no_hole(path):
    weights, bias = normal(200, 256), normal(256)
    weights[100:] = bias[:100] = 0
    tensors = zeros("token_types.weight", (256, 2)), zeros("token_embd_norm.bias", (256,)), stored("output.bias", bias)
    assert data_findings(file_of(path, stored("output.weight", weights), *tensors)) == []


def test_companions_may_have_zero_matrices_and_experts_and_no_holes(path):
    sums = np.abs(normal(40, 1024)) * 1e12
    sums[4:24] = 0
    adapter = stored(f"{UP}.lora_a", normal(32, 1024)), zeros(f"{UP}.lora_b", (32, 1024))
    for kind, tensors in (("adapter", adapter), ("imatrix", [stored(f"{UP}.in_sum2", sums)])):
        Draft({"general.type": text(kind)}, {}).with_tensor(*tensors).write(path)
        assert not [rule for rule in subjects(check(path)) if rule.startswith("values.")]
        overwrite(path, start_of(path, tensors[0].name) + 1000, bytes(HOLE))
        rules = [each.rule for each in check(path).results[0].findings]
        assert (rules.count("values.hole"), "imatrix.zeros" in rules) == (1, False)


@pytest.mark.parametrize("type_name", ["F32", "F16", "BF16", "Q8_0", "Q4_K", "Q6_K", "MXFP4"])
def test_text_and_random_bytes_among_weights(path, type_name):
    start = start_of(file_of(path, noise(UP, (256, 64), type_name)), UP) + 1001
    overwrite(path, start, b"\x80" + PAGE + b"\x80")
    assert [(each.rule, range_of(each)) for each in data_findings(path)] == [
        ("values.text", (start + 1, start + 1 + len(PAGE)))
    ]
    overwrite(path, start, random.Random(0).randbytes(4096))
    assert named(data_findings(path)) in ([("values.magnitude", UP)], [("values.not-finite", UP)])


@pytest.mark.parametrize("before", [1, 80, len(PAGE) - 1])
def test_text_across_two_chunks(path, small_chunks, before):
    start = start_of(file_of(path, stored(UP, normal(50, 250))), UP) + 20_000 - before
    overwrite(path, start - 1, b"\x80" + PAGE + b"\x80")
    assert [range_of(each) for each in data_findings(path)] == [(start, start + len(PAGE))]


def test_printable_codes_and_a_file_kept_as_integers_are_no_text(path):
    # Weights between 0.76 and 1, whose codes are lower-case letters.
    alike = stored(UP, np.empty((64, 256)), "Q8_0", (b"@ " + bytes(range(96, 127)) + b"~") * 512)
    for tensor in (alike, stored("notes", np.empty(len(PAGE)), "I8", PAGE)):
        assert data_findings(file_of(path, tensor)) == []
