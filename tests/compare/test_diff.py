import hashlib

import pytest

from gguf_conformance import diff
from gguf_conformance.container import Value, ValueType
from gguf_conformance.reports import Severity
from tests.support.drafts import Draft, bit_flipped, f32, text, u32, zeros
from tests.support.findings import subjects, warnings
from tests.support.shards import write_shards


@pytest.fixture
def compare(tmp_path):
    return lambda a, b, **options: diff(a.write(tmp_path / "a.gguf"), b.write(tmp_path / "b.gguf"), **options)


def flags(*items):
    return Value.array(ValueType.BOOL, items)


RECURRENT, INTERVAL = "qwen35.attention.recurrent_layers", "qwen35.full_attention_interval"
PATTERN = "gemma3.attention.sliding_window_pattern"
SAME = [
    ("llama/minimal", {"llama.rope.freq_base": f32(10000), "llama.attention.head_count_kv": u32(4)}),
    ("llama/minimal", {"tokenizer.ggml.bos_token_id": u32(1), "tokenizer.ggml.pre": text("default")}),
    ("llama/plain", {"llama.feed_forward_length": Value.array(ValueType.I32, [80, 80])}),
    ("llama/plain", {"llama.ssm.state_size": u32(7), "general.alignment": u32(64)}),
    ("llama/old-spellings", {"llama.rope.scale_linear": None, "llama.rope.scaling.factor": f32(2.5)}),
    ("qwen35/mtp", {INTERVAL: None, RECURRENT: flags(1, 0, 0)}),
    ("gemma3/plain", {PATTERN: flags(1, 0)}),
    ("glm4moe/minimal", {"glm4moe.expert_gating_func": u32(2)}),
]


@pytest.mark.parametrize(("case", "changes"), SAME)
def test_another_encoding_is_one_line_of_info_in_both_directions(compare, case, changes):
    a = Draft.of(case)
    for report in (compare(a, a.keys(changes), strict=True), compare(a.keys(changes), a, strict=True)):
        [finding] = report.results[0].findings
        assert (report.exit_code, finding.rule, finding.severity) == (0, "diff.encoding", Severity.INFO)


DIFFERENT = [
    ("llama/plain", "llama.rope.freq_base", None, "diff.hparam-lost"),
    ("llama/plain", "llama.rope.freq_base", f32(50000.01), "diff.hparam-changed"),
    ("llama/minimal", "llama.rope.freq_base", f32(5), "diff.hparam-changed"),
    ("llama/plain", "llama.attention.head_count", None, "diff.hparam-lost"),
    ("llama/plain", "llama.block_count", Value(ValueType.U64, 2), "keys.type"),
    ("llama/plain", "general.name", text("Phi-3 mini"), "diff.vocabulary"),
    ("llama/plain", "tokenizer.ggml.eos_token_id", u32(7), "diff.vocabulary"),
    ("llama/plain", "tokenizer.chat_template.tool_use", text("x"), "diff.chat-template"),
    ("qwen35/mtp", INTERVAL, None, "diff.hparam-lost"),
    # The array wins over the interval, which both files still have.
    ("qwen35/mtp", RECURRENT, flags(0, 1, 0), "diff.hparam-changed"),
    ("qwen35/mtp", RECURRENT, flags(1, 0), "keys.array-length"),
    # A scalar here is a period, not a uniform array.
    ("gemma3/sliding-array", PATTERN, u32(1), "diff.hparam-changed"),
    ("dots3note/uniform-arrays", "dots3note.attention.indexer.types", u32(1), "keys.type"),
]


@pytest.mark.parametrize(("case", "key", "value", "rule"), DIFFERENT)
def test_one_changed_key_is_named_alone(compare, case, key, value, rule):
    a = Draft.of(case)
    report = compare(a, a.keys({key: value}))
    assert (report.exit_code, subjects(report)) == (1, {rule: [key]})


def test_a_token_that_the_loader_finds_by_its_text_may_be_written_out(compare):
    a = Draft.of("qwen3/plain")
    im_end = a.metadata["tokenizer.ggml.tokens"].data.index("<|im_end|>")
    assert compare(a, a.keys({"tokenizer.ggml.eot_token_id": u32(im_end)})).exit_code == 0
    assert compare(a, a.keys({"tokenizer.ggml.eot_token_id": u32(im_end - 1)})).exit_code == 1


def test_a_changed_token_is_located(compare):
    a = Draft.of("qwen3/plain")
    tokens = list(a.metadata["tokenizer.ggml.tokens"].data)
    tokens[65] = "changed"
    report = compare(a, a.keys({"tokenizer.ggml.tokens": Value.array(ValueType.STRING, tokens)}))
    assert report.results[0].findings[0].items[0].detail == "1 differ, first [65]: 'A' to 'changed'"


def test_descriptive_keys_are_warnings(compare):
    a = Draft.of("llama/plain")
    b = a.keys({"general.license": None, "general.name": text("other")})
    assert sorted(warnings(compare(a, b))["diff.metadata"]) == ["general.license", "general.name"]
    assert (compare(a, b).exit_code, compare(a, b, strict=True).exit_code) == (0, 1)


def test_tensors(compare):
    a, q = Draft.of("llama/plain"), "blk.0.attn_q.weight"
    b = bit_flipped(a, q).without("output.weight").with_tensor(zeros("new", (4,))).reshaped("blk.1.ffn_up.weight")
    b = b.with_tensor(zeros("output_norm.weight", (48,), "F16"))
    [result] = compare(a, b, hashes=True).results
    assert {(finding.message, finding.items[0].subject) for finding in result.findings} == {
        ("tensors lost", "output.weight"),
        ("tensors added", "new"),
        ("tensor data changed", q),
        ("tensor shape and data changed", "blk.1.ffn_up.weight"),
        ("tensor type changed", "output_norm.weight"),
    }
    assert (result.tensors.expected, result.tensors.actual, result.tensors.identical, len(result.hashes)) == (
        21,
        21,
        17,
        22,
    )
    [item] = [item for finding in result.findings for item in finding.items if item.subject == q]
    assert [item.expected_sha256, item.actual_sha256] == [
        hashlib.sha256(b"".join(each.tensors[q].chunks())).hexdigest() for each in (a, b)
    ]


def test_shards_are_the_same_model(tmp_path):
    a = Draft.of("llama/plain")
    report = diff(a.write(tmp_path / "a.gguf"), write_shards(a, tmp_path, [0, 9])[1], strict=True)
    assert (report.exit_code, report.results[0].tensors.identical) == (0, 21)


def test_another_architecture_is_one_cause(compare):
    a = Draft.of("llama/plain")
    renamed = {name.replace("llama.", "qwen2."): value for name, value in a.metadata.items()}
    b = Draft(renamed | {"general.architecture": text("qwen2")}, a.tensors)
    assert subjects(compare(a, b)) == {"diff.hparam-changed": ["general.architecture"]}


def test_under_an_unknown_architecture_every_key_of_its_own_counts(compare):
    a = Draft({"general.architecture": text("novel"), "novel.depth": u32(3), "novel.nan": f32(float("nan"))}, {})
    assert compare(a, a, strict=True).exit_code == 0
    assert subjects(compare(a, a.keys({"novel.depth": None}))) == {"diff.hparam-lost": ["novel.depth"]}
    assert subjects(compare(a, a.keys({"novel.depth": Value(ValueType.I32, 3)}))) == {
        "diff.hparam-changed": ["novel.depth"]
    }
    assert warnings(compare(a, a.keys({"novel.width": u32(1)}))) == {"diff.unknown-keys": ["novel.width"]}


@pytest.mark.parametrize("key", ["llama.attention.novel_scale", "xielu.gamma"])
def test_a_key_that_no_declaration_has_is_named_in_a_warning(compare, key):
    without = Draft.of("llama/plain")
    a = without.keys({key: u32(3)})
    for how, pair in {"lost": (a, without), "changed": (a, a.keys({key: u32(4)})), "added": (without, a)}.items():
        report = compare(*pair)
        [finding] = report.results[0].findings
        assert (report.exit_code, warnings(report)) == (0, {"diff.undeclared-key": [key]})
        assert finding.message.startswith(f"keys {how}")
    assert compare(a, a.keys({key: Value.array(ValueType.U32, [3, 3])}), strict=True).exit_code == 0


def test_an_added_tokenizer_key_may_matter_and_an_added_vendor_key_does_not(compare):
    a = Draft.of("llama/plain")
    b = a.keys({"tokenizer.ggml.novel": u32(1), "vendor.build": u32(1)})
    assert warnings(compare(a, b)) == {"diff.undeclared-key": ["tokenizer.ggml.novel"]}
    assert warnings(compare(b, a)) == {"diff.metadata": ["tokenizer.ggml.novel", "vendor.build"]}


def test_a_damaged_side_fails_and_is_named(tmp_path):
    a, b = Draft.of("llama/plain").write(tmp_path / "a.gguf"), tmp_path / "b.gguf"
    b.write_bytes(a.read_bytes()[:-64])
    for report in (diff(a, b), diff(b, a)):
        assert (report.exit_code, list(subjects(report))) == (1, ["container.data-truncated"])
        assert str(b) in report.results[0].findings[0].message
