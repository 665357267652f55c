from typing import Annotated

from typer import Option

from .options import Architectures, Hashes, Html, Json, Junit, Markdown, Plugins, Sarif, Strict, Verbose
from .output import Outputs, progress_bar


def run(
    target: Annotated[
        str | None,
        Option(
            metavar="NAME|DIR|FILE.toml",
            help="llama-cpp-python (the default), gguf-py, reference, a build, or commands.",
        ),
    ] = None,
    device: Annotated[
        str | None, Option(metavar="NAME", help="Put every block on this ggml device, such as CUDA0. Default: the CPU.")
    ] = None,
    suite: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Such as load, resave or convert. Repeatable."),
    ] = None,
    arch: Architectures = None,
    case: Annotated[list[str] | None, Option(metavar="GLOB", help="Only results with such an id. Repeatable.")] = None,
    model: Annotated[
        list[str] | None, Option(metavar="PATH", help="Use your own model instead of generated ones. Repeatable.")
    ] = None,
    quick: Annotated[
        bool, Option("--quick", help="Every architecture and every suite, on few variants: a part of the whole run.")
    ] = False,
    converter: Annotated[
        str | None,
        Option(metavar="PATH|COMMAND", help="For convert: a llama.cpp checkout, or a command with {source} and {out}."),
    ] = None,
    tokenizer: Annotated[
        str | None, Option(metavar="DIR", help="For convert: a real tokenizer to use in place of the tiny BPE ones.")
    ] = None,
    baseline: Annotated[
        str | None, Option(metavar="FILE|none", help="Known defects. Default: those shipped for the target's version.")
    ] = None,
    against: Annotated[str | None, Option(metavar="REPORT.json", help="Fail only on what is new since this.")] = None,
    write_baseline: Annotated[
        str | None, Option(metavar="FILE", help="Record all findings as known; - is stdout.")
    ] = None,
    shard: Annotated[str | None, Option(metavar="K/N", help="Run one part of N; `report` merges them.")] = None,
    keep: Annotated[str | None, Option(metavar="DIR", help="Keep the files of failed cases here.")] = None,
    jobs: Annotated[int | None, Option("--jobs", "-j", min=1, help="Processes. Default: one for each core.")] = None,
    timeout: Annotated[float, Option(metavar="SECONDS", help="For each step; a large file gets more.")] = 60.0,
    plugin: Plugins = None,
    strict: Strict = False,
    hashes: Hashes = False,
    json: Json = None,
    junit: Junit = None,
    markdown: Markdown = None,
    sarif: Sarif = None,
    html: Html = None,
    verbose: Verbose = False,
) -> None:
    """Run suites against a target, on generated models or on your own."""
    from ..api import run as api
    from ..checking.files_read import target_files
    from ..inputs import model_files
    from ..outputs import named_place
    from ..processes.pools import usable_cores

    inputs = [
        baseline,
        against,
        *model_files(model or ()),
        *(plugin or ()),
        *target_files(target, converter, tokenizer),
    ]
    if keep is not None:
        named_place(keep, "a folder")
    outputs = Outputs(
        inputs,
        [write_baseline, keep],
        json=json,
        junit=junit,
        markdown=markdown,
        sarif=sarif,
        html=html,
    )
    write_baseline, keep = outputs.if_writable(write_baseline), outputs.if_writable(keep, is_folder=True)
    with progress_bar("running") as progress:
        report = api.run(
            target=target,
            device=device,
            suites=suite or (),
            architectures=arch or (),
            cases=case or (),
            models=model or (),
            quick=quick,
            converter=converter,
            tokenizer=tokenizer,
            baseline=baseline,
            against=against,
            write_baseline=write_baseline,
            shard=shard,
            plugins=plugin or (),
            strict=strict,
            keep=keep,
            hashes=hashes,
            jobs=jobs or usable_cores(),
            timeout=timeout,
            progress=progress,
        )
    outputs.finish(report, verbose)
