"""Declarations from outside the package: a file that the user names, or a module with an entry point."""

import hashlib
import importlib
import importlib.metadata
import sys
import traceback
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import ModuleType

from ..container.text_file import read_text
from ..errors import ConformanceError
from .declaration import declared_in
from .description import Architecture

ENTRY_POINT_GROUP = "gguf_conformance.plugins"


@dataclass(frozen=True)
class Plugin:
    """Plain data. A file's code travels with it, so that every worker runs the same, on any machine."""

    name: str
    module: str
    # For a file: its path as the user gave it, its text, and the SHA-256 of its bytes.
    given: str | None = None
    code: str | None = field(default=None, repr=False)
    code_sha256: str | None = None

    @property
    def sha256(self) -> str:
        return self.code_sha256 or _sha256(Path(_import(self).__file__ or ""))

    @property
    def architectures(self) -> list[Architecture]:
        return declared_in(_import(self))

    def blame(self, error: BaseException) -> str | None:
        """The error with its file and line, if it arose in this plugin's code or in something that this called."""
        package = self.module.partition(".")[0]
        places = [
            (frame.f_code.co_filename, line)
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_globals.get("__name__", "").partition(".")[0] == package
        ]
        return f"{places[-1][0]}:{places[-1][1]}: {type(error).__name__}: {error}" if places else None


def file_plugin(path: Path) -> Plugin:
    try:
        code, sha256 = read_text(path), _sha256(path)
    except ValueError as error:
        raise ConformanceError(f"{path} is not a plugin: {error}") from None
    return Plugin(path.name, f"gguf_conformance_plugin_{sha256[:16]}", str(path), code, sha256)


@cache
def installed_plugins() -> tuple[Plugin, ...]:
    points = importlib.metadata.entry_points(group=ENTRY_POINT_GROUP)
    return tuple(Plugin(point.name, point.module) for point in sorted(points, key=lambda point: point.name))


def broken(plugin: Plugin, cause: str) -> ConformanceError:
    return ConformanceError(f"the plugin {plugin.name} is broken: {cause}")


@cache
def _import(plugin: Plugin) -> ModuleType:
    try:
        # Our own output may be JSON.
        with redirect_stdout(sys.stderr):
            if plugin.code is None:
                return importlib.import_module(plugin.module)
            module = sys.modules[plugin.module] = ModuleType(plugin.module)
            module.__file__ = plugin.given
            exec(compile(plugin.code, plugin.given or plugin.name, "exec"), vars(module))
            return module
    except SyntaxError as error:
        raise broken(plugin, f"{error.filename}:{error.lineno}: {type(error).__name__}: {error.msg}") from None
    except (Exception, SystemExit) as error:
        raise broken(plugin, plugin.blame(error) or f"{type(error).__name__}: {error}") from None


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
