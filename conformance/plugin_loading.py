"""Put the installed plugins, and those that the user names, in force for one call."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from gguf_conformance.generators.models import main_model_of, metadata_of
from gguf_conformance.generators.plan import plan
from gguf_conformance.generators.recipes import recipes_of
from gguf_conformance.generators.weights import tensor_for
from gguf_conformance.reports import PluginInfo

from .architectures import Architecture
from .architectures.plugin import Plugin, broken, file_plugin, installed_plugins
from .architectures.registry import architectures, built_in, declaring
from .container.saver import encode
from .errors import ConformanceError
from .inputs import PathLike, existing_file, paths_of


@contextmanager
def plugged_in(files: PathLike | Iterable[PathLike]) -> Iterator[tuple[PluginInfo, ...] | None]:
    """Gives what a report says of the plugins, if there are any. A broken one is an error before any work."""
    named = {plugin.sha256: plugin for plugin in map(file_plugin, map(existing_file, paths_of(files)))}
    plugins = (*installed_plugins(), *named.values())
    with declaring(plugins):
        for plugin in plugins:
            _rehearse(plugin)
        try:
            yield tuple(map(_info, plugins)) or None
        except Exception as error:
            for plugin in plugins:
                if cause := plugin.blame(error):
                    raise broken(plugin, cause) from None
            raise


def _rehearse(plugin: Plugin) -> None:
    """Importing a declaration runs none of its body."""
    architectures()
    for each in plugin.architectures:
        try:
            _plan_every_model(each)
        except Exception as error:
            cause = plugin.blame(error) or f"{each.declared_at}: {type(error).__name__}: {error}"
            raise broken(plugin, cause) from None


def _plan_every_model(architecture: Architecture) -> None:
    for recipe in recipes_of(architecture.name).values():
        if not all(name and "/" not in name for name in (architecture.name, recipe.variant.name)):
            raise ConformanceError(f"'{recipe.id}' cannot be part of a case's id, since a name is empty or has a slash")
        planned = plan(architecture, recipe.variant)
        for key in architecture.keys.values():
            planned.view[key]
        tensors = [tensor_for(slot, recipe.variant.tensor_type, "") for slot in planned.slots]
        # The header comes first, and no weights are drawn for it.
        next(iter(encode(metadata_of(recipe, planned), tensors)))
        main_model_of(recipe, planned.view)


def _info(plugin: Plugin) -> PluginInfo:
    declared = tuple(each.name for each in plugin.architectures)
    return PluginInfo(
        name=plugin.name,
        sha256=plugin.sha256,
        architectures=declared,
        replaces=tuple(name for name in declared if name in built_in()),
        given=plugin.given,
    )
