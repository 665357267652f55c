"""Rules that hold the markers around a chat template's turns against the vocabulary."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from gguf_conformance.reports import Severity

from ..architectures import KeyFault, keys
from ..architectures.keys import tokenizer_defaults as defaults
from ..architectures.keys.stop_tokens import LoadedTokens
from .chat import Chat
from .conversations import ANSWER, FOLLOW_UP, QUESTION
from .mend import Mend
from .rule import Blocked, Problem, rule
from .token_mends import retyped_tokens, set_to

_MARKER = re.compile(r"<[^<>\s]{2,40}>|<s>|\[/?[A-Z][A-Z_0-9]{2,30}\]|\[\|\w{2,40}\|\]")
# Spellings that are meant for a token, and that no model is trained to read in pieces.
_FOR_A_TOKEN = re.compile(
    r"[<\[][|｜].*|.*[|｜]>|</?s>|\[EO[ST]\]|<(.*[_:/-])?(start|begin|beginning|end|turn|bos|eos|eot|sop)([_:-].*)?>",
    re.IGNORECASE,
)
# But for these, which Llama 2, Zephyr and their like have as plain text, and other models as tokens.
_ROLES = "system|user|assistant|human|bot|model|ai|prompt|prompter|question|answer|instruction|response"
_ROLE = re.compile(rf"[<\[]\|({_ROLES})\|[>\]]", re.IGNORECASE)
_INSTRUCTION = re.compile(r"\[/?INST\]")
# Some models are trained with their reasoning tags as ordinary text.
_REASONING = re.compile("think|thought|reason", re.IGNORECASE)
_UNPARSED_TYPES = {defaults.NORMAL: "normal", defaults.UNUSED: "unused"}


@dataclass(frozen=True)
class Turns:
    """What the default template puts around the messages of a short chat."""

    chat: Chat

    @cached_property
    def loaded(self) -> LoadedTokens:
        tokens = LoadedTokens(self.chat.subject.view)
        try:
            _ = tokens.stops, tokens.types
        except KeyFault as fault:
            raise Blocked(f"{fault.subject} is faulty") from None
        return tokens

    @property
    def tokens(self) -> tuple[str, ...]:
        tokens: tuple[str, ...] = self.chat.subject.needs(keys.TOKENS)
        return tokens

    def _between(self, message: str, following: str) -> str:
        return self.chat.rendered.continued.partition(message)[2].partition(following)[0]

    @property
    def before_answer(self) -> str:
        return self._between(QUESTION, ANSWER)

    @property
    def after_answer(self) -> str:
        """In the middle of a chat, and at its end."""
        return self._between(ANSWER, FOLLOW_UP) + self.chat.rendered.finished.partition(ANSWER)[2]

    @property
    def generation_prompt(self) -> str:
        return self.chat.rendered.continued.partition(FOLLOW_UP)[2]

    def markers(self, text: str) -> dict[str, int]:
        """The things in the text that look like special tokens and are in the vocabulary, with their ids."""
        found = _MARKER.findall(text)
        ids = self.loaded.view.token_ids if found else {}
        return {marker: ids[marker] for marker in found if marker in ids}

    @cached_property
    def stops(self) -> list[str]:
        return sorted(self.tokens[token_id] for token_id in self.loaded.stops)

    @cached_property
    def placeholders(self) -> list[int]:
        """The ids that a converter found no token for."""
        return [at for at, token in enumerate(self.tokens) if token.startswith("[PAD") and token == f"[PAD{at}]"]

    @property
    def has_lost_tokens(self) -> bool:
        """Placeholders after the last token only pad the embedding, unless one of them is to end generation."""
        if not (padded := self.placeholders):
            return False
        return padded[0] < len(self.tokens) - len(padded) or not self.loaded.stops.isdisjoint(padded)

    @property
    def answer_stops(self) -> bool:
        return any(stop in self.after_answer for stop in self.stops)

    def _may_be_text(self, marker: str, present: list[str]) -> bool:
        if _REASONING.search(marker):
            return True
        if self.has_lost_tokens:
            return False
        if _ROLE.fullmatch(marker):
            # With no stop token after an answer, the next role's marker has to be one.
            return self.answer_stops and not any(map(_ROLE.fullmatch, present))
        if _INSTRUCTION.fullmatch(marker):
            return not any(map(_INSTRUCTION.fullmatch, present))
        return not _FOR_A_TOKEN.fullmatch(marker)

    @cached_property
    def missing(self) -> list[str]:
        """The markers that should be tokens and are none. A default system message may mention any, and is left out."""
        opening = _MARKER.match(self.chat.rendered.continued.lstrip())
        around = " ".join(
            (opening[0] if opening else "", self.before_answer, self.after_answer, self.generation_prompt)
        )
        present = list(self.markers(around))
        absent = [each for each in dict.fromkeys(_MARKER.findall(around)) if each not in present]
        if not absent or not self.tokens:
            return []
        # A marker may be part of a longer token.
        special = "\0".join(self.tokens[at] for at in self.loaded.of_type(defaults.CONTROL, defaults.USER_DEFINED))
        return [each for each in absent if not self._may_be_text(each, present) and each not in special]


@rule("chat.marker-missing", Severity.WARNING)
def turn_markers_are_tokens(turns: Turns) -> Iterator[Problem]:
    """The markers that open and close the template's turns are in the vocabulary.

    Otherwise the template is another model's, or the converter lost the added tokens and wrote `[PADn]` for them.
    Markers that models are known to read as plain text, such as `[INST]`, or `<|user|>` where answers end in a stop
    token, are let through, unless their like are tokens or the vocabulary has gaps.
    """
    for marker in turns.missing if turns.chat.converses else ():
        message = "the template's turn markers are not in the vocabulary, so the model gets them in pieces; "
        if turns.placeholders:
            first = turns.tokens[turns.placeholders[0]]
            message += (
                f"if they were saved as placeholders such as {first}, convert again with the added tokens, or else "
            )
        yield Problem(marker, "a token", "plain text", f"{message}use the model's own template")


@rule("chat.marker-type", Severity.WARNING)
def turn_markers_are_special_tokens(turns: Turns) -> Iterator[Problem]:
    """The template's turn markers are typed as control or user-defined tokens.

    A marker typed as a normal or unused token is cut into pieces that the model never saw in that place. llama.cpp
    itself corrects the type of those that it knows by their spelling, such as `<|eot_id|>`.
    """
    text = turns.chat.rendered.continued
    # llama.cpp takes this BOS off, and the tokenizer adds it by its id.
    if text and turns.chat.subject.needs(keys.ADD_BOS):
        text = text.removeprefix(turns.chat.token("bos"))
    for marker, token_id in turns.markers(text).items():
        if (kind := _UNPARSED_TYPES.get(turns.loaded.types[token_id])) and not _REASONING.search(marker):
            message = f"turn markers typed as {kind} tokens in {keys.TOKEN_TYPES.name}"
            yield Problem(marker, "control", kind, message, mend=_made_special(turns, marker, token_id))


def _made_special(turns: Turns, marker: str, token_id: int) -> Mend:
    """Both types are read as one token. Only a control token is left out of the output, which a tag must not be."""
    if any(pattern.fullmatch(marker) for pattern in (_FOR_A_TOKEN, _ROLE, _INSTRUCTION)):
        return retyped_tokens(turns.loaded.view, [token_id], defaults.CONTROL, "control")
    return retyped_tokens(turns.loaded.view, [token_id], defaults.USER_DEFINED, "user-defined")


@rule("chat.stop-token", Severity.WARNING)
def turns_end_with_a_stop_token(turns: Turns) -> Iterator[Problem]:
    """What the template puts after an answer includes a token that ends generation in llama.cpp.

    Otherwise the model runs on into the next turn. `<|end|>` is no such token beside `<|return|>` and `<|call|>`.
    """
    ending = turns.after_answer
    endings = {marker: at for marker, at in turns.markers(ending).items() if not _REASONING.search(marker)}
    if not endings or turns.answer_stops or any(each in ending for each in turns.missing):
        return
    marker, token_id = next(iter(endings.items()))
    remedy = f"make {token_id} the EOS or EOT id"
    if token_id in turns.loaded.never_stops:
        remedy = "in this vocabulary llama.cpp never lets it, so end the last answer with a stop token"
    message = f"an answer ends with this token, and generation does not stop there; {remedy}"
    yield Problem(marker, "a stop token", f"token {token_id}", message, mend=_made_a_stop(turns, marker, token_id))


def _made_a_stop(turns: Turns, marker: str, token_id: int) -> Mend | None:
    """If a control token and nothing else closes the last answer, and no token is the end of a turn yet."""
    eot, loaded = keys.SPECIAL_IDS["eot"], turns.loaded
    closes = turns.chat.rendered.finished.partition(ANSWER)[2].strip() == marker
    is_free = loaded.view.stored(eot) is None and token_id not in loaded.never_stops
    is_certain = closes and is_free and loaded.types[token_id] == defaults.CONTROL
    return set_to(eot, token_id, "made the token that ends a turn") if is_certain else None


@rule("chat.prompt-ends-in-stop", Severity.WARNING)
def prompts_open_an_answer(turns: Turns) -> Iterator[Problem]:
    """The generation prompt does not end in a stop token, unless that is what the template puts before any answer.

    The model is then asked to go on after the end of a turn, and answers with nothing or in the wrong role.
    """
    chat = turns.chat
    prompt = turns.generation_prompt if chat.converses else ""
    if not prompt:
        return
    # llama.cpp takes an EOS off the end when the tokenizer is going to add one, which is a fault of its own.
    if chat.subject.needs(keys.ADD_EOS):
        prompt = prompt.removesuffix(chat.token("eos"))
    for stop in turns.stops:
        if stop.strip() and prompt.rstrip().endswith(stop) and not turns.before_answer.rstrip().endswith(stop):
            message = "the generation prompt ends in this stop token; end it with what opens an answer"
            yield Problem(stop, message=message)
