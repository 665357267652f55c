"""Checks of what can be done to a cache between batches: save, restore, copy, remove, roll back and shift."""

from collections.abc import Iterator
from dataclasses import replace

from ...targets.script import Copy, Feed, Keep, Remove, Restart, Restore, Save, Setup, Shift
from .batches import DEFAULTS, SEPARATE, UNIFIED, in_both_caches
from .check import A, B, Check, feed, in_batches, only, part

# Past the tiny models' windows, and no multiple of a block or a compression ratio.
_CUT = 13
_BOTH_STARTED = (feed(part(A, 0, _CUT)), feed(part(B, 0, 7)))
_BOTH_FINISHED = (feed(part(A, _CUT)), feed(part(B, 7)))


def _detour(start: int, length: int, sequence: int = A) -> Feed:
    """Tokens of the wrong text, which must leave no trace."""
    return feed(only((), part(B, 0, length, into=sequence, offset=start)))


STATE = (
    *in_both_caches(
        Check(
            "whole-state",
            "the whole state, restored in a new context",
            [*_BOTH_STARTED, Save(), Restart(), Restore(), *_BOTH_FINISHED],
        )
    ),
    *in_both_caches(
        Check(
            "sequence-state",
            "one sequence's state, restored under another id beside a running sequence",
            [
                *(feed(part(A, 0, _CUT)), Save(A), Restart(), feed(part(B, 0, 7, into=0)), Restore(1)),
                *(feed(part(A, _CUT, into=1)), feed(part(B, 7, into=0))),
            ],
        )
    ),
    Check(
        "fragmented-state",
        "one sequence's state, saved from scattered cells and restored into others",
        [
            *in_batches(2, part(A, 0, 2) + part(B, 0, 2)),
            *(feed(part(A, 2, 5)), _detour(0, 3, 2), feed(part(B, 2, 5)), feed(part(A, 5, _CUT)), _detour(3, 2, 2)),
            *(feed(part(B, 5, 7)), Save(A), Remove(2), Remove(A), Restore(A), *_BOTH_FINISHED),
        ],
        Setup(sequences=3, unified=True),
    ),
    Check(
        "state-by-default",
        "a sequence's state, restored over a later one under the default settings",
        [feed(part(A, 0, _CUT)), Save(A), _detour(_CUT, 6), Restore(A), feed(part(A, _CUT))],
        DEFAULTS,
    ),
    Check(
        "checkpoint",
        "going back to a partial state, as a server does with a window or a recurrent state",
        [
            *(feed(part(A, 0, _CUT)), Save(A, partial=True), _detour(_CUT, 6), Restore(A, partial=True)),
            *(Remove(A, _CUT), feed(part(A, _CUT))),
        ],
    ),
)

COPY = (
    *in_both_caches(
        Check(
            "copy",
            "a sequence and its copy, which then go different ways",
            [
                *(feed(part(A, 0, _CUT)), Copy(A, 1), _detour(_CUT, 4), feed(part(A, _CUT, 20, into=1))),
                *(Remove(A), feed(part(A, 20, into=1))),
            ],
        )
    ),
    *in_both_caches(
        Check(
            "remove",
            "a sequence that is removed and started again beside another",
            [_detour(0, 9), feed(part(B, 0, 7)), Remove(A), feed(part(A, 0, _CUT)), *_BOTH_FINISHED],
        )
    ),
    Check(
        "keep",
        "a sequence that is kept while another is dropped and started again",
        [_detour(0, 9), feed(part(B, 0, 7)), Keep(B), feed(part(A, 0, _CUT)), *_BOTH_FINISHED],
        UNIFIED,
    ),
)

# A recurrent state keeps snapshots only of a batch like a verified draft: one sure token, and then the drafted ones.
_OVERSHOT = (feed(part(A, 0, _CUT - 2)), feed(part(A, _CUT - 2, _CUT), _detour(_CUT, 2).tokens))
ROLLBACK = (
    Check(
        "rollback",
        "after the last two tokens were taken back",
        [*_OVERSHOT, Remove(A, _CUT), feed(part(A, _CUT))],
        Setup(snapshots=3),
    ),
    *in_both_caches(
        Check(
            "rollback-one-of-two",
            "after one of two sequences took two tokens back",
            [*_OVERSHOT, feed(part(B, 0, 7)), Remove(A, _CUT), *reversed(_BOTH_FINISHED)],
            Setup(snapshots=3),
        )
    ),
    Check(
        "rollback-then-save",
        "a state that was saved just after two tokens were taken back",
        [*_OVERSHOT, Remove(A, _CUT), Save(A), Restart(), Restore(A), feed(part(A, _CUT))],
        Setup(snapshots=3),
    ),
)

_BY = 9
_AHEAD, _REST = feed(part(A, 0, _CUT, offset=_BY)), feed(part(A, _CUT))
_BACK = (_AHEAD, Shift(A, -_BY), _REST)
# A model that fails this knows where a text starts, and no shift can make up for having been fed at other positions.
RELATIVE = Check("offset", "a text that starts at a later position", [feed(part(A, offset=_BY))])
_MOVED = (
    Check("shift-back", "after positions were shifted back", _BACK),
    Check(
        "shift-twice",
        "after positions were shifted forward, and then twice more",
        [
            *(feed(part(A, 0, _CUT)), Shift(A, 4), feed(part(A, _CUT, 20, offset=4))),
            *(Shift(A, 2), Shift(A, 3), feed(part(A, 20, offset=9))),
        ],
    ),
    *in_both_caches(
        Check(
            "shift-one-of-two",
            "after one of two sequences was shifted",
            [feed(part(A, 0, _CUT)), feed(part(B, 0, 7, offset=_BY)), Shift(B, -_BY), *_BOTH_FINISHED],
        )
    ),
    Check("shift-by-default", "after a shift under the default settings", _BACK, DEFAULTS),
    Check("shift-scaled", "after a shift under linear RoPE scaling", _BACK, Setup(rope_scale=0.5)),
    Check(
        "discard",
        "a gap closed by shifting the later tokens back, against shifting the earlier ones forward",
        [feed(part(A, 0, 20)), Remove(A, 4, 10), Shift(A, -6, 10), feed(part(A, 20, offset=-6))],
        expected_steps=[feed(part(A, 0, 20)), Remove(A, 4, 10), Shift(A, 6, 0, 4), feed(part(A, 20))],
    ),
    Check(
        "copy-after-shift",
        "a copy that was made just after a shift",
        [_AHEAD, Shift(A, -_BY), Copy(A, 1), feed(part(A, _CUT, into=1))],
        SEPARATE,
    ),
    Check(
        "save-after-shift",
        "a state that was saved just after a shift",
        [_AHEAD, Shift(A, -_BY), Save(A), Restart(), Restore(A), _REST],
    ),
)
SHIFT = (
    Check(
        "there-and-back",
        "after positions were shifted forward and back again",
        # The keys are turned when the next batch comes, so another sequence supplies one in between.
        [feed(part(A, 0, _CUT)), Shift(A, _BY), feed(part(B, 0, 1)), Shift(A, -_BY), _REST],
        UNIFIED,
    ),
    *(replace(check, needs_relative_positions=True) for check in _MOVED),
)

# llama.cpp rounds a cache up to a multiple of this many cells.
_PADDING = 256
_WINDOW_BATCH = 32


def window_checks(window: int) -> Iterator[Check]:
    """On a text that is long enough for a small sliding-window cache to reuse its cells."""
    cells = -(-(2 * window + _WINDOW_BATCH) // _PADDING) * _PADDING
    full = Setup(length=cells + _PADDING, micro_batch=_WINDOW_BATCH)
    small, end = full._replace(full_window=False), cells + 40
    prompt = in_batches(_WINDOW_BATCH, only(range(cells - 8, end), part(A, 0, end - 8)))
    rest = (feed(part(A, end - 8, end - 2)), *in_batches(1, part(A, end - 2, end)))
    expected = (*prompt, *rest)
    yield Check("small-window", "a small sliding-window cache that has wrapped around", expected, small, expected, full)
    yield Check(
        "small-window-state",
        "a state saved from a small sliding-window cache that has wrapped around",
        [*prompt, Save(A), Restart(), Restore(A), *rest],
        small,
        expected,
        full,
    )
    yield Check(
        "small-window-shared",
        "a sequence that waits in a small unified sliding-window cache while another wraps around",
        [feed(part(B, 0, 7)), *prompt, feed(part(B, 7)), *rest],
        small._replace(sequences=2, unified=True),
        (*expected, Restart(), feed(part(B, into=0))),
        full,
    )
