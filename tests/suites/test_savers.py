"""A wrong saver is caught and named; a correct one is not accused."""

from contextlib import closing
from dataclasses import replace

import pytest

from gguf_conformance import run
from gguf_conformance.container import Value, ValueType
from gguf_conformance.generators.recipes import select_recipes
from gguf_conformance.suites.specimens import generated
from tests.support.cases import judged_by
from tests.support.catalogue import SAMPLE, sample_then_groups
from tests.support.drafts import Draft
from tests.support.findings import subjects, warnings
from tests.support.savers import faulty, wrapping


def resave(target, case="resave/llama/plain", **options):
    return run(target=target, architectures=case.split("/")[1], cases=case, **options)


@pytest.mark.slow
@sample_then_groups
def test_correct_savers_pass_everything(names):
    # A saver copies a tensor's bytes whatever their type, and the quantized models are slow to make.
    recipes = (each for each in select_recipes(names) if not each.variant.wide or each.architecture.name in SAMPLE)
    cases = [f"resave/{each.id}{'/*' if generated(each).has_mtp else ''}" for each in recipes]
    for target in ("reference", faulty("rewrite")):
        report = run(target=target, suites="resave", architectures=names, cases=cases, strict=True)
        assert (subjects(report), warnings(report), report.exit_code) == ({}, {}, 0)
        assert all(result.tensors.identical == result.tensors.expected for result in report.results)


@sample_then_groups
def test_llama_cpp_takes_the_defaults_that_we_declare(names, llama):
    """The saver that writes out our defaults gives a file that behaves the same in the real runtime."""
    variants = {each.variant.name for each in select_recipes(names)}
    wanted = ("minimal", "plain", "default-pattern", "mtp-minimal")
    cases = [f"resave/*/{variant}*" for variant in variants if variant.startswith(wanted)]
    # That this build's own saver declines an architecture does not matter here.
    target = replace(wrapping(llama, "FaultyLlama", "rewrite", None), architectures=None)
    report = run(target=target, architectures=names, cases=cases)
    assert (subjects(report), report.exit_code) == ({}, 0)


@pytest.mark.parametrize("case", ["llama/all-keys", "qwen35/mtp", "gemma4-assistant/zero-main", "glm-dsa/mtp"])
def test_dropping_each_key_in_turn(case, tmp_path):
    # These hold what the loader would assume without them, or have no effect.
    at_default = {"llama.vocab_size", "gemma4-assistant.attention.shared_kv_layers"}
    if case.startswith("gemma4"):
        at_default.add("tokenizer.ggml.add_bos_token")
    target, case_id = faulty("keys"), f"resave/{case}" + ("" if case.startswith("llama") else "/mtp-on")
    with closing(target.worker()) as worker:
        for name in Draft.of(case).metadata.keys() - at_default:
            worker.ask("__setattr__", "argument", {name: None}, timeout=60)
            result = judged_by(worker, target, case_id)
            is_descriptive = name.startswith("general.") and name != "general.architecture"
            found = warnings(result) if is_descriptive else subjects(result)
            assert [each for rule in found if rule.startswith("diff.") for each in found[rule]] == [name]
            assert result.status == ("pass" if is_descriptive else "fail")


def test_a_changed_value():
    key = "llama.attention.layer_norm_rms_epsilon"
    report = resave(faulty("keys", {key: Value(ValueType.F32, 0.5)}))
    [item] = report.results[0].findings[0].items
    assert (report.exit_code, item.subject, item.expected, item.actual) == (1, key, pytest.approx(1e-2), 0.5)


def test_one_flipped_bit():
    report = resave(faulty("flip-bit", "blk.1.ffn_up.weight"))
    assert subjects(report) == {"diff.tensor-changed": ["blk.1.ffn_up.weight"]}
    assert (report.results[0].tensors.identical, report.results[0].tensors.expected) == (20, 21)


def test_a_dropped_tensor_even_an_optional_one():
    assert subjects(resave(faulty("drop-tensor", "output.weight"))) == {"diff.tensor-lost": ["output.weight"]}


def test_an_absent_mtp_tensor_is_a_warning_only_with_mtp_off():
    name = "blk.2.nextn.shared_head_norm.weight"
    on, off = resave(faulty("drop-tensor", name), "resave/qwen35/mtp/*").results
    assert (on.id, subjects(on)) == ("resave/qwen35/mtp/mtp-on", {"diff.tensor-lost": [name]})
    assert (off.status, warnings(off)) == ("pass", {"diff.mtp-skipped": [name]})


@pytest.mark.parametrize(
    ("fault", "outcome", "words"),
    [("hang", "timeout", "no answer in 3 s"), ("crash", "crashed", "SIGSEGV"), ("write-nothing", "refused", "no file")],
)
def test_a_saver_that_does_not_finish_is_named_and_the_run_goes_on(fault, outcome, words):
    cases = ["resave/bert/plain", "resave/llama/plain"]
    broken, after = run(
        target=faulty(fault, only="bert"), architectures=["bert", "llama"], cases=cases, timeout=3
    ).results
    [finding] = broken.findings
    assert (finding.rule, finding.items[0].actual, words in finding.message) == ("resave.save", outcome, True)
    assert after.status == "pass"


@pytest.mark.parametrize(("size", "rule"), [(100, "container.header-truncated"), (-100, "container.data-truncated")])
def test_a_saved_file_that_is_cut_short(size, rule):
    assert list(subjects(resave(faulty("truncate", size)))) == [rule]


def test_the_runtime_backs_up_the_file_comparison(llama):
    changes = {"llama.rope.freq_base": None, "tokenizer.ggml.add_bos_token": None}
    found = subjects(resave(wrapping(llama, "FaultyLlama", "keys", changes)))
    assert found["resave.outputs"] == ["token ids", "logits"]
    assert found["resave.runtime-hparam"] == ["add_bos", "log: freq_base_train"]


@pytest.mark.parametrize(
    ("case", "tensor"),
    [
        ("qwen35/mtp", "blk.2.nextn.embed_tokens.weight"),
        ("qwen35/mtp-only", "blk.2.nextn.shared_head_norm.weight"),
        ("qwen35/zero-main", "blk.0.nextn.shared_head_head.weight"),
    ],
)
def test_the_mtp_blocks_own_logits_are_compared(llama, case, tensor):
    report = resave(wrapping(llama, "FaultyLlama", "drop-tensor", tensor), f"resave/{case}/mtp-on")
    assert subjects(report)["resave.outputs"] == ["MTP logits"]


def test_a_draft_model_is_run_with_its_companion(llama):
    saver = wrapping(llama, "FaultyLlama", "keys", {"gemma4-assistant.rope.freq_base_swa": None})
    assert subjects(resave(saver, "resave/gemma4-assistant/zero-main/mtp-on"))["resave.outputs"] == ["MTP logits"]
