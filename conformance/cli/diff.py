from typing import Annotated

from typer import Argument

from .options import Hashes, Json, Strict, Verbose
from .output import finish, json_destination


def diff(
    a: Annotated[str, Argument(metavar="A", help="The original.")],
    b: Annotated[str, Argument(metavar="B", help="The copy.")],
    strict: Strict = False,
    hashes: Hashes = False,
    json: Json = None,
    verbose: Verbose = False,
) -> None:
    """Compare two models by meaning."""
    from ..api import diff as api

    destination = json_destination(json, [a, b])
    finish(api.diff(a, b, strict=strict, hashes=hashes), destination, verbose)
