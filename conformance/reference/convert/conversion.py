"""Everything that a checkpoint implies about its GGUF, worked out from headers before any weight is converted."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ...architectures import UNCHECKED, KeyFault, ModelView, Slot
from ...architectures import keys as k
from ...architectures.keys.tokenizer_defaults import name_quirk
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


@dataclass(frozen=True)
class Conversion:
    view: ModelView
    metadata: Mapping[str, Value]
    tensors: Mapping[Slot, Weights]
    vocabulary: Vocabulary
    tail: Tail
    notes: tuple[str, ...]


def plan_conversion(folder: Path, *, pre_tokenizer: str | None = None, mtp: bool = True) -> Conversion:
    """Raises `ConformanceError`, with the cause, for a transformer that cannot be converted faithfully.

    The modules after it that would be lost are in `tail.losses`, so that a file made without them can be judged.
    """
    checkpoint = open_checkpoint(folder)
    family, config = family_of(checkpoint.config)
    hparams = family.hparams(config)
    tail = read_tail(folder, config, family.architecture)
    store = CheckpointStore(replace(checkpoint, tensors={**checkpoint.tensors, **tail.tensors}))
    mtp_prefixes = _mtp_prefixes(family, config, store, hparams[k.BLOCK_COUNT])
    hparams = with_mtp(hparams, len(mtp_prefixes) if mtp else 0) | tail.hparams
    vocabulary = read_vocabulary(folder, config, family.architecture, pre_tokenizer)
    metadata = encode_keys(family.architecture, hparams | vocabulary.keys()) | vocabulary.template_keys()
    if name := _name(checkpoint, vocabulary):
        metadata[NAME_KEY] = Value(ValueType.STRING, name)
    try:
        view, tensors = fill_slots(family, config, metadata, store)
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


def _name(checkpoint: Checkpoint, vocabulary: Vocabulary) -> str | None:
    """From the config, not the folder: llama.cpp tokenizes differently when the name mentions Phi-3."""
    name = re.split(r"[/\\]", str(checkpoint.config.get("_name_or_path") or "").rstrip("/\\."))[-1]
    if vocabulary.strips_like_phi3:
        return name if name_quirk(name) == "phi-3" else "Phi-3"
    return None if name_quirk(name) else name
