"""Suite `tokenize`: the target gives the reference's token ids, reads them back, and stops where it should."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gguf_conformance.generators.tokenizing.catalogue import TinyVocabulary, tiny_vocabularies
from gguf_conformance.reports import CaseId, Severity

from ..architectures import keys
from ..architectures.keys.tokenizer_defaults import NO_TOKEN, VOCABULARY_FREE
from ..compare.outputs import first_difference
from ..container import open_model
from ..reference.tokenizing.special import SpecialTokens
from ..rules.judgement import Judgement
from ..rules.rule import Blocked, Problem, rule
from ..rules.subject import Subject
from ..targets.driver import LoadOptions
from ..targets.target import Capability, Session
from ..targets.worker import Failure
from .bench import Bench
from .hearing import Hearing
from .quick import variants_of
from .selection import Selection
from .suite import Case, Suite, Unsupported
from .trial import failure_problem, require_support

_UNKNOWN_KINDS = ("unknown pre-tokenizer type", "unknown tokenizer")
# Every pre-tokenizer cuts these alike, so a wrong pattern does not show again under the rule for special tokens.
_SURROUNDINGS = ("a{0}b", "a {0} b", "{0}{0}")
_WORD = "model"
# How much a finding shows, from the first difference on.
_TOKENS_SHOWN, _BYTES_SHOWN = 3, 24


@dataclass(frozen=True, kw_only=True)
class VocabularyCase(Case):
    source: TinyVocabulary | Path

    @property
    def kept_under(self) -> tuple[str, ...]:
        return self.id.architecture, "-".join(filter(None, ("tokenize", self.id.variant, self.id.mode)))


def vocabulary_cases(selection: Selection) -> Iterator[VocabularyCase]:
    if selection.paths:
        for specimen in selection.specimens:
            assert specimen.path
            yield VocabularyCase(id=specimen.case_id("tokenize"), source=specimen.path)
    else:
        for tiny in tiny_vocabularies():
            yield VocabularyCase(id=CaseId("tokenize", tiny.architecture, tiny.name, tiny.mode), source=tiny)


def _other_ids(hearing: Hearing, subject: str, expected: list[int], actual: list[int], message: str) -> Problem:
    at = first_difference(expected, actual)
    wanted, found = (hearing.spelled(ids[at : at + _TOKENS_SHOWN]) for ids in (expected, actual))
    return Problem(subject, wanted, found, message, f"from token {at}")


@rule("tokenize.ids", Severity.ERROR)
def texts_get_the_references_ids(hearing: Hearing) -> Iterator[Problem]:
    """Each probe text gets the token ids that the tokenizers or sentencepiece library gives it.

    The subject is the way of splitting, and then the probe. Pre-tokenizers with one pattern go by the first's name.
    """
    kind, pre = hearing.reference.algorithm.name, hearing.view[keys.PRE_TOKENIZER]
    culprit = f"the pre-tokenizer '{pre}', or the merging after it," if pre else f"the {kind} tokenizer"
    answers = hearing.token_ids(list(hearing.texts.values()))
    for (name, expected), actual in zip(hearing.expected_ids.items(), answers, strict=True):
        if actual != expected:
            yield _other_ids(hearing, f"{kind}: {name}", expected, actual, f"{culprit} cuts text in the wrong places")


@rule("tokenize.special-tokens", Severity.ERROR)
def special_tokens_are_found_in_text(hearing: Hearing) -> Iterator[Problem]:
    """A special token's spelling becomes that token, and takes the spaces beside it only where the model says so.

    Unless special tokens are to be parsed, that holds for user-defined tokens and not for control tokens.
    """
    reference, tokens = hearing.reference, hearing.view[keys.TOKENS]
    for token_id in hearing.special_samples:
        texts = [each.format(tokens[token_id]) for each in _SURROUNDINGS]
        for text, actual in zip(texts, hearing.token_ids(texts, parse_special=True), strict=True):
            if actual != (expected := reference.encode(text, parse_special=True)):
                message = "a special token, or the text beside it, gets the wrong ids"
                yield _other_ids(hearing, tokens[token_id], expected, actual, message)
                break
    texts = [tokens[token_id] for token_id in hearing.special_samples]
    for token_id, text, actual in zip(hearing.special_samples, texts, hearing.token_ids(texts), strict=True):
        if (token_id in actual) != (token_id in (expected := reference.encode(text))):
            message = "with special tokens not parsed, only the user-defined ones are to be found in text"
            yield _other_ids(hearing, f"{reference.algorithm.name}: not parsed", expected, actual, message)
            break


@rule("tokenize.added-tokens", Severity.ERROR, says="the wrong tokens are put around a text")
def texts_are_wrapped_as_the_file_says(hearing: Hearing) -> Iterator[Problem]:
    """BOS and EOS are added as the file says or, where it does not, as is usual for its kind of tokenizer."""
    before, after = hearing.special.ends
    if NO_TOKEN in before + after:
        raise Blocked("the file asks for a token to be added, and has no id for it")
    texts = [_WORD, ""]
    for bare, wrapped in zip(hearing.token_ids(texts), hearing.token_ids(texts, add_special=True), strict=True):
        if wrapped != (expected := before + bare + after):
            starts_well = bool(bare) and wrapped[: len(before + bare)] == before + bare
            subject = (keys.ADD_EOS if starts_well else keys.ADD_BOS).name if bare else "empty text"
            yield Problem(subject, hearing.spelled(expected), hearing.spelled(wrapped))
            break


@rule("tokenize.detokenize", Severity.ERROR, says="token ids read back as the wrong text")
def ids_read_back_as_their_text(hearing: Hearing) -> Iterator[Problem]:
    """The reference's ids read back as their text, with special tokens shown, hidden or taken off the ends as asked."""
    reference, view, ids = hearing.reference, hearing.view, hearing.expected_ids
    word, (before, after) = reference.encode(_WORD), hearing.special.ends
    marked = [*word, *hearing.special_samples, *word]
    wrapped = before * view[keys.ADD_BOS] + word + after * view[keys.ADD_EOS]
    actual = dict(zip(ids, hearing.read_back(list(ids.values())), strict=True))
    expected = {name: reference.decode(each) for name, each in ids.items()}
    for name, show in (("special tokens shown", True), ("special tokens hidden", False)):
        expected[name], [actual[name]] = reference.decode(marked, show), hearing.read_back([marked], show_special=show)
    if NO_TOKEN not in wrapped:
        # The libraries themselves disagree on whether the space before the first word goes with BOS.
        expected["ends removed"] = reference.decode(word).lstrip()
        actual["ends removed"] = hearing.read_back([wrapped], remove_ends=True)[0].lstrip()
    for name, wanted in expected.items():
        if actual[name] != wanted:
            at = first_difference(wanted, actual[name])
            shown = (repr(text[at : at + _BYTES_SHOWN].decode(errors="replace")) for text in (wanted, actual[name]))
            yield Problem(f"{reference.algorithm.name}: {name}", next(shown), next(shown), detail=f"from byte {at}")


@rule("tokenize.stop-tokens", Severity.ERROR)
def the_right_tokens_end_generation(hearing: Hearing) -> Iterator[Problem]:
    """Generation ends at the tokens that the file names for it and at those spelled as stop tokens, and no others."""
    expected, tokens = hearing.special.stops, hearing.view[keys.TOKENS]
    for token_id in sorted((expected ^ hearing.stop_ids()) - hearing.special.undecided):
        if token_id in expected:
            yield Problem(tokens[token_id], "stops", "goes on", "generation runs on past a stop token")
        else:
            yield Problem(tokens[token_id], "goes on", "stops", "generation ends at a token that is no stop token")


@rule("tokenize.failed", Severity.ERROR)
def the_tokenizer_answers(failures: dict[str, Failure]) -> Iterator[Problem]:
    """The target loads a vocabulary and uses it, without failing, crashing or hanging."""
    for step, failure in failures.items():
        if failure.kind != "unsupported":
            yield failure_problem(step, failure, f"asked to {step}")


_RULES = (
    texts_get_the_references_ids,
    special_tokens_are_found_in_text,
    texts_are_wrapped_as_the_file_says,
    ids_read_back_as_their_text,
    the_right_tokens_end_generation,
)


def judge_vocabulary(case: VocabularyCase, bench: Bench) -> Judgement:
    path = case.source if isinstance(case.source, Path) else case.source.write(bench.folder / "vocabulary.gguf")
    subject = Subject(open_model(path))
    if faults := subject.faults_of(keys.TOKENIZER):
        raise Unsupported(f"{faults[0].subject} is faulty; see `gguf-conformance check`")
    if subject.view[keys.TOKENIZER_MODEL] in VOCABULARY_FREE:
        raise Unsupported("the model has no tokenizer")
    session = Session(bench.worker, path, LoadOptions(vocabulary_only=True), bench.settings.timeout)
    if isinstance(loaded := session.load(), Failure):
        require_support(loaded)
        if any(words in loaded.message for words in _UNKNOWN_KINDS):
            raise Unsupported(loaded.message)
        return (
            Judgement()
            .run([the_tokenizer_answers], {"load the vocabulary": loaded})
            .block(_RULES, "the vocabulary does not load")
        )
    name = subject.model.metadata.get("general.name")
    hearing = Hearing(subject.view, SpecialTokens(subject.view, str(name.data) if name else ""), session)
    judgement = Judgement().run(_RULES, hearing)
    if unloading := session.close():
        hearing.failures["free the vocabulary"] = unloading
    judgement.run([the_tokenizer_answers], hearing.failures)
    if not judgement.findings and (reason := judgement.blocked.get(texts_get_the_references_ids.id)):
        raise Unsupported(reason)
    return judgement


TOKENIZE = Suite(
    name="tokenize",
    needs=({Capability.RUNTIME},),
    cases=vocabulary_cases,
    judge=judge_vocabulary,
    suits_large_models=True,
    # Each kind of tokenizer, the patterns of the most used models, and stop tokens.
    quick=(
        *variants_of("llama", "spm", "wordpiece", "unigram", "rwkv", "plamo2", "gemma4", "gpt-2", "llama-bpe"),
        *variants_of("llama", "qwen2", "qwen35", "deepseek-v3", "stops/spelled", "stops/harmony"),
    ),
)
