from enum import StrEnum
from typing import Annotated, Any

from typer import Argument, Option

from .options import Architectures, Json, Plugins
from .output import Outputs


class Topic(StrEnum):
    ARCHITECTURES = "architectures"
    RULES = "rules"
    CASES = "cases"
    DEFECTS = "defects"


def listing(
    topic: Annotated[Topic, Argument(help="What to list.")],
    arch: Architectures = None,
    quick: Annotated[bool, Option("--quick", help="For cases: only those of `run --quick`.")] = False,
    plugin: Plugins = None,
    json: Json = None,
) -> None:
    """List architectures, rules, cases or the known defects of llama.cpp."""
    from gguf_conformance.reports.display import table
    from gguf_conformance.reports.json_format import to_json

    from .. import listings
    from ..plugin_loading import plugged_in

    outputs = Outputs(plugin or (), json=json)
    rows: list[dict[str, Any]]
    with plugged_in(plugin or ()):
        if topic is Topic.ARCHITECTURES:
            rows = listings.list_architectures(arch or ())
            cells = [[row["name"], " ".join(row["variants"])] for row in rows]
        elif topic is Topic.DEFECTS:
            rows = listings.list_defects()
            cells = [[row["id"], row["harm"], f"published models: {row['published']}"] for row in rows]
        else:
            rows = listings.list_rules() if topic is Topic.RULES else listings.list_cases(arch or (), quick=quick)
            cells = [list(row.values()) for row in rows]
    outputs.emit(lambda kind: to_json(rows) if kind == "json" else "\n".join(table(cells)) + "\n")
