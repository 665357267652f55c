"""Apply the rules about a source checkpoint."""

from dataclasses import dataclass
from pathlib import Path

from gguf_conformance.reports import TensorCounts

from ...architectures import keys as k
from ...container import Model
from ...reference.convert.conversion import plan_conversion
from ...rules.companions import role_of
from ...rules.judge import Judgement, judge_files
from ...rules.subject import Subject
from .derivation import Derivation
from .rules import MODEL_RULES, architecture_is_the_sources, values_are_the_sources
from .tokenizer_rules import TOKENIZER_RULES


@dataclass(frozen=True)
class SourceCheckpoint:
    folder: Path
    pre_tokenizer: str | None = None


def judge_against(
    source: SourceCheckpoint, model: Model, judgement: Judgement, *, reads_data: bool = True, vocabulary: bool = False
) -> TensorCounts | None:
    """Add to `judgement`. With `vocabulary`, the tokenizer alone is compared."""
    rules, subject = (*(() if vocabulary else MODEL_RULES), *TOKENIZER_RULES), Subject(model)
    if (is_companion := role_of(model) != "model") or judge_files(model).findings:
        reason = "the file is not a model" if is_companion else "the container is damaged"
        judgement.block((architecture_is_the_sources, *rules), reason)
        return None
    # A file may leave out the MTP blocks, and its keys then do not count them.
    has_mtp = subject.effective(k.NEXTN_PREDICT_LAYERS) != 0
    derived = Derivation(
        subject, plan_conversion(source.folder, pre_tokenizer=source.pre_tokenizer, mtp=has_mtp), reads_data
    )
    if other := architecture_is_the_sources(derived):
        judgement.block(rules, "the architecture is not the source's").findings.extend(other)
    elif faults := subject.faults_of(k.TOKENIZER) if vocabulary else subject.key_faults:
        judgement.block(rules, f"{faults[0].subject} is faulty")
    elif values_are_the_sources.id not in judgement.run(rules, derived).blocked and not vocabulary:
        identical = sum(each.is_identical for each in derived.measures)
        return TensorCounts(expected=len(derived.expected), actual=len(model.tensors), identical=identical)
    return None
