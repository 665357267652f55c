"""The general checks find the defects of llama-cpp-python 0.3.38's saver."""

import platform

import pytest

from gguf_conformance.reports import Severity
from tests.support.command import command, strict_json

ARCHITECTURES = ("qwen35", "gemma4-assistant", "bert", "dots3note")


@pytest.fixture(scope="module")
def results(llama):
    selection = [word for name in ARCHITECTURES for word in ("--arch", name)]
    finished = command("run", "--suite", "resave", "--baseline", "none", "--json", "-", *selection)
    assert (finished.returncode, finished.stderr) == (1, "")
    return {result["id"].removeprefix("resave/"): result for result in strict_json(finished.stdout)["results"]}


def items(result, rule):
    found = [finding for finding in result["findings"] if finding["rule"] == rule]
    return {item["subject"]: (item["expected"], item["actual"]) for finding in found for item in finding["items"]}


def message(result, rule):
    return next(finding["message"] for finding in result["findings"] if finding["rule"] == rule)


@pytest.mark.parametrize("mode", ["mtp-on", "mtp-off"])
def test_per_layer_arrays_leave_out_the_mtp_block(results, mode):
    result, key = results[f"qwen35/mtp/{mode}"], "qwen35.attention.recurrent_layers"
    assert items(result, "keys.array-length") == {key: (3, 2)}
    assert f"{key} has wrong array length; expected 3, got 2" in message(result, "resave.reload")


def test_qwen35_without_mtp_has_only_the_defects_of_every_model(results):
    errors = {each["rule"] for each in results["qwen35/plain"]["findings"] if each["severity"] == Severity.ERROR}
    assert (errors, results["qwen35/minimal"]["status"]) == ({"diff.chat-template"}, "pass")


def test_zero_main_layers_lose_three_hparams(results):
    result = results["gemma4-assistant/zero-main/mtp-on"]
    assert items(result, "diff.hparam-lost") == {
        "gemma4-assistant.attention.head_count": (4, None),
        "gemma4-assistant.attention.head_count_kv": (2, None),
        "gemma4-assistant.feed_forward_length": (80, None),
    }
    assert result["tensors"] == {"expected": 27, "actual": 27, "identical": 27}
    assert list(items(result, "resave.reload")) == ["blk.0.attn_q.weight"]


@pytest.mark.parametrize("case", ["qwen35/plain", "bert/plain", "dots3note/q8_0"])
def test_the_chat_template_and_descriptive_keys_are_lost(results, case):
    assert list(items(results[case], "diff.chat-template")) == ["tokenizer.chat_template"]
    assert {"general.file_type", "general.license"} <= set(items(results[case], "diff.metadata"))


def has_avx2():
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return False
    with open("/proc/cpuinfo") as cpuinfo:
        return "avx2" in cpuinfo.read()


@pytest.mark.skipif(not has_avx2(), reason="which types are repacked depends on the processor")
def test_saving_repacked_weights_crashes(results):
    assert "SIGSEGV" in message(results["qwen35/q4_0/repack"], "resave.save")
    assert results["qwen35/q4_0"]["tensors"]["identical"] == results["qwen35/q4_0"]["tensors"]["expected"]


def test_bert_loses_its_token_embedding(results):
    result = results["bert/plain"]
    assert list(items(result, "diff.tensor-lost")) == list(items(result, "resave.reload")) == ["token_embd.weight"]


def test_a_uniform_array_is_collapsed_where_the_loader_needs_an_array(results):
    result, key = results["dots3note/uniform-arrays"], "dots3note.attention.indexer.types"
    assert list(items(result, "keys.type")) == list(items(result, "resave.reload")) == [key]
