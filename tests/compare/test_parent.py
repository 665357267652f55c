"""`--source` with a GGUF model."""

import hashlib
import json

import numpy as np
import pytest

from gguf_conformance import ConformanceError, check, verify
from gguf_conformance.architectures.registry import architectures
from gguf_conformance.generators.drafts import Draft, f32, text, u32
from gguf_conformance.generators.faults.companions import adapter
from gguf_conformance.generators.recipes import recipes_of
from tests.support.checkpoints import converted, edit_json, tiny
from tests.support.findings import subjects
from tests.support.parents import Pair, holding, quantized, weights

LLAMA = quantized(Draft.of("llama/q8_0"), "F32")
DOWN = "blk.1.ffn_down.weight"


@pytest.fixture
def pair(tmp_path):
    return Pair(tmp_path)


@pytest.mark.parametrize(("parent", "child"), [("F32", "Q4_0"), ("Q8_0", "Q4_0"), ("Q4_0", "Q8_0"), ("F16", "BF16")])
def test_any_two_roundings_of_one_model_pass(pair, parent, child):
    assert pair.of_source(quantized(LLAMA, child), quantized(LLAMA, parent)) == {}


@pytest.mark.parametrize(
    ("name", "value", "rule"),
    [
        ("llama.rope.freq_base", f32(123.0), "hparam"),
        ("llama.context_length", u32(77), "context-length"),
        ("tokenizer.chat_template", None, "chat-template"),
        ("tokenizer.ggml.padding_token_id", u32(7), "key"),
    ],
)
def test_a_key_is_named_once(pair, name, value, rule):
    assert pair.of_source(LLAMA.keys({name: value}), LLAMA) == {f"source.{rule}": [name]}


@pytest.mark.parametrize("name", ["sensenova_u1.rope.freq_base", "deepseek2-ocr.rope.scaling.factor"])
def test_rope_keys_count_where_the_graph_has_a_length_of_its_own(pair, name):
    parent = Draft.of(f"{name.partition('.')[0]}/plain")
    assert pair.of_source(parent.keys({name: f32(4.0)}), parent) == {"source.hparam": [name]}


def test_requantizing_to_a_finer_type_is_told_from_noise_of_the_same_size(pair):
    [result] = pair.check(quantized(quantized(LLAMA, "Q4_0"), "Q8_0"), LLAMA).results
    assert result.status == "pass"
    assert any(each.message.startswith("requantized from Q4_0") for each in result.findings)
    rows = weights(LLAMA, DOWN)
    noisy = rows + np.random.default_rng(0).normal(0, 0.08 * rows.std(), rows.shape)
    assert pair.of_source(holding(LLAMA, DOWN, noisy, "Q8_0"), LLAMA) == {"source.tensor-values": [DOWN]}


def zeroed(rows):
    rows[40] = 0


def swapped(rows):
    rows[[40, 41]] = rows[[41, 40]]


def foreign(rows):
    rows[40] = np.random.default_rng(0).normal(0, rows.std(), rows.shape[1])


@pytest.mark.parametrize("stored", ["Q4_K", "Q2_K", "TQ2_0"])
@pytest.mark.parametrize("damage", [zeroed, swapped, foreign])
def test_a_row_does_not_hide_in_its_tensors_error(pair, damage, stored):
    rows = np.random.default_rng(1).normal(0, 0.02, (256, 256))
    assert not pair.measure(rows, rows, stored).is_different
    damage(damaged := rows.copy())
    found = pair.measure(damaged, rows, stored)
    assert (found.is_over_limit, found.is_different, found.first_wrong_row) == (False, True, 40)


def test_rows_of_zeros_and_rows_that_underflow_are_honest(pair):
    rows = (
        np.random.default_rng(1).normal(0, 0.02, (8, 256)) * np.array([1, 0, 1e-2, 2e-3, 1e-3, 1e-4, 1e-6, 1])[:, None]
    )
    for stored in ("Q6_K", "IQ4_XS", "Q8_0", "F16"):
        assert not pair.measure(rows, rows, stored).is_different


def test_the_finding_says_which_rows(pair):
    swapped(rows := weights(LLAMA, "output.weight").copy())
    [result] = pair.check(holding(LLAMA, "output.weight", rows, "Q4_0"), LLAMA).results
    [finding] = [each for each in result.findings if each.rule == "source.tensor-values"]
    assert finding.items[0].detail == f"Q4_0, 2 of {len(rows)} rows, first row 40"


@pytest.mark.parametrize(
    ("recipe", "whole", "parts"),
    [
        ("llama/plain", "blk.0.attn_qkv", ["blk.0.attn_q", "blk.0.attn_k", "blk.0.attn_v"]),
        ("qwen35moe/minimal", "blk.1.ffn_gate_up_exps", ["blk.1.ffn_gate_exps", "blk.1.ffn_up_exps"]),
    ],
)
def test_either_side_may_be_fused(pair, recipe, whole, parts):
    names = [f"{part}.weight" for part in parts]
    apart = Draft.of(recipe).without(*(f"{part}.bias" for part in parts))
    right, wrong = (
        holding(apart.without(*names), f"{whole}.weight", np.concatenate([weights(apart, n) for n in order], -2), "F16")
        for order in (names, names[::-1])
    )
    assert pair.of_source(right, apart) == pair.of_source(apart, right) == {}
    assert names[0] in pair.of_source(apart, wrong)["source.tensor-values"]


@pytest.mark.slow
def test_a_file_without_its_mtp_blocks(pair, tmp_path):
    source = tiny("glm4moe/base", tmp_path)
    whole = Draft.read(converted(source))
    trunk = Draft.read(converted(source, mtp=False))
    assert pair.of_source(trunk, whole) == {}
    assert "source.tensor-set" in pair.of_source(whole, trunk)


def test_a_shard_set_is_certified_by_all_its_files(tmp_path):
    (tmp_path / "parent").mkdir()
    shards = [shard.write(tmp_path / "parent" / name) for name, shard in LLAMA.shards([5]).items()]
    model, certificate = LLAMA.write(tmp_path / "model.gguf"), tmp_path / "certificate.json"
    listing = "".join(f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in shards)
    for source in (tmp_path / "parent", shards[1]):
        assert check(model, source=source, certificate=certificate).exit_code == 0
        predicate = json.loads(certificate.read_text())["predicate"]
        assert predicate["source_digest"] == {"sha256": hashlib.sha256(listing.encode()).hexdigest()}
    assert (predicate["result"], predicate["source"]) == ("pass", shards[0].name)
    assert verify(certificate, model).exit_code == 0
    with pytest.raises(ConformanceError, match="input"):
        check(model, source=shards[1], certificate=shards[0])
    shards[0].unlink()
    with pytest.raises(ConformanceError, match=shards[0].name):
        check(model, source=shards[1])


def test_what_cannot_be_a_source(tmp_path):
    model = LLAMA.write(tmp_path / "model.gguf")
    (tmp_path / "cut.gguf").write_bytes(model.read_bytes()[:-999])
    adapter(LLAMA, 16).write(tmp_path / "lora.gguf")
    for name, words in (
        ("cut.gguf", "whole GGUF"),
        ("lora.gguf", "adapter"),
        ("no", "not exist"),
        ("", "3 GGUF models"),
    ):
        with pytest.raises(ConformanceError, match=words):
            check(model, source=tmp_path / name)


def test_a_parent_with_a_faulty_key_blocks(pair):
    [result] = pair.check(LLAMA, LLAMA.keys({"llama.block_count": text("2")})).results
    assert result.blocked["source.tensor-values"] == "the source's llama.block_count is faulty"


@pytest.mark.slow
@pytest.mark.parametrize("change", [{"model_type": "newcomer"}, {"quantization_config": {"quant_method": "gptq"}}])
def test_an_unsupported_checkpoint_blocks_only_the_source_rules(tmp_path, change):
    source, certificate = tiny("llama/base", tmp_path), tmp_path / "certificate.json"
    model = converted(source)
    edit_json(source / "config.json", change)
    report = check(model, source=source, certificate=certificate)
    assert "source.tensor-values" in report.results[0].blocked
    assert all(rule.startswith("source.") for rule in report.results[0].blocked)
    assert report.notes[0].startswith("nothing was compared")
    predicate = json.loads(certificate.read_text())["predicate"]
    assert (predicate["result"], "source_digest" in predicate) == ("partial", False)
    broken = Draft.read(model).without(DOWN).write(tmp_path / "broken.gguf")
    assert subjects(check(broken, source=source)) == {"tensors.missing": [DOWN]}


@pytest.mark.slow
def test_every_architecture_can_be_a_source(pair):
    for name in architectures():
        parent = Draft.of(recipes_of(name).get("all-keys") or f"{name}/plain")
        victim = next(each for each in reversed(parent.tensors.values()) if each.type.name == "F32").name
        assert pair.of_source(holding(parent, victim, -weights(parent, victim)), parent) == {
            "source.tensor-values": [victim]
        }, name
