"""Rules for the roles that the vocabulary gives its tokens."""

from collections.abc import Iterator

import regex

from gguf_conformance.reports import Severity

from ..architectures import keys
from ..architectures.keys import tokenizer_defaults as defaults
from ..architectures.keys.stop_tokens import LoadedTokens
from ..architectures.keys.tokenizer_defaults import BYTE, CONTROL, NO_TOKEN, NORMAL, UNKNOWN, UNUSED, USER_DEFINED
from ..reference.convert.vocabulary.vocabulary import CHAT_TEMPLATE, SPACE
from .pooling import embeds
from .rule import Problem, rule
from .subject import Subject
from .token_mends import retyped_tokens, set_to
from .tokenizer_kinds import better_label, require_its_kind

_NAMES = {"bos": "BOS", "eos": "EOS", "seperator": "SEP"}
# What the tokens that have these roles in real vocabularies are called.
_SPELLED_FOR = {
    "bos": regex.compile(r"(?i)<s>|bos|sos|cls|begin|im_start|start.?of.?text|\Wstart\W|endoftext"),
    "eos": regex.compile(r"(?i)</s>|eos|eot|eod|sep|end|stop"),
    "seperator": regex.compile(r"(?i)</s>|sep"),
}
# A word, a number, a run of signs or white space. Markers mix these, as <s>, >>TITLE<< and IMG11 do.
_ORDINARY = regex.compile(r"(?:[ \t\r\n]*(?:'?[\p{L}\p{M}]+|\p{N}+|[\p{P}\p{S}]+)|[ \t\r\n])[ \t\r\n]*")
# Narrower, since words in capitals and rare signs do serve as markers.
_PLAIN_WORD = regex.compile(r" ?(?:\p{Lu}?[\p{Ll}\p{Lo}\p{M}]*|[0-9]+|[!-/:-@\[-`{-~])[ \t\r\n]*")
# ChatGLM's markers for the start and end of a piece.
_WORDS_THAT_ARE_MARKERS = ("sop", "eop")
_HIDDEN_TYPES = {CONTROL: "control", UNKNOWN: "unknown", UNUSED: "unused"}
_BYTE_TOKEN = regex.compile(r"<0x([0-7][0-9A-F])>")
_BYTES = {character: byte for byte, character in enumerate(defaults.byte_alphabet())}
_MOST_LISTED = 20


def _text_of(subject: Subject, token_id: int) -> str:
    """What the token would stand for if it were typed as a normal one."""
    token: str = subject.view[keys.TOKENS][token_id]
    if subject.view[keys.TOKENIZER_MODEL] in defaults.BYTE_LEVEL_BPE and all(each in _BYTES for each in token):
        return bytes(_BYTES[each] for each in token).decode(errors="surrogateescape")
    byte = _BYTE_TOKEN.fullmatch(token)
    return chr(int(byte[1], 16)) if byte else token.replace(SPACE, " ")


def _types(subject: Subject) -> list[int]:
    """As the loader leaves them."""
    subject.needs(keys.TOKEN_TYPES)
    for key in keys.SPECIAL_IDS.values():
        subject.needs(key)
    return LoadedTokens(subject.view).types


def _has_tokenizer(subject: Subject) -> bool:
    """One that reads text. Under a wrong label, the flags and default ids are wrong too."""
    require_its_kind(subject)
    return subject.needs(keys.TOKENIZER_MODEL) not in (*defaults.VOCABULARY_FREE, "test")


def _generates(subject: Subject) -> bool:
    return subject.view.architecture.run.gives == "logits" and not embeds(subject)


def _template(subject: Subject) -> str:
    stored = subject.model.metadata.get(CHAT_TEMPLATE)
    return stored.data if stored and isinstance(stored.data, str) else ""


def _added_roles(subject: Subject) -> list[str]:
    """Those of the tokens that go around every text."""
    kind = subject.needs(keys.TOKENIZER_MODEL)
    if kind in ("bert", "rwkv"):
        # These two ignore the flags.
        return ["bos", "seperator"] if kind == "bert" else []
    return [role for role, flag in (("bos", keys.ADD_BOS), ("eos", keys.ADD_EOS)) if subject.needs(flag)]


def _stated_id(subject: Subject, role: str) -> int | None:
    """Converters write -1 as a u32 to say that there is no such token."""
    stored = subject.view.stored(keys.SPECIAL_IDS[role])
    return None if stored is None or stored.data == 0xFFFFFFFF else int(stored.data)


def _uses(subject: Subject) -> dict[str, str]:
    """What llama.cpp does with the token of each role that matters to this model."""
    uses: dict[str, str] = {}
    if _generates(subject):
        uses |= dict.fromkeys(("eos", "eot", "eom"), "stops generating at")
        uses |= {"bos": "gives the chat template, as BOS,"} if "bos_token" in _template(subject) else {}
    return uses | {role: f"{'starts' if role == 'bos' else 'ends'} every text with" for role in _added_roles(subject)}


@rule("tokenizer.added-token-missing", Severity.ERROR)
def added_tokens_exist(subject: Subject) -> Iterator[Problem]:
    """A BOS, EOS or SEP token that is added to every text has an id, stated or assumed.

    llama.cpp loads the model, and aborts the whole process on the first text.
    """
    for role in _added_roles(subject) if _has_tokenizer(subject) else ():
        if subject.needs(key := keys.SPECIAL_IDS[role]) == NO_TOKEN:
            message = f"{_NAMES[role]} is added to every text and has no id, so llama.cpp aborts; state the token's id"
            yield Problem(key.name, "a token's id", _stated_id(subject, role), message)


@rule("tokenizer.special-id-missing", Severity.WARNING)
def assumed_ids_are_the_right_tokens(subject: Subject) -> Iterator[Problem]:
    """The file states the ids of the BOS, EOS and SEP tokens that it uses, unless llama.cpp's defaults are right.

    For BPE the default is token 11, which in most vocabularies is a comma.
    """
    if not _has_tokenizer(subject):
        return
    types, added = _types(subject), _added_roles(subject)
    for role, use in _uses(subject).items():
        token_id = subject.needs(key := keys.SPECIAL_IDS[role])
        if role not in _NAMES or token_id == NO_TOKEN or _stated_id(subject, role) is not None:
            continue
        token = subject.view[keys.TOKENS][token_id]
        is_text = types[token_id] in (NORMAL, BYTE) and _ORDINARY.fullmatch(_text_of(subject, token_id))
        # Stopping at a token that no text holds does no harm, unless there are turns to end.
        is_harmless = role not in added and not _template(subject)
        if is_text or not (is_harmless or _SPELLED_FOR[role].search(token) or token in defaults.STOP_SPELLINGS):
            message = f"{_NAMES[role]} has no id, so llama.cpp {use} its default token; state the right token's id"
            yield Problem(key.name, "a token's id", None, message, f"the default is token {token_id}, {token!r}")


@rule("tokenizer.special-is-text", Severity.WARNING)
def special_ids_are_not_ordinary_text(subject: Subject) -> Iterator[Problem]:
    """The ids stated for BOS, EOS, SEP and the ends of turns are not those of ordinary text.

    Such an id is from another vocabulary. Generation stops in mid-sentence, or every text gets a stray word.
    """
    if not _has_tokenizer(subject):
        return
    types = _types(subject)
    for role, use in _uses(subject).items():
        token_id = subject.needs(key := keys.SPECIAL_IDS[role])
        if _stated_id(subject, role) != token_id or types[token_id] not in (NORMAL, BYTE):
            continue
        text = _text_of(subject, token_id)
        # Plain-text chat formats end a turn with a blank line.
        if _ORDINARY.fullmatch(text) and not (role == "eot" and text.isspace()):
            message = f"this token is ordinary text, and llama.cpp {use} it; state the right token's id"
            yield Problem(key.name, "a control token", token_id, message, repr(text))


@rule("tokenizer.eos-after-prompt", Severity.WARNING)
def chat_prompts_do_not_end_with_eos(subject: Subject) -> Iterator[Problem]:
    """A chat model does not have EOS added to every text.

    The model takes each prompt for a finished document, and llama-completion aborts. The flag is right for encoders and
    embedding models, and is often left over from fine-tuning.
    """
    is_chat = _template(subject) and _generates(subject) and subject.view.architecture.run.process == "decode"
    is_added = is_chat and _has_tokenizer(subject) and "eos" in _added_roles(subject)
    # A wrong label of Unigram brings the flag with it, as its default.
    follows_label = is_added and not subject.view.stored(keys.ADD_EOS) and better_label(subject)
    if is_added and not follows_label and subject.needs(keys.SPECIAL_IDS["eos"]) != NO_TOKEN:
        message = "EOS is added after every chat prompt, where the answer should start; set this key to false"
        yield Problem(keys.ADD_EOS.name, False, True, message, mend=set_to(keys.ADD_EOS, False, "EOS no longer added"))


@rule("tokenizer.hidden-text", Severity.WARNING)
def plain_words_are_not_hidden(subject: Subject) -> Iterator[Problem]:
    """No plain word, number or sign is typed as a control, unknown or unused token.

    llama.cpp leaves such tokens out of what it generates, and cuts them out of longer words in a prompt.
    """
    if not _generates(subject) or not _has_tokenizer(subject):
        return
    types = _types(subject)
    hidden = {at: _text_of(subject, at) for at, kind in enumerate(types) if kind not in (NORMAL, USER_DEFINED, BYTE)}
    words = [at for at, text in hidden.items() if _PLAIN_WORD.fullmatch(text) and text not in _WORDS_THAT_ARE_MARKERS]
    count = f"{len(words)} tokens of ordinary text vanish" if len(words) > 1 else "ordinary text vanishes"
    message = f"{count} from the output, because of {keys.TOKEN_TYPES.name}; type such tokens as normal"
    mend = retyped_tokens(subject.view, words, NORMAL, "normal") if words and _are_learned(subject, words) else None
    for token_id in words[:_MOST_LISTED]:
        actual = _HIDDEN_TYPES.get(types[token_id], f"type {types[token_id]}")
        yield Problem(subject.view[keys.TOKENS][token_id], "normal", actual, message, f"token {token_id}", mend=mend)


def _are_learned(subject: Subject, token_ids: list[int]) -> bool:
    """Whether BPE can form these tokens. A word that it cannot was added, and is user-defined or a marker."""
    wanted = {token for at in token_ids if len(token := subject.view[keys.TOKENS][at]) > 1}
    if subject.view[keys.TOKENIZER_MODEL] not in defaults.BPE:
        return False
    return not wanted.difference(merge.replace(" ", "", 1) for merge in subject.needs(keys.MERGES))
