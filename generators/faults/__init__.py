"""A corpus of files with one fault each, and of valid files that tools wrongly refuse."""

from . import chat, companions, contents, data, files, ladders, tokenizers, valid
from .fault import Fault

FAULTS: tuple[Fault, ...] = tuple(
    fault for module in (files, contents, data, tokenizers, chat, companions, ladders, valid) for fault in module.FAULTS
)

__all__ = ["FAULTS", "Fault"]
