"""Rules that hold a model's architecture, hparams and tensors against its source checkpoint."""

from collections.abc import Iterator

from gguf_conformance.reports import Severity

from ...architectures import keys as k
from ...rules.rule import Problem, rule
from .derivation import Derivation
from .hparams import differing_hparams


@rule("source.architecture", Severity.ERROR)
def architecture_is_the_sources(derived: Derivation) -> Iterator[Problem]:
    """The model has the architecture that its source converts to."""
    expected, actual = derived.conversion.view.architecture.name, derived.subject.view.architecture.name
    if expected != actual:
        yield Problem("general.architecture", expected, actual, "not the source's architecture: this is another model")


@rule("source.hparam", Severity.ERROR)
def hparams_are_the_sources(derived: Derivation) -> Iterator[Problem]:
    """Each hparam has the value that the source's config gives it.

    Both sides are read with their defaults, so a dropped RoPE base or gating function shows as the value that llama.cpp
    assumes. The model loads, and computes something else.
    """
    return differing_hparams(derived.conversion.view, derived.subject.view)


@rule("source.context-length", Severity.WARNING)
def context_length_is_the_sources(derived: Derivation) -> Iterator[Problem]:
    """The context length is the source's.

    It sets the default size of the context and no more, and publishers change it on purpose.
    """
    expected, actual = derived.conversion.view[k.CONTEXT_LENGTH], derived.subject.needs(k.CONTEXT_LENGTH)
    if expected != actual:
        yield Problem(derived.conversion.view.full_name(k.CONTEXT_LENGTH), expected, actual)


@rule("source.tensor-set", Severity.ERROR)
def tensors_are_the_sources(derived: Derivation) -> Iterator[Problem]:
    """The model has the source's tensors, in their shapes, and no others.

    Any layout that llama.cpp loads will do. Without its own output head, a model silently uses the embedding.
    """
    stored = derived.subject.model.tensors
    for name, weights in derived.expected.items():
        if name not in stored:
            yield Problem(name, weights.shape[::-1], None, "in the source, and lost in conversion")
        elif not derived.fits(name):
            yield Problem(name, weights.shape[::-1], stored[name].shape, "not of the shape that the source gives it")
    for name in stored:
        if name not in derived.expected:
            yield Problem(name, None, stored[name].shape, "not in the source")


@rule("source.tensor-values", Severity.ERROR)
def values_are_the_sources(derived: Derivation) -> Iterator[Problem]:
    """Each tensor holds the source's weights, to within the error of its type.

    The measure is the RMS of the difference over the RMS of the source. Above 1, the weights are unrelated: another
    layer or model, or rows in the wrong order. Below, look for a fine-tune or a wrong norm shift.
    """
    for each in derived.measures:
        if each.is_different:
            message = "different from the source: the relative RMSE is more than the tensor's type explains"
            allowed, found = f"at most {each.limit:.2g}", float(f"{each.error:.3g}")
            yield Problem(each.name, allowed, found, message, each.type_name, error=each.error**2)


@rule("source.tensor-match", Severity.INFO)
def matching_tensors_are_listed(derived: Derivation) -> Iterator[Problem]:
    """Lists the tensors that are identical to the source, and those within their type's quantization error."""
    for each in derived.measures:
        if each.is_identical:
            yield Problem(each.name, message="identical to the source", detail=each.type_name)
        elif not each.is_different:
            message = "within the quantization error of their type"
            yield Problem(each.name, f"at most {each.limit:.2g}", float(f"{each.error:.3g}"), message, each.type_name)
