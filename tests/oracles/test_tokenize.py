"""The reference against real tokenizers, and the suite `tokenize` against real llama.cpp with planted defects."""

import re
from pathlib import Path

import pytest
from tokenizers import Tokenizer

from gguf_conformance import run
from gguf_conformance.architectures import keys
from gguf_conformance.architectures.keys import tokenizer_defaults as defaults
from gguf_conformance.generators.tokenizing.texts import probe_texts
from gguf_conformance.reference.convert.vocabulary.pre_tokenizers import KNOWN, first_alike
from gguf_conformance.reference.tokenizing.bpe import word_splitter
from gguf_conformance.reports.causes import find_causes
from gguf_conformance.reports.text import render
from tests.support.findings import subjects
from tests.support.oracles import missing_oracle
from tests.support.sabotage import Saboteur
from tests.support.vocabularies import reference_for

pytestmark = pytest.mark.slow

# The vocabularies in llama.cpp's tree that come with the ids that their own tokenizers gave, by pre-tokenizer.
RECORDED = {
    **{name: name for name in ("command-r", "deepseek-coder", "deepseek-llm", "falcon", "gpt-2", "llama-bpe")},
    **{name: name for name in ("mpt", "qwen2", "qwen35", "refact", "starcoder")},
    "gemma4": "gemma-4",
}
PUBLISHED = {
    "gpt-2": "openai-community/gpt2",
    "roberta-bpe": "FacebookAI/roberta-base",
    "smollm": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
TEXTS = probe_texts("")


def published_tokenizer(repository):
    from huggingface_hub import hf_hub_download

    try:
        tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    except OSError as error:
        missing_oracle(f"cannot download {repository}: {error}")
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


@pytest.mark.parametrize(("pre", "name"), [*RECORDED.items(), ("", "llama-spm"), ("", "phi-3"), ("", "bert-bge")])
def test_the_reference_gives_the_ids_recorded_from_a_real_tokenizer(llama_source, pre, name):
    path = llama_source / f"models/ggml-vocab-{name}.gguf"
    separator = "\n__ggml_vocab_test__\n"
    texts = path.with_suffix(".gguf.inp").read_bytes().decode().removesuffix(separator).split(separator)
    expected = [[*map(int, line.split())] for line in path.with_suffix(".gguf.out").read_text().splitlines()]
    reference = reference_for(path)
    assert (reference.view[keys.PRE_TOKENIZER], [*map(reference.encode, texts)]) == (pre, expected)


@pytest.mark.parametrize("pre", PUBLISHED)
def test_a_pattern_splits_the_probes_as_the_published_tokenizer_does(pre):
    theirs, ours = published_tokenizer(PUBLISHED[pre]).pre_tokenizer, word_splitter(KNOWN[pre])
    expected = {name: [word for word, _ in theirs.pre_tokenize_str(text)] for name, text in TEXTS.items()}
    assert {name: ours(text) for name, text in TEXTS.items()} == expected


@pytest.mark.parametrize(
    ("name", "repository", "differing"),
    [
        ("bert-bge", "google-bert/bert-base-uncased", []),
        # tokenizers applies the charsmap to whole graphemes and so drops a second mark, which sentencepiece composes.
        ("nomic-bert-moe", "FacebookAI/xlm-roberta-base", ["combining marks"]),
    ],
)
def test_the_reference_gives_a_published_tokenizers_ids(llama_source, name, repository, differing):
    ours, theirs = reference_for(llama_source / f"models/ggml-vocab-{name}.gguf"), published_tokenizer(repository)
    expected = {probe: theirs.encode(text, add_special_tokens=False).ids for probe, text in TEXTS.items()}
    assert [probe for probe, text in TEXTS.items() if ours.encode(text) != expected[probe]] == differing


def rows_of_the_manual(tree):
    """One for each kind of pre-tokenizer in llama.cpp."""
    header, source = ((tree / f"src/llama-vocab.{suffix}").read_text("utf-8") for suffix in ("h", "cpp"))
    names = {kind: [] for kind in re.findall(r"_PRE_TYPE_(\w+)\s*=", header)}
    for condition, kind in re.findall(r'((?:tokenizer_pre == "[^"]+"[\s|]*)+)\)\s*\{[^}]*?_PRE_TYPE_(\w+);', source):
        names[kind] += re.findall('"([^"]+)"', condition)
    assert {name for each in names.values() for name in each} == KNOWN.keys()
    for kind, each in sorted(names.items()):
        if not each:
            yield f"| `{kind}` | | | No name leads to it, so no file can have it |"
            continue
        [way] = set(map(first_alike, each))
        held = [f"`ggml-vocab-{RECORDED[name]}`" for name in each if name in RECORDED]
        held += [PUBLISHED[name] for name in each if name in PUBLISHED]
        yield f"| `{kind}` | {', '.join(each)} | {way} | {', '.join(held) or 'Only read from llama.cpp'} |"


def test_the_manual_says_what_each_kind_was_held_against(llama_source):
    manual = (Path(__file__).parents[2] / "docs/suites/tokenize.md").read_text("utf-8")
    rows = list(rows_of_the_manual(llama_source))
    assert re.findall(r"^\| `[A-Z][A-Z0-9_]+` \|.*", manual, re.M) == rows


def test_the_loader_changes_the_vocabulary_under_no_other_architecture(llama_source):
    source = (llama_source / "src/llama-vocab.cpp").read_text("utf-8")
    lists = re.findall(r"_contains_any\((?:general_arch|tokenizer_pre), \{(.*?)\}", source)
    assert set(re.findall('"([^"]+)"', "".join(lists))) == defaults.MASK_TAKES_SPACES


def test_real_vocabularies_raise_no_false_alarm(llama, llama_source, smollm2):
    report = run(models=[*sorted((llama_source / "models").glob("*.gguf")), smollm2], suites="tokenize")
    assert (report.exit_code, len(report.results)) == (0, 20), render(report)
    assert [result.id for result in report.results if result.blocked or not result.is_judged] == []


@pytest.fixture(scope="module")
def saboteur(llama, tmp_path_factory):
    return Saboteur("tokenize", tmp_path_factory.mktemp("sabotage"))


DIGITS = ["digits", "short numbers", "digits after spaces", "digits among letters", "decimals", "other digits"]


@pytest.mark.parametrize(
    ("defect", "cases", "rule", "named", "words"),
    [
        ("four-digits", ["llama-bpe", "dbrx"], "ids", [f"llama-bpe: {each}" for each in DIGITS], "pre-tokenizer"),
        ("lower-case-contractions", ["qwen2"], "ids", ["qwen2: apostrophes in capitals"], "pre-tokenizer 'qwen2'"),
        (
            "marks-split-words",
            ["qwen35"],
            "ids",
            ["qwen35: combining marks", "qwen35: Devanagari", "qwen35: Thai"],
            "pre-tokenizer 'qwen35'",
        ),
        ("lost-stop", ["stops/spelled"], "stop-tokens", ["<end_of_turn>"], "runs on past a stop token"),
        ("harmony-stops-early", ["stops/harmony", "stops/solar"], "stop-tokens", ["<|end|>"], "is no stop token"),
        ("no-bos", ["llama-bpe", "gemma4"], "added-tokens", ["tokenizer.ggml.add_bos_token"], "around a text"),
        ("control-tokens-leak", ["spm"], "detokenize", ["spm: special tokens hidden"], "wrong text"),
        ("detokenize-aborts", ["spm"], "failed", ["detokenize"], "crashes"),
    ],
)
def test_a_planted_defect_fails_as_one_named_cause(saboteur, monkeypatch, defect, cases, rule, named, words):
    ids = [f"tokenize/llama/{case}" for case in cases]
    assert [result.status for result in run(suites="tokenize", cases=ids).results] == ["pass"] * len(ids)
    saboteur.plant(defect, monkeypatch)
    report = run(suites="tokenize", cases=ids)
    assert [subjects(result) for result in report.results] == [{f"tokenize.{rule}": named}] * len(ids)
    [cause] = find_causes(report)
    assert (report.exit_code, words in cause.finding.message) == (1, True)
