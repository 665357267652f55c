from typing import Annotated

from typer import Argument

from .options import Html, Json, Junit, Markdown, Sarif, Verbose
from .output import Outputs


def report(
    paths: Annotated[list[str], Argument(metavar="REPORT.json...", help="Reports written by --json.")],
    json: Json = None,
    junit: Junit = None,
    markdown: Markdown = None,
    sarif: Sarif = None,
    html: Html = None,
    verbose: Verbose = False,
) -> None:
    """Merge reports, and render them again. The exit code is that of the merged verdict."""
    from ..api import report as api

    outputs = Outputs(paths, json=json, junit=junit, markdown=markdown, sarif=sarif, html=html)
    outputs.finish(api.report(paths), verbose)
