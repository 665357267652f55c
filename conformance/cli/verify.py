from itertools import chain
from typing import Annotated

from typer import Argument

from .options import Html, Json, Junit, Markdown, Sarif, Strict, Verbose
from .output import Outputs


def verify(
    certificate: Annotated[str, Argument(metavar="CERTIFICATE", help="A file written by `check --certificate`.")],
    path: Annotated[str, Argument(metavar="PATH", help="The model, named in any way that `check` takes.")],
    strict: Strict = False,
    json: Json = None,
    junit: Junit = None,
    markdown: Markdown = None,
    sarif: Sarif = None,
    html: Html = None,
    verbose: Verbose = False,
) -> None:
    """Confirm that a certificate is about these bytes."""
    from ..api import verify as api
    from ..checking.files_read import named_files

    inputs = chain([certificate], named_files([path]))
    outputs = Outputs(inputs, json=json, junit=junit, markdown=markdown, sarif=sarif, html=html)
    outputs.finish(api.verify(certificate, path, strict=strict), verbose)
