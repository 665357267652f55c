"""The decorator that declares and registers an architecture."""

from collections.abc import Callable, Iterable
from typing import Any, Unpack

from .description import Architecture as Architecture
from .description import ArchitectureDetails, Declaration
from .key import Key
from .keys import COMMON
from .variant import Variant

DECLARED: dict[str, Architecture] = {}


def architecture(
    name: str, keys: Iterable[Key[Any]] = (), variants: Iterable[Variant] = (), **details: Unpack[ArchitectureDetails]
) -> Callable[[Declaration], Declaration]:
    """Declare an architecture. `keys` add to the common ones; a later key replaces an earlier one of its name."""

    def register(declaration: Declaration) -> Declaration:
        if name in DECLARED:
            raise ValueError(f"{name} is declared twice")
        by_name = {key.name: key for key in (*COMMON, *keys)}
        DECLARED[name] = Architecture(name, declaration, by_name, tuple(variants), **details)
        return declaration

    return register
