"""Bounded reading of the numbers, strings and values in a GGUF header."""

import hashlib
import struct
from typing import Any, BinaryIO

from .errors import FormatError
from .values import STRUCT_CODES, Value, ValueType

# Each limit is far above any real file, and bounds the memory that a hostile one can claim.
MAX_STRING_BYTES = 1 << 28
MAX_ARRAY_ITEMS = 1 << 24
MAX_NESTING = 16
# For the header as a whole: its bytes, and what Python spends on each thing that it counts.
MAX_HEADER_MEMORY = 1 << 29

_NUMBER_MEMORY = 40
_ITEM_MEMORY = {ValueType.U8: 8, ValueType.BOOL: 8, ValueType.STRING: 80, ValueType.ARRAY: 128}

_VALUE_TYPES = tuple(ValueType)
_SCALARS = {prefix: {code: struct.Struct(prefix + code) for code in STRUCT_CODES.values()} for prefix in "<>"}

_READ_AHEAD = 1 << 16
_MAX_READ_AHEAD = 1 << 20


class Cursor:
    """Reads forward through a stream; `subject` names what is being read, for errors."""

    def __init__(self, stream: BinaryIO, size: int) -> None:
        self.prefix = "<"
        self.subject = "header"
        self.odd_bools: list[str] = []
        self._stream = stream
        self._size = size
        self._buffer = b""
        self._start = 0
        self._at = 0
        self._memory = 0
        self._digest = hashlib.sha256()

    @property
    def position(self) -> int:
        return self._start + self._at

    def sha256(self) -> str:
        """Of the bytes up to `position`, as they were when they were read."""
        digest = self._digest.copy()
        digest.update(memoryview(self._buffer)[: self._at])
        return digest.hexdigest()

    def take(self, count: int) -> bytes:
        if self._at + count > len(self._buffer):
            self._refill(count)
        self._at += count
        return self._buffer[self._at - count : self._at]

    def peek(self, count: int) -> bytes:
        data = self.take(count)
        self._at -= count
        return data

    def numbers(self, code: str, count: int) -> tuple[Any, ...]:
        data = self.take(count * struct.calcsize(self.prefix + code))
        if code == "?" and max(data, default=0) > 1:
            self.odd_bools.append(self.subject)
        return struct.unpack(f"{self.prefix}{count}{code}", data)

    def number(self, code: str) -> Any:
        layout = _SCALARS[self.prefix][code]
        if self._at + layout.size > len(self._buffer):
            self._refill(layout.size)
        at = self._at
        self._at += layout.size
        if code == "?" and self._buffer[at] > 1:
            self.odd_bools.append(self.subject)
        return layout.unpack_from(self._buffer, at)[0]

    def count(self, what: str, limit: int, least_bytes_each: int, memory_each: int = 0) -> int:
        """A 64-bit count, refused at once if the file cannot hold that many."""
        count: int = self.number("Q")
        if count > limit:
            message = f"declares {count} {what}, which no real file has; the header is damaged"
            raise FormatError("malformed", message, self.subject, f"at most {limit}", count)
        self._memory += count * memory_each
        self._require(count * least_bytes_each)
        return count

    def string(self) -> str:
        start = self._at + 8
        if start <= len(self._buffer):
            # Text that is already in the buffer is within every limit.
            end = start + _SCALARS[self.prefix]["Q"].unpack_from(self._buffer, self._at)[0]
            if end <= len(self._buffer):
                self._at = end
                return self._buffer[start:end].decode("utf-8", "surrogateescape")
        return self.take(self.count("bytes of text", MAX_STRING_BYTES, 1)).decode("utf-8", "surrogateescape")

    def value(self) -> Value:
        value_type = self._value_type()
        if value_type is ValueType.ARRAY:
            return self._array(depth=1)
        if value_type is ValueType.STRING:
            return Value(value_type, self.string())
        return Value(value_type, self.number(STRUCT_CODES[value_type]))

    def _value_type(self) -> ValueType:
        type_id: int = self.number("I")
        if type_id >= len(_VALUE_TYPES):
            message = f"has value type {type_id}, which does not exist; the header is damaged"
            raise FormatError("malformed", message, self.subject, f"0 to {len(ValueType) - 1}", type_id)
        return _VALUE_TYPES[type_id]

    def _array(self, depth: int) -> Value:
        if depth > MAX_NESTING:
            raise FormatError("malformed", "nests arrays too deeply", self.subject, f"at most {MAX_NESTING}")
        item_type = self._value_type()
        count = self.count("array items", MAX_ARRAY_ITEMS, 1, _ITEM_MEMORY.get(item_type, _NUMBER_MEMORY))
        if item_type is ValueType.ARRAY:
            return Value.array(item_type, (self._array(depth + 1) for _ in range(count)))
        if item_type is ValueType.STRING:
            return Value.array(item_type, self._strings(count))
        return Value.array(item_type, self.numbers(STRUCT_CODES[item_type], count))

    def _strings(self, count: int) -> list[str]:
        """`string` many times, inlined for those already in the buffer: a vocabulary has 500,000."""
        length_at = _SCALARS[self.prefix]["Q"].unpack_from
        strings: list[str] = []
        while len(strings) < count:
            strings.append(self.string())
            buffer, at = self._buffer, self._at
            size, last_length_at = len(buffer), len(buffer) - 8
            for _ in range(count - len(strings)):
                if at > last_length_at:
                    break
                start = at + 8
                end = start + length_at(buffer, at)[0]
                if end > size:
                    break
                strings.append(buffer[start:end].decode("utf-8", "surrogateescape"))
                at = end
            self._at = at
        return strings

    def _require(self, count: int) -> None:
        if self.position + count > self._size:
            message = "the file ends inside its header; download it again"
            needed = f"at least {self.position + count} bytes"
            raise FormatError("truncated", message, self.subject, needed, self._size)
        if (memory := self.position + count + self._memory) > MAX_HEADER_MEMORY:
            message = "the header needs more memory than that of any real file; it is damaged"
            raise FormatError("malformed", message, self.subject, f"at most {MAX_HEADER_MEMORY} bytes", memory)

    def _refill(self, count: int) -> None:
        self._require(count)
        self._digest.update(memoryview(self._buffer)[: self._at])
        rest = self._buffer[self._at :]
        self._start, self._at = self.position, 0
        ahead = min(max(_READ_AHEAD, self._start), _MAX_READ_AHEAD)
        self._buffer = rest + self._stream.read(max(count - len(rest), ahead))
        if len(self._buffer) < count:
            self._size = self._start + len(self._buffer)
            self._require(count)
