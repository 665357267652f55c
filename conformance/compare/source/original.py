"""A source of either kind in GGUF's terms: what a model that is faithful to it holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from ...architectures import ModelView, Slot
from ...architectures import keys as k
from ...architectures.key import Form
from ...architectures.keys.stop_tokens import LoadedTokens
from ...architectures.registry import is_declared
from ...architectures.view import StoredProvider
from ...container import Model, TensorInfo, Value
from ...errors import ConformanceError, UnsupportedCheckpoint
from ...reference.convert.conversion import plan_conversion
from ...reference.convert.modules import Tail
from ...reference.convert.vocabulary.vocabulary import Vocabulary
from ...reference.convert.weights import Weights
from ...reference.floats import Floats
from ...reference.quantize.dequantize import dequantize
from ...rules.companions import role_of
from ...rules.rule import Blocked
from ...rules.subject import Subject
from ...rules.unambiguous import read_unambiguous
from .sources import Source, SourceCheckpoint, SourceGguf, UnsupportedSource


@dataclass(frozen=True)
class Original:
    view: ModelView
    metadata: Mapping[str, Value]
    tensors: Mapping[str, Weights]
    # Of those tensors that the architecture has a place for.
    slots: Mapping[str, Slot]
    vocabulary: Vocabulary
    tail: Tail = field(default_factory=lambda: Tail({}, {}, {}, ()))
    # A checkpoint has the one, and a GGUF source the other.
    folder: Path | None = None
    model: Model | None = None


def vetted(source: Source) -> tuple[Source, tuple[str, ...]]:
    """The source, and notes for the user. An unusable one raises `ConformanceError`: one error, before any work."""
    try:
        match source:
            case SourceCheckpoint(folder, pre_tokenizer):
                return source, plan_conversion(folder, pre_tokenizer=pre_tokenizer).notes
            case SourceGguf(path):
                open_parent(path)
                return source, ()
    except UnsupportedCheckpoint as reason:
        source = UnsupportedSource(str(reason))
    assert isinstance(source, UnsupportedSource)
    return source, (f"nothing was compared with the source: {source.reason}. A GGUF made from it can be the source",)


def read_original(
    source: Source, *, mtp: bool = True, vocabulary: bool = False, architecture: str | None = None
) -> Original:
    """Raises `Blocked` for a source that nothing can be held against. With `vocabulary`, only that need be sound.

    `architecture` chooses for a checkpoint that has two.
    """
    match source:
        case UnsupportedSource(reason):
            raise Blocked(f"the source is not supported: {reason}")
        case SourceGguf(path):
            parent = _of_parent(Subject(open_parent(path)), vocabulary)
            return parent if mtp else _without_mtp(parent)
    plan = plan_conversion(source.folder, pre_tokenizer=source.pre_tokenizer, mtp=mtp, architecture=architecture)
    tensors = {slot.name: weights for slot, weights in plan.tensors.items()}
    slots = {slot.name: slot for slot in plan.tensors}
    return Original(plan.view, plan.metadata, tensors, slots, plan.vocabulary, plan.tail, folder=source.folder)


def open_parent(path: Path) -> Model:
    model = read_unambiguous(path)
    if not isinstance(model, Model):
        finding = model.findings[0]
        where = f" ({finding.items[0].subject})" if finding.items else ""
        raise ConformanceError(
            f"the source is neither a checkpoint's folder nor a whole GGUF: {finding.message}{where}"
        )
    if (role := role_of(model)) != "model":
        raise ConformanceError(f"the source must be a model, and {path} is of the kind '{role}'")
    return model


def _of_parent(parent: Subject, vocabulary: bool) -> Original:
    model, view = parent.model, parent.view
    is_whole = is_declared(view) and not vocabulary
    if faults := parent.key_faults if is_whole else parent.faults_of(k.TOKENIZER):
        raise Blocked(f"the source's {faults[0].subject} is faulty")
    if unreadable := [name for name, tensor in model.tensors.items() if not tensor.byte_count]:
        raise Blocked(f"the source's {unreadable[0]} has no whole rows")
    tensors = {
        name: Weights(tensor.shape[::-1] or (1,), partial(_rows, tensor)) for name, tensor in model.tensors.items()
    }
    slots = {name: slot for name, slot in parent.slots.items() if name in tensors} if is_whole else {}
    return Original(view, model.metadata, tensors, slots, _vocabulary(view), model=model)


def _without_mtp(parent: Original) -> Original:
    view = parent.view
    if not parent.slots or not view.architecture.mtp or view.main_block_count in (0, view.block_count):
        return parent
    main, metadata = view.main_block_count, dict(parent.metadata)
    for key in view.architecture.keys.values():
        value = view.stored(key)
        if value and value.item_type is not None and key.form is not Form.LIST and key.length == "blocks":
            metadata[view.full_name(key)] = replace(value, data=value.data[:main])
    metadata[view.full_name(k.BLOCK_COUNT)] = k.BLOCK_COUNT.encode(main)
    metadata.pop(view.full_name(k.NEXTN_PREDICT_LAYERS), None)
    prefixes = tuple(block.prefix for block in view.all_blocks[main:])
    slots = {name: slot for name, slot in parent.slots.items() if not slot.mtp and not name.startswith(prefixes)}
    tensors = {name: each for name, each in parent.tensors.items() if name in slots or name not in parent.slots}
    shapes = {name: each.shape[::-1] for name, each in tensors.items()}
    view = ModelView(view.architecture, StoredProvider(metadata, shapes))
    return replace(parent, view=view, metadata=metadata, tensors=tensors, slots=slots)


def _rows(tensor: TensorInfo, start: int, stop: int) -> Floats:
    width = (*tensor.shape, 1)[0]
    row_bytes = replace(tensor, shape=(width,)).byte_count or 0
    part = replace(tensor, shape=(width, stop - start), start=tensor.start + start * row_bytes)
    data = b"".join(map(part.little_endian, part.chunks()))
    return dequantize(data, tensor.type_name).reshape(-1, width)


def _vocabulary(view: ModelView) -> Vocabulary:
    if not view.reads(k.TOKENS):
        return Vocabulary(view[k.TOKENIZER_MODEL], [], [])
    loaded = LoadedTokens(view)
    stated = {role: view[key] for role, key in k.SPECIAL_IDS.items() if view.stored(key)}
    stops = loaded.stops - loaded.undecided if view.architecture.run.gives == "logits" else set()
    return Vocabulary(
        view[k.TOKENIZER_MODEL],
        list(view[k.TOKENS]),
        list(view[k.TOKEN_TYPES]),
        merges=list(view[k.MERGES]) if view.reads(k.MERGES) else None,
        special_ids=stated,
        stop_ids=sorted(stops, key=lambda each: (each != stated.get("eos"), each)),
    )
