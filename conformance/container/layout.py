"""Facts of the file layout that the reader and the saver share."""

from collections.abc import Mapping
from typing import Literal

from .values import Value, ValueType

ByteOrder = Literal["little", "big"]

MAGIC = b"GGUF"
ALIGNMENT_KEY = "general.alignment"
DEFAULT_ALIGNMENT = 32
STRUCT_PREFIXES = {"little": "<", "big": ">"}


def alignment_of(metadata: Mapping[str, Value]) -> int:
    """The declared alignment, or the default if it is absent or unusable."""
    value = metadata.get(ALIGNMENT_KEY)
    if value is None or value.type is not ValueType.U32 or value.data == 0:
        return DEFAULT_ALIGNMENT
    return int(value.data)


def align(position: int, alignment: int) -> int:
    return position + -position % alignment
