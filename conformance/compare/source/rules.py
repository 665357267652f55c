"""Rules that hold a model's architecture, hparams and tensors against its source."""

from collections.abc import Iterator
from dataclasses import replace

from gguf_conformance.reports import Severity

from ...architectures import keys as k
from ...container import Model
from ...reference.convert.modules import DENSE_STEMS
from ...rules.companions import role_of
from ...rules.rule import Problem, rule
from .derivation import Derivation
from .hparams import differing_hparams
from .mends import Comparison, together


@rule("source.not-a-model", Severity.INFO)
def companions_are_not_compared(model: Model) -> Iterator[Problem]:
    """A projector, an adapter or an importance matrix is not held against the source."""
    yield Problem(role_of(model), message="this file goes beside a model, and is not compared with the source")


@rule("source.architecture", Severity.ERROR)
def architecture_is_the_sources(compared: Comparison) -> Iterator[Problem]:
    """The model has the architecture that its source has, or converts to."""
    derived = compared.derived
    expected, actual = derived.source.view.architecture.name, derived.subject.view.architecture.name
    if expected != actual:
        yield Problem("general.architecture", expected, actual, "not the source's architecture: this is another model")


@rule("source.hparam", Severity.ERROR, says="not what the source has, so the model computes something else")
def hparams_are_the_sources(compared: Comparison) -> Iterator[Problem]:
    """Each hparam has the value that the source gives it.

    Both sides are read with their defaults, so a dropped RoPE base or gating function shows as the value that llama.cpp
    assumes. The model loads, and computes something else.
    """
    derived = compared.derived
    tail = derived.source.tail
    # The widths of Dense modules stand or fall with their tensors.
    widths = [key for key in (*tail.hparams, *[k.EMBEDDING_LENGTH_OUT] * bool(tail.losses)) if key != k.POOLING_TYPE]
    for problem in differing_hparams(derived.source.view, derived.subject.view, widths):
        yield replace(problem, mend=compared.mends.hparams)


@rule("source.context-length", Severity.WARNING, says="not the source's, so the default context has another size")
def context_length_is_the_sources(compared: Comparison) -> Iterator[Problem]:
    """The context length is the source's.

    It sets the default size of the context and no more, and publishers change it on purpose.
    """
    derived = compared.derived
    expected, actual = derived.source.view[k.CONTEXT_LENGTH], derived.subject.needs(k.CONTEXT_LENGTH)
    if expected != actual:
        name = derived.source.view.full_name(k.CONTEXT_LENGTH)
        yield Problem(name, expected, actual, mend=compared.mends.keys(k.CONTEXT_LENGTH))


@rule("source.module", Severity.ERROR)
def modules_are_the_sources(compared: Comparison) -> Iterator[Problem]:
    """The model has the sentence-transformers modules, such as Dense, that follow the source's pooling.

    Without one, its embeddings are not the source's, and cannot be compared with any that the source made.
    """
    derived = compared.derived
    tail = derived.source.tail
    for stem in _dropped_stems(derived):
        message = "the source's Dense module is lost, so the embeddings are not the source's; convert again with it"
        mend = compared.mends.tensors(*(name for name in derived.expected if name.startswith(stem)))
        yield Problem(
            tail.dense[stem].path, f"{stem}.weight", None, message, mend=mend and together(compared.mends.hparams, mend)
        )
    for loss in tail.losses:
        message = (
            f"the source's {loss.module.kind} module is lost, so the embeddings are not the source's; {loss.reason}, "
            "so apply it to them yourself, and waive this rule"
        )
        yield Problem(loss.module.path, f"a {loss.module.kind} module", None, message)


def _dropped_stems(derived: Derivation) -> list[str]:
    return [stem for stem in derived.source.tail.dense if f"{stem}.weight" not in derived.subject.model.tensors]


@rule("source.tensor-set", Severity.ERROR)
def tensors_are_the_sources(compared: Comparison) -> Iterator[Problem]:
    """The model has the source's tensors, in their shapes, and no others that llama.cpp would use.

    Any layout that llama.cpp loads will do. Without its own output head, a model silently uses the embedding.
    """
    derived, mends = compared.derived, compared.mends
    stored = derived.subject.model.tensors
    of_lost_modules = tuple(DENSE_STEMS if derived.source.tail.losses else _dropped_stems(derived))
    for name, weights in derived.expected.items():
        if name.startswith(of_lost_modules):
            continue
        if name not in stored:
            yield Problem(
                name, weights.shape[::-1], None, "in the source, and lost in conversion", mend=mends.tensors(name)
            )
        elif not derived.fits(name):
            message = "not of the shape that the source gives it"
            yield Problem(name, weights.shape[::-1], stored[name].shape, message, mend=mends.tensors(name))
    for name in stored:
        if name not in derived.expected and not name.startswith(of_lost_modules) and not derived.is_idle(name):
            yield Problem(name, None, stored[name].shape, "not in the source", mend=mends.dropping(name))


@rule("source.tensor-values", Severity.ERROR)
def values_are_the_sources(compared: Comparison) -> Iterator[Problem]:
    """Each tensor holds the source's weights, to within the error of its type, as a whole and in every row.

    The measure is the RMS of the difference over the RMS of the source. Above 1, the weights are unrelated: another
    layer or model, or rows in the wrong order. Below, look for a fine-tune or a wrong norm shift. A quantized row is
    judged without the worst sixteenth of its columns, which an importance matrix may give up. Weights that were
    requantized from a coarser type may have its error; if that step used an importance matrix, it cannot be
    recognized, so give the file that it made as the source.
    """
    derived = compared.derived
    for each in derived.measures:
        if not each.is_different:
            continue
        if each.is_over_limit:
            message = "different from the source: the relative RMSE is more than the tensor's type explains"
            error, detail = each.error, each.type_name
        else:
            message = "rows are not the source's, though the rest are: they are damaged, swapped or from elsewhere"
            rows = f"{each.wrong_rows} of {derived.expected[each.name].height} rows"
            error, detail = each.row_error, f"{each.type_name}, {rows}, first row {each.first_wrong_row}"
        allowed, mend = f"at most {each.limit:.2g}", compared.mends.tensors(each.name)
        yield Problem(each.name, allowed, float(f"{error:.3g}"), message, detail, error=each.error**2, mend=mend)


@rule("source.tensor-match", Severity.INFO)
def matching_tensors_are_listed(compared: Comparison) -> Iterator[Problem]:
    """Lists the tensors that are identical to the source, and those within their type's quantization error."""
    derived = compared.derived
    for each in derived.measures:
        if each.is_identical:
            yield Problem(each.name, message="identical to the source", detail=each.type_name)
        elif not each.is_different:
            message = "within the quantization error of their type"
            if each.earlier_type:
                message = f"requantized from {each.earlier_type}, and so no nearer to the source than that type is"
            yield Problem(each.name, f"at most {each.limit:.2g}", float(f"{each.error:.3g}"), message, each.type_name)
