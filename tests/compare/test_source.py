import json

import numpy as np
import pytest
from safetensors.numpy import load_file

from gguf_conformance import ConformanceError, check, verify
from gguf_conformance.compare.source.probes import ids_by_checkpoint
from gguf_conformance.container import TENSOR_TYPES, Tensor, Value, ValueType, open_model
from gguf_conformance.generators.drafts import Draft, f32, text, u32
from gguf_conformance.reference.quantize.encode import ENCODERS
from gguf_conformance.reports import Severity
from tests.support.checkpoints import converted, edit_json, tiny
from tests.support.command import command
from tests.support.findings import subjects, warnings

FALSE = Value(ValueType.BOOL, False)


class Bench:
    """A tiny checkpoint and its conversion, to be altered."""

    def __init__(self, case_id, folder):
        self.source, self.out = tiny(case_id, folder), folder / "altered.gguf"
        self.path = converted(self.source)
        self.draft, self.model = Draft.read(self.path), open_model(self.path)

    def __getitem__(self, name):
        return np.frombuffer(self.draft.data(name), np.float32).reshape(self.model.tensors[name].shape[::-1])

    def holding(self, name, array, *, instead_of=(), stored="F32"):
        data = ENCODERS[stored](array.astype(np.float32))
        tensor = Tensor(name, array.shape[::-1], TENSOR_TYPES[stored], lambda: [data])
        return self.draft.without(name, *instead_of).with_tensor(tensor)

    def check(self, draft, **options):
        return check(draft.write(self.out), source=self.source, **options)

    def errors(self, draft, **options):
        return subjects(self.check(draft, **options))


@pytest.fixture
def bench(tmp_path):
    return lambda case_id="llama/base": Bench(case_id, tmp_path)


@pytest.mark.parametrize(
    ("case_id", "name", "value", "rules"),
    [
        ("llama/base", "llama.rope.freq_base", None, ["hparam"]),
        ("llama/base", "llama.attention.layer_norm_rms_epsilon", f32(1e-5), ["hparam"]),
        ("qwen2/yarn", "qwen2.rope.scaling.type", None, ["hparam"]),
        ("qwen2/yarn", "qwen2.rope.scaling.factor", None, ["hparam"]),
        ("qwen2/yarn", "qwen2.rope.scaling.original_context_length", None, ["hparam"]),
        ("deepseek2/v3", "deepseek2.expert_gating_func", None, ["hparam"]),
        ("gemma3/base", "gemma3.attention.sliding_window_pattern", None, ["hparam"]),
        ("gemma3/base", "gemma3.attention.sliding_window", u32(9), ["hparam"]),
        ("llama/llama3", "tokenizer.ggml.pre", text("gpt-2"), ["pre-tokenizer", "token-ids"]),
        ("llama/base", "tokenizer.ggml.add_bos_token", FALSE, ["special-tokens"]),
        ("llama/base", "tokenizer.ggml.bos_token_id", u32(3), ["special-tokens"]),
        ("llama/base", "tokenizer.ggml.eos_token_id", u32(3), ["stop-tokens"]),
        ("llama/base", "tokenizer.chat_template", None, ["chat-template"]),
        ("llama/base", "tokenizer.chat_template", text("{{ messages[0]['content'] }}"), ["chat-template"]),
        ("bert/base", "tokenizer.ggml.normalizer.lowercase", FALSE, ["vocabulary", "token-ids"]),
        ("llama/unigram", "tokenizer.ggml.add_space_prefix", FALSE, ["vocabulary", "token-ids"]),
    ],
)
def test_a_wrong_key_is_named(bench, case_id, name, value, rules):
    tested = bench(case_id)
    report = tested.check(tested.draft.keys({name: value}))
    errors = subjects(report)
    assert all(finding.message for finding in report.results[0].findings)
    assert list(errors) == [f"source.{rule}" for rule in rules]
    assert errors[f"source.{rules[0]}"] == [name]


@pytest.mark.parametrize(
    ("case_id", "keys"),
    [
        ("llama/base", {"llama.rope.scaling.type": text("none"), "llama.attention.key_length": None}),
        ("llama/base", {"llama.rope.scaling.original_context_length": u32(64), "llama.vocab_size": None}),
        ("llama/llama3", {"tokenizer.ggml.pre": text("llama3")}),
        ("deepseek2/v2", {"deepseek2.expert_gating_func": None, "deepseek2.expert_group_count": u32(1)}),
    ],
)
def test_other_spellings_pass(bench, case_id, keys):
    tested = bench(case_id)
    assert tested.check(tested.draft.keys(keys), strict=True).exit_code == 0


def test_another_context_length_is_a_warning(bench):
    tested = bench()
    report = tested.check(tested.draft.keys({"llama.context_length": u32(512)}))
    assert (report.exit_code, warnings(report)) == (0, {"source.context-length": ["llama.context_length"]})


def test_a_changed_vocabulary(bench):
    tested = bench()
    assert tested.errors(tested.draft.items("tokenizer.ggml.tokens", {380: "other"})) == {
        "source.vocabulary": ["tokenizer.ggml.tokens[380]"]
    }
    reversed_scores = tested.draft.items("tokenizer.ggml.scores", {at: float(at) for at in range(384)})
    assert list(tested.errors(reversed_scores)) == ["source.token-ids"]
    no_space = tested.draft.keys({"tokenizer.ggml.add_space_prefix": FALSE})
    assert list(tested.errors(no_space, kind="vocab")) == ["source.token-ids"]


def test_a_lost_stop_token(bench):
    tested = bench()
    edit_json(tested.source / "generation_config.json", {"eos_token_id": [2, 3]})
    assert tested.errors(tested.draft) == {"source.stop-tokens": ["<|im_start|>"]}


@pytest.mark.parametrize("stored", ["F32", "Q4_0"])
@pytest.mark.parametrize("heads", [None, 4])
def test_keys_not_permuted_or_with_the_wrong_head_count(bench, heads, stored):
    tested, name = bench(), "blk.1.attn_k.weight"
    rows = tested[name].reshape(2, 8, 2, 64).swapaxes(1, 2)
    rows = rows.reshape(heads, 2, -1, 64).swapaxes(1, 2) if heads else rows
    assert tested.errors(tested.holding(name, rows.reshape(32, 64), stored=stored))["source.tensor-values"] == [name]


def test_a_norm_shifted_twice(bench):
    tested, name = bench("gemma3/base"), "blk.0.attn_norm.weight"
    assert tested.errors(tested.holding(name, tested[name] + 1)) == {"source.tensor-values": [name]}


def test_one_expert_is_not_lost_among_the_others(bench):
    tested, name = bench("deepseek2/v3"), "blk.1.ffn_up_exps.weight"
    stack = tested[name].copy()
    stack[5] *= 1.4
    assert tested.errors(tested.holding(name, stack, stored="Q4_0"))["source.tensor-values"] == [name]


@pytest.mark.parametrize(("case_id", "name"), [("llama/base", "output.weight"), ("llama/llama3", "rope_freqs.weight")])
def test_a_lost_optional_tensor(bench, case_id, name):
    tested = bench(case_id)
    assert tested.errors(tested.draft.without(name)) == {"source.tensor-set": [name]}


def test_another_model(bench, tmp_path):
    tested = bench()
    retrained = check(tested.path, source=tiny("llama/base", tmp_path / "other", seed=1))
    assert sorted(subjects(retrained)["source.tensor-values"]) == sorted(tested.model.tensors)
    assert list(subjects(check(tested.path, source=tiny("gpt2/base", tmp_path)))) == ["source.architecture"]


def test_each_tensor_is_accounted_for(bench):
    tested, name = bench(), "blk.0.ffn_up.weight"
    [result] = tested.check(tested.holding(name, tested[name], stored="Q8_0")).results
    listed = {
        each.message.split()[0]: [item.subject for item in each.items]
        for each in result.findings
        if each.rule == "source.tensor-match"
    }
    assert (listed["within"], len(listed["identical"]), result.tensors.identical) == ([name], 20, 20)


def test_header_depth_says_that_values_were_not_compared(bench):
    tested = bench()
    report = tested.check(tested.draft, depth="header")
    assert "source.tensor-values" in report.results[0].blocked
    assert "source.tensor-match" not in subjects(report, Severity.INFO)


@pytest.mark.parametrize(
    ("case_id", "whole", "parts"),
    [
        ("llama/base", "blk.0.attn_qkv", ["blk.0.attn_q", "blk.0.attn_k", "blk.0.attn_v"]),
        ("qwen35/base", "blk.0.attn_qkv_gate", ["blk.0.attn_qkv", "blk.0.attn_gate"]),
        ("qwen35moe/base", "blk.1.ffn_gate_up_exps", ["blk.1.ffn_gate_exps", "blk.1.ffn_up_exps"]),
    ],
)
def test_fused_layouts(bench, case_id, whole, parts):
    tested, names = bench(case_id), [f"{part}.weight" for part in parts]
    for order, errors in ((names, {}), (names[::-1], {"source.tensor-values": [f"{whole}.weight"]})):
        array = np.concatenate([tested[name] for name in order], axis=-2)
        assert tested.errors(tested.holding(f"{whole}.weight", array, instead_of=names)) == errors


def test_the_older_latent_layout(bench):
    tested = bench("deepseek2/v2")
    for block in (0, 1):
        keys, values = (f"blk.{block}.attn_{part}_b.weight" for part in "kv")
        both = np.concatenate([tested[keys].swapaxes(1, 2), tested[values]], axis=1).reshape(-1, 32)
        tested.draft = tested.holding(f"blk.{block}.attn_kv_b.weight", both, instead_of=[keys, values])
    sizes = {"key_length_mla": None, "value_length_mla": None, "head_count_kv": 4, "key_length": 20, "value_length": 24}
    keys = {f"deepseek2.attention.{name}": size and u32(size) for name, size in sizes.items()}
    assert tested.errors(tested.draft.keys(keys)) == {}
    for model, parent in ((tested.path, tested.out), (tested.out, tested.path)):
        assert check(model, source=parent, strict=True).exit_code == 0


def test_the_older_layout_of_qwen3next(bench):
    bench = bench("qwen3next/base")
    stored = load_file(bench.source / "model.safetensors")["model.layers.0.linear_attn.in_proj_qkvz.weight"]
    parts = ["blk.0.attn_qkv.weight", "blk.0.attn_gate.weight"]
    assert bench.errors(bench.holding("blk.0.ssm_in.weight", stored, instead_of=parts)) == {}
    in_a_row = bench.holding("blk.0.ssm_in.weight", np.vstack([bench[name] for name in parts]), instead_of=parts)
    assert bench.errors(in_a_row) == {"source.tensor-values": ["blk.0.ssm_in.weight"]}


@pytest.mark.parametrize(
    ("case_id", "errors"), [("llama/mistral", {}), ("llama/base", {"source.architecture": ["general.architecture"]})]
)
def test_mistral_may_have_either_of_its_architectures(bench, case_id, errors):
    bench = bench(case_id)
    own = {name: value for name, value in bench.model.metadata.items() if name.startswith("llama.")}
    renamed = {name.replace("llama.", "mistral3."): value for name, value in own.items()}
    draft = bench.draft.keys(dict.fromkeys(own) | renamed | {"general.architecture": text("mistral3")})
    assert bench.errors(draft) == errors
    altered = bench.errors(draft.keys({"mistral3.rope.freq_base": f32(7)}))
    assert altered == (errors or {"source.hparam": ["mistral3.rope.freq_base"]})


@pytest.mark.parametrize(("variant", "rules"), [("base", []), ("classifier", ["source.hparam"])])
def test_a_classifiers_keys_count_only_with_a_classifier(bench, variant, rules):
    bench = bench(f"modern-bert/{variant}")
    assert list(bench.errors(bench.draft.keys({"modern-bert.classifier.activation": text("tanh")}))) == rules


def test_a_tied_head_written_out_and_mtp_left_out(bench):
    tied = bench("qwen2/base")
    assert tied.errors(tied.holding("output.weight", tied["token_embd.weight"])) == {}
    for drafting in (bench("qwen35/base"), bench("glm4moe/base")):
        assert check(converted(drafting.source, mtp=False), source=drafting.source).exit_code == 0


def test_an_mtp_block_that_neither_side_has_is_only_a_warning(bench):
    tested = bench("qwen35/mtp-absent")
    report = tested.check(tested.draft.keys({"qwen35.block_count": u32(3), "qwen35.nextn_predict_layers": u32(1)}))
    assert (subjects(report), list(warnings(report))) == ({}, ["tensors.mtp-absent"])


def test_a_companion_is_said_not_to_be_compared(bench):
    tested = bench()
    [result] = tested.check(tested.draft.keys({"general.type": text("adapter")})).results
    assert "source.not-a-model" in subjects(result, Severity.INFO)
    assert not [rule for rule in result.blocked or () if rule.startswith("source.")]


@pytest.mark.parametrize("case_id", ["llama/base", "llama/mistral", "llama/llama3", "llama/unigram", "bert/base"])
def test_a_source_takes_nothing_from_a_certificate(bench, tmp_path, case_id):
    tested, certificate = bench(case_id), tmp_path / "certificate.json"
    assert check(tested.path, source=tested.source, certificate=certificate, strict=True).exit_code == 0
    assert json.loads(certificate.read_text())["predicate"]["result"] == "pass"


def test_a_step_that_llama_cpp_has_no_key_for_is_a_note(bench):
    tested = bench("bert/base")
    assert "source.tokenizer-limit" not in subjects(tested.check(tested.draft), Severity.INFO)
    edit_json(tested.source / "tokenizer.json", {"pre_tokenizer": {"type": "WhitespaceSplit"}})
    report = tested.check(tested.draft, strict=True)
    assert (report.exit_code, "source.tokenizer-limit" in subjects(report, Severity.INFO)) == (0, True)


def test_a_tokenizer_that_the_library_refuses_is_run_from_its_tokens(bench):
    tested = bench("bert/base")
    edit_json(tested.source / "tokenizer.json", lambda document: document["model"].pop("max_input_chars_per_word"))
    assert ids_by_checkpoint(tested.source) is None
    assert tested.check(tested.draft).results[0].blocked is None
    assert "source.token-ids" in tested.errors(tested.draft.keys({"tokenizer.ggml.normalizer.lowercase": FALSE}))


def test_an_unusable_source_is_not_a_verdict(bench, tmp_path):
    with pytest.raises(ConformanceError, match="no weights"):
        check(bench().path, source=tiny("llama/no-weights", tmp_path))


def test_the_command_certifies_with_the_sources_name(bench, tmp_path):
    tested, certificate = bench(), tmp_path / "certificate.json"
    assert command("check", tested.path, "--source", tested.source, "--certificate", certificate).returncode == 0
    assert json.loads(certificate.read_text())["predicate"]["source"] == "base"
    assert verify(certificate, tested.path).exit_code == 0
