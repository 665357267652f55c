"""Run the `convert` suite, whose target is a converter and not a runtime."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from gguf_conformance.generators.checkpoints.case import CheckpointCase
from gguf_conformance.reports import Result, Status

from ..errors import ConformanceError
from ..suites.convert import CONVERT, run_case, select_checkpoints
from ..suites.selection import matches
from ..targets.converter import Converter, find_converter
from ..targets.discovery import LLAMA_CPP_PYTHON
from ..targets.target import Target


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
    chosen = [case for case in select_checkpoints(architectures) if matches(f"{CONVERT}/{case.id}", cases)]
    if not chosen:
        raise ConformanceError("nothing matches the selection; see `gguf-conformance generate --kind checkpoints`")
    chosen = chosen[share]

    def run_one(case: CheckpointCase) -> Result:
        with tempfile.TemporaryDirectory(prefix="gguf-conformance-") as scratch:
            result = run_case(case, converter, Path(scratch), tokenizer, timeout)
            if keep is None or result.status is not Status.FAIL:
                return result
            folder = keep / CONVERT / case.id
            shutil.copytree(scratch, folder, dirs_exist_ok=True)
            return replace(result, kept=str(folder))

    results = []
    # Threads will do, since the work is in the converter's own process.
    with ThreadPoolExecutor(jobs if converter.command else 1) as pool:
        for result in pool.map(run_one, chosen):
            results.append(result)
            if progress:
                progress(len(results), len(chosen))
    return results
