"""Run the `convert` suite, whose target is a converter and not a runtime."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from gguf_conformance.reports import Result, Status

from ..errors import ConformanceError
from ..suites.convert import CHECKPOINTS, CONVERT, run_case, select_checkpoints
from ..suites.selection import matches
from ..targets.converter import Converter, find_converter
from ..targets.discovery import LLAMA_CPP_PYTHON
from ..targets.target import Target
from .executors import executor_for


def choose_converter(converter: str | None, target: str | Target | None) -> Converter:
    if converter is not None:
        return find_converter(converter)
    if not isinstance(target, str) or target == LLAMA_CPP_PYTHON:
        raise ConformanceError(
            f"{LLAMA_CPP_PYTHON} installs no converter; name one with --converter, such as a llama.cpp checkout"
        )
    return find_converter(target)


def convert_results(
    converter: Converter,
    architectures: Sequence[str],
    cases: Sequence[str],
    *,
    tokenizer: Path | None,
    share: slice,
    keep: Path | None,
    jobs: int,
    timeout: float,
    progress: Callable[[int, int], None] | None,
) -> list[Result]:
    chosen = [case.id for case in select_checkpoints(architectures) if matches(f"{CONVERT}/{case.id}", cases)]
    if not chosen:
        raise ConformanceError("nothing matches the selection; see `gguf-conformance generate --kind checkpoints`")
    chosen = chosen[share]

    results = []
    with executor_for(min(jobs, len(chosen)) if converter.command else 1, None) as executor:
        run_one = partial(_run_one, converter=converter, tokenizer=tokenizer, keep=keep, timeout=timeout)
        for result in executor.map(run_one, chosen):
            results.append(result)
            if progress:
                progress(len(results), len(chosen))
    return results


def _run_one(case_id: str, converter: Converter, tokenizer: Path | None, keep: Path | None, timeout: float) -> Result:
    with tempfile.TemporaryDirectory(prefix="gguf-conformance-") as scratch:
        result = run_case(CHECKPOINTS[case_id], converter, Path(scratch), tokenizer, timeout)
        if keep is None or result.status is not Status.FAIL:
            return result
        folder = keep / CONVERT / case_id
        shutil.copytree(scratch, folder, dirs_exist_ok=True)
        return replace(result, kept=str(folder))
