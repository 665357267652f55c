"""Which modules of rules apply to a file. A rule is run because it is in one, and given what its parameter asks for."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any

from ..architectures.keys import TOKENIZER
from ..architectures.registry import is_declared
from ..container import Model
from ..container.scan import TensorScan
from . import (
    adapters,
    chat,
    container,
    downloads,
    graph,
    holes,
    hparams,
    imatrices,
    keys,
    labels,
    like_blocks,
    naming,
    pooling,
    projectors,
    shards,
    spec,
    special_tokens,
    template_engine,
    tensor_types,
    tensors,
    tokenizer,
    turns,
    values,
)
from .companions import role_of
from .data import Data
from .judgement import Judgement
from .rendering import Renderer
from .rule import SPEC, rules_of
from .subject import UNDECLARED, Subject
from .tokenizer_kinds import without_symptoms

_BY_ROLE = {"adapter": adapters, "projector": projectors, "imatrix": imatrices}
_OF_DATA = (values, holes)
_OF_VOCABULARY = (tokenizer, special_tokens, chat, turns, template_engine)
_OF_DECLARATION = (keys, hparams, tensors, tensor_types, like_blocks, graph, pooling, labels)


def judge_files(model: Model) -> Judgement:
    """Whether ggml can read the files at all."""
    return Judgement().run(rules_of(container, shards), model)


def judge_format(model: Model) -> Judgement:
    """By the specification alone."""
    of_downloads = (each for each in rules_of(downloads) if each.follows == SPEC)
    return Judgement().run((*spec.SHARED_WITH_GGML, *rules_of(spec, shards), *of_downloads), model)


def judge(
    model: Model,
    *,
    as_vocabulary: bool = False,
    scans: Mapping[str, TensorScan] | None = None,
    render: Renderer | None = None,
) -> Judgement:
    """For llama.cpp. Without `scans` or `render`, the rules that need them are blocked."""
    judgement, subject = judge_files(model), Subject(model)
    evidence: dict[object, Any] = {
        Model: model,
        Subject: subject,
        Data: Data(subject, scans),
        chat.Chat: chat.Chat(subject, render),
    }
    evidence[turns.Turns] = turns.Turns(evidence[chat.Chat])

    def run(*modules: ModuleType) -> Judgement:
        for each in rules_of(*modules):
            judgement.run([each], evidence[each.about])
        return judgement

    run(downloads)
    if (role := role_of(model)) != "model":
        return run(_BY_ROLE[role], holes).run([values.numbers_are_finite], evidence[Data])
    run(naming)
    if as_vocabulary:
        evidence[keys.KeyFaults] = keys.KeyFaults(without_symptoms(subject, subject.faults_of(TOKENIZER)), subject)
        return run(keys, *_OF_VOCABULARY)
    if is_declared(subject.view):
        evidence[keys.KeyFaults] = keys.KeyFaults(without_symptoms(subject, subject.key_faults), subject)
        return run(*_OF_DECLARATION, *_OF_DATA, *_OF_VOCABULARY)
    reason = "the first shard, which holds the keys, is missing" if model.path in model.missing else UNDECLARED
    judgement.block(rules_of(*_OF_DECLARATION, *_OF_VOCABULARY), reason)
    return run(*_OF_DATA)
