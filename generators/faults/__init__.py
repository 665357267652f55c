"""A corpus of files with one fault each, and of valid files that tools wrongly refuse."""

from . import companions, contents, files, tokenizers, valid
from .fault import Fault

FAULTS: tuple[Fault, ...] = (*files.FAULTS, *contents.FAULTS, *tokenizers.FAULTS, *companions.FAULTS, *valid.FAULTS)

__all__ = ["FAULTS", "Fault"]
