from enum import StrEnum
from typing import Annotated

from typer import Argument, Option

from .options import Architectures
from .output import progress_bar, say


class Kind(StrEnum):
    MODELS = "models"


def generate(
    out: Annotated[str, Argument(metavar="OUT", help="The folder to write to.")],
    kind: Annotated[Kind, Option(help="What to write.")] = Kind.MODELS,
    arch: Architectures = None,
    seed: Annotated[int, Option(help="Changes the weights.")] = 0,
) -> None:
    """Write the tiny models as OUT/<arch>/<variant>.gguf, with a manifest.json."""
    from gguf_conformance.reports.display import plural, printable

    from ..api import generate as api

    with progress_bar("generating") as progress:
        report = api.generate(out, architectures=arch or (), seed=seed, progress=progress)
    say(f"wrote {plural(len(report.results), 'model')} and manifest.json to {printable(out)}\n")
