"""Checks of how tokens are dealt into batches and sequences, and of the settings that should change nothing."""

from collections.abc import Iterator
from dataclasses import replace

from ...targets.script import Clear, Setup
from .check import ALONE, A, B, Check, feed, in_batches, interleaved, only, part

SEPARATE, UNIFIED = Setup(sequences=2), Setup(sequences=2, unified=True)
DEFAULTS = Setup(flash_attention=None, f16_cache=None)


def in_both_caches(check: Check) -> Iterator[Check]:
    """With a cache for each sequence, and with one for all."""
    setup = check.setup._replace(sequences=max(check.setup.sequences, 2))
    yield replace(check, setup=setup)
    yield replace(
        check,
        name=f"{check.name}-unified",
        says=f"{check.says}, in a unified cache",
        setup=setup._replace(unified=True),
    )


TOKEN_BY_TOKEN = Check("token-by-token", "each token in a batch of its own", in_batches(1, part(A)))
MICRO_BATCHES = Check("micro-batches", "micro-batches of 5 tokens", [feed(part(A))], Setup(micro_batch=5))
SOME_OUTPUTS = Check(
    "some-outputs",
    "outputs for only some positions",
    # The second batch asks for none, and the last for its last token alone, as a prompt does.
    [feed(only((2, 3, 9, 31), part(A, start, stop))) for start, stop in ((0, 12), (12, 19), (19, 32))],
)
# A prompt and then single tokens, as in generating.
GENERATING = (feed(part(A, 0, 26)), *in_batches(1, part(A, 26)))
BATCH = (
    TOKEN_BY_TOKEN,
    MICRO_BATCHES,
    SOME_OUTPUTS,
    Check("after-clear", "after another text was cleared", [feed(part(B, into=0)), Clear(), *GENERATING]),
)

TOGETHER = Check("together", "two sequences of unequal length in one batch", [feed(part(A), part(B))])
INTERLEAVED = Check(
    "interleaved",
    "two sequences whose tokens alternate, with the later sequence first",
    # The first batch is a prompt for each. Then come batches of one token for each, as a server makes.
    [
        feed(interleaved(part(B, 0, 16), part(A, 0, 11))),
        *in_batches(2, interleaved(part(A, 11, 14), part(B, 16))),
        feed(part(A, 14)),
    ],
)
_IN_TURNS = Check(
    "in-turns",
    "two sequences in alternate batches, in a unified cache",
    [feed(part(B, 0, 7)), feed(part(A, 0, 7)), feed(part(B, 7)), feed(part(A, 7))],
    UNIFIED,
)
SEQUENCES = (*in_both_caches(TOGETHER), *in_both_caches(INTERLEAVED), _IN_TURNS)

BY_DEFAULT = Check("defaults", "the target's default cache type and flash attention", GENERATING, DEFAULTS)
SETTINGS = (
    BY_DEFAULT,
    Check("flash-attention", "flash attention with an F32 cache", GENERATING, Setup(flash_attention=True)),
    Check("f16-cache", "an F16 cache without flash attention", GENERATING, Setup(f16_cache=True)),
    *in_both_caches(
        Check(
            "defaults-two-sequences",
            "two sequences under the default settings",
            [feed(part(A, 0, 29)), feed(part(B, 0, 16)), *in_batches(2, interleaved(part(A, 29), part(B, 16)))],
            DEFAULTS,
        )
    ),
)

# Where every token sees every other, a text cannot be fed in parts.
REPEATED = Check("repeated", "after another text", [feed(part(B, into=0)), Clear(), feed(part(A))])
WHOLE_BATCH = (
    REPEATED,
    Check("together", TOGETHER.says, TOGETHER.steps, UNIFIED),
    Check("interleaved", INTERLEAVED.says, [feed(interleaved(part(B), part(A)))], UNIFIED),
)
WHOLE_SETTINGS = (replace(BY_DEFAULT, steps=ALONE),)


def poolings(*, ranks: bool) -> Iterator[Check]:
    """Each is held against the tokens' own embeddings, pooled in numpy. A rank is held against that of a text alone."""
    for pooling in ("mean", "cls", "last"):
        setup = Setup(pooling=pooling)
        yield Check(pooling, f"{pooling} pooling", ALONE, setup)
        yield Check(
            f"{pooling}-together",
            f"{pooling} pooling of two sequences in one batch",
            TOGETHER.steps,
            UNIFIED._replace(pooling=pooling),
        )
    if ranks:
        yield Check(
            "rank-together",
            "the ranks of two sequences in one batch",
            TOGETHER.steps,
            UNIFIED._replace(pooling="rank"),
            expected_setup=Setup(pooling="rank"),
        )
