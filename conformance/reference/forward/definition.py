"""How an architecture's forward pass is declared and found."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any

from ...architectures.description import Architecture
from ...architectures.registry import built_in
from ...errors import ConformanceError
from .arrays import Array, Tokens

if TYPE_CHECKING:
    from .weights import ModelWeights

# From token ids to the logits, or the embeddings, of each position.
Main = Callable[["ModelWeights", Tokens], Array]
# From token ids, and the hidden state of the position before each, to the logits of the token after each.
Draft = Callable[["ModelWeights", Tokens, Array], Array]

TRANSFORMERS = "transformers"
LLAMA_CPP = "llama.cpp"
NO_PASS = "the reference has no forward pass for this architecture"

# The globals under which a module holds its own passes.
_MAIN, _DRAFT = "__forward__", "__draft__"


class NoReference(ConformanceError):
    """The reference cannot compute this model, for the reason given."""


@dataclass(frozen=True)
class Departure:
    """A known way to get a model wrong.

    The reference takes it only to explain a failure, so that a known defect hides no other in the same model.
    """

    name: str
    # What an implementation does, in a sentence that starts with "the target".
    says: str
    # It changes next to nothing with the hparams of the published models, and shows only with those of a tiny one.
    slight: bool = False


@dataclass(frozen=True)
class Definition:
    main: Main | None = None
    draft: Draft | None = None
    # What it was written from: transformers, the `owner/name` of a repository, or llama.cpp.
    after: str = LLAMA_CPP
    # ggml takes GELU from a table of F16 values, which is noise that a deep model amplifies.
    has_gelu: bool = False


def forward(*architectures: str, after: str = LLAMA_CPP, has_gelu: bool = False) -> Callable[[Main], Main]:
    """Declare the pass through the main blocks."""
    declared = sys._getframe(1).f_globals.setdefault(_MAIN, {})

    def declare(main: Main) -> Main:
        declared.update(dict.fromkeys(architectures, Definition(main, None, after, has_gelu)))
        return main

    return declare


def draft(*architectures: str, after: str = LLAMA_CPP, has_gelu: bool = False) -> Callable[[Draft], Draft]:
    """Declare the pass through the MTP block. The keywords are for an architecture that has no main blocks."""
    declared = sys._getframe(1).f_globals.setdefault(_DRAFT, {})

    def declare(head: Draft) -> Draft:
        declared.update(dict.fromkeys(architectures, Definition(None, head, after, has_gelu)))
        return head

    return declare


@cache
def definition_of(architecture: Architecture) -> Definition | None:
    """From beside a plugin's declaration, or else from the module in `families/` named as the declaration's is."""
    name = architecture.name
    for declared in (getattr(architecture.declaration, "__globals__", {}), _built_in_family(name)):
        main: Definition | None = declared.get(_MAIN, {}).get(name)
        head: Definition | None = declared.get(_DRAFT, {}).get(name)
        if main or head:
            return replace(main, draft=head.draft) if main and head else main or head
    return None


def _built_in_family(architecture: str) -> dict[str, Any]:
    if architecture not in built_in():
        return {}
    module = f"{__package__}.families.{built_in()[architecture].family}"
    return vars(importlib.import_module(module)) if importlib.util.find_spec(module) else {}
