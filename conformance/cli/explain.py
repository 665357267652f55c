from typing import Annotated

from typer import Argument

from .output import say


def explain(rule: Annotated[str, Argument(metavar="ID", help="The id of a rule or of a known defect.")]) -> None:
    """Say what a rule checks, or what a known defect of llama.cpp does."""
    from .. import listings

    say(listings.explain(rule) + "\n")
