"""Open what a target was asked to write."""

from pathlib import Path

from gguf_conformance.reports import Finding

from ..container import FormatError, Model, open_model
from ..rules.judge import judge_files
from ..rules.rule import Rule
from ..rules.unreadable import judge_unreadable
from ..targets.worker import Failure


def read_written(path: Path, failure: Failure | None, succeeds: Rule[Failure]) -> Model | list[Finding]:
    """The model, or why there is none that ggml can read."""
    if failure or not path.exists():
        return succeeds(failure or Failure("refused", "it reported no error, and wrote no file"))
    try:
        model = open_model(path)
    except FormatError as error:
        return judge_unreadable(error)
    return judge_files(model).findings or model
