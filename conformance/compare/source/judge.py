"""Apply the rules about a source."""

import math

from gguf_conformance.reports import TensorCounts

from ...architectures import keys as k
from ...container import Model
from ...rules.companions import role_of
from ...rules.judge import judge_files
from ...rules.judgement import Judgement
from ...rules.rule import Blocked, rules_of
from ...rules.subject import Subject
from . import rules as model_rules
from . import tokenizer_rules
from .derivation import Derivation
from .original import read_original
from .rules import architecture_is_the_sources, companions_are_not_compared, values_are_the_sources
from .sources import Source


def judge_against(source: Source, model: Model, *, reads_data: bool, vocabulary: bool) -> Judgement:
    """With `vocabulary`, the tokenizer alone is compared."""
    modules = (tokenizer_rules,) if vocabulary else (model_rules, tokenizer_rules)
    rules = [
        each for each in rules_of(*modules) if each.about is Derivation and each is not architecture_is_the_sources
    ]
    judgement, subject = Judgement(), Subject(model)
    if role_of(model) != "model":
        return judgement.run([companions_are_not_compared], model)
    if judge_files(model).findings:
        return judgement.block((architecture_is_the_sources, *rules), "the container is damaged")
    # A file may leave out the MTP blocks, and its keys then do not count them.
    has_mtp = subject.effective(k.NEXTN_PREDICT_LAYERS) != 0
    try:
        original = read_original(source, mtp=has_mtp, vocabulary=vocabulary)
    except Blocked as reason:
        return judgement.block((architecture_is_the_sources, *rules), str(reason))
    derived = Derivation(subject, original, reads_data)
    if judgement.run([architecture_is_the_sources], derived).findings:
        return judgement.block(rules, "the architecture is not the source's")
    if faults := subject.faults_of(k.TOKENIZER) if vocabulary else subject.key_faults:
        return judgement.block(rules, f"{faults[0].subject} is faulty")
    judgement.run(rules, derived)
    if not vocabulary and values_are_the_sources.id not in judgement.blocked:
        identical = sum(each.is_identical for each in derived.measures)
        judgement.tensors = TensorCounts(expected=len(derived.expected), actual=len(model.tensors), identical=identical)
        judgement.tensor_errors = {
            each.name: math.inf if math.isnan(each.error) else float(f"{each.error:.3g}") for each in derived.measures
        }
    for file in original.model.files if original.model else ():
        file.confirm_unchanged()
    return judgement
