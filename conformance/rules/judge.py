"""Apply every rule to one model."""

from gguf_conformance.reports import Finding

from ..architectures.registry import is_declared
from ..container import Model
from .container import CONTAINER_RULES
from .keys import KEY_RULES, architecture_is_named
from .rule import apply
from .shards import SHARD_RULES
from .subject import UNDECLARED, Subject
from .tensors import TENSOR_RULES


def judge_files(model: Model) -> tuple[list[Finding], dict[str, str]]:
    """The rules that need no architecture. Returns the findings, and the reason for each rule that did not run."""
    return apply((*CONTAINER_RULES, *SHARD_RULES), model)


def judge(model: Model) -> tuple[list[Finding], dict[str, str]]:
    """All rules, with results as for `judge_files`."""
    subject = Subject(model)
    stages = [judge_files(model), apply([architecture_is_named], model)]
    if is_declared(subject.shape):
        stages.append(apply(KEY_RULES, subject.key_faults))
    else:
        stages.append(([], dict.fromkeys((each.id for each in KEY_RULES), UNDECLARED)))
    stages.append(apply(TENSOR_RULES, subject))
    findings = [finding for found, _ in stages for finding in found]
    return findings, {rule_id: reason for _, blocked in stages for rule_id, reason in blocked.items()}
