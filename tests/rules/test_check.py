"""Findings name their cause. That each fault trips its rule is tested on the corpus."""

import struct

import pytest

from gguf_conformance import ConformanceError, check
from gguf_conformance.container import Tensor, Value, ValueType, read_file
from gguf_conformance.container.tensor_types import TensorType
from gguf_conformance.generators.faults.companions import adapter
from tests.support.drafts import Draft, text, u32, zeros
from tests.support.findings import subjects, warnings
from tests.support.shards import write_shards


@pytest.fixture(scope="module")
def llama_draft():
    return Draft.of("llama/plain")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gguf"


def message_of(report):
    return report.results[0].findings[0].message


@pytest.mark.parametrize(
    ("content", "rule", "words"),
    [
        (b"", "container.not-gguf", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:ab", "container.not-gguf", "Git LFS"),
        (b"\n<!DOCTYPE html><html>", "container.not-gguf", "web page"),
        (b"tjgg\3\0\0\0", "container.not-gguf", "GGJT"),
        (struct.pack("<Q", 80) + b'{"weight":', "container.not-gguf", "safetensors"),
        (bytes(64), "container.not-gguf", "zeros"),
        (b"GGUF" + struct.pack("<III", 1, 0, 0), "container.version", "version 1"),
        (b"GGUF" + struct.pack("<IQ", 3, 0), "container.header-truncated", "ends inside its header"),
        (b"GGUF" + struct.pack("<IQQQ1sIQ", 3, 0, 1, 1, b"k", 77, 0), "container.malformed", "value type 77"),
    ],
)
def test_files_that_do_not_parse(path, content, rule, words):
    path.write_bytes(content)
    report = check(path)
    assert (report.exit_code, list(subjects(report))) == (1, [rule])
    assert words in message_of(report)


def typed(type_id, block_size=1):
    return Tensor(
        "output_norm.weight", (48,), TensorType(type_id, "?", block_size, 4), lambda: [bytes(192 // block_size)]
    )


NORM = "output_norm.weight"
HEADS = "llama.attention.head_count"
FAULTS = {
    "alignment": (lambda d: d.keys({"general.alignment": u32(24)}), "container.alignment", "general.alignment"),
    "empty key": (lambda d: d.keys({"": u32(1)}), "container.key-name", "(empty)"),
    "nesting": (lambda d: d.keys({"x": Value.array(ValueType.ARRAY, [])}), "container.nested-array", "x"),
    "retired type": (lambda d: d.with_tensor(typed(31)), "container.tensor-type", NORM),
    "fork's type": (lambda d: d.with_tensor(typed(139)), "container.tensor-type", NORM),
    "partial block": (lambda d: d.with_tensor(typed(8)), "container.tensor-shape", NORM),
    "five dimensions": (lambda d: d.with_tensor(zeros(NORM, (48, 1, 1, 1, 1))), "container.tensor-shape", NORM),
    "no architecture": (lambda d: d.keys({"general.architecture": None}), "keys.architecture", "general.architecture"),
    "no key": (lambda d: d.keys({"llama.block_count": None}), "keys.missing", "llama.block_count"),
    "no head count": (lambda d: d.keys({HEADS: None}), "keys.missing", HEADS),
    "signed": (lambda d: d.keys({HEADS: Value(ValueType.I32, 4)}), "keys.type", HEADS),
    "float items": (lambda d: d.keys({HEADS: Value.array(ValueType.F32, [4, 4])}), "keys.type", HEADS),
    "pruned": (lambda d: d.keys({HEADS: Value.array(ValueType.U32, [4] * 3)}), "keys.array-length", HEADS),
    "no blocks": (lambda d: d.keys({"llama.block_count": u32(0)}), "keys.value", "llama.block_count"),
    "scaling": (lambda d: d.keys({"llama.rope.scaling.type": text("ntk")}), "keys.value", "llama.rope.scaling.type"),
    "no tensor": (lambda d: d.without(NORM), "tensors.missing", NORM),
    "no tensors": (lambda d: d.without(*d.tensors), "tensors.missing", "tensors"),
    "stray": (lambda d: d.with_tensor(zeros("extra", (4,))), "tensors.unexpected", "extra"),
    "rows": (lambda d: d.reshaped("token_embd.weight"), "tensors.vocabulary-size", "token_embd.weight"),
    "shape": (lambda d: d.reshaped(NORM), "tensors.shape", NORM),
    "width": (
        lambda d: d.keys({"llama.embedding_length": u32(64)}),
        "keys.contradicts-tensors",
        "llama.embedding_length",
    ),
    "Ollama's name": (
        lambda d: d.keys({"general.architecture": text("qwen25vl")}),
        "keys.architecture-spelling",
        "general.architecture",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_one_fault_is_one_finding(llama_draft, path, fault):
    alter, rule, subject = FAULTS[fault]
    report = check(alter(llama_draft).write(path))
    assert (report.exit_code, subjects(report)) == (1, {rule: [subject]})


@pytest.mark.parametrize(
    ("old", "new", "rule"),
    [
        (b"general.type", b"general.name", "container.key-name"),
        (b"blk.1.attn_q.weight", b"blk.0.attn_q.weight", "container.tensor-name"),
    ],
)
def test_a_name_written_twice(llama_draft, path, old, new, rule):
    path.write_bytes(llama_draft.write(path).read_bytes().replace(old, new))
    assert subjects(check(path))[rule] == [new.decode()]


def test_overlapping_tensors(llama_draft, path):
    file = read_file(llama_draft.write(path))
    offset = file.tensors[-1].start - file.data_start
    path.write_bytes(path.read_bytes().replace(struct.pack("<Q", offset), struct.pack("<Q", offset - 32), 1))
    report = check(path)
    assert subjects(report) == {"container.tensor-offset": [file.tensors[-1].name]}
    assert "overlaps" in message_of(report)


def test_data_cut_short_and_other_byte_order(llama_draft, path):
    path.write_bytes(llama_draft.write(path, byte_order="big").read_bytes()[:-100])
    assert set(subjects(check(path, depth="header"))) == {"container.byte-order", "container.data-truncated"}


def test_stray_tensors_in_every_block_are_one_finding_with_llama_cpps_numbers(llama_draft, path):
    for block in range(2):
        llama_draft = llama_draft.with_tensor(zeros(f"blk.{block}.attn_rot_embd.weight", (8,)))
    [finding] = check(llama_draft.write(path)).results[0].findings
    assert len(finding.items) == 2
    assert "RoPE frequency tables" in finding.message and "expected 23, got 21" in finding.message


def test_tensor_rules_are_reported_as_blocked_by_a_faulty_key(llama_draft, path):
    [result] = check(llama_draft.keys({"llama.embedding_length": None}).write(path)).results
    assert "llama.embedding_length" in result.blocked["tensors.shape"]


def test_mtp_blocks(path):
    draft, key = Draft.of("qwen35/mtp"), "qwen35.attention.recurrent_layers"
    report = check(draft.keys({key: Value.array(ValueType.BOOL, [True, False])}).write(path))
    assert message_of(report) == "sized for the 2 main blocks; the model has 3, with 1 MTP block"
    assert subjects(check(draft.without("blk.2.nextn.eh_proj.weight").write(path))) == {
        "tensors.incomplete": ["blk.2.nextn.eh_proj.weight"]
    }
    report = check(Draft.of("qwen35/trunk-only").write(path))
    assert (report.exit_code, warnings(report)) == (0, {"tensors.mtp-absent": ["blk.2"]})
    assert check(path, strict=True).exit_code == 1


def test_indexer_types_cover_the_main_blocks_only(path):
    key = "glm-dsa.attention.indexer.types"
    report = check(Draft.of("glm-dsa/mtp").keys({key: Value.array(ValueType.BOOL, [1, 0, 1])}).write(path))
    [item] = report.results[0].findings[0].items
    assert (item.subject, item.expected, item.actual) == (key, 2, 3)


def test_an_unknown_architecture_is_unsupported_unless_something_else_fails(llama_draft, path, tmp_path):
    llama_draft.keys({"general.architecture": text("llama99")}).write(path)
    llama_draft.write(tmp_path / "good.GGUF")
    report = check(tmp_path)
    assert (report.exit_code, [result.status for result in report.results]) == (2, ["pass", "unsupported"])
    (tmp_path / "bad.gguf").write_bytes(b"")
    assert check(tmp_path).exit_code == 1


def test_a_shard_set_is_one_result(llama_draft, tmp_path):
    paths = write_shards(llama_draft, tmp_path, [0, 9])
    assert [(result.id, result.status) for result in check([tmp_path, paths[2]]).results] == [(str(paths[0]), "pass")]


@pytest.mark.parametrize("lost", [0, 1])
def test_a_missing_shard_is_the_only_finding(llama_draft, tmp_path, lost):
    paths = write_shards(llama_draft, tmp_path, [4, 9])
    paths[lost].unlink()
    assert subjects(check(paths[2])) == {"shards.missing": [paths[lost].name]}


def test_renamed_shards(llama_draft, tmp_path, path):
    first, second, third = write_shards(llama_draft, tmp_path, [4, 9])
    for source, target in ((second, path), (third, second), (path, third)):
        source.rename(target)
    assert subjects(check(first)) == {"shards.numbering": ["split.no", "split.no"]}
    assert subjects(check(first.rename(path))) == {"shards.renamed": [path.name]}


def test_paths_that_hold_nothing(tmp_path):
    with pytest.raises(ConformanceError, match="does not exist"):
        check(tmp_path / "absent.gguf")
    with pytest.raises(ConformanceError, match=r"no \.gguf files"):
        check(tmp_path)


def test_a_file_without_tensors_points_to_the_vocabulary_kind(llama_draft, path):
    assert "--kind vocab" in message_of(check(llama_draft.without(*llama_draft.tensors).write(path)))
    assert check(path, kind="vocab", strict=True).exit_code == 0


def test_all_problems_come_in_one_pass(path):
    draft = Draft.of("llama/bpe").without(NORM).with_data("output.weight", b"\xff" * 4)
    draft.keys({"tokenizer.ggml.pre": text("new"), "llama.attention.layer_norm_rms_epsilon": None}).write(path)
    assert set(subjects(check(path))) == {
        "keys.missing",
        "tensors.missing",
        "values.not-finite",
        "tokenizer.pre-unknown",
    }
    assert "llama-cpp-python 0.3.38" in check(path).to_json()


def test_header_depth_says_which_rules_did_not_run(llama_draft, path):
    report = check(llama_draft.with_data(NORM, b"\xff" * 4).write(path), depth="header")
    assert (report.exit_code, report.results[0].blocked["values.not-finite"]) == (0, "only the header was read")


def test_the_spec_profile_takes_any_architecture_and_byte_order(path):
    Draft({"general.architecture": text("flux")}, {}).with_tensor(zeros("img_in", (8, 8))).write(path, byte_order="big")
    assert (check(path, profile="spec", strict=True).exit_code, check(path).exit_code) == (0, 1)


def test_a_companion_alone_passes_with_its_fit_unchecked(llama_draft, path):
    [result] = check(adapter(llama_draft).write(path)).results
    assert (result.status, result.blocked) == ("pass", {"adapter.fit": "no model was checked with it"})


def test_a_target_adds_what_only_loading_shows(llama, llama_draft, path):
    report = check(llama_draft.write(path), target="llama-cpp-python")
    assert (report.exit_code, report.target.version, report.results[0].findings) == (0, "0.3.38", ())
    Draft.of("plamo2/headless-mixers").write(path)
    assert (subjects(check(path)), subjects(check(path, target="llama-cpp-python"))) == ({}, {"load.run": ["logits"]})


def test_a_companion_is_held_against_the_model_beside_it(llama_draft, tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
    llama_draft.write(tmp_path / "a" / "model.gguf")
    adapter(wide := Draft.of("llama/q8_0")).write(tmp_path / "a" / "lora.gguf")
    wide.write(tmp_path / "b" / "model.gguf")
    assert subjects(check(tmp_path)) == {"adapter.fit": ["blk.0.attn_q.weight"]}
    assert check([tmp_path / "a" / "lora.gguf", tmp_path / "b" / "model.gguf"], strict=True).exit_code == 0


@pytest.mark.parametrize(
    "name", ["m-Q8_0.gguf", "m.q8_0-00001-of-00001.gguf", "BF16-tuned-UD-Q8_K_XL.gguf", "f1600.gguf"]
)
def test_true_labels_in_file_names(tmp_path, name):
    assert check(Draft.of("llama/q8_0").write(tmp_path / name), strict=True).exit_code == 0
