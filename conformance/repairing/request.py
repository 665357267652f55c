"""What a user asks `edit` for, and the model that comes of it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from gguf_conformance.reports.display import plural, printable, show

from ..architectures.keys import MERGES, TOKEN_TYPES, TOKENS
from ..architectures.registry import ARCHITECTURE_KEY
from ..container import Model, ValueType
from ..container.edits import DropTensor, Edit, SetItem, SetKey
from ..errors import ConformanceError
from . import token_edits
from .key_edits import KeyEditor, Place
from .near import did_you_mean
from .revision import Revision, apply, rename, revision_of
from .token_edits import Token
from .typed_values import typed_item
from .value_files import value_in

# These say which keys a file has, so they are set before the others' types are looked up.
_DECIDING_KEYS = (ARCHITECTURE_KEY, "general.type", "clip.has_", "clip.projector_type")
_TYPE_NAMES = {number: name for name, number in token_edits.TYPE_NUMBERS.items()}


@dataclass(frozen=True)
class Request:
    """Tokens and tensors go by what the input calls them."""

    values: Sequence[tuple[str, object]] = ()
    files: Sequence[tuple[str, Path]] = ()
    unset: Sequence[str] = ()
    token_texts: Sequence[tuple[Token, object]] = ()
    token_types: Sequence[tuple[Token, object]] = ()
    drops: Sequence[str] = ()
    renames: Sequence[tuple[str, str]] = ()


@dataclass
class Edited:
    """The edits so far."""

    original: Model
    revision: Revision
    lines: list[str] = field(default_factory=list)
    # The keys and tensors that were named, and the new texts of tokens.
    subjects: set[str] = field(default_factory=set)
    renamed: Mapping[str, str] = field(default_factory=dict)
    dropped: frozenset[str] = frozenset()

    @property
    def model(self) -> Model:
        """For judging before any copy is made. Its tensors are the input's, so its layout says nothing."""
        files = []
        for file, revised in zip(self.original.files, self.revision.files, strict=True):
            kept = (each for each in file.tensors if each.name not in self.dropped)
            tensors = tuple(replace(each, name=self.renamed.get(each.name, each.name)) for each in kept)
            files.append(replace(file, entries=revised.entries, tensors=tensors))
        return replace(self.original, files=tuple(files))

    def make(self, edits: Iterable[Edit]) -> None:
        self.revision, lines = apply(self.revision, edits)
        self.lines += lines


def carry_out(request: Request, model: Model, *, insists: bool) -> Edited:
    edited = Edited(model, revision_of(model))
    _edit_keys(request, edited, insists)
    _edit_tokens(request, edited)
    _edit_tensors(request, edited)
    return edited


def _require_once(subjects: Iterable[str]) -> None:
    if repeated := [subject for subject, count in Counter(subjects).items() if count > 1]:
        raise ConformanceError(f"{repeated[0]} is changed twice; say it once")


def _edit_keys(request: Request, edited: Edited, insists: bool) -> None:
    metadata = edited.original.metadata
    settings = [(Place.of(key, metadata), value) for key, value in request.values]
    for key, path in request.files:
        place = Place.of(key, metadata)
        settings.append((place, value_in(path, place.name)))
    whole = [*request.unset, *(place.name for place, _ in settings if place.index is None)]
    _require_once([*whole, *{place.name for place, _ in settings if place.index is not None}])
    _require_once(f"{place.name}[{place.index}]" for place, _ in settings if place.index is not None)
    edited.subjects |= {*whole, *(place.name for place, _ in settings)}
    edited.make(map(KeyEditor(edited.original).unset, request.unset))
    for place, value in sorted(settings, key=lambda each: not each[0].name.startswith(_DECIDING_KEYS)):
        edited.make(KeyEditor(edited.model, insists).set(place, value))


def _edit_tokens(request: Request, edited: Edited) -> None:
    metadata = edited.revision.metadata
    for what, changes in (("text", request.token_texts), ("type", request.token_types)):
        _require_once(f"the {what} of token {token_edits.token_id(metadata, token)}" for token, _ in changes)
    for token, kind in request.token_types:
        _set_token_type(edited, token_edits.token_id(metadata, token), token_edits.type_number(kind))
    for token, given in request.token_texts:
        index = token_edits.token_id(metadata, token)
        text = typed_item(f"token {index}", given, ValueType.STRING)
        edited.make([SetItem(TOKENS.name, index, text)])
        edited.subjects.add(text)
        if text != metadata[TOKENS.name].data[index] and (count := token_edits.stale_merges(metadata, index)):
            edited.lines.append(f"the old text of token {index} is still in {plural(count, 'merge')} of {MERGES.name}")


def _set_token_type(edited: Edited, index: int, number: int) -> None:
    """Its line names the token and the types, where that of `SetItem` would give three numbers."""
    types = token_edits.types_of(edited.revision.metadata)
    if TOKEN_TYPES.name not in edited.revision.metadata:
        edited.make([SetKey(TOKEN_TYPES.name, types)])
    edited.revision, changed = apply(edited.revision, [SetItem(TOKEN_TYPES.name, index, number)])
    if changed:
        old, new = (_TYPE_NAMES.get(each, each) for each in (types.data[index], number))
        text = show(edited.revision.metadata[TOKENS.name].data[index])
        edited.lines.append(f"set the type of token {index}, {text}: {old} -> {new}")


def _edit_tensors(request: Request, edited: Edited) -> None:
    names = list(edited.original.tensors)
    dropped = list(dict.fromkeys(name for pattern in request.drops for name in _matching(pattern, names)))
    for name, to in request.renames:
        if name not in names:
            raise _no_tensor(name, names)
        if not to:
            raise ConformanceError(f"the tensor {name} needs a new name")
    _require_once([*dropped, *(name for name, _ in request.renames)])
    edited.make(map(DropTensor, dropped))
    edited.dropped, edited.renamed = frozenset(dropped), dict(request.renames)
    edited.revision, lines = rename(edited.revision, edited.renamed)
    edited.lines += map(printable, lines)
    edited.subjects |= {*dropped, *edited.renamed, *edited.renamed.values()}


def _matching(pattern: str, names: Sequence[str]) -> list[str]:
    found = [pattern] if pattern in names else [name for name in names if fnmatchcase(name, pattern)]
    if not found:
        raise _no_tensor(pattern, names)
    return found


def _no_tensor(name: str, names: Sequence[str]) -> ConformanceError:
    return ConformanceError(f"the file has no tensor {name}{did_you_mean(name, names)}")
