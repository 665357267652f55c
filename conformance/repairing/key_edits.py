"""Turn a user's `KEY=VALUE` into typed edits."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from ..architectures import KeyFault
from ..architectures.keys import POOLING_TYPE
from ..architectures.registry import architecture_name, architectures, view_of
from ..container import Model, Value, ValueType
from ..container.edits import Edit, SetItem, SetKey, UnsetKey
from ..container.file_types import FILE_TYPE_IDS, FILE_TYPE_KEY
from ..errors import ConformanceError
from .key_types import declared_types, type_by_pattern
from .near import did_you_mean
from .token_edits import token_id
from .typed_values import TYPE_LABELS, KeyType, typed_item, typed_value

_ENTRY = re.compile(r"(.+)\[([0-9]{1,9})\]")
_MARKER = re.compile(r"<.+>|\[.*[A-Za-z].*\]")
_POOLINGS = {name: number for number, name in enumerate(("NONE", "MEAN", "CLS", "LAST", "RANK"))}


@dataclass(frozen=True)
class Place:
    """What stands before the equals sign: `KEY`, `KEY:TYPE` or `KEY[INDEX]`."""

    name: str
    type: KeyType | None = None
    index: int | None = None

    @classmethod
    def of(cls, given: str, metadata: Mapping[str, Value]) -> "Place":
        if given in metadata:
            return cls(given)
        if entry := _ENTRY.fullmatch(given):
            return cls(entry[1], index=int(entry[2]))
        name, colon, label = given.rpartition(":")
        if not colon:
            return cls(given)
        if (stated := KeyType.named(label)) is None:
            raise ConformanceError(
                f"'{label}' is not a type; use one of {', '.join(TYPE_LABELS)}, with [] for an array"
            )
        return cls(name, stated)


@dataclass(frozen=True)
class KeyEditor:
    model: Model
    # Whether a key may be given another type than its declared one.
    insists: bool = False

    @cached_property
    def _declared(self) -> dict[str, KeyType]:
        return declared_types(self.model)

    def unset(self, name: str) -> Edit:
        if not any(name in file.metadata for file in self.model.files):
            raise ConformanceError(f"the file has no key {name}{did_you_mean(name, self.model.metadata)}")
        return UnsetKey(name)

    def type_of(self, place: Place) -> KeyType:
        name, stored = place.name, self.model.metadata.get(place.name)
        declared = self._declared.get(name) or type_by_pattern(name)
        if place.type is None:
            if found := declared or (stored and KeyType.of(stored)):
                return found
            advice = f"To add it regardless, give its type, as in {name}:u32=VALUE or {name}:string=VALUE"
            raise ConformanceError(f"{self._why_unknown(name)} {advice}")
        if not name:
            raise ConformanceError("a key needs a name")
        if declared and not _allows(declared, place.type) and not self.insists:
            message = f"{name} is {declared.label}, not {place.type.label}; leave the type out, or pass --allow-errors"
            raise ConformanceError(message)
        return place.type

    def _why_unknown(self, name: str) -> str:
        prefix, _, rest = name.partition(".")
        is_own = prefix == architecture_name(self.model) and prefix in architectures()
        if is_own and any(rest in each.keys for each in architectures().values()):
            return f"llama.cpp reads {rest} for other architectures, and not for {prefix}."
        near = did_you_mean(name, {*self.model.metadata, *self._declared})
        return f"{name} is neither in the file nor a key of this model{near or '.'}"

    def set(self, place: Place, given: object) -> Iterator[Edit]:
        wanted = self.type_of(place)
        if place.index is None:
            meant = given if wanted.scalar is ValueType.STRING else self._number_for(place.name, given)
            yield SetKey(place.name, typed_value(place.name, meant, wanted))
            return
        if wanted.item is None:
            raise ConformanceError(f"{place.name} is {wanted.label}, not an array")
        array = self.model.metadata.get(place.name)
        if array is None or array.item_type is None:
            array = typed_value(place.name, self._per_block(place.name), KeyType(item=wanted.item))
            yield SetKey(place.name, array)
        if place.index >= len(array.data):
            raise ConformanceError(f"{place.name} has {len(array.data)} entries, so none is number {place.index}")
        assert array.item_type is not None
        yield SetItem(place.name, place.index, typed_item(f"{place.name}[{place.index}]", given, array.item_type))

    def _number_for(self, name: str, given: object) -> object:
        """Some numbers go by a name: a marker's id, a file type and a pooling."""
        if not isinstance(given, str):
            return given
        if name.endswith("_token_id") and _MARKER.fullmatch(given):
            return token_id(self.model.metadata, given)
        if name.endswith(f".{POOLING_TYPE.name}"):
            return _POOLINGS.get(given.upper(), given)
        return FILE_TYPE_IDS.get(given.upper(), given) if name == FILE_TYPE_KEY else given

    def _per_block(self, name: str) -> tuple[object, ...]:
        """The array that the loader makes of one value, or of none."""
        view = view_of(self.model)
        key = next((each for each in view.architecture.keys.values() if view.full_name(each) == name), None)
        try:
            # Without its meaning, the key gives what a file would hold.
            return tuple(key.but(meaning=None).effective(view, view.stored(key))) if key else ()
        except KeyFault as fault:
            raise ConformanceError(f"{name} must be set whole, because of {fault}") from None


def _allows(declared: KeyType, stated: KeyType) -> bool:
    """The loader takes arrays of either sign, which converters do write."""
    if stated.item is None:
        return stated.scalar is declared.scalar
    return stated.item is declared.item or {stated.item, declared.item} == {ValueType.U32, ValueType.I32}
