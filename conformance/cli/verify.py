from typing import Annotated

from typer import Argument

from .options import Json, Strict, Verbose
from .output import finish, json_destination


def verify(
    certificate: Annotated[str, Argument(metavar="CERTIFICATE", help="A file written by `check --certificate`.")],
    path: Annotated[str, Argument(metavar="PATH", help="The model, named in any way that `check` takes.")],
    strict: Strict = False,
    json: Json = None,
    verbose: Verbose = False,
) -> None:
    """Confirm that a certificate is about these bytes."""
    from ..api import verify as api

    destination = json_destination(json, [certificate, path])
    finish(api.verify(certificate, path, strict=strict), destination, verbose)
