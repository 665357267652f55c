import sys
from itertools import chain
from typing import Annotated

from typer import Argument, Option

from .options import Json, Plugins, PreTokenizer, Verbose
from .output import Outputs, progress_bar
from .rewrite import Force


def repair(
    path: Annotated[str, Argument(metavar="IN", help="A GGUF file, any one of its shards, or a folder.")],
    out: Annotated[str | None, Argument(metavar="OUT", help="The file or folder to write; - is stdout.")] = None,
    source: Annotated[
        str | None, Option(metavar="S", help="Restore what is lost from this checkpoint, or sound GGUF of the model.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show the changes and write nothing. OUT may be left out.")
    ] = False,
    pre_tokenizer: PreTokenizer = None,
    kind: Annotated[str, Option(metavar="model|vocab", help="vocab judges the tokenizer alone.")] = "model",
    profile: Annotated[str, Option(metavar="llama.cpp|spec", help="spec judges the format alone.")] = "llama.cpp",
    ignore: Annotated[
        list[str] | None, Option(metavar="RULE", help="Leave a rule's findings as they are. A glob; repeatable.")
    ] = None,
    config: Annotated[str | None, Option(metavar="FILE", help="Waivers. Default: the nearest pyproject.toml.")] = None,
    plugin: Plugins = None,
    strict: Annotated[bool, Option("--strict", help="Write nothing if even a warning remains.")] = False,
    force: Force = False,
    json: Json = None,
    verbose: Verbose = False,
) -> None:
    """Mend the faults that have one right mend. Writes only what then passes."""
    from gguf_conformance.reports.text import render

    from ..api import repair as api
    from ..checking.files_read import named_files, settings_files
    from ..outputs import is_stdout, send

    outputs = Outputs(chain(named_files([path]), settings_files(config, source), plugin or ()), [out], json=json)
    with progress_bar("repairing") as progress:
        report = api.repair(
            path,
            out,
            source=source,
            dry_run=dry_run,
            pre_tokenizer=pre_tokenizer,
            kind=kind,
            profile=profile,
            ignore=ignore or (),
            config=config,
            plugins=plugin or (),
            strict=strict,
            force=force,
            progress=progress,
        )
    if out is not None and is_stdout(out):
        send(render(report, verbose=verbose), sys.stderr)
    outputs.finish(report, verbose)
