"""The catalogue of architectures, built in and from plugins, and the view that it gives of a stored model."""

import importlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from ..container import Model, ValueType
from ..errors import describe
from . import families
from .declaration import declared_in
from .description import Architecture
from .keys import COMMON
from .plugin import Plugin, broken, installed_plugins
from .slot import Slot
from .view import ModelView, StoredProvider

ARCHITECTURE_KEY = "general.architecture"

# The llama.cpp whose loader the declarations describe.
DESCRIBES = "llama.cpp as of llama-cpp-python 0.3.38"

# Names that llama.cpp knows and cannot load as a model.
NOT_LOADABLE = {
    "clip": "a multimodal projector, which llama.cpp loads only beside a text model",
    "gptj": "llama.cpp has the name and no loader for it",
}


# Those of the call in progress. Outside one, the installed plugins apply.
_plugins: ContextVar[tuple[Plugin, ...] | None] = ContextVar("plugins", default=None)


def active_plugins() -> tuple[Plugin, ...]:
    chosen = _plugins.get()
    return installed_plugins() if chosen is None else chosen


@contextmanager
def declaring(plugins: tuple[Plugin, ...]) -> Iterator[None]:
    """Within this, `architectures` gives the built-in ones and those of just these plugins."""
    token = _plugins.set(plugins)
    try:
        yield
    finally:
        _plugins.reset(token)


def architectures() -> Mapping[str, Architecture]:
    """Every declared architecture, by name."""
    return _catalogue(active_plugins())


def declaration_of(name: str | None) -> Architecture | None:
    """Most are in a family whose name begins theirs. That spares a command on one model the import of all the rest."""
    if name is None:
        return None
    likely = () if active_plugins() else (family for family in families.FAMILIES if name.startswith(family))
    return next((each for each in _declared_by(likely) if each.name == name), None) or architectures().get(name)


def _declared_by(family_names: Iterable[str]) -> Iterator[Architecture]:
    for name in family_names:
        yield from declared_in(importlib.import_module(f"{families.__name__}.{name}"))


@cache
def built_in() -> Mapping[str, Architecture]:
    found: dict[str, Architecture] = {}
    for each in _declared_by(families.FAMILIES):
        if found.setdefault(each.name, each) is not each:
            raise ValueError(f"{each.name} is declared twice")
    return found


@cache
def _catalogue(plugins: tuple[Plugin, ...]) -> Mapping[str, Architecture]:
    """A plugin may replace a built-in architecture, and not another plugin's."""
    added: dict[str, Architecture] = {}
    for plugin in plugins:
        if not plugin.architectures:
            raise broken(plugin, f"{plugin.given or plugin.module} declares no architecture")
        for each in plugin.architectures:
            if (first := added.setdefault(each.name, each)) is not each:
                raise broken(plugin, f"{each.declared_at}: {each.name} is already declared at {first.declared_at}")
    return dict(sorted({**built_in(), **added}.items()))


def describe_error(error: BaseException) -> str:
    """With the file and line, if a plugin is at fault."""
    blamed = (broken(plugin, cause) for plugin in active_plugins() if (cause := plugin.blame(error)))
    return describe(next(blamed, error))


def architecture_name(model: Model) -> str | None:
    value = model.metadata.get(ARCHITECTURE_KEY)
    return str(value.data) if value and value.type is ValueType.STRING else None


def is_declared(view: ModelView) -> bool:
    return declaration_of(view.architecture.name) is not None


def view_of(model: Model) -> ModelView:
    """The model under its declaration; an undeclared one has the common keys and no slots."""
    name = architecture_name(model) or ""
    declared = declaration_of(name) or Architecture(name, _no_slots, {key.name: key for key in COMMON})
    shapes = {tensor.name: tensor.shape for tensor in model.tensors.values()}
    return ModelView(declared, StoredProvider(model.metadata, shapes))


def _no_slots(model: ModelView) -> Iterator[Slot]:
    return iter(())
