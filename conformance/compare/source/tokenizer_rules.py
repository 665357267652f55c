"""Rules that hold a model's tokenizer and chat template against its source."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from gguf_conformance.reports import Severity

from ...architectures import Key
from ...architectures import keys as k
from ...architectures.keys import tokenizer_defaults as defaults
from ...architectures.keys.stop_tokens import LoadedTokens
from ...architectures.keys.tokenizer_defaults import CONTROL, NORMAL, UNUSED, USER_DEFINED
from ...reference.convert.vocabulary.pre_tokenizers import KNOWN
from ...reference.convert.vocabulary.vocabulary import CHAT_TEMPLATE, SPACE, flag_key
from ...rules.rule import Problem, rule
from ..outputs import first_difference
from .derivation import Derivation, Mismatch
from .mends import Comparison

# Settings that change the ids, by kind of tokenizer. The probes alone cover those of the other kinds.
_SETTINGS: dict[str, tuple[Key[Any], ...]] = {
    "bert": (k.LOWERCASE, flag_key("normalizer.strip_accents")),
    "t5": (k.ADD_SPACE_PREFIX, flag_key("remove_extra_whitespaces"), k.CHARSMAP),
}
_NOT_FOR_SPLITTING = (
    k.TOKENS,
    k.TOKEN_TYPES,
    k.ADD_BOS,
    k.ADD_EOS,
    *k.SPECIAL_IDS.values(),
    *k.OLD_SPECIAL_IDS.values(),
)


def _first(name: str, expected: Sequence[Any], actual: Sequence[Any], places: list[int]) -> Iterator[Problem]:
    if places:
        yield Problem(f"{name}[{places[0]}]", expected[places[0]], actual[places[0]], detail=f"{len(places)} differ")


@rule("source.vocabulary", Severity.ERROR, says="not as in the source's tokenizer; convert the model again")
def vocabulary_is_the_sources(compared: Comparison) -> Iterator[Problem]:
    """The tokens and merges are the source's, and its added tokens are not typed as normal ones."""
    for problem in _vocabulary_problems(compared.derived):
        name = problem.subject.partition("[")[0]
        # The other lists, and the ids, go with the kind of tokenizer and the number of tokens.
        is_whole = problem.subject in (k.TOKENIZER_MODEL.name, k.TOKENS.name)
        keys = [key for key in k.TOKENIZER if is_whole or key.name == name]
        yield replace(problem, mend=compared.mends.keys(*keys))


def _vocabulary_problems(derived: Derivation) -> Iterator[Problem]:
    source, model = derived.source.vocabulary, derived.subject.view
    if source.model != model[k.TOKENIZER_MODEL]:
        yield Problem(k.TOKENIZER_MODEL.name, source.model, model[k.TOKENIZER_MODEL])
        return
    if not model.reads(k.TOKENS):
        return
    tokens, types, wanted = model[k.TOKENS], model[k.TOKEN_TYPES], derived.source.view[k.TOKENS]
    if len(tokens) != derived.token_count:
        yield Problem(k.TOKENS.name, f"{derived.token_count} tokens", f"{len(tokens)} tokens")
    used = [at for at, kind in enumerate(source.types[: len(tokens)]) if kind != UNUSED]
    # Converters disagree on whether the spaces in an added token are escaped.
    renamed = [at for at in used if wanted[at].replace(SPACE, " ") != tokens[at].replace(SPACE, " ")]
    yield from _first(k.TOKENS.name, wanted, tokens, renamed)
    added = (at for at in used if source.types[at] in (CONTROL, USER_DEFINED) and wanted[at].strip())
    # llama.cpp itself retypes the tokens that it knows as stop tokens.
    untyped = [at for at in added if types[at] == NORMAL and tokens[at] not in defaults.STOP_SPELLINGS]
    yield from _first(k.TOKEN_TYPES.name, source.types, types, untyped)
    if source.merges is not None and len(source.merges) != len(merges := model[k.MERGES]):
        yield Problem(k.MERGES.name, f"{len(source.merges)} merges", f"{len(merges)} merges")
    elif source.merges is not None:
        places = [at for at, merge in enumerate(source.merges) if merge != merges[at]]
        yield from _first(k.MERGES.name, source.merges, merges, places)
    if source.model == "t5":
        scores = derived.source.view[k.SCORES]
        places = [at for at in used if source.types[at] == NORMAL and scores[at] != model[k.SCORES][at]]
        yield from _first(k.SCORES.name, scores, model[k.SCORES], places)
    for key in _SETTINGS.get(source.model, ()):
        if derived.source.view[key] != model[key]:
            yield Problem(key.name, derived.source.view[key], model[key])


@rule("source.pre-tokenizer", Severity.ERROR)
def pre_tokenizer_is_the_sources(compared: Comparison) -> Iterator[Problem]:
    """The pre-tokenizer splits text as the source's does.

    Many names stand for one way of splitting, and any of them will do.
    """
    derived = compared.derived
    expected, actual = derived.source.view[k.PRE_TOKENIZER], derived.subject.view[k.PRE_TOKENIZER]
    are_alike = expected in KNOWN and actual in KNOWN and KNOWN[expected].patterns == KNOWN[actual].patterns
    if expected and actual and expected != actual and not are_alike:
        message = "splits text differently from the source's tokenizer"
        yield Problem(k.PRE_TOKENIZER.name, expected, actual, message, mend=compared.mends.keys(k.PRE_TOKENIZER))


@rule("source.token-ids", Severity.ERROR, says="this text gets other token ids than from the source's tokenizer")
def probes_get_the_sources_ids(compared: Comparison) -> Iterator[Problem]:
    """Probe strings get the same token ids from the model's tokenizer as from the source's.

    The source's own tokenizer is run by the tokenizers or sentencepiece library.
    """
    if problems := [_parting(each) for each in compared.derived.mismatches if not each.is_inherent]:
        mend = compared.mends.keys(*(key for key in k.TOKENIZER if key not in _NOT_FOR_SPLITTING))
        yield from (replace(problem, mend=mend) for problem in problems)


@rule(
    "source.tokenizer-limit",
    Severity.INFO,
    says="this text gets other token ids than from the source's tokenizer, as it does in our own conversion",
)
def inherent_differences_are_noted(compared: Comparison) -> Iterator[Problem]:
    """The source's tokenizer does something for which llama.cpp has no key, such as a normalization of its own."""
    return (_parting(each) for each in compared.derived.mismatches if each.is_inherent)


def _parting(mismatch: Mismatch) -> Problem:
    at = first_difference(mismatch.expected, mismatch.actual)
    expected, actual = (tuple(ids[at : at + 4]) for ids in (mismatch.expected, mismatch.actual))
    return Problem(mismatch.text, expected, actual, detail=f"from token {at}")


@rule("source.special-tokens", Severity.ERROR, says="a text gets other tokens around it than in the source")
def texts_are_wrapped_as_in_the_source(compared: Comparison) -> Iterator[Problem]:
    """The tokens that go before and after a text are the source's."""
    derived = compared.derived
    source, model = derived.source.view, derived.subject.view
    # llama.cpp always wraps a WordPiece text, whatever the flags say.
    is_bert = derived.source.vocabulary.model == "bert"
    for flag, role in ((k.ADD_BOS, "bos"), (k.ADD_EOS, "seperator" if is_bert else "eos")):
        key = k.SPECIAL_IDS[role]
        if not is_bert and source[flag] != model[flag]:
            yield Problem(flag.name, source[flag], model[flag], mend=compared.mends.keys(flag))
        is_used = is_bert or source[flag] or (role == "bos" and "bos_token" in "".join(_templates(derived).values()))
        if is_used and role in derived.source.vocabulary.special_ids and source[key] != model[key]:
            yield Problem(key.name, source[key], model[key], mend=compared.mends.keys(key))


def _templates(derived: Derivation) -> dict[str, str]:
    keys = derived.source.metadata.items()
    return {name: value.data for name, value in keys if name.startswith(CHAT_TEMPLATE) and isinstance(value.data, str)}


@rule("source.stop-tokens", Severity.ERROR)
def generation_stops_as_in_the_source(compared: Comparison) -> Iterator[Problem]:
    """Generation stops at every token at which the source stops, and the EOS token is one of them."""
    derived = compared.derived
    source, model = derived.source.vocabulary, derived.subject.view
    if not source.stop_ids:
        return
    stops = LoadedTokens(model).stops
    for token_id in source.stop_ids:
        if token_id not in stops:
            # A source may stop at more tokens than a GGUF has keys for.
            can_stop = token_id in LoadedTokens(derived.source.view).stops
            mend = compared.mends.keys(*(k.SPECIAL_IDS[role] for role in defaults.STOP_ROLES)) if can_stop else None
            message = "the model runs on past this"
            yield Problem(source.tokens[token_id], "a stop token", f"token {token_id}", message, mend=mend)
    eos = model[k.SPECIAL_IDS["eos"]]
    stops_anyway = 0 <= eos < len(source.tokens) and source.tokens[eos] in defaults.STOP_SPELLINGS
    is_the_parents = derived.source.model and eos == derived.source.view[k.SPECIAL_IDS["eos"]]
    if eos not in source.stop_ids and not stops_anyway and not is_the_parents:
        key, message = k.SPECIAL_IDS["eos"], "the source does not stop at this token"
        yield Problem(key.name, source.stop_ids[0], eos, message, mend=compared.mends.keys(key))


@rule("source.chat-template", Severity.ERROR, says="not the source's chat template")
def chat_template_is_the_sources(compared: Comparison) -> Iterator[Problem]:
    """The chat template is the source's, if it has one.

    Waive this rule for a template that was corrected on purpose.
    """
    derived = compared.derived
    for name, expected in _templates(derived).items():
        stored = derived.subject.model.metadata.get(name)
        if stored is None or str(stored.data).replace("\r\n", "\n").strip() != expected.replace("\r\n", "\n").strip():
            yield Problem(name, expected, stored and stored.data, mend=compared.mends.named(name))
