"""Rules for the vocabulary."""

import re
from collections import Counter
from collections.abc import Iterator

from gguf_conformance.reports import Severity

from ..architectures import keys
from ..architectures.keys import tokenizer_defaults as defaults
from ..architectures.registry import DESCRIBES
from .mend import Mend
from .rule import Problem, rule
from .subject import Subject
from .token_mends import retyped_tokens, set_to
from .tokenizer_kinds import better_label, is_borne_out, mislabel_of, require_its_kind

# Tab, newline, carriage return, printable ASCII, and the bytes of other characters up to the emoji.
_BYTES_OF_TEXT = (0x09, 0x0A, 0x0D, *range(0x20, 0x7F), *range(0x80, 0xC0), *range(0xC2, 0xF1))
_BYTE_TOKEN = re.compile(r"<0x[0-9A-Fa-f]{2}>")
# Placeholders, such as [unused1] and <S>, which uncased vocabularies have too.
_BRACKETED = re.compile(r"▁?[<\[].*[>\]]")
# Cased vocabularies have capitals in a quarter of their words or more; uncased ones in a few added words at most.
_LEAST_CASED_SHARE = 0.05
_WRONG_ALGORITHM = {
    "gemma4": "this is a BPE with merges, and llama.cpp goes by its scores, which are all alike",
    "llama": "this is a SentencePiece BPE, whose scores are ranks, and llama.cpp runs it as Unigram",
}


@rule("tokenizer.kind", Severity.ERROR)
def tokens_are_of_the_tokenizers_kind(subject: Subject) -> Iterator[Problem]:
    """The tokens are spelled for the kind of tokenizer that `tokenizer.ggml.model` names.

    Byte-level BPE has Ġ for a space, SentencePiece has ▁, RWKV and PLaMo a plain space, and WordPiece no token for one.
    Under another kind's label, llama.cpp aborts on ordinary text, drops its spaces or finds no word that it knows.
    """
    if found := mislabel_of(subject):
        message = f"the wrong kind of tokenizer: the tokens are {found.tokens}; {found.remedy}"
        mend = _relabelled(subject, found.expected) if found.key == keys.TOKENIZER_MODEL.name else None
        yield Problem(found.key, found.expected, found.actual, message, mend=mend)


def _relabelled(subject: Subject, label: str) -> Mend | None:
    mend = set_to(keys.TOKENIZER_MODEL, label, "set to the kind that the tokens are of")
    return mend if is_borne_out(label, subject.view) else None


@rule("tokenizer.algorithm", Severity.WARNING)
def pieces_are_chosen_as_the_vocabulary_needs(subject: Subject) -> Iterator[Problem]:
    """A vocabulary with ▁ for a space has the label of the algorithm that it was made for.

    `gemma4` joins pieces by merges, `llama` by scores that rank them, and `t5` takes scores for log-probabilities. With
    the wrong one, text is cut into other tokens than the model was trained on.
    """
    require_its_kind(subject)
    if better := better_label(subject):
        message = f"the wrong kind of tokenizer: {_WRONG_ALGORITHM[better]}; convert the model again"
        actual = subject.view[keys.TOKENIZER_MODEL]
        yield Problem(keys.TOKENIZER_MODEL.name, better, actual, message, mend=_relabelled(subject, better))


@rule("tokenizer.lowercased", Severity.WARNING)
def a_cased_vocabulary_is_not_lowercased(subject: Subject) -> Iterator[Problem]:
    """Text is not lowercased for a vocabulary whose words have capitals.

    llama.cpp lowercases for WordPiece unless the file says otherwise, and then never finds those words.
    """
    if subject.needs(keys.TOKENIZER_MODEL) not in ("bert", "whitespace") or not subject.needs(keys.LOWERCASE):
        return
    require_its_kind(subject)
    tokens = zip(subject.needs(keys.TOKENS), subject.needs(keys.TOKEN_TYPES), strict=True)
    normal = (token for token, kind in tokens if kind == defaults.NORMAL and not _BRACKETED.fullmatch(token))
    words = [token for token in normal if token.lower() != token.upper()]
    cased = [token for token in words if token != token.lower()]
    if len(cased) > _LEAST_CASED_SHARE * len(words):
        # A file that asks for lowercasing may be of a model that was trained so.
        mend = None if subject.view.stored(keys.LOWERCASE) else set_to(keys.LOWERCASE, False, "lowercasing turned off")
        yield Problem(
            keys.LOWERCASE.name,
            False,
            True,
            "the vocabulary is cased, and llama.cpp will lowercase all text; set this key to false",
            f"{len(cased)} tokens with capitals, such as {cased[len(cased) // 2].lstrip('▁')!r}, can never be found",
            mend=mend,
        )


@rule("tokenizer.pre-unknown", Severity.ERROR)
def pre_tokenizer_is_known(subject: Subject) -> Iterator[Problem]:
    """A BPE vocabulary names a pre-tokenizer that llama.cpp has."""
    if (name := subject.needs(keys.PRE_TOKENIZER)) and name not in defaults.PRE_TOKENIZERS:
        require_its_kind(subject)
        message = f"not known to {DESCRIBES}; the file is for a fork or a newer version"
        yield Problem(keys.PRE_TOKENIZER.name, "a known name", name, message)


@rule("tokenizer.pre-missing", Severity.WARNING)
def pre_tokenizer_is_named(subject: Subject) -> Iterator[Problem]:
    """A BPE vocabulary names its pre-tokenizer.

    Without one, llama.cpp splits text by a generic pattern, and tokenizes differently from how the model was trained.
    """
    stored = subject.view.stored(keys.PRE_TOKENIZER)
    if subject.needs(keys.PRE_TOKENIZER) == "default" and not (stored and stored.data):
        require_its_kind(subject)
        yield Problem(keys.PRE_TOKENIZER.name, "a name", None, "text will be split wrongly; convert the model again")


@rule("tokenizer.merges-empty", Severity.ERROR, says="the merges are empty, so text falls apart into bytes")
def merges_are_present(subject: Subject) -> Iterator[Problem]:
    """A BPE vocabulary's merges are not an empty list.

    llama.cpp loads such a file, and then cuts all text into single bytes.
    """
    is_bpe = subject.needs(keys.TOKENIZER_MODEL) in defaults.BPE and subject.needs(keys.PRE_TOKENIZER) != "kimi-k2"
    if is_bpe and not subject.needs(keys.MERGES):
        require_its_kind(subject)
        types = subject.needs(keys.TOKEN_TYPES)
        tokens = zip(subject.needs(keys.TOKENS), types, strict=True)
        # A vocabulary of single characters needs none.
        if any(len(token) > 1 and kind == defaults.NORMAL for token, kind in tokens):
            yield Problem(keys.MERGES.name, "merges", "none")


@rule("tokenizer.duplicate-token", Severity.ERROR)
def tokens_are_distinct(subject: Subject) -> Iterator[Problem]:
    """No token is in the list twice.

    llama.cpp aborts the whole process on such a file.
    """
    tokens = subject.needs(keys.TOKENS)
    if len(subject.view.token_ids) < len(tokens):
        for token, count in Counter(tokens).items():
            if count > 1:
                yield Problem(
                    token,
                    1,
                    count,
                    f"more than once in {keys.TOKENS.name}",
                    f"last at id {subject.view.token_ids[token]}",
                )


@rule("tokenizer.array-surplus", Severity.WARNING, says="longer than the token list")
def arrays_are_as_long_as_the_token_list(subject: Subject) -> Iterator[Problem]:
    """The scores and token types have no more entries than there are tokens.

    llama.cpp ignores the surplus, but it means that the lists may be out of step. Too few entries are an error.
    """
    count = len(subject.needs(keys.TOKENS))
    for key in (keys.SCORES, keys.TOKEN_TYPES):
        if count and (stored := subject.view.stored(key)) and stored.item_type is not None and len(stored.data) > count:
            yield Problem(key.name, count, len(stored.data))


@rule("tokenizer.special-id-range", Severity.WARNING, says="not a token's id, so llama.cpp takes a default")
def special_ids_are_in_range(subject: Subject) -> Iterator[Problem]:
    """Special token ids index the vocabulary.

    llama.cpp falls back to a default id, so generation may never stop.
    """
    count = len(subject.needs(keys.TOKENS))
    for key in (*keys.SPECIAL_IDS.values(), *keys.OLD_SPECIAL_IDS.values()):
        stored = subject.view.stored(key)
        # Converters write -1 as a u32 to say that there is no such token.
        if count and stored and stored.type is key.type and count <= stored.data < 0xFFFFFFFF:
            yield Problem(key.name, f"below {count}", stored.data)


@rule("tokenizer.byte-tokens", Severity.WARNING)
def every_byte_of_text_has_a_token(subject: Subject) -> Iterator[Problem]:
    """Each byte that ordinary text can hold has a token to fall back on.

    Without one, llama.cpp aborts on such text with a SentencePiece vocabulary, and drops the byte with a BPE one.
    """
    model = subject.needs(keys.TOKENIZER_MODEL)
    if model == "llama":
        spellings = {
            byte: (f"<0x{byte:02X}>", chr(byte) if byte < 0x80 else "") for byte in _BYTES_OF_TEXT if byte != 0x20
        }
    elif model == "gpt2" and subject.needs(keys.PRE_TOKENIZER) not in defaults.ESCAPING_SPACES:
        alphabet = defaults.byte_alphabet()
        spellings = {byte: (alphabet[byte], chr(byte) if byte < 0x80 else "") for byte in _BYTES_OF_TEXT}
    else:
        return
    subject.needs(keys.TOKENS)
    if absent := [
        byte for byte, names in spellings.items() if not any(name in subject.view.token_ids for name in names)
    ]:
        require_its_kind(subject)
        listed = " ".join(f"0x{byte:02X}" for byte in absent[:12]) + " ..." * (len(absent) > 12)
        yield Problem(keys.TOKENS.name, message=f"text with some bytes cannot be tokenized: {listed}")


@rule("tokenizer.byte-type", Severity.ERROR)
def only_byte_tokens_are_typed_so(subject: Subject) -> Iterator[Problem]:
    """A token that is typed as a byte is spelled `<0xNN>`, and a WordPiece vocabulary has none.

    llama.cpp reads the byte out of the spelling as it loads. It refuses a shorter token, gives another byte for a
    longer one, and aborts for WordPiece.
    """
    kind, types = subject.needs(keys.TOKENIZER_MODEL), subject.needs(keys.TOKEN_TYPES)
    if kind not in ("llama", "t5", "bert", *defaults.BPE) or defaults.BYTE not in types:
        return
    require_its_kind(subject)
    tokens = subject.needs(keys.TOKENS)
    typed = (at for at, each in enumerate(types) if each == defaults.BYTE)
    if wrong := [at for at in typed if kind == "bert" or not _BYTE_TOKEN.fullmatch(tokens[at])]:
        message = "llama.cpp cannot take these tokens for bytes; type them as normal"
        detail = f"{len(wrong)} tokens, first {tokens[wrong[0]]!r:.40}"
        # What is spelled like a marker may have been meant for a control token.
        is_text = not any(_BRACKETED.fullmatch(tokens[at]) for at in wrong)
        mend = retyped_tokens(subject.view, wrong, defaults.NORMAL, "normal") if is_text else None
        yield Problem(keys.TOKEN_TYPES.name, "normal", "byte", message, detail, mend=mend)


@rule("tokenizer.name-quirk", Severity.ERROR)
def a_phi3_name_has_phi3_tokens(subject: Subject) -> Iterator[Problem]:
    """A model with "phi-3" or "phi3" in `general.name` has Phi-3's special tokens.

    llama.cpp picks tokenizer settings by that name, and fails with "unordered_map::at" if the tokens are not there.
    """
    name = subject.model.metadata.get("general.name")
    if name and defaults.name_quirk(str(name.data)) == "phi-3" and subject.needs(keys.TOKENS):
        for token in ("<unk>", "<s>", "</s>", "<|endoftext|>"):
            if token not in subject.view.token_ids:
                yield Problem(token, message="general.name makes llama.cpp look for these tokens; rename the model")
