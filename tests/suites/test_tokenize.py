"""The suite `tokenize`: what its vocabularies can tell apart, and what it makes of the user's own files."""

import subprocess
import sys
from dataclasses import replace
from itertools import permutations

import pytest
from tokenizers import models

from gguf_conformance import run
from gguf_conformance.architectures.keys import tokenizer_defaults as defaults
from gguf_conformance.container import Value, ValueType, save
from gguf_conformance.generators.tokenizing import kinds
from gguf_conformance.generators.tokenizing.catalogue import tiny_vocabularies
from gguf_conformance.generators.tokenizing.texts import learnt_texts, probe_texts
from gguf_conformance.reference.convert.vocabulary.pre_tokenizers import KNOWN, first_alike, identify
from gguf_conformance.reference.tokenizing.bpe import word_splitter
from tests.support.findings import subjects
from tests.support.vocabularies import reference_for, tiny_vocabulary

WAYS_OF_SPLITTING = sorted(set(map(first_alike, KNOWN)))


def bpe_model(name):
    words = kinds.bpe(name)
    ids = {token: token_id for token_id, token in enumerate(words.tokens)}
    return models.BPE(ids, [tuple(merge.split(" ")) for merge in words.merges])


def words_of(name):
    return [word for text in learnt_texts().values() for word in word_splitter(KNOWN[name])(text)]


def test_every_name_has_a_pattern_and_every_kind_of_tokenizer_a_case():
    assert KNOWN.keys() == defaults.PRE_TOKENIZERS
    assert {name for name, each in KNOWN.items() if each.alphabet == "escaped"} == defaults.ESCAPING_SPACES
    made = [each.make() for each in tiny_vocabularies() if each.architecture == "llama" and not each.mode]
    assert {each.pre for each in made} == {*KNOWN, None}
    assert {each.model for each in made} == set(defaults.MODELS) - {"test", *defaults.VOCABULARY_FREE}


def test_any_two_patterns_give_different_ids_in_the_vocabulary_of_either():
    words, made = ({name: make(name) for name in WAYS_OF_SPLITTING} for make in (words_of, bpe_model))

    def ids(vocabulary, splitter):
        return [token.id for word in words[splitter] for token in made[vocabulary].tokenize(word)]

    own = {name: ids(name, name) for name in WAYS_OF_SPLITTING}
    assert [(name, other) for name, other in permutations(WAYS_OF_SPLITTING, 2) if ids(name, other) == own[name]] == []
    # With one token for each word, no cut within a word can go unseen.
    assert [name for name in WAYS_OF_SPLITTING if len(own[name]) != len(words[name])] == []


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (("llama-bpe",), ("dbrx",)),
        (("plamo2",), ("plamo3",)),
        (("spm",), ("spm", "no-space-prefix")),
        (("wordpiece",), ("wordpiece", "accents")),
        (("wordpiece", "cased"), ("wordpiece", "accents")),
        (("unigram",), ("unigram", "nfc")),
        (("unigram",), ("unigram", "extra-spaces")),
        (("domyn-small",), ("domyn-small", "space-first")),
        (("whitespace",), ("whitespace", "lowercase")),
    ],
)
def test_a_setting_changes_the_ids_of_the_same_tokens(tmp_path, one, other):
    first, second = (reference_for(tiny_vocabulary(*each).write(tmp_path / "-".join(each))) for each in (one, other))
    assert first.view.token_ids == second.view.token_ids
    assert any(first.encode(text) != second.encode(text) for text in probe_texts("").values())


@pytest.mark.parametrize(
    ("name", "written"), [("inkling2", "gpt-4o"), ("bailingmoe", "qwen2"), ("falcon", "falcon"), ("viking", None)]
)
def test_the_converter_writes_only_the_names_that_it_recognizes(name, written):
    steps = [{"type": "Split", "pattern": {"Regex": each}, "behavior": "Isolated"} for each in KNOWN[name].patterns]
    assert identify({"type": "Sequence", "pretokenizers": steps}, KNOWN[name].ignores_merges, "llama") == written


def test_a_vocabulary_is_tokenized_and_the_other_suites_decline_it(llama, tmp_path):
    report = run(models=tiny_vocabulary("llama-bpe").write(tmp_path / "words.gguf"), strict=True)
    statuses = {result.id: result.status for result in report.results}
    assert (report.exit_code, statuses.pop("tokenize/llama/words.gguf")) == (0, "pass")
    assert ("load/llama/words.gguf" in statuses, set(statuses.values())) == (True, {"unsupported"})


@pytest.mark.parametrize(
    ("key", "value", "reason"),
    [
        ("pre", "of-a-fork", "unknown pre-tokenizer type"),
        ("model", "test", "there is no reference for a 'test' tokenizer"),
        ("model", "none", "the model has no tokenizer"),
        ("merges", "a b", "tokenizer.ggml.merges is faulty"),
    ],
)
def test_what_cannot_be_checked_does_not_pass(llama, tmp_path, key, value, reason):
    metadata = tiny_vocabulary("qwen2").metadata() | {f"tokenizer.ggml.{key}": Value(ValueType.STRING, value)}
    save(tmp_path / "words.gguf", metadata, [])
    [result] = run(models=tmp_path / "words.gguf", suites="tokenize").results
    assert (result.status, reason in result.reason) == ("unsupported", True)


def test_a_vocabulary_that_the_target_refuses_fails(llama, tmp_path):
    path = replace(tiny_vocabulary("spm"), model_name="Phi-3").write(tmp_path / "words.gguf")
    assert subjects(run(models=path, suites="tokenize")) == {"tokenize.failed": ["load the vocabulary"]}


def test_other_commands_do_not_import_the_libraries():
    code = "import sys, gguf_conformance.catalogue; print({'tokenizers', 'sentencepiece'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
