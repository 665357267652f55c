"""Which keys and tensors each architecture has. See docs/adding-an-architecture.md."""

from .declaration import architecture
from .description import EMBEDDER, UNUSED_MTP, Architecture, MainModel, Mtp, Run
from .key import Key, KeyFault, Use
from .slot import OPTIONAL, RARE, REQUIRED, TOLERATED, UNCHECKED, Fill, Fusion, Indices, Need, Slot
from .storage import ANY_FLOAT, ANY_TYPE, ANY_WEIGHTS, F32_ONLY
from .variant import Variant
from .view import Block, ModelView, Namespace

__all__ = [
    "ANY_FLOAT",
    "ANY_TYPE",
    "ANY_WEIGHTS",
    "EMBEDDER",
    "F32_ONLY",
    "OPTIONAL",
    "RARE",
    "REQUIRED",
    "TOLERATED",
    "UNCHECKED",
    "UNUSED_MTP",
    "Architecture",
    "Block",
    "Fill",
    "Fusion",
    "Indices",
    "Key",
    "KeyFault",
    "MainModel",
    "ModelView",
    "Mtp",
    "Namespace",
    "Need",
    "Run",
    "Slot",
    "Use",
    "Variant",
    "architecture",
]
