"""What the rules about vocabularies and pooling say that llama.cpp does, held against it."""

from contextlib import closing

import numpy as np
import pytest

from gguf_conformance.container import open_model
from gguf_conformance.generators.drafts import Draft, text
from gguf_conformance.generators.faults import FAULTS
from gguf_conformance.rules.judge import judge
from gguf_conformance.targets.driver import LoadOptions
from gguf_conformance.targets.script import Feed, Script, Setup, Token
from gguf_conformance.targets.worker import Failure
from tests.support.findings import subjects, warnings

pytestmark = pytest.mark.slow

BY_NAME = {fault.name: fault for fault in FAULTS}
TEXT = "the tiny model reads the tensors"


@pytest.fixture
def ask(llama, tmp_path):
    """Asks about a fault's file, or about the sound model that it was made from."""
    with closing(llama.worker()) as worker:

        def call(name, *request, sound=False):
            fault = BY_NAME[name]
            path = fault.draft().write(tmp_path / "sound.gguf") if sound else fault.write(fault.draft(), tmp_path)
            assert not isinstance(worker.ask("load", str(path), LoadOptions(), timeout=60), Failure)
            return worker.ask(*request, timeout=60)

        yield call


def ids(ask, name, words=TEXT, **options):
    return ask(name, "tokenize", [words], **options)[0][0]


def pooled(ask, name, pooling, tokens):
    feed = Feed(tuple(Token(0, at, 0, at) for at in range(len(tokens))))
    [output] = ask(name, "play", Script((tokens,), Setup(pooling=pooling), (feed,), gives="embeddings"))
    return np.frombuffer(output.data, np.float32)


@pytest.mark.parametrize("name", ["bos-added-and-absent", "eos-added-and-absent", "bpe-labelled-spm"])
def test_the_first_text_aborts(ask, name):
    assert ids(ask, name, sound=True)
    failure = ask(name, "tokenize", [TEXT])
    assert isinstance(failure, Failure)
    assert failure.kind == "crashed"


@pytest.mark.parametrize("name", ["bpe-labelled-wordpiece", "bpe-with-escaping-pre-tokenizer", "wordpiece-marks-kept"])
def test_the_wrong_kind_loses_the_text(ask, name):
    assert TEXT.encode() in ask(name, "tokenize", [TEXT], sound=True)[0][1]
    answer = ask(name, "tokenize", [TEXT])
    assert isinstance(answer, Failure) or b"tiny model" not in answer[0][1]


def test_cased_words_are_found_only_without_lowercasing(ask):
    word = BY_NAME["cased-vocabulary"].draft().token_id("▁the")
    assert word in ids(ask, "cased-vocabulary", "The")
    assert word not in ids(ask, "cased-vocabulary-lowercased", "The")


def test_the_tokens_around_a_text(ask):
    assert ids(ask, "bos-falls-to-text")[0] == 11
    assert ids(ask, "eos-after-every-prompt")[-1] == BY_NAME["plain"].draft().token_id("<|stop|>")


def test_generation_stops_at_text_and_hides_words(ask):
    word = BY_NAME["plain"].draft().token_id("Ġthe")
    assert 11 in ask("eos-falls-to-text", "ask_vocabulary", "stop_ids", [()])[0]
    assert word in ask("eos-is-a-word", "ask_vocabulary", "stop_ids", [()])[0]
    shown = ("word-typed-as-control", "ask_vocabulary", "text", [([word], False, False)])
    assert (ask(*shown, sound=True)[0].strip(), ask(*shown)[0]) == (b"the", b"")


@pytest.mark.parametrize(
    ("name", "pooling", "tells_apart"),
    [("reranker", "rank", True), ("rank-by-one-class", "rank", False), ("causal-cls-pooling", "cls", False)],
)
def test_texts_get_one_result(ask, name, pooling, tells_apart):
    first, second = (pooled(ask, name, pooling, tokens) for tokens in ((5, 40, 70), (5, 99, 120)))
    assert np.allclose(first, second) != tells_apart


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("gpt-2", "llama gemma4 t5 bert rwkv plamo2"),
        ("llama-spm", "gpt2 t5 bert rwkv plamo2"),
        ("bert-bge", "llama gpt2 gemma4 t5 rwkv plamo2"),
        ("nomic-bert-moe", "llama"),
        ("gemma-4", "llama"),
    ],
)
def test_a_real_vocabulary_under_another_label_is_one_finding(llama_source, tmp_path, name, labels):
    draft = Draft.read(llama_source / f"models/ggml-vocab-{name}.gguf")
    for label in labels.split():
        path = draft.keys({"tokenizer.ggml.model": text(label)}).write(tmp_path / "relabelled.gguf")
        findings = judge(open_model(path), as_vocabulary=True).findings
        assert list((subjects(findings) | warnings(findings)).values()) == [["tokenizer.ggml.model"]], label
        assert findings[0].items[0].expected == draft.metadata["tokenizer.ggml.model"].data, label
