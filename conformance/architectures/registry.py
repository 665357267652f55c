"""Find declarations, and bind stored models to them."""

import importlib
import pkgutil
from collections.abc import Iterator
from functools import cache

from ..container import Model, ValueType
from . import families
from .declaration import DECLARED, Architecture
from .keys import COMMON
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


@cache
def architectures() -> dict[str, Architecture]:
    """Every declared architecture, by name."""
    for module in pkgutil.iter_modules(families.__path__):
        importlib.import_module(f"{families.__name__}.{module.name}")
    return dict(sorted(DECLARED.items()))


def architecture_name(model: Model) -> str | None:
    value = model.metadata.get(ARCHITECTURE_KEY)
    return str(value.data) if value and value.type is ValueType.STRING else None


def is_declared(view: ModelView) -> bool:
    return view.architecture.name in architectures()


def view_of(model: Model) -> ModelView:
    """The model under its declaration; an undeclared one has the common keys and no slots."""
    name = architecture_name(model) or ""
    declared = architectures().get(name) or Architecture(name, _no_slots, {key.name: key for key in COMMON})
    shapes = {tensor.name: tensor.shape for tensor in model.tensors.values()}
    return ModelView(declared, StoredProvider(model.metadata, shapes))


def _no_slots(model: ModelView) -> Iterator[Slot]:
    return iter(())
