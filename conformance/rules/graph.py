"""Rules for what the loader accepts and the graph cannot take."""

from collections.abc import Iterator

from gguf_conformance.reports import Severity

from ..architectures.inventory import has_trunk
from ..architectures.view import Breach
from .hparams import impossible_keys
from .rule import Problem, rule
from .subject import Subject


def _of_keys(subject: Subject, *, of_drafting: bool) -> list[Breach]:
    """A key that another rule names is not named again."""
    found = [each for each in subject.breaches if not each.limit]
    named = impossible_keys(subject) if found else set()
    return [
        each for each in found if each.subject not in named and (each.mtp and has_trunk(subject.view)) == of_drafting
    ]


@rule("keys.breaks-graph", Severity.ERROR)
def hparams_suit_the_graph(subject: Subject) -> Iterator[Problem]:
    """No hparam has a value that the loader accepts and the graph cannot take.

    Such are a RoPE length that is odd, 0 or past the head; key and value lengths that do not fill the projections; an
    unknown gating function; and a window pattern without a sliding block. llama.cpp aborts or gives NaN.
    """
    for each in _of_keys(subject, of_drafting=False):
        yield Problem(each.subject, each.expected, each.actual, "llama.cpp loads the file, but cannot run it")


@rule("keys.breaks-drafting", Severity.WARNING)
def hparams_suit_the_mtp_graph(subject: Subject) -> Iterator[Problem]:
    """The entries of per-layer keys for MTP blocks are ones that the graph can take.

    The main blocks run, and drafting aborts.
    """
    for each in _of_keys(subject, of_drafting=True):
        yield Problem(each.subject, each.expected, each.actual, "the model runs, but cannot draft")


@rule("graph.unsupported", Severity.WARNING)
def llama_cpp_has_a_graph_for_it(subject: Subject) -> Iterator[Problem]:
    """llama.cpp has a graph for this form of the model.

    The file may be right by the model's own definition, and another runtime may run it. llama.cpp loads it and aborts.
    """
    for each in subject.breaches:
        if each.limit:
            yield Problem(each.subject, None, each.actual, f"llama.cpp cannot run this model: {each.limit}")
