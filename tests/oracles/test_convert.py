"""Our converter against transformers, by way of llama.cpp and the reference, and against llama.cpp's own converter."""

import re
from contextlib import closing

import numpy as np
import pytest

from gguf_conformance import check, convert, run
from gguf_conformance.architectures.registry import view_of
from gguf_conformance.compare.outputs import nmse
from gguf_conformance.compare.source.probes import PROBES, ids_by_keys
from gguf_conformance.container import open_model
from gguf_conformance.generators.drafts import Draft
from gguf_conformance.reference.checkpoints.checkpoint import open_checkpoint
from gguf_conformance.reference.convert.conversion import plan_conversion
from gguf_conformance.reports import Severity
from gguf_conformance.targets.driver import Evaluation, LoadOptions
from gguf_conformance.targets.script import Feed, Script, Setup, Token
from gguf_conformance.targets.worker import Failure
from tests.support.checkpoints import (
    by_the_script,
    converted,
    cross_encoder,
    edit_json,
    embedding_gemma,
    real_checkpoint,
    tiny,
    with_modules,
)
from tests.support.conversions import RUNNABLE, TOKENS
from tests.support.findings import subjects
from tests.support.tiny_transformers.running import architecture_of, outputs_of, pretrained, reference_error

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def ask(llama):
    with closing(llama.worker()) as worker:

        def call(path, method, argument):
            for request in (("load", str(path), LoadOptions()), (method, argument)):
                answer = worker.ask(*request, timeout=120)
                assert not isinstance(answer, Failure), answer
            return answer

        yield call


def llama_cpp_error(ask, source, path, tokens):
    """The NMSE against transformers of llama.cpp's logits, or of BERT's hidden states."""
    architecture = architecture_of(path)
    how = architecture.run
    expected = outputs_of(pretrained(source, architecture), tokens, how.gives).ravel()
    evaluation = Evaluation((tuple(tokens),), how.process, how.takes, how.gives)
    actual = np.frombuffer(ask(path, "evaluate", evaluation)[0], np.float32)
    error = np.sum((actual - expected) ** 2) / np.sum(expected**2)
    print(f"NMSE {source.parent.name}/{source.name} {error:.1e}")
    return error


def assert_both_match_transformers(ask, source):
    path = converted(source)
    assert llama_cpp_error(ask, source, path, TOKENS) < 1e-5
    assert reference_error(pretrained(source, architecture_of(path)), path, TOKENS) < 1e-6


@pytest.mark.parametrize("case_id", [*RUNNABLE, "deepseek2/no-scoring-func", "llama/tied-head-stored", "llama/bf16"])
def test_outputs_match_transformers(transformers, ask, tmp_path, case_id):
    source = tiny(case_id, tmp_path)
    assert_both_match_transformers(ask, source)


@pytest.mark.parametrize(
    ("case_id", "settings"),
    [
        ("gemma2/base", {"query_pre_attn_scalar": 256}),
        ("gemma3/base", {"query_pre_attn_scalar": 256}),
        ("gemma3/base", {"rope_scaling": {"rope_type": "linear", "factor": 8.0}}),
        ("gemma3/base", {"layer_types": ["full_attention", "sliding_attention"]}),
        ("t5/base", {"scale_decoder_outputs": True}),
        (
            "modern-bert/base",
            {"layer_types": ["sliding_attention"] * 2 + ["full_attention"], "hidden_activation": "silu"},
        ),
        ("qwen2/base", {"rope_scaling": {"rope_type": "yarn", "factor": 4.0, "attention_factor": 1.5}}),
        ("deepseek2/v3", {"rope_scaling": {"rope_type": "yarn", "factor": 4.0, "mscale": 1.0, "mscale_all_dim": 1.0}}),
    ],
)
def test_other_settings_match_transformers(transformers, ask, tmp_path, case_id, settings):
    source = tiny(case_id, tmp_path)
    edit_json(source / "config.json", settings)
    assert_both_match_transformers(ask, source)


def pooled_by_llama_cpp(ask, path, pooling):
    feed = Feed(tuple(Token(0, at, 0, at) for at in range(len(TOKENS))))
    script = Script((TOKENS,), Setup(pooling=pooling), (feed,), architecture_of(path).run.process, "embeddings")
    return np.frombuffer(ask(path, "play", script)[0].data, np.float32)


@pytest.mark.parametrize("name", ["qwen3", "gemma-embedding"])
def test_dense_modules_follow_the_pooling(transformers, ask, tmp_path, name):
    source = tiny("qwen3/base", tmp_path) if name == "qwen3" else embedding_gemma(tmp_path)
    layers = with_modules(source, 64, 40, bias=True) if name == "qwen3" else with_modules(source, 64, 96, 64)
    path = converted(source)
    expected = outputs_of(pretrained(source, architecture_of(path)), TOKENS, "embeddings").mean(axis=0)
    for layer in layers:
        expected = layer["linear.weight"] @ expected + layer.get("linear.bias", 0)
    assert nmse(expected, pooled_by_llama_cpp(ask, path, "mean")) < 1e-5


@pytest.mark.parametrize(
    ("case_id", "settings"),
    [
        (None, {}),
        *((f"bert/{variant}", {}) for variant in ("classifier", "xlm-roberta", "distilbert")),
        ("modern-bert/classifier", {}),
        ("modern-bert/classifier", {"classifier_pooling": "mean", "classifier_activation": "silu"}),
    ],
)
def test_a_classifier_scores_as_in_transformers(transformers, ask, tmp_path, case_id, settings):
    source = tiny(case_id, tmp_path) if case_id else cross_encoder(tmp_path)
    edit_json(source / "config.json", settings)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(source).eval()
    expected = np.atleast_1d(outputs_of(model, TOKENS))
    assert nmse(expected, pooled_by_llama_cpp(ask, converted(source), "rank")) < 1e-5


@pytest.mark.parametrize("case_id", ["gemma4/moe", "gemma3/base", "qwen35moe/base", "llama/mixtral", "deepseek2/v3"])
def test_a_checkpoint_saved_by_transformers_has_the_same_outputs(transformers, ask, tmp_path, case_id):
    source = tiny(case_id, tmp_path)
    model = transformers.AutoModelForCausalLM.from_pretrained(source)
    (source / "model.safetensors").unlink()
    model.save_pretrained(source, max_shard_size="200KB")
    assert_both_match_transformers(ask, source)


@pytest.mark.parametrize(
    "case_id",
    [
        "llama/llama3",
        "llama/mistral",
        "llama/unigram",
        "qwen2/yarn",
        "qwen35/base",
        "gemma4/base",
        "gpt2/base",
        "bert/base",
        "bert/roberta",
        "deepseek2/v2",
        "deepseek2/v3",
        "glm4moe/base",
    ],
)
def test_token_ids_match_tokenizers(transformers, ask, tmp_path, case_id):
    from tokenizers import Tokenizer

    source = tiny(case_id, tmp_path)
    theirs, path = Tokenizer.from_file(str(source / "tokenizer.json")), converted(source)
    texts = list(PROBES[:3] if case_id == "llama/unigram" else PROBES)
    assert [ids for ids, _ in ask(path, "tokenize", texts)] == [theirs.encode(text).ids for text in texts]
    ours = ids_by_keys(view_of(open_model(path)))[: len(texts)]
    assert ours == [theirs.encode(text, add_special_tokens=False).ids for text in texts]


@pytest.mark.parametrize("lowercase", [True, False])
def test_token_ids_from_vocab_txt_match_transformers(transformers, ask, tmp_path, lowercase):
    source = tiny("bert/vocab-txt", tmp_path)
    edit_json(source / "tokenizer_config.json", {"do_lower_case": lowercase})
    theirs, texts = transformers.AutoTokenizer.from_pretrained(source), [*PROBES, "a [MASK] b"]
    assert [ids for ids, _ in ask(converted(source), "tokenize", texts)] == [theirs(text).input_ids for text in texts]


def test_token_ids_match_sentencepiece(ask, tmp_path):
    from sentencepiece import SentencePieceProcessor

    source = tiny("llama/base", tmp_path)
    expected = SentencePieceProcessor(str(source / "tokenizer.model")).encode(list(PROBES), add_bos=True)
    assert [ids for ids, _ in ask(converted(source), "tokenize", list(PROBES))] == expected


@pytest.mark.parametrize("name", ["smollm2", "distilgpt2", "minilm", "ms-marco", "flan-t5", "smolvlm", "xlm-roberta"])
def test_real_checkpoints(transformers, ask, tmp_path, name):
    source, path = real_checkpoint(name), tmp_path / "model.gguf"
    convert(source, path, type="f32")
    [result] = check(path, source=source, strict=True).results
    assert (result.status, result.tensors.identical) == ("pass", result.tensors.expected)
    assert (result.blocked, "source.tokenizer-limit" in subjects(result, Severity.INFO)) == (None, name == "flan-t5")
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    texts = [*PROBES, f"one {tokenizer.all_special_tokens[0]} two"]
    if name in ("minilm", "ms-marco"):
        # llama.cpp's WordPiece keeps only the first jamo of a Hangul syllable, and no key changes that.
        texts = [re.sub("[\uac00-\ud7a3]", "", text) for text in texts]
    if name == "flan-t5":
        # Its tokenizer.json keeps a space at the end of a text, which sentencepiece and llama.cpp drop.
        texts = [text.rstrip() for text in texts]
    expected = [tokenizer(text).input_ids for text in texts]
    assert [ids for ids, _ in ask(path, "tokenize", texts)] == expected
    assert llama_cpp_error(ask, source, path, expected[0][:16]) < 1e-5
    path.unlink()


def test_t5s_vocabulary_is_the_same_from_spiece_model_alone(tmp_path):
    source = real_checkpoint("t5")
    for name in ("config.json", "model.safetensors", "spiece.model"):
        (tmp_path / name).symlink_to(source / name)
    expected, actual = (plan_conversion(folder).vocabulary for folder in (source, tmp_path))
    assert (actual.tokens, actual.types, actual.special_ids["eos"]) == (expected.tokens, expected.types, 1)
    assert actual.settings == expected.settings


def contents(path):
    return {name: (each.type_name, b"".join(each.chunks())) for name, each in open_model(path).tensors.items()}


@pytest.mark.parametrize(
    ("name", "count", "dropped", "errors"),
    [
        ("smollm2", 272, [], []),
        ("smolvlm", 273, [], []),
        # The script writes T5's 100 sentinels as padding.
        ("flan-t5", 190, [], ["source.vocabulary"]),
        ("ms-marco", 103, ["cls.weight", "cls.bias"], ["source.tensor-set"]),
    ],
)
def test_f16_tensors_are_the_scripts(transformers, llama_source, tmp_path, name, count, dropped, errors):
    source, ours = real_checkpoint(name), tmp_path / "ours.gguf"
    convert(source, ours, type="f16")
    theirs = by_the_script(llama_source, source, tmp_path / "theirs.gguf", "--outtype", "f16")
    expected, actual = contents(theirs), contents(ours)
    assert len(expected) == count
    assert [each for each in expected | actual if expected.get(each) != actual.get(each)] == dropped
    assert list(subjects(check(theirs, source=source))) == errors


@pytest.mark.parametrize(
    "case_id", ["qwen35/base", "qwen35moe/base", "deepseek2/v3", "glm4moe/base", "gemma4-assistant/base"]
)
def test_mtp_tensors_equal_the_scripts(transformers, llama_source, tmp_path, case_id):
    source = tiny(case_id, tmp_path, tokenizer=real_checkpoint("smollm2"))
    if case_id == "qwen35moe/base":
        # For this model_type transformers imposes Qwen's pre-tokenizer, and the script then does not know the result.
        edit_json(source / "config.json", {"model_type": "qwen3_5_text"})
    if case_id == "deepseek2/v3":
        # The script drops DeepSeek's MTP block, and keeps that of this class, which has the same architecture.
        edit_json(source / "config.json", {"architectures": ["Glm4MoeLiteForCausalLM"]})
    theirs = by_the_script(llama_source, source, tmp_path / "theirs.gguf", "--outtype", "f32")
    source = tiny(case_id, tmp_path, tokenizer=real_checkpoint("smollm2"))
    ours = converted(source)
    view, expected, actual = view_of(open_model(ours)), contents(theirs), contents(ours)
    prefixes = ("nextn.", *(block.prefix for block in view.all_blocks if block.mtp))
    names = [name for name in expected | actual if name.startswith(prefixes)]
    assert len(names) > 10
    assert [name for name in names if expected.get(name) != actual.get(name)] == []
    assert subjects(check(theirs, source=source)) == {}


def test_the_suite_finds_the_scripts_silent_failures(transformers, llama_source):
    cases = ["llama/base", "mamba/base", "qwen3vl/base", "llama/missing-head", "deepseek2/no-scoring-func"]
    report = run(
        converter=str(llama_source),
        tokenizer=real_checkpoint("smollm2"),
        cases=[f"convert/{each}" for each in cases],
        timeout=300,
    )
    assert {result.id: subjects(result) for result in report.results} == {
        **{f"convert/{each}": {} for each in cases[:3]},
        "convert/llama/missing-head": {"convert.accepted": ["missing-head"]},
        "convert/deepseek2/no-scoring-func": {"source.hparam": ["deepseek2.expert_gating_func"]},
    }


def test_a_third_partys_file_matches_its_source_until_layers_are_swapped(smollm2, tmp_path):
    source = real_checkpoint("smollm2")
    assert check(smollm2, source=source).exit_code == 0
    genuine = swapped = Draft.read(smollm2)
    local_names = [name.removeprefix("blk.3.") for name in open_model(smollm2).tensors if name.startswith("blk.3.")]
    pairs = [(f"blk.{a}.{name}", f"blk.{b}.{name}") for name in local_names for a, b in ((3, 4), (4, 3))]
    for name, other in pairs:
        swapped = swapped.with_data(name, genuine.data(other))
    found = subjects(check(swapped.write(tmp_path / "swapped.gguf"), source=source))
    assert sorted(found["source.tensor-values"]) == sorted(name for name, _ in pairs)


def test_fp8_values_are_torchs(transformers, tmp_path):
    from safetensors.torch import load_file

    source, name = tiny("llama/fp8", tmp_path), "model.layers.1.mlp.up_proj.weight"
    stored = load_file(source / "model.safetensors")
    scales = stored[f"{name}_scale_inv"].repeat_interleave(24, 0).repeat_interleave(40, 1)[:96, :64]
    assert np.array_equal(open_checkpoint(source).rows(name, 0, 96), (stored[name].float() * scales).numpy())
