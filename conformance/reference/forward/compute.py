"""Run an architecture's forward pass on a file."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...architectures import Key, ModelView
from ...architectures.inventory import has_trunk
from ...architectures.registry import view_of
from ...container import Model
from .arrays import Array, Tokens
from .definition import NO_PASS, Definition, Departure, NoReference, definition_of
from .hadamard import hadamard_of
from .inputs import stand_ins
from .storage import Storage
from .weights import ModelWeights, Pass


@dataclass(frozen=True)
class Computed:
    # For each sequence, a row for each position. A token that the head does not cover has a logit of minus infinity.
    outputs: list[Array]
    # For the first sequence, if the reference `records`: each block's number and output, in running order.
    blocks: list[tuple[int, Array]]
    parts: dict[tuple[int, str], list[Array]]
    # The tensors and keys that were read, and the departures that were on the way.
    used: frozenset[str]
    consulted: list[Key[Any]]
    offered: frozenset[Departure]


class Reference:
    """A model, ready to be computed."""

    def __init__(
        self,
        model: Model,
        view: ModelView,
        departures: frozenset[Departure] = frozenset(),
        storage: Storage | None = None,
    ) -> None:
        self.view, self.departures, self._storage = view, departures, storage or Storage(model)
        self.records = self._storage.is_small

    def recording(self) -> "Reference":
        """The same, keeping what each block gives even if the model is large."""
        other = copy(self)
        other.records = True
        return other

    def main(self, sequences: Sequence[Sequence[int]], main_model: Model | None = None) -> Computed:
        """The logits, or for an embedding model the embeddings. A draft model may borrow from its `main_model`."""
        return _collect([self._through_main_blocks(np.array(tokens), main_model) for tokens in sequences])

    def draft(self, sequences: Sequence[Sequence[int]], main_model: Model | None = None) -> Computed:
        """The MTP logits of each token but the first. Beside a `main_model` whose cache it reads, of the last alone."""
        return _collect([self._through_mtp_block(np.array(tokens), main_model) for tokens in sequences])

    def _through_main_blocks(self, tokens: Tokens, main_model: Model | None = None) -> tuple[Pass, Array]:
        if (main := self._definition.main) is None:
            raise NoReference("the reference has no pass through this architecture's main blocks")
        run = self._start(np.arange(len(tokens)))
        if main_model:
            run.lender = ModelWeights(Reference(main_model, view_of(main_model))._start(run.positions))
        return run, main(ModelWeights(run), tokens)

    def _through_mtp_block(self, tokens: Tokens, main_model: Model | None) -> tuple[Pass, Array]:
        if (head := self._definition.draft) is None:
            raise NoReference("the reference has no MTP head for this architecture")
        first = len(tokens) - 1 if main_model else 1
        run = self._start(np.arange(first, len(tokens)))
        if main_model or has_trunk(self.view):
            owner = Reference(main_model, view_of(main_model), self.departures) if main_model else self
            trunk, _ = owner._through_main_blocks(tokens[:-1])
            assert trunk.state is not None
            run.trunk, run.offered, states = ModelWeights(trunk), trunk.offered, trunk.state
            run.used = set() if main_model else trunk.used
        else:
            states = stand_ins(tokens[:-1], self.view.embd_out)
        return run, head(ModelWeights(run), tokens[first:], states[first - 1 :])

    def _start(self, positions: Tokens) -> Pass:
        return Pass(self.view, self._storage, hadamard_of(self.view), positions, self.departures, self.records)

    @property
    def _definition(self) -> Definition:
        if (definition := definition_of(self.view.architecture)) is None:
            raise NoReference(NO_PASS)
        return definition


def _collect(passes: Sequence[tuple[Pass, Array]]) -> Computed:
    first = passes[0][0]
    used = frozenset(name for run, _ in passes for name in run.used)
    return Computed(
        [outputs for _, outputs in passes],
        first.outputs,
        first.parts,
        used,
        first.view.consulted,
        frozenset(first.offered),
    )
