"""The decorator that declares an architecture."""

import sys
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any, Unpack

from .description import Architecture, ArchitectureDetails, Declaration
from .key import Key
from .keys import COMMON
from .variant import Variant

# The global under which a module holds its own declarations.
_DECLARED = "__architectures__"


def architecture(
    name: str, keys: Iterable[Key[Any]] = (), variants: Iterable[Variant] = (), **details: Unpack[ArchitectureDetails]
) -> Callable[[Declaration], Declaration]:
    """Declare an architecture. `keys` add to the common ones; a later key replaces an earlier one of its name."""
    # They are noted in the calling module, since one function may serve several, and may come from another module.
    caller = sys._getframe(1)
    declared, place = caller.f_globals.setdefault(_DECLARED, []), f"{caller.f_code.co_filename}:{caller.f_lineno}"

    def declare(declaration: Declaration) -> Declaration:
        by_name = {key.name: key for key in (*COMMON, *keys)}
        declared.append(Architecture(name, declaration, by_name, tuple(variants), declared_at=place, **details))
        return declaration

    return declare


def declared_in(module: ModuleType) -> list[Architecture]:
    """Declaring has no effect until a catalogue asks for this."""
    return list(getattr(module, _DECLARED, ()))
