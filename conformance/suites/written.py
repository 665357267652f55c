"""Open what a target was asked to write."""

from pathlib import Path

from ..container import FormatError, Model, open_model
from ..rules.judge import judge_files
from ..rules.judgement import Judgement
from ..rules.rule import Rule
from ..rules.unreadable import judge_unreadable
from ..targets.worker import Failure


def read_written(path: Path, failure: Failure | None, succeeds: Rule[Failure]) -> Model | Judgement:
    """The model, or why there is none that ggml can read."""
    if failure or not path.exists():
        return Judgement().run([succeeds], failure or Failure("refused", "it reported no error, and wrote no file"))
    try:
        model = open_model(path)
    except FormatError as error:
        return judge_unreadable(error)
    judgement = judge_files(model)
    return judgement if judgement.findings else model


def saved_name(mode: str) -> str:
    """The modes of one model share a folder under `--keep`."""
    return f"saved-{mode}.gguf" if mode else "saved.gguf"
