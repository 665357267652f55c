"""What a check is, and the words in which its batches are written."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

from ...targets.script import Clear, Feed, Setup, Step, Token
from ..probes import PROBE_LENGTH

# The two texts. B is cut short, so that the sequences of a batch are of unequal length.
A, B = 0, 1
LENGTHS = {A: PROBE_LENGTH, B: 19}

Tokens = tuple[Token, ...]


def part(text: int, start: int = 0, stop: int | None = None, *, into: int | None = None, offset: int = 0) -> Tokens:
    """Part of a text, in the sequence of the text's number unless `into` names another, `offset` positions on."""
    places = range(start, LENGTHS[text] if stop is None else stop)
    return tuple(Token(text, place, text if into is None else into, place + offset) for place in places)


def only(places: Container[int], tokens: Tokens) -> Tokens:
    """The tokens, asking for outputs at those places alone."""
    return tuple(token._replace(wants_output=token.place in places) for token in tokens)


def feed(*parts: Tokens) -> Feed:
    return Feed(tuple(chain(*parts)))


def interleaved(*parts: Tokens) -> Tokens:
    return tuple(token for turn in zip_longest(*parts) for token in turn if token)


def in_batches(size: int, tokens: Tokens) -> list[Feed]:
    return [Feed(tokens[start : start + size]) for start in range(0, len(tokens), size)]


# Each text alone and whole.
ALONE = (feed(part(A)), Clear(), feed(part(B, into=0)))
_EXACT = Setup()


@dataclass(frozen=True)
class Check:
    # The subject of a finding, and the words for it there.
    name: str
    says: str
    steps: Sequence[Step]
    setup: Setup = _EXACT
    # What gives the expected outputs. Left out, `expected_setup` is the exact context for the same graph.
    expected_steps: Sequence[Step] = ALONE
    expected_setup: Setup | None = None
    # Whether its outputs are right only for a model that goes by the distances between positions.
    needs_relative_positions: bool = False

    @property
    def reference(self) -> tuple[Setup, tuple[Step, ...]]:
        setup = self.setup
        exact = Setup(rope_scale=setup.rope_scale, hidden_states=setup.hidden_states, draft=setup.draft)
        return self.expected_setup or exact, tuple(self.expected_steps)

    @property
    def rounds(self) -> bool:
        """Whether the target may round to F16 along the way."""
        return self.setup.flash_attention is not False or self.setup.f16_cache is not False
