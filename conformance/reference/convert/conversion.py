"""Everything that a checkpoint implies about its GGUF, worked out from headers before any weight is converted."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ...architectures import UNCHECKED, KeyFault, ModelView, Slot
from ...architectures import keys as k
from ...architectures.registry import architectures
from ...container import Value, ValueType
from ...errors import ConformanceError, UnsupportedCheckpoint
from ..checkpoints.checkpoint import Checkpoint, open_checkpoint
from .config import Config
from .families import family_of
from .family import Family, Hparams
from .modules import Tail, read_tail
from .slots import abridged, encode_keys, fill_slots
from .store import CheckpointStore, are_equal
from .vocabulary.read import read_vocabulary
from .vocabulary.vocabulary import Vocabulary
from .weights import Weights

NAME_KEY = "general.name"
# llama.cpp does not follow transformers there with a sliding window, ALiBi, M-RoPE or a short convolution.
_ATTEND_EITHER_WAY = ("llama", "mistral3", "qwen2", "qwen3", "qwen3moe")


@dataclass(frozen=True)
class Conversion:
    view: ModelView
    metadata: Mapping[str, Value]
    tensors: Mapping[Slot, Weights]
    vocabulary: Vocabulary
    tail: Tail
    notes: tuple[str, ...]


def plan_conversion(
    folder: Path, *, pre_tokenizer: str | None = None, mtp: bool = True, architecture: str | None = None
) -> Conversion:
    """Raises `ConformanceError`, with the cause, for a transformer that cannot be converted faithfully.

    The modules after it that would be lost are in `tail.losses`, so that a file made without them can be judged.
    `architecture` is taken if it is the family's twin.
    """
    checkpoint = open_checkpoint(folder)
    family, config = family_of(checkpoint.config)
    if family.twin and architecture == family.twin:
        family = replace(family, architecture=family.twin)
    hparams = family.hparams(config) | _direction(config, family.architecture)
    tail = read_tail(folder, config, family.architecture)
    store = CheckpointStore(replace(checkpoint, tensors={**checkpoint.tensors, **tail.tensors}))
    mtp_prefixes = _mtp_prefixes(family, config, store, hparams[k.BLOCK_COUNT])
    hparams = with_mtp(hparams, len(mtp_prefixes) if mtp else 0) | tail.hparams
    vocabulary = read_vocabulary(folder, config, family.architecture, pre_tokenizer)
    metadata = encode_keys(family.architecture, hparams | vocabulary.keys()) | vocabulary.template_keys()
    if name := _name(checkpoint, vocabulary):
        metadata[NAME_KEY] = Value(ValueType.STRING, name)
    try:
        view, tensors = fill_slots(family, config, metadata, store, needs_head=not _only_embeds(config, tail))
        for key in view.architecture.keys.values():
            view[key]
    except KeyFault as fault:
        raise ConformanceError(f"llama.cpp would refuse this model: {fault}; it needs {fault.expected}") from None
    if family.has_head:
        _settle_tied_head(config, store, tensors)
    skipped = [] if mtp else [f"^{re.escape(each)}" for each in mtp_prefixes] + [r"^mtp\."]
    if extra := store.left_over("|".join(filter(None, [family.ignored, *skipped]))):
        raise UnsupportedCheckpoint(
            f"{family.architecture}, as config.json describes it, has no place for {abridged(extra)}"
        )
    if store.has_other_media:
        config.notes.append("the vision and audio tensors are left out: this is the text model alone")
    notes = tuple(dict.fromkeys((*checkpoint.notes, *config.notes)))
    return Conversion(view, metadata, tensors, vocabulary, tail, notes)


def _direction(config: Config, architecture: str) -> Hparams:
    """In transformers, any decoder can be told to attend both ways. Encoders' families see to this themselves."""
    if architecture in _ATTEND_EITHER_WAY:
        is_causal = config.flag("is_causal", True) and not config.flag("use_bidirectional_attention")
        return {} if is_causal else {k.CAUSAL: False}
    if architectures()[architecture].run.gives == "logits" and not config.flag("is_causal", True):
        config.reject("is_causal", f"true, except in {', '.join(_ATTEND_EITHER_WAY)}")
    return {}


def _only_embeds(config: Config, tail: Tail) -> bool:
    """Such a checkpoint is saved without its head, whatever `tie_word_embeddings` says."""
    classes = config.get("architectures")
    is_bare = isinstance(classes, list) and any(re.fullmatch(r"\w+(?<!Head)Model", str(each)) for each in classes)
    return is_bare or k.POOLING_TYPE in tail.hparams


def with_mtp(hparams: Hparams, count: int) -> Hparams:
    if not count:
        return hparams
    extended: Hparams = {k.BLOCK_COUNT: hparams[k.BLOCK_COUNT] + count, k.NEXTN_PREDICT_LAYERS: count}
    # An MTP block has both attention and an FFN, where a main block may have a size of 0 for either.
    for key in (k.HEAD_COUNT_KV, k.FEED_FORWARD_LENGTH):
        if isinstance(sizes := hparams.get(key), list):
            extended[key] = sizes + [max(sizes)] * count
    if recurrent := hparams.get(k.RECURRENT_LAYERS):
        return hparams | extended | {k.RECURRENT_LAYERS: recurrent + [False] * count}
    return hparams | extended


def _mtp_prefixes(family: Family, config: Config, store: CheckpointStore, main: int) -> list[str]:
    """The weights decide, since transformers drops them on saving and keeps the config's count."""
    if family.mtp_count is None:
        return []
    found: list[str] = []
    while True:
        prefix = family.prefix(main + len(found), main)
        if not any(name.startswith(prefix) for name in store.names):
            break
        found.append(prefix)
    if (declared := config.count(family.mtp_count, 0, least=0)) > len(found):
        outcome = f"converted with {len(found)}" if found else "converted without MTP"
        config.notes.append(f"{family.mtp_count} is {declared}, and the MTP weights are absent: {outcome}")
    return found


def _settle_tied_head(config: Config, store: CheckpointStore, tensors: dict[Slot, Weights]) -> None:
    """Drop a stored copy of the embedding. Like transformers, keep a head that is not one."""
    by_name = {slot.name: slot for slot in tensors}
    head, embedding = by_name.get("output.weight"), tensors[by_name["token_embd.weight"]]
    if not (head or store.has("lm_head.weight") or config.flag("tie_word_embeddings", True)):
        config.notes.append("the checkpoint has no output head, so the file is for embeddings: its logits mean nothing")
    if not store.has("lm_head.weight") or (head and not config.flag("tie_word_embeddings")):
        return
    if are_equal(tensors[head] if head else store.take("lm_head.weight", embedding.shape), embedding):
        # Some loaders cannot tie the two.
        if head and head.need > UNCHECKED:
            del tensors[head]
    elif head:
        config.notes.append("tie_word_embeddings is true, but lm_head.weight differs from the embedding and is kept")
    else:
        raise UnsupportedCheckpoint("lm_head.weight differs from the embedding, and llama.cpp always ties the two here")


def _name(checkpoint: Checkpoint, vocabulary: Vocabulary) -> str:
    """From the config, not the folder: llama.cpp tokenizes differently when the name mentions Phi-3."""
    name = re.split(r"[/\\]", str(checkpoint.config.get("_name_or_path") or "").rstrip("/\\."))[-1]
    return vocabulary.name_among([name])
