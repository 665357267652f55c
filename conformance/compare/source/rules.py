"""Rules that hold a model's architecture, hparams and tensors against its source."""

from collections.abc import Iterator

from gguf_conformance.reports import Severity

from ...architectures import keys as k
from ...container import Model
from ...reference.convert.modules import DENSE_STEMS
from ...rules.companions import role_of
from ...rules.rule import Problem, rule
from .derivation import Derivation
from .hparams import differing_hparams


@rule("source.not-a-model", Severity.INFO)
def companions_are_not_compared(model: Model) -> Iterator[Problem]:
    """A projector, an adapter or an importance matrix is not held against the source."""
    yield Problem(role_of(model), message="this file goes beside a model, and is not compared with the source")


@rule("source.architecture", Severity.ERROR)
def architecture_is_the_sources(derived: Derivation) -> Iterator[Problem]:
    """The model has the architecture that its source has, or converts to."""
    expected, actual = derived.source.view.architecture.name, derived.subject.view.architecture.name
    if expected != actual:
        yield Problem("general.architecture", expected, actual, "not the source's architecture: this is another model")


@rule("source.hparam", Severity.ERROR, says="not what the source has, so the model computes something else")
def hparams_are_the_sources(derived: Derivation) -> Iterator[Problem]:
    """Each hparam has the value that the source gives it.

    Both sides are read with their defaults, so a dropped RoPE base or gating function shows as the value that llama.cpp
    assumes. The model loads, and computes something else.
    """
    tail = derived.source.tail
    # The widths of Dense modules stand or fall with their tensors.
    widths = [key for key in (*tail.hparams, *[k.EMBEDDING_LENGTH_OUT] * bool(tail.losses)) if key != k.POOLING_TYPE]
    return differing_hparams(derived.source.view, derived.subject.view, widths)


@rule("source.context-length", Severity.WARNING, says="not the source's, so the default context has another size")
def context_length_is_the_sources(derived: Derivation) -> Iterator[Problem]:
    """The context length is the source's.

    It sets the default size of the context and no more, and publishers change it on purpose.
    """
    expected, actual = derived.source.view[k.CONTEXT_LENGTH], derived.subject.needs(k.CONTEXT_LENGTH)
    if expected != actual:
        yield Problem(derived.source.view.full_name(k.CONTEXT_LENGTH), expected, actual)


@rule("source.module", Severity.ERROR)
def modules_are_the_sources(derived: Derivation) -> Iterator[Problem]:
    """The model has the sentence-transformers modules, such as Dense, that follow the source's pooling.

    Without one, its embeddings are not the source's, and cannot be compared with any that the source made.
    """
    tail = derived.source.tail
    for stem in _dropped_stems(derived):
        message = "the source's Dense module is lost, so the embeddings are not the source's; convert again with it"
        yield Problem(tail.dense[stem].path, f"{stem}.weight", None, message)
    for loss in tail.losses:
        message = (
            f"the source's {loss.module.kind} module is lost, so the embeddings are not the source's; {loss.reason}, "
            "so apply it to them yourself, and waive this rule"
        )
        yield Problem(loss.module.path, f"a {loss.module.kind} module", None, message)


def _dropped_stems(derived: Derivation) -> list[str]:
    return [stem for stem in derived.source.tail.dense if f"{stem}.weight" not in derived.subject.model.tensors]


@rule("source.tensor-set", Severity.ERROR)
def tensors_are_the_sources(derived: Derivation) -> Iterator[Problem]:
    """The model has the source's tensors, in their shapes, and no others.

    Any layout that llama.cpp loads will do. Without its own output head, a model silently uses the embedding.
    """
    stored = derived.subject.model.tensors
    of_lost_modules = tuple(DENSE_STEMS if derived.source.tail.losses else _dropped_stems(derived))
    for name, weights in derived.expected.items():
        if name.startswith(of_lost_modules):
            continue
        if name not in stored:
            yield Problem(name, weights.shape[::-1], None, "in the source, and lost in conversion")
        elif not derived.fits(name):
            yield Problem(name, weights.shape[::-1], stored[name].shape, "not of the shape that the source gives it")
    for name in stored:
        if name not in derived.expected and not name.startswith(of_lost_modules):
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
