"""Judge files."""

from collections.abc import Iterable
from pathlib import Path

from gguf_conformance.reports import Report, Result, Status
from gguf_conformance.reports.model import status_of

from ..architectures.registry import DESCRIBES, NOT_LOADABLE, architecture_name, architectures
from ..container import FormatError, Model, open_model
from ..rules.judge import judge
from ..rules.unreadable import judge_unreadable
from .inputs import PathLike, model_files
from .verdict import make_report


def check(paths: PathLike | Iterable[PathLike], *, strict: bool = False) -> Report:
    """Judge each model's container, keys and tensor inventory. A shard stands for its set; a folder is searched."""
    results: dict[str, Result] = {}
    covered: set[Path] = set()
    for path in model_files(paths):
        if path in covered:
            continue
        try:
            model = open_model(path)
        except FormatError as error:
            result = Result(id=str(path), status=Status.FAIL, findings=tuple(judge_unreadable(error)))
        except OSError as error:
            result = Result(id=str(path), status=Status.ERROR, reason=str(error))
        else:
            covered.update(model.paths)
            result = _judge(model)
        results[result.id] = result
    return make_report("check", list(results.values()), strict=strict)


def _judge(model: Model) -> Result:
    findings, blocked = judge(model)
    status, name, reason = status_of(findings), architecture_name(model), None
    if status is Status.PASS and name not in architectures():
        status = Status.UNSUPPORTED
        what = NOT_LOADABLE.get(name or "", f"not in {DESCRIBES}")
        reason = f"architecture '{name}' is {what}; only the container was checked"
    return Result(id=str(model.path), status=status, reason=reason, findings=tuple(findings), blocked=blocked or None)
