"""Which keys and tensors each architecture has. See docs/adding-an-architecture.md."""

from .declaration import EMBEDDER, UNUSED_MTP, Architecture, Companion, Mtp, Run, architecture
from .key import Key, KeyFault, Use
from .shape import Block, Scope, Shape
from .slot import OPTIONAL, RARE, REQUIRED, TOLERATED, UNCHECKED, Fill, Indices, Need, Slot
from .variant import Variant

__all__ = [
    "EMBEDDER",
    "OPTIONAL",
    "RARE",
    "REQUIRED",
    "TOLERATED",
    "UNCHECKED",
    "UNUSED_MTP",
    "Architecture",
    "Block",
    "Companion",
    "Fill",
    "Indices",
    "Key",
    "KeyFault",
    "Mtp",
    "Need",
    "Run",
    "Scope",
    "Shape",
    "Slot",
    "Use",
    "Variant",
    "architecture",
]
