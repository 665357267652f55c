"""Cut a text into the chunks that a model is run on. For a decoder, they are llama-perplexity's."""

from collections.abc import Sequence
from typing import NamedTuple

from ..architectures import ModelView, keys
from ..architectures.inventory import has_trunk
from ..architectures.keys.tokenizer_defaults import VOCABULARY_FREE
from ..architectures.registry import is_declared
from ..errors import ConformanceError
from ..reference.tokenizing.algorithm import NoReference
from ..reference.tokenizing.special import SpecialTokens
from ..reference.tokenizing.tokenizer import ReferenceTokenizer
from ..rules.pooling import embeds
from ..rules.rule import Blocked
from ..rules.subject import Subject
from ..targets.driver import Passage
from ..targets.target import Session
from ..targets.worker import Failure
from .text import Text

# llama-perplexity's default.
CHUNK_LENGTH = 512
FEWEST_TOKENS = 32


class Method(NamedTuple):
    """How a model is run on a text, in the words of `Run`."""

    process: str
    gives: str


def method_for(subject: Subject, name: str) -> Method:
    """Raises `Blocked` for a model that cannot be run on a text alone. The reason calls it `name`."""
    view = subject.view
    if not is_declared(view):
        raise Blocked(f"{name}'s architecture is not known")
    if subject.key_faults:
        raise Blocked(f"{name}'s {subject.key_faults[0].subject} is faulty")
    run, drafts_for = view.architecture.run, view.architecture.drafts_for
    if (drafts_for and drafts_for.needed(view)) or run.process.endswith("-features") or not has_trunk(view):
        raise Blocked(f"{name} is a draft, which runs only beside its main model")
    if run.takes != "tokens" or not view.reads(keys.TOKENS) or view[keys.TOKENIZER_MODEL] in VOCABULARY_FREE:
        raise Blocked(f"{name} does not take text")
    if run.gives == "embeddings":
        return Method(run.process, "embeddings")
    if run.fed != "in-parts":
        raise Blocked(f"{name} is a diffusion model, which does not predict the next token")
    if run.partial_head(view):
        raise Blocked(f"{name}'s head covers only a part of its vocabulary")
    return Method(run.process, "embeddings" if run.process == "decode" and embeds(subject) else "logits")


def passages_of(text: Text, view: ModelView, method: Method, session: Session) -> list[Passage]:
    """`session` holds the source, as `view` does. What is left after the last whole chunk is not used."""
    tokens, added = _tokenized(text, view, session)
    if len(tokens) < FEWEST_TOKENS:
        raise ConformanceError(
            f"{text.path} is too short to measure on: it takes {FEWEST_TOKENS} tokens or more, and has {len(tokens)}"
        )
    longest = min(CHUNK_LENGTH, view[keys.CONTEXT_LENGTH])
    if longest < FEWEST_TOKENS:
        raise Blocked(f"the source's context holds fewer than {FEWEST_TOKENS} tokens")
    start = added[:1] if added[:1] == [view[keys.SPECIAL_IDS["bos"]]] else []
    if method.gives == "embeddings":
        # Each chunk is a text of its own, between such tokens as CLS and SEP, and all of it is scored.
        chunks = _cut(tokens, longest - len(added))
        return [Passage((*start, *chunk, *added[len(start) :]), 0, *method) for chunk in chunks]
    # BOS takes the place of each chunk's first token. The first half is only context for the second.
    chunks = _cut(start + tokens, longest)
    return [Passage((*start, *chunk[len(start) :]), len(chunk) // 2, *method) for chunk in chunks]


def _tokenized(text: Text, view: ModelView, session: Session) -> tuple[list[int], list[int]]:
    """The text's tokens, and those that are added to any text."""
    answers = session.call("ask_vocabulary", "token_ids", [(text.content, False, False), ("", True, False)])
    if not isinstance(answers, Failure):
        return answers[0], answers[1]
    if answers.kind != "unsupported":
        raise Blocked(f"the target {answers.verb} on the source: {answers.message}")
    # A command gives logits, and has no tokenizer.
    special = SpecialTokens(view, "")
    before, after = special.ends
    try:
        return ReferenceTokenizer(view, special).encode(text.content), before + after
    except NoReference as reason:
        raise Blocked(f"the target has no tokenizer, and {reason}") from None


def _cut(tokens: Sequence[int], longest: int) -> list[Sequence[int]]:
    length = min(longest, len(tokens))
    return [tokens[first : first + length] for first in range(0, len(tokens) - length + 1, length)]
