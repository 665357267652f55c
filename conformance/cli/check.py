from typing import Annotated

from typer import Argument

from .options import Json, Strict, Verbose
from .output import finish, json_destination


def check(
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Files, any one shard of a set, or folders.")],
    strict: Strict = False,
    json: Json = None,
    verbose: Verbose = False,
) -> None:
    """Judge files: container, keys and tensor inventory. Needs no llama.cpp."""
    from ..api import check as api

    destination = json_destination(json, paths)
    finish(api.check(paths, strict=strict), destination, verbose)
