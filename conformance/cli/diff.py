from typing import Annotated

from typer import Argument

from .options import Hashes, Html, Json, Junit, Markdown, Plugins, Sarif, Strict, Verbose
from .output import Outputs


def diff(
    a: Annotated[str, Argument(metavar="A", help="The original.")],
    b: Annotated[str, Argument(metavar="B", help="The copy.")],
    plugin: Plugins = None,
    strict: Strict = False,
    hashes: Hashes = False,
    json: Json = None,
    junit: Junit = None,
    markdown: Markdown = None,
    sarif: Sarif = None,
    html: Html = None,
    verbose: Verbose = False,
) -> None:
    """Compare two models by meaning."""
    from ..api import diff as api

    outputs = Outputs([a, b, *(plugin or ())], json=json, junit=junit, markdown=markdown, sarif=sarif, html=html)
    outputs.finish(api.diff(a, b, strict=strict, hashes=hashes, plugins=plugin or ()), verbose)
