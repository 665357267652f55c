"""Rules for a multimodal projector."""

from collections.abc import Callable, Iterable, Iterator

from gguf_conformance.reports import Severity

from ..architectures.projector import MODALITIES, VISION
from ..architectures.projector_types import PROJECTOR_TYPES
from ..architectures.registry import DESCRIBES
from ..container import Model, ValueType
from . import encoder_tensors
from .encoder_keys import key_problems
from .encoders import Encoder, encoders_of
from .key_types import retyped
from .rule import Blocked, Problem, rule
from .shards import is_complete


def _of_each(model: Model, problems: Callable[[Encoder], Iterable[Problem]], *keys: str) -> list[Problem]:
    """For a rule about tensors, which needs each encoder's type and these keys. What it finds regardless stands."""
    if not model.tensors or not is_complete(model):
        raise Blocked("tensors are missing")
    encoders = encoders_of(model)
    if found := list(dict.fromkeys(problem for each in encoders for problem in problems(each))):
        return found
    if not encoders:
        raise Blocked("the projector declares no encoder")
    for each in encoders:
        faulty = [each.key(name) for name in keys if each.value(name) is None] if each.type else [each.type_key]
        if faulty:
            raise Blocked(f"{faulty[0]} is faulty")
    return []


@rule("projector.contents", Severity.ERROR)
def projector_has_an_encoder(model: Model) -> Iterator[Problem]:
    """A projector declares an encoder, has tensors, and is one file."""
    flags = {each.flag: flag for each in MODALITIES if (flag := model.metadata.get(each.flag))}
    for name, flag in flags.items():
        if flag.type is not ValueType.BOOL:
            mend = retyped(name, flag, ValueType.BOOL)
            yield Problem(name, "bool", flag.type_label, "the wrong type; llama.cpp takes no other", mend=mend)
    if all(flag.data is False for flag in flags.values()):
        yield Problem(VISION.flag, True, False if VISION.flag in flags else None, "the projector declares no encoder")
    if not model.tensors:
        yield Problem("tensors", message="the projector has no tensors")
    if any(file.tensors for file in model.files[1:]):
        yield Problem(
            model.path.name, 1, len(model.paths), "llama.cpp reads only a projector's first shard; merge them"
        )


@rule("projector.type", Severity.ERROR)
def projector_type_is_known(model: Model) -> Iterator[Problem]:
    """Each encoder has a projector type that llama.cpp knows for its modality.

    `clip.projector_type` applies to every encoder. A file with several names each one's type in a key of its own, such
    as `clip.audio.projector_type`.
    """
    for each in encoders_of(model):
        if each.type:
            continue
        value = model.metadata.get(each.type_key)
        if value is None or value.data == "":
            message = f"the {each.modality.name} encoder has no projector type; convert the projector again"
        elif value.type is not ValueType.STRING:
            message = "the projector type is not a string"
        elif other := PROJECTOR_TYPES.get(value.data):
            message = f"a type for {other.modality.name}, though {each.modality.flag} is set"
        else:
            message = f"not a type that {DESCRIBES} can load; the projector is for a newer one, or for a fork"
        yield Problem(each.type_key, f"a type for {each.modality.name}", value and value.plain(), message)


@rule("projector.keys", Severity.ERROR)
def projector_keys_are_usable(model: Model) -> Iterable[Problem]:
    """Each encoder has the keys that its type requires, with the types and values that llama.cpp takes.

    The width, the head count and the sizes of patch, image and merge also agree with the tensors.
    """
    # Some keys belong to the whole file.
    return {problem.subject: problem for each in encoders_of(model) for problem in key_problems(each)}.values()


@rule("projector.blocks", Severity.ERROR)
def projector_blocks_are_whole(model: Model) -> Iterable[Problem]:
    """Each encoder has as many blocks as it declares, each with the tensors that it cannot run without."""
    return _of_each(model, encoder_tensors.missing_from_blocks, "block_count")


@rule("projector.tensors", Severity.ERROR, says="missing, and this type of projector needs it; convert it again")
def projector_has_its_own_tensors(model: Model) -> Iterable[Problem]:
    """The tensors outside the blocks are present: the embeddings of patches and positions, and the projection.

    Of the types that encode a speaker or generate audio, only the tensor that gives the output's width is looked for.
    """
    return _of_each(model, lambda each: (Problem(name) for name in each.own_tensors if name not in model.tensors))


@rule("projector.shapes", Severity.ERROR)
def projector_shapes_agree(model: Model) -> Iterable[Problem]:
    """A transformer encoder's blocks have one width and its biases fit their weights. All outputs are equally wide."""
    outputs = [each.output for each in encoders_of(model) if each.output]
    for subject, width in outputs[1:]:
        if width != outputs[0][1]:
            yield Problem(subject, outputs[0][1], width, f"its output is not as wide as that of {outputs[0][0]}")
    yield from _of_each(model, lambda each: encoder_tensors.misshapen(each) if each.is_plain else (), "block_count")


@rule("projector.tensor-type", Severity.ERROR)
def projector_types_fit_their_operations(model: Model) -> Iterable[Problem]:
    """Norms, biases and added positions are F32, and matrices have a type that ggml multiplies.

    llama.cpp loads such a projector, and aborts on the first image or sound.
    """
    return _of_each(model, encoder_tensors.mistyped, "block_count")


@rule("projector.uneven-blocks", Severity.WARNING, says="other blocks have these; llama.cpp runs on without them")
def projector_blocks_are_alike(model: Model) -> Iterable[Problem]:
    """No block of a transformer encoder lacks a norm, bias or gate that at least half of them have."""
    return _of_each(
        model, lambda each: encoder_tensors.missing_from_some_blocks(each) if each.is_plain else (), "block_count"
    )


@rule("projector.unused-blocks", Severity.WARNING, says="llama.cpp skips the blocks past this count")
def projector_blocks_are_all_counted(model: Model) -> Iterable[Problem]:
    """A transformer encoder has no more blocks than it declares.

    Types that take their features from an earlier block, such as LLaVA's, may have.
    """

    def uncounted(each: Encoder) -> Iterator[Problem]:
        count, present = each.value("block_count"), max(each.numbered(each.main_prefix), default=-1) + 1
        if each.type and each.is_plain and not each.type.spare_blocks and count is not None and count < present:
            yield Problem(each.key("block_count"), present, count)

    return _of_each(model, uncounted, "block_count")
