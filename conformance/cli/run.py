import os
from typing import Annotated

from typer import Option

from .options import Architectures, Hashes, Json, Strict, Verbose
from .output import finish, json_destination, progress_bar


def run(
    target: Annotated[str | None, Option(metavar="NAME", help="llama-cpp-python (the default) or reference.")] = None,
    suite: Annotated[
        list[str] | None, Option(metavar="NAME", help="load, resave, quantize or split. Repeatable.")
    ] = None,
    arch: Architectures = None,
    case: Annotated[list[str] | None, Option(metavar="GLOB", help="Only results with such an id. Repeatable.")] = None,
    model: Annotated[
        list[str] | None, Option(metavar="PATH", help="Use your own model instead of generated ones. Repeatable.")
    ] = None,
    baseline: Annotated[
        str | None, Option(metavar="FILE|none", help="Known defects. Default: those shipped for the target's version.")
    ] = None,
    keep: Annotated[str | None, Option(metavar="DIR", help="Keep the files of failed cases here.")] = None,
    jobs: Annotated[int | None, Option("--jobs", "-j", min=1, help="Processes. Default: one for each core.")] = None,
    timeout: Annotated[float, Option(metavar="SECONDS", help="For each step; a large file gets more.")] = 60.0,
    strict: Strict = False,
    hashes: Hashes = False,
    json: Json = None,
    verbose: Verbose = False,
) -> None:
    """Run suites against a target, on generated models or on your own."""
    from ..api import run as api

    destination = json_destination(json, [baseline, *(model or ())])
    with progress_bar("running") as progress:
        report = api.run(
            target=target,
            suites=suite or (),
            architectures=arch or (),
            cases=case or (),
            models=model or (),
            baseline=baseline,
            strict=strict,
            keep=keep,
            hashes=hashes,
            jobs=jobs or os.cpu_count() or 1,
            timeout=timeout,
            progress=progress,
        )
    finish(report, destination, verbose)
