"""Rules for models that embed or rank."""

from collections.abc import Iterator

from gguf_conformance.reports import Severity

from ..architectures import Use, keys
from ..architectures.keys.tokenizer_defaults import VOCABULARY_FREE
from .rule import Problem, rule
from .subject import Subject
from .tokenizer_kinds import require_its_kind

_HEAD, _POOLER = "cls.output.weight", "cls.weight"
# Their scores go through a softmax over the classes.
_SOFTMAX_RANKERS = ("qwen3", "qwen3vl")


def embeds(subject: Subject) -> bool:
    """Whether the keys say that the model reads whole texts, and does not continue them."""
    return (
        subject.effective(keys.POOLING_TYPE) in range(keys.MEAN_POOLING, keys.RANK_POOLING + 1)
        or subject.effective(keys.CAUSAL) is False
    )


def _has_head(subject: Subject) -> bool:
    """A pooler is one only where it gives a score for each class, as Jina's does."""
    slots, stored = subject.slots, subject.model.tensors
    classes = len(subject.needs(keys.CLASSIFIER_LABELS)) or 1
    return _HEAD in stored or (_POOLER in stored and _POOLER in slots and slots[_POOLER].shape[-1] == classes)


def _is_causal(subject: Subject) -> bool:
    return subject.view.architecture.run.process == "decode" and subject.needs(keys.CAUSAL)


@rule("pooling.unknown", Severity.ERROR, says="no pooling has this number, so llama.cpp aborts when it embeds a text")
def the_pooling_is_known(subject: Subject) -> Iterator[Problem]:
    """`pooling_type` is none, mean, CLS, last or rank, which are numbered from 0."""
    if keys.RANK_POOLING < (pooling := subject.needs(keys.POOLING_TYPE)) != keys.POOLING_TYPE.default:
        yield Problem(subject.view.full_name(keys.POOLING_TYPE), f"0 to {keys.RANK_POOLING}", pooling)


@rule("pooling.rank-head", Severity.WARNING)
def a_ranker_has_its_head(subject: Subject) -> Iterator[Problem]:
    """A model with rank pooling has a classification head that can tell texts apart.

    Without one, llama.cpp reports the first number of the hidden state as the score.
    """
    if subject.needs(keys.POOLING_TYPE) != keys.RANK_POOLING:
        return
    if not _has_head(subject):
        message = "rank pooling has no classification head, so its scores mean nothing; convert the model as a reranker"
        yield Problem(
            _HEAD, "present", None, message, f"{subject.view.full_name(keys.POOLING_TYPE)} is {keys.RANK_POOLING}, rank"
        )
    elif subject.view.architecture.name in _SOFTMAX_RANKERS and len(subject.needs(keys.CLASSIFIER_LABELS)) < 2:
        message = "rank pooling takes a softmax over this head's one class, so every score is 1; it needs yes and no"
        yield Problem(_HEAD, "2 classes", "1 class", message)


@rule("pooling.first-token", Severity.WARNING)
def the_pooled_token_stands_for_the_text(subject: Subject) -> Iterator[Problem]:
    """Where pooling takes the first token, that token is BOS, and attends to the rest.

    Without BOS, the result is that of the text's first word. With causal attention, it is the same for every text.
    """
    pooling, name = subject.needs(keys.POOLING_TYPE), subject.view.full_name(keys.POOLING_TYPE)
    if pooling == keys.CLS_POOLING and _is_causal(subject):
        message = "CLS pooling takes the first token, which under causal attention sees none of the text"
        yield Problem(name, f"{keys.LAST_POOLING}, last, or attention that is not causal", pooling, message)
        return
    ranks_by_first = (
        pooling == keys.RANK_POOLING
        and not _is_causal(subject)
        and subject.needs(keys.CLASSIFIER_POOLING_TYPE) != keys.MEAN_POOLING
    )
    # WordPiece adds BOS whatever the flag says.
    if (pooling == keys.CLS_POOLING or ranks_by_first) and subject.needs(keys.TOKENIZER_MODEL) not in (
        "bert",
        *VOCABULARY_FREE,
    ):
        require_its_kind(subject)
        if not subject.needs(keys.ADD_BOS):
            message = "pooling takes the first token for CLS, and no BOS is added there; set this key to true"
            yield Problem(keys.ADD_BOS.name, True, False, message, f"{name} is {pooling}")


@rule("pooling.unstated", Severity.INFO)
def an_encoder_without_pooling_is_noted(subject: Subject) -> Iterator[Problem]:
    """A text encoder names no pooling.

    Without `--pooling`, llama.cpp then gives an embedding for each token, and its OpenAI-style endpoint refuses.
    """
    view = subject.view
    usually_pools = view.architecture.keys[keys.POOLING_TYPE.name].use <= Use.PLAIN
    # A reranker is run with --reranking, which sets the pooling.
    if usually_pools and not view.stored(keys.POOLING_TYPE) and not {_HEAD, _POOLER} & subject.model.tensors.keys():
        message = (
            "this encoder names no pooling, so llama.cpp gives an embedding for each token unless --pooling is set"
        )
        yield Problem(view.full_name(keys.POOLING_TYPE), message=message)
