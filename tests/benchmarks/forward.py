"""How long the reference forward pass takes on each architecture's `plain` model."""

import statistics
import timeit
from contextlib import suppress
from functools import partial

from gguf_conformance.architectures.registry import architectures, view_of
from gguf_conformance.generators.recipes import recipes_of
from gguf_conformance.reference.forward import NoReference
from tests.support.sensitivity import Case


def _whole_pass(case):
    """On one sequence, with no hparam or tensor read beforehand."""
    case.compute(view_of(case.model))


def forward_times(folder, repeats):
    times = {}
    for name in architectures():
        with suppress(NoReference):
            case = Case(recipes_of(name)["plain"], folder)
            times[name] = 1000 * statistics.median(timeit.repeat(partial(_whole_pass, case), number=1, repeat=repeats))
    slowest, deciles = max(times, key=times.get), statistics.quantiles(times.values(), n=10)
    return len(times), f"{deciles[4]:.1f} ms", f"{deciles[8]:.1f} ms", f"{times[slowest]:.0f} ms, `{slowest}`"
