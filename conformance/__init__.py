"""A conformance suite for GGUF models and for the programs that read and write them.

The names here are the whole public API; docs/commands.md describes them. Everything else may change.
"""

import importlib

from .errors import ConformanceError
from .version import VERSION as __version__

# Not `typing`'s own, which would add to the start-up of every worker.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from gguf_conformance.reports import Finding, Item, Report, Result

    from .api.check import check
    from .api.convert import convert
    from .api.diff import diff
    from .api.edit import edit
    from .api.generate import generate
    from .api.hybrid import hybrid
    from .api.inspect import inspect
    from .api.merge import merge
    from .api.quantize import quantize
    from .api.repair import repair
    from .api.report import report
    from .api.run import run
    from .api.split import split
    from .api.verify import verify

__all__ = [
    "ConformanceError",
    "Finding",
    "Item",
    "Report",
    "Result",
    "__version__",
    "check",
    "convert",
    "diff",
    "edit",
    "generate",
    "hybrid",
    "inspect",
    "merge",
    "quantize",
    "repair",
    "report",
    "run",
    "split",
    "verify",
]


def __getattr__(name: str) -> object:
    """Import on first use, so that `--help` and the workers stay light."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(".reports" if name[0].isupper() else f".api.{name}", __name__), name)
