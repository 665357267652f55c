"""Which checks a model is given, by mode, and which tiny models are fed at all."""

from collections.abc import Container, Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import cache

from gguf_conformance.generators.plan import plan
from gguf_conformance.generators.recipes import recipes_of

from ...architectures import Architecture, ModelView, keys
from ...architectures.inventory import absent_parts, has_trunk
from ...architectures.variants import MTP, PLAIN
from ..specimens import has_mtp
from . import batches, drafts, memory
from .check import Check
from .untied import feedable

Modes = dict[str, Sequence[Check]]


class Depth(Enum):
    """Every check on every variant would take several times as long, mostly to run the same cache code again."""

    FULL = auto()
    # For a variant with hparams of its own, which may change the graph and the cache.
    HPARAMS = auto()
    # For one with other tensors only, which change the graph.
    TENSORS = auto()


_OF_THE_GRAPH = {"some-outputs", "together", "defaults", "rank-together"}
_OF_THE_CACHE = {"sequence-state-unified", "there-and-back", "shift-back", "small-window"}
_CHECKS_AT = {Depth.TENSORS: _OF_THE_GRAPH, Depth.HPARAMS: _OF_THE_GRAPH | _OF_THE_CACHE}
# The text that makes a cache wrap around is over twice the window, and has to be fed within one timeout.
_LONGEST_WINDOW = 128
_LONGEST_DRAFT = 8


def modes_for(view: ModelView, depth: Depth) -> Modes:
    architecture, absent = view.architecture, absent_parts(view)
    modes: Modes = {}
    can_draft = _can_draft(view) and "mtp" not in absent
    if architecture.run.process == "cache-features":
        length = min(architecture.run.block_length(view) or _LONGEST_DRAFT, _LONGEST_DRAFT)
        modes["draft"] = tuple(drafts.continuing(length, draft=False))
    elif has_trunk(view):
        modes |= _main_modes(view)
    if can_draft and architecture.drafts_for:
        modes["draft"] = tuple(drafts.continuing(1, draft=True))
    elif can_draft:
        modes["draft"] = (*drafts.DRAFT, *(drafts.HIDDEN_STATES if modes else ()))
    if depth is not Depth.FULL:
        modes = _briefly(modes, _CHECKS_AT[depth])
    if "shift" in modes and _rope_scales_keys(view):
        modes["shift"] = [replace(check, name=f"yarn-{check.name}") for check in modes["shift"]]
    return {mode: checks for mode, checks in modes.items() if checks}


def _briefly(modes: Modes, names: Container[str]) -> Modes:
    """The named checks, in one mode but for those that a model may decline or that run another graph."""
    chosen = {mode: [check for check in checks if check.name in names] for mode, checks in modes.items()}
    apart: Modes = {mode: chosen.pop(mode, []) for mode in ("shift", "draft")}
    return {"brief": [check for checks in chosen.values() for check in checks], **apart}


def _main_modes(view: ModelView) -> Modes:
    run = view.architecture.run
    if run.fed == "alone":
        return {"batch": [batches.REPEATED], "settings": batches.WHOLE_SETTINGS}
    modes: Modes = {"batch": batches.WHOLE_BATCH, "settings": batches.WHOLE_SETTINGS}
    if run.fed_in_parts and view[keys.CAUSAL]:
        modes = {
            "batch": batches.BATCH,
            "sequences": batches.SEQUENCES,
            "settings": batches.SETTINGS,
            "state": memory.STATE,
            "copy": memory.COPY,
            "rollback": memory.ROLLBACK,
            "shift": memory.SHIFT,
        }
        if 0 < (window := _window(view)) <= _LONGEST_WINDOW:
            modes["window"] = _window_checks(window)
    if run.gives == "embeddings":
        modes["pooling"] = tuple(batches.poolings(ranks=_ranks(view)))
    return modes


@cache
def _window_checks(window: int) -> tuple[Check, ...]:
    """They hold hundreds of tokens, and most models have the same window."""
    return tuple(memory.window_checks(window))


def _can_draft(view: ModelView) -> bool:
    mtp = view.architecture.mtp
    return mtp is not None and has_mtp(view) and view.block_count - view.main_block_count <= mtp.drafts


def _ranks(view: ModelView) -> bool:
    """A decision model has tensors of these names for a head of another kind."""
    return (view.has("cls.weight") or view.has("cls.output.weight")) and not view.get(keys.DECISION_BLOCK_COUNT, 0)


def _window(view: ModelView) -> int:
    has_key = keys.SLIDING_WINDOW.name in view.architecture.keys and view.reads(keys.SLIDING_WINDOW)
    return view[keys.SLIDING_WINDOW] if has_key else 0


def _rope_scales_keys(view: ModelView) -> bool:
    """Whether RoPE has a magnitude. A shift then has one more way to go wrong, so its checks are named apart."""
    return view[keys.ROPE_SCALING_TYPE] == "yarn" or view[keys.ROPE_SCALING_ATTN_FACTOR] != 1


@cache
def tiny_modes(architecture: Architecture) -> dict[str, Modes]:
    """By variant. One that differs from an earlier one only in tokenizer, tensor types or spelling has none."""
    found: dict[str, Modes] = {}
    seen: dict[tuple[object, ...], set[frozenset[str]]] = {}
    for name, recipe in recipes_of(architecture.name).items():
        if recipe.variant.cannot_run or recipe.variant.tensor_type != PLAIN.tensor_type:
            continue
        planned = plan(architecture, feedable(recipe).variant)
        view = planned.view
        hparams = tuple(view[key] if view.reads(key) else None for key in architecture.keys.values() if key.prefixed)
        # A tied head is the same graph with another matrix.
        tensors = frozenset(slot.name for slot in planned.slots) - {"output.weight"}
        depth = Depth.FULL if name == PLAIN.name else Depth.TENSORS if hparams in seen else Depth.HPARAMS
        if tensors not in seen.setdefault(hparams, set()):
            seen[hparams].add(tensors)
            found[name] = modes_for(view, depth)
            if name == MTP.name and "draft" in found[name]:
                found[name]["draft"] = modes_for(view, Depth.FULL)["draft"]
    return found
