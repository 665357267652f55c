"""Apply the rules about a source, and offer what it can mend."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from gguf_conformance.reports import Finding, Severity, TensorCounts

from ...architectures import keys as k
from ...architectures.registry import ARCHITECTURE_KEY, architecture_name
from ...container import Model
from ...rules.companions import role_of
from ...rules.judge import judge_files
from ...rules.judgement import Judgement, Offer
from ...rules.mend import Mend
from ...rules.rule import Blocked, rules_of
from ...rules.subject import Subject
from . import parent_rules, tokenizer_rules
from . import rules as model_rules
from .derivation import Derivation
from .mends import Comparison, Mends, together
from .original import Original, read_original
from .restoring import Changes, hparam_keys, key_changes, with_keys
from .rules import architecture_is_the_sources, companions_are_not_compared, values_are_the_sources
from .sources import Source, SourceGguf


def judge_against(
    source: Source, model: Model, *, reads_data: bool, vocabulary: bool, found: Sequence[Finding] = ()
) -> Judgement:
    """With `vocabulary`, the tokenizer alone is compared. Mends are also offered for what was `found` in the file."""
    modules = [tokenizer_rules] if vocabulary else [model_rules, tokenizer_rules]
    modules += [parent_rules] if isinstance(source, SourceGguf) and not vocabulary else []
    rules = [
        each for each in rules_of(*modules) if each.about is Comparison and each is not architecture_is_the_sources
    ]
    judgement, subject = Judgement(), Subject(model)
    if role_of(model) != "model":
        return judgement.run([companions_are_not_compared], model)
    if judge_files(model).findings:
        return judgement.block((architecture_is_the_sources, *rules), "the container is damaged")
    try:
        original = _original_for(subject, source, vocabulary)
    except Blocked as reason:
        return judgement.block((architecture_is_the_sources, *rules), str(reason))
    derived = Derivation(subject, original, reads_data and not vocabulary)
    comparison = Comparison(derived, Mends(model, derived))
    faults = [each.subject for each in (subject.faults_of(k.TOKENIZER) if vocabulary else subject.key_faults)]
    if not architecture_name(model):
        judgement.block([architecture_is_the_sources], f"{ARCHITECTURE_KEY} is faulty")
        faults = [ARCHITECTURE_KEY]
    elif judgement.run([architecture_is_the_sources], comparison).findings:
        return judgement.block(rules, "the architecture is not the source's")
    if faults:
        judgement.block(rules, f"{faults[0]} is faulty")
        judgement.offers += _offers(found, _mends_of_faults(model, original, derived.reads_data))
    else:
        judgement.run(rules, comparison)
        judgement.offers += _offers(found, comparison.mends.for_subject)
    if not vocabulary and values_are_the_sources.id not in judgement.blocked:
        identical = sum(each.is_identical for each in derived.measures)
        judgement.tensors = TensorCounts(expected=len(derived.expected), actual=len(model.tensors), identical=identical)
        judgement.tensor_errors = {
            each.name: math.inf if math.isnan(each.error) else float(f"{each.error:.3g}") for each in derived.measures
        }
    for file in original.model.files if original.model else ():
        file.confirm_unchanged()
    return judgement


def _original_for(subject: Subject, source: Source, vocabulary: bool) -> Original:
    """A file may leave out the MTP blocks, and its keys then do not count them."""
    read = partial(read_original, source, vocabulary=vocabulary, architecture=architecture_name(subject.model))
    if subject.effective(k.NEXTN_PREDICT_LAYERS) == 0 and not any("nextn." in name for name in subject.model.tensors):
        trunk = read(mtp=False)
        if vocabulary or not trunk.slots or (subject.effective(k.BLOCK_COUNT) or 0) <= trunk.view.block_count:
            return trunk
    return read()


def _mends_of_faults(model: Model, source: Original, reads_data: bool) -> Callable[[str], Mend | None]:
    """Whether the two are one model is settled as if the faulty keys were the source's already."""
    changes: Changes = {ARCHITECTURE_KEY: source.metadata[ARCHITECTURE_KEY]}
    faults = {each.subject for each in Subject(with_keys(model, changes)).key_faults}
    keys = [key for key in hparam_keys(model, source) if key.name != k.CONTEXT_LENGTH.name]
    keys += [key for key in source.view.architecture.keys.values() if source.view.full_name(key) in faults]
    # Which of the tokenizer's keys are read, and how, depends on its kind and its tokens.
    keys += k.TOKENIZER if faults & {k.TOKENIZER_MODEL.name, k.TOKENS.name} else ()
    changes |= key_changes(model, source, keys)
    restored = Subject(with_keys(model, changes))
    # A loader may insist on a key whose absence would mean the same. It names one such key at a time.
    while left := {each.subject for each in restored.key_faults} - changes.keys():
        changes |= {name: source.metadata.get(name) for name in left}
        restored = Subject(with_keys(model, changes))
    mends = Mends(model, Derivation(restored, source, reads_data))
    # A key that is the source's and still contradicts the tensors is not what went wrong.
    mend = together(mends.changing(changes), mends.lost_tensors() if restored.key_faults else None)
    return lambda subject: mend if subject in faults or subject in changes else None


def _offers(found: Sequence[Finding], mend_for: Callable[[str], Mend | None]) -> Iterator[Offer]:
    for finding in found:
        for item in finding.items if finding.severity is not Severity.INFO else ():
            if mend := mend_for(item.subject):
                yield Offer(finding.rule, finding.message, item.subject, mend)
