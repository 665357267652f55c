from typing import Annotated

from typer import Argument, Option

from .options import Architectures, Plugins
from .output import progress_bar, say


def generate(
    out: Annotated[str, Argument(metavar="OUT", help="The folder to write to.")],
    kind: Annotated[
        str, Option(metavar="models|checkpoints|faults", help="Tiny models or checkpoints, or faulty files.")
    ] = "models",
    arch: Architectures = None,
    seed: Annotated[int, Option(help="Changes the weights.")] = 0,
    logits: Annotated[bool, Option("--logits", help="Add token ids and expected logits beside each model.")] = False,
    plugin: Plugins = None,
) -> None:
    """Write test cases, with a manifest.json."""
    from gguf_conformance.reports.display import plural, printable

    from ..api import generate as api

    with progress_bar("generating") as progress:
        report = api.generate(
            out, kind=kind, architectures=arch or (), seed=seed, logits=logits, plugins=plugin or (), progress=progress
        )
    say(f"wrote {plural(len(report.results), 'case')} and manifest.json to {printable(out)}\n")
