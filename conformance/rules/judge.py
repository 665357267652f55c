"""Choose the rules for a file, and apply them in one pass."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from gguf_conformance.reports import Finding

from ..architectures import keys
from ..architectures.registry import is_declared
from ..container import Model
from ..container.scan import TensorScan
from .chat import CHAT_RULES, Chat, Renderer
from .companions import OWN_RULES, imatrix_covers_every_weight, role_of
from .container import CONTAINER_RULES
from .downloads import DOWNLOAD_RULES
from .hparams import architecture_is_spelled_as_in_llama_cpp, values_can_describe_a_model
from .keys import KEY_RULES, architecture_is_named
from .labels import LABEL_RULES
from .rule import Rule, apply
from .shards import SHARD_RULES, shards_end_in_lower_case
from .spec import SPEC_RULES
from .subject import UNDECLARED, Subject
from .tensors import TENSOR_RULES
from .tokenizer import TOKENIZER_RULES
from .values import VALUE_RULES, Data, numbers_are_finite

T = TypeVar("T")


@dataclass
class Judgement:
    findings: list[Finding] = field(default_factory=list)
    # The reason for each rule that could not run.
    blocked: dict[str, str] = field(default_factory=dict)

    def run(self, rules: Iterable[Rule[T]], subject: T) -> "Judgement":
        findings, blocked = apply(rules, subject)
        self.findings += findings
        self.blocked |= blocked
        return self

    def block(self, rules: Iterable[Rule[Any]], reason: str) -> "Judgement":
        self.blocked |= dict.fromkeys((each.id for each in rules), reason)
        return self


def judge_files(model: Model) -> Judgement:
    """Whether ggml can read the files at all."""
    return Judgement().run((*CONTAINER_RULES, *SHARD_RULES), model)


def judge_format(model: Model) -> Judgement:
    """By the specification alone."""
    return Judgement().run((*SPEC_RULES, *SHARD_RULES, *DOWNLOAD_RULES), model)


def judge(
    model: Model,
    *,
    as_vocabulary: bool = False,
    scans: Mapping[str, TensorScan] | None = None,
    render: Renderer | None = None,
) -> Judgement:
    """For llama.cpp. Without `scans` or `render`, the rules that need them are blocked."""
    judgement = judge_files(model).run((*DOWNLOAD_RULES, shards_end_in_lower_case), model)
    data, role = Data(model, scans), role_of(model)
    if role != "model":
        data_rules = [numbers_are_finite, imatrix_covers_every_weight] if role == "imatrix" else [numbers_are_finite]
        return judgement.run(OWN_RULES[role], model).run(data_rules, data)

    subject = Subject(model)
    judgement.run((architecture_is_named, architecture_is_spelled_as_in_llama_cpp), model)
    if as_vocabulary:
        judgement.run(KEY_RULES, subject.faults_of(keys.TOKENIZER))
    elif is_declared(subject.view):
        judgement.run(KEY_RULES, subject.key_faults).run((values_can_describe_a_model, *TENSOR_RULES), subject)
        judgement.run(LABEL_RULES, model).run(VALUE_RULES, data)
    else:
        unrun = (*KEY_RULES, values_can_describe_a_model, *TENSOR_RULES, *LABEL_RULES, *TOKENIZER_RULES, *CHAT_RULES)
        reason = "the first shard, which holds the keys, is missing" if model.path in model.missing else UNDECLARED
        return judgement.block(unrun, reason).run(VALUE_RULES, data)
    judgement.run(TOKENIZER_RULES, subject)
    return judgement.run(CHAT_RULES, Chat(subject, render)) if render else judgement.block(CHAT_RULES, "not rendered")
