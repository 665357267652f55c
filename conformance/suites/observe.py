"""Put one file through a target and record what happens, without judging it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..architectures import ModelView, keys
from ..architectures.inventory import absent_parts, has_trunk
from ..targets.driver import Evaluation
from ..targets.target import Session
from ..targets.worker import Failure
from .probes import Probes, probe_texts
from .specimens import has_mtp

TOKEN_IDS = "token ids"
MTP_LOGITS = "MTP logits"
UNLOAD = "unload"


@dataclass(frozen=True)
class Steps:
    """What to do with a loaded model, by the name of the output."""

    calls: dict[str, tuple[str, Any]] = field(default_factory=dict)
    # The outputs that cannot be had from this model, each with the reason.
    skipped: dict[str, str] = field(default_factory=dict)

    def add(self, name: str, method: str, argument: Any, unless: str | None) -> None:
        if unless:
            self.skipped[name] = unless
        else:
            self.calls[name] = (method, argument)


def steps_for(
    view: ModelView, probes: Probes, with_mtp: bool, main_model: Path | None, cannot_run: str | None
) -> Steps:
    architecture, absent, run = view.architecture, absent_parts(view), view.architecture.run
    steps = Steps()
    if view.reads(keys.TOKENS):
        steps.add(TOKEN_IDS, "tokenize", probe_texts(), None)
    if architecture.drafts_for and main_model is None and architecture.drafts_for.needed(view):
        cannot_run = f"it needs the {architecture.drafts_for.architecture} model that it drafts for"

    evaluation = Evaluation(
        probes,
        run.process,
        run.takes,
        run.gives,
        has_trunk=has_trunk(view),
        main_model=str(main_model) if main_model else None,
        feature_width=run.feature_width(view),
        block_length=run.block_length(view),
        state_width=run.state_width(view),
        partial_head=bool(run.partial_head(view)),
        vocabulary=view.vocab,
    )
    steps.add(
        run.gives, "evaluate", evaluation, cannot_run or (None if has_trunk(view) else "the file has no main blocks")
    )
    if with_mtp and architecture.mtp and has_mtp(view):
        if not architecture.mtp.drafts:
            cannot_run = "llama.cpp has no MTP graph for this architecture"
        elif view.block_count - view.main_block_count > architecture.mtp.drafts:
            cannot_run = f"llama.cpp drafts with at most {architecture.mtp.drafts} MTP block for this architecture"
        elif "mtp" in absent:
            cannot_run = "the file has no MTP tensors"
        steps.add(MTP_LOGITS, "evaluate", evaluation._replace(draft=True), cannot_run)
    return steps


@dataclass(frozen=True)
class Observation:
    loaded: Mapping[str, Any] | Failure
    # Each step's value, or its `Failure`.
    outputs: Mapping[str, Any] = field(default_factory=dict)
    unloading: Failure | None = None

    @property
    def hparams(self) -> Mapping[str, Any]:
        return {} if isinstance(self.loaded, Failure) else self.loaded

    @property
    def failures(self) -> dict[str, Failure]:
        return {name: output for name, output in self.outputs.items() if isinstance(output, Failure)}


def observe(session: Session, calls: Mapping[str, tuple[str, Any]]) -> Observation:
    loaded = session.load()
    if isinstance(loaded, Failure):
        return Observation(loaded)
    outputs = {name: session.call(*call) for name, call in calls.items()}
    return Observation(loaded, outputs, session.close())
