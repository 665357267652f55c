"""Read a revision as the files that it would be, so that it can be judged before anything is written."""

from collections.abc import Sequence

from ..container import Model, TensorInfo
from ..container.layout import alignment_of
from ..container.reader import read_file
from ..container.saver import encode_entries
from ..container.spliced import Part, SplicedFile, computed, literal, stretch
from .revision import RevisedFile, Revision


def staged(revision: Revision, names: Sequence[str], origin: Model) -> Model:
    """Tensors that are still those of `origin` are read from it, at any offset."""
    unchanged: dict[object, TensorInfo] = {each.chunks: each for file in origin.files for each in file.tensors}
    return _model(
        [SplicedFile(name, _parts(file, unchanged)) for name, file in zip(names, revision.files, strict=True)]
    )


def renamed(model: Model, names: Sequence[str]) -> Model:
    """The very same bytes."""
    pairs = zip(names, model.files, strict=True)
    return _model([SplicedFile(name, [stretch(file.path, 0, file.size)]) for name, file in pairs])


def _model(files: Sequence[SplicedFile]) -> Model:
    return Model(tuple(files), tuple(map(read_file, files)))


def _parts(file: RevisedFile, unchanged: dict[object, TensorInfo]) -> list[Part]:
    header = next(encode_entries(file.entries, file.tensors, version=file.version, byte_order=file.byte_order))
    parts, alignment = [literal(header)], alignment_of(dict(file.entries))
    for tensor in file.tensors:
        length, stored = tensor.type.byte_count(tensor.shape), unchanged.get(tensor.chunks)
        parts.append(stretch(stored.path, stored.start, length) if stored else computed(length, tensor.chunks))
        if padding := -length % alignment:
            parts.append(literal(bytes(padding)))
    return parts
