"""What can be asked of a model only when its source is a GGUF, whose every key is known."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from gguf_conformance.reports import Severity

from ...architectures import keys as k
from ...rules.rule import Blocked, Problem, rule
from ..metadata import Change, Kind, Side, differences
from . import tokenizer_rules as tokenizer
from .mends import Comparison
from .restoring import hparam_keys
from .rules import hparams_are_the_sources

_OF_TOKENS = (
    tokenizer.vocabulary_is_the_sources,
    tokenizer.pre_tokenizer_is_the_sources,
    tokenizer.probes_get_the_sources_ids,
    tokenizer.texts_are_wrapped_as_in_the_source,
    tokenizer.generation_stops_as_in_the_source,
)


@rule("source.key", Severity.WARNING, says="not as in the source, though quantizing keeps every key; restore it")
def other_keys_are_the_sources(compared: Comparison) -> Iterator[Problem]:
    """Against a GGUF source, the remaining hparams and tokenizer keys mean the same too.

    Such are the padding and infill tokens, suppressed tokens and a classifier's labels. Descriptive keys may differ.
    """
    source, subject = compared.derived.source, compared.derived.subject
    view, keys = source.view, source.view.architecture.keys.values()
    # These have rules of their own, or belong to a layout of the tensors.
    skipped = {view.full_name(key) for key in keys if not key.name.startswith("tokenizer.")}
    skipped -= {view.full_name(key) for key in hparam_keys(subject.model, source)}
    skipped |= {view.full_name(k.CONTEXT_LENGTH), k.PRE_TOKENIZER.name}
    sides = Side(view, dict(source.metadata)), Side(subject.view, subject.model.metadata)
    for change in differences(*sides):
        if isinstance(change, Change) and change.name not in skipped and _is_unreported(change, compared):
            yield replace(change.problem(), mend=compared.mends.named(change.name))


def _is_unreported(change: Change, compared: Comparison) -> bool:
    """One wrong key may change the meaning of others, so a whole group waits for its error to be mended."""
    if change.kind not in (Kind.HPARAM, Kind.VOCABULARY):
        return change.kind is Kind.UNDECLARED and change.before is not None
    for each in (hparams_are_the_sources,) if change.kind is Kind.HPARAM else _OF_TOKENS:
        with suppress(Blocked):
            if any(each.function(compared)):
                return False
    return True
