"""How a metadata key is declared, and how a stored value becomes an effective one."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from enum import Enum, IntEnum, auto
from typing import TYPE_CHECKING, Any, Generic, Literal, TypedDict, TypeVar, Unpack

from ..container.values import Value, ValueType, float32

if TYPE_CHECKING:
    from .view import ModelView

T = TypeVar("T")
Ints = tuple[int, ...]
Floats = tuple[float, ...]

# llama.cpp holds per-layer values in arrays of this size.
MAX_BLOCKS = 512


class Form(Enum):
    SCALAR = auto()
    # An array of exactly `length` items, or a scalar that stands for all of them.
    REPEATED = auto()
    # An array; items past `length` are ignored and absent ones are zero. A scalar is not read.
    PADDED = auto()
    # As PADDED, but a scalar is a period: one block in that many is 0, the rest are 1.
    PERIODIC = auto()
    # An array of any length. A scalar is not read.
    LIST = auto()


class Use(IntEnum):
    """The smallest tiny model that writes a key. Required keys are in all of them."""

    MINIMAL = 0
    PLAIN = 1
    ALL_KEYS = 2
    # Only a variant that names the key writes it.
    NAMED = 3
    # No model does: the loader or the graph takes nothing but the default.
    PINNED = 4


class _Required:
    def __repr__(self) -> str:
        return "REQUIRED"


REQUIRED: Any = _Required()

KeyFaultKind = Literal["missing", "type", "array-length", "value", "contradiction"]


class KeyFault(Exception):
    """A key for which the loader refuses the file."""

    def __init__(self, kind: KeyFaultKind, subject: str, message: str, expected: object, actual: object = None) -> None:
        super().__init__(f"{subject}: {message}")
        self.kind = kind
        self.subject = subject
        self.message = message
        self.expected = expected
        self.actual = actual

    def detached(self) -> KeyFault:
        """A copy to keep. The traceback of a caught fault holds its callers' frames, and so whatever keeps it."""
        return KeyFault(self.kind, self.subject, self.message, self.expected, self.actual)


class KeyDetails(TypedDict, total=False):
    """The fields of `Key` that a declaration gives by keyword."""

    use: Use
    form: Form
    length: int | Literal["blocks", "main blocks"]
    prefixed: bool
    when: Callable[[ModelView], object] | None
    meaning: Callable[[ModelView, Any], Any] | None
    choices: Collection[object] | None
    inert: bool
    unread: bool
    spells: str | None
    alternatives: Callable[[ModelView], Collection[object]] | None
    item_type: ValueType | None
    item_types: Collection[ValueType] | None
    refuses_scalar: bool
    dense_first: bool


class _ChangesBesideDefault(KeyDetails, total=False):
    name: str
    type: ValueType
    sample: Any


class KeyChanges(_ChangesBesideDefault, total=False):
    default: Any


@dataclass(frozen=True, eq=False)
class Key(Generic[T]):
    """A key as the loader reads it. `T` is the type of its effective value.

    `default` and `sample` are values, or functions of the model.
    """

    name: str
    type: ValueType
    # What tiny models hold. It must differ from the default, or losing the key changes nothing.
    sample: Any = None
    default: Any = REQUIRED
    use: Use = Use.PLAIN
    form: Form = Form.SCALAR
    length: int | Literal["blocks", "main blocks"] = "blocks"
    # Whether the name follows the architecture's, as in `llama.block_count`.
    prefixed: bool = True
    # The loader reads the key only in models for which this holds.
    when: Callable[[ModelView], object] | None = None
    # Maps the stored or default value to the one that the loader works with.
    meaning: Callable[[ModelView, Any], Any] | None = None
    choices: Collection[object] | None = None
    # The loader reads the key, and then discards or overwrites the value.
    inert: bool = False
    # The converter writes the key and the model's definition has it, but the loader never looks, so it refuses nothing.
    unread: bool = False
    # Names the key for which this one is another spelling. It matters only through that key.
    spells: str | None = None
    # Values among which the loader may pick when the key is absent.
    alternatives: Callable[[ModelView], Collection[object]] | None = None
    # The item type that tiny models write, and those that the loader takes, if not the usual ones.
    item_type: ValueType | None = None
    item_types: Collection[ValueType] | None = None
    # PADDED and LIST: a scalar is refused even though the key is optional.
    refuses_scalar: bool = False
    # PERIODIC: the block that is 0 opens each period instead of closing it.
    dense_first: bool = False

    @property
    def required(self) -> bool:
        return self.default is REQUIRED

    @property
    def has_effect(self) -> bool:
        return not (self.inert or self.unread)

    def but(self, **changes: Unpack[KeyChanges]) -> Key[T]:
        return replace(self, **changes)

    def optional(self, default: Any, **changes: Unpack[_ChangesBesideDefault]) -> Key[T]:
        return replace(self, default=default, **changes)

    def mandatory(self, **changes: Unpack[_ChangesBesideDefault]) -> Key[T]:
        return replace(self, default=REQUIRED, **changes)

    def pinned(self) -> Key[T]:
        return replace(self, use=Use.PINNED)

    def sample_for(self, model: ModelView) -> Any:
        return self.sample(model) if callable(self.sample) else self.sample

    def item_count(self, model: ModelView) -> int:
        if isinstance(self.length, int):
            return self.length
        return model.block_count if self.length == "blocks" else model.main_block_count

    def encode(self, data: Any) -> Value:
        """The typed value that a file holds for this plain data."""
        if not isinstance(data, tuple | list):
            return Value(self.type, float32(data) if self.type is ValueType.F32 else data)
        item_type = self.item_type or self.type
        return Value.array(item_type, map(float32, data) if item_type is ValueType.F32 else data)

    def effective(self, model: ModelView, stored: Value | None) -> Any:
        """The value that the loader ends up with; raises `KeyFault` where it refuses."""
        if not model.reads(self):
            return self._expand(model, _ZEROS.get(self.type, 0)) if self.required else self._default(model)
        if stored is None or self._ignores(model, stored):
            if self.required:
                raise KeyFault("missing", model.full_name(self), "required by this architecture", self.type_label)
            data = self._default(model)
        else:
            self._validate(model, stored)
            data = self._expand(model, stored.data)
        return self.meaning(model, data) if self.meaning else data

    @property
    def type_label(self) -> str:
        array = f"{(self.item_type or self.type).label} array"
        if self.form is Form.SCALAR:
            return self.type.label
        return f"{self.type.label} or {array}" if self._takes_scalar else array

    @property
    def _takes_scalar(self) -> bool:
        return self.form not in (Form.PADDED, Form.LIST)

    def _ignores(self, model: ModelView, stored: Value) -> bool:
        if self.unread:
            try:
                self._validate(model, stored)
            except KeyFault:
                return True
        return not (stored.type is ValueType.ARRAY or self._takes_scalar or self.required or self.refuses_scalar)

    def _default(self, model: ModelView) -> Any:
        data = self.default(model) if callable(self.default) else self.default
        return self._expand(model, self.encode(data).data)

    def _accepted_item_types(self) -> Collection[ValueType]:
        if self.item_types is not None:
            return self.item_types
        if self.type not in (ValueType.U32, ValueType.I32):
            return (self.type,)
        integers = (ValueType.U32, ValueType.I32)
        return integers if self.form is Form.LIST else (*integers, ValueType.BOOL)

    def _validate(self, model: ModelView, stored: Value) -> None:
        name = model.full_name(self)
        if stored.item_type is None:
            well_typed = self._takes_scalar and stored.type is self.type
        else:
            well_typed = self.form is not Form.SCALAR and stored.item_type in self._accepted_item_types()
        if not well_typed:
            raise KeyFault("type", name, "not of the type that the loader reads", self.type_label, stored.type_label)
        if self.choices is not None and stored.data not in self.choices:
            choices = ", ".join(map(str, self.choices))
            raise KeyFault("value", name, "not a value that the loader knows", choices, stored.data)
        if stored.item_type is None or self.form is Form.LIST:
            return
        count, wanted = len(stored.data), self.item_count(model)
        if self.form is Form.REPEATED and count != wanted:
            raise KeyFault("array-length", name, self._explain_length(model, count), wanted, count)
        limit = wanted if isinstance(self.length, int) else MAX_BLOCKS
        if count > limit:
            raise KeyFault("array-length", name, "longer than the loader's array", f"at most {limit}", count)

    def _explain_length(self, model: ModelView, count: int) -> str:
        if isinstance(self.length, int):
            return f"must have {self.length} entries"
        total, main = model.block_count, model.main_block_count
        mtp = f"{total - main} MTP block{'' if total - main == 1 else 's'}"
        if self.length == "blocks" and count == main:
            return f"sized for the {main} main blocks; the model has {total}, with {mtp}"
        if count == total:
            return f"sized for all {total} blocks; it covers the {main} main blocks only, not the {mtp}"
        return f"must have one entry for each of the {self.item_count(model)} {self.length}"

    def _expand(self, model: ModelView, data: Any) -> Any:
        if self.form is Form.SCALAR:
            return data
        if self.form is Form.LIST:
            return data if isinstance(data, tuple) else ()
        count = self.item_count(model)
        if isinstance(data, tuple):
            items = tuple(map(int, data)) if self.type in (ValueType.U32, ValueType.I32) else data
            return (items + (0,) * count)[:count]
        if self.form is Form.PERIODIC:
            return periodic(model, data, dense_first=self.dense_first)
        return (data,) * count


_ZEROS = {ValueType.STRING: "", ValueType.BOOL: False, ValueType.F32: 0.0}


def periodic(model: ModelView, period: int, *, dense_first: bool = False) -> Ints:
    """1 for each main block, but 0 for one in every `period` and for MTP blocks."""
    exception = 0 if dense_first else period - 1
    main = [int(period == 0 or index % period != exception) for index in range(model.main_block_count)]
    return (*main, *[0] * (model.block_count - len(main)))


def sized(small: Any, wide: Any) -> Callable[[ModelView], Any]:
    """A sample for each of the two sets of dimensions. Wide row lengths are multiples of 256 where they can be."""
    return lambda model: wide if model.wide else small


def cycled(*items: Any, main: bool = False) -> Callable[[ModelView], tuple[Any, ...]]:
    """A per-layer sample that repeats `items` over all blocks, or over the main ones."""

    def sample(model: ModelView) -> tuple[Any, ...]:
        count = model.main_block_count if main else model.block_count
        return tuple(items[index % len(items)] for index in range(count))

    return sample


def zero_means(fallback: Any) -> Callable[[ModelView, Any], Any]:
    """A `meaning` for keys where the loader treats 0 as absent."""
    return lambda model, value: value or (fallback(model) if callable(fallback) else fallback)


def u32(name: str, sample: Any, default: Any = REQUIRED, **details: Unpack[KeyDetails]) -> Key[int]:
    return Key(name, ValueType.U32, sample, default, **details)


def i32(name: str, sample: Any, default: Any = REQUIRED, **details: Unpack[KeyDetails]) -> Key[int]:
    return Key(name, ValueType.I32, sample, default, **details)


def f32(name: str, sample: Any, default: Any = REQUIRED, **details: Unpack[KeyDetails]) -> Key[float]:
    return Key(name, ValueType.F32, sample, default, **details)


def flag(name: str, sample: Any, default: Any = REQUIRED, **details: Unpack[KeyDetails]) -> Key[bool]:
    return Key(name, ValueType.BOOL, sample, default, **details)


def text(name: str, sample: Any, default: Any = REQUIRED, **details: Unpack[KeyDetails]) -> Key[str]:
    return Key(name, ValueType.STRING, sample, default, **details)


def u32_array(name: str, sample: Any, default: Any = REQUIRED, **details: Unpack[KeyDetails]) -> Key[Ints]:
    """One entry per block, unless `form` or `length` say otherwise."""
    details.setdefault("form", Form.REPEATED)
    return Key(name, ValueType.U32, sample, default, **details)


def f32_array(name: str, sample: Any, default: Any = REQUIRED, **details: Unpack[KeyDetails]) -> Key[Floats]:
    """One entry per block, unless `form` or `length` say otherwise."""
    details.setdefault("form", Form.REPEATED)
    return Key(name, ValueType.F32, sample, default, **details)


def flag_array(name: str, sample: Any, default: Any = REQUIRED, **details: Unpack[KeyDetails]) -> Key[Ints]:
    """As `u32_array`, but written as bools, the way converters do."""
    details.setdefault("item_type", ValueType.BOOL)
    return u32_array(name, sample, default, **details)


def list_of(
    item: ValueType, name: str, sample: Any, default: Any = REQUIRED, **details: Unpack[KeyDetails]
) -> Key[tuple[Any, ...]]:
    details.setdefault("form", Form.LIST)
    return Key(name, item, sample, default, **details)
