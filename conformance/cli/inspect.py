from typing import Annotated, Any

from typer import Argument

from .options import Json, Verbose
from .output import Outputs


def inspect(
    path: Annotated[str, Argument(metavar="PATH", help="A file, or any one shard of a set.")],
    json: Json = None,
    verbose: Verbose = False,
) -> None:
    """Show a model's keys and tensors."""
    from gguf_conformance.reports.json_format import to_json

    from ..api import inspect as api

    outputs = Outputs([path], json=json)
    description = api.inspect(path)
    outputs.emit(lambda kind: to_json(description) if kind == "json" else _text(description, verbose))


def _text(model: dict[str, Any], verbose: bool) -> str:
    from gguf_conformance.reports.display import plural, printable, show, table

    width = 100_000 if verbose else 50
    types = ", ".join(f"{count} {name}" for name, count in model["tensor_types"].items())
    keys = [(printable(name), key["type"], show(key["value"], width)) for name, key in model["keys"].items()]
    tensors = [(printable(each["name"]), each["type"], show(each["shape"])) for each in model["tensors"]]
    lines = [
        *map(printable, model["files"]),
        *(f"{printable(name)} (missing)" for name in model["missing_files"]),
        "GGUF {version}, {byte_order}-endian, alignment {alignment}, {bytes:,} bytes".format_map(model),
        f"architecture {show(model['architecture'])}, {model['parameters']:,} parameters",
        plural(len(tensors), "tensor") + (f": {types}" if types else ""),
        "",
        *table(keys, ("key", "type", "value")),
        "",
        *table(tensors, ("tensor", "type", "shape")),
    ]
    return "\n".join(lines) + "\n"
