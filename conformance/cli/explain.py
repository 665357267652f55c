from typing import Annotated

from typer import Argument

from .output import say


def explain(rule: Annotated[str, Argument(metavar="RULE", help="A rule's id, as in a finding.")]) -> None:
    """Say what a rule checks, and why."""
    from .. import listings

    say(listings.explain(rule) + "\n")
