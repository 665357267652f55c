from itertools import chain
from typing import Annotated

from typer import Argument, Option

from .options import Html, Json, Junit, Markdown, Plugins, PreTokenizer, Sarif, Strict, Verbose
from .output import Outputs, progress_bar


def check(
    paths: Annotated[
        list[str],
        Argument(
            metavar="PATH...", help="Files, any one shard of a set, folders, URLs, hf://ORG/REPO, ollama:NAME:TAG."
        ),
    ],
    depth: Annotated[str, Option(metavar="header|data", help="Whether to read the tensor data too.")] = "data",
    kind: Annotated[str, Option(metavar="model|vocab", help="vocab judges the tokenizer alone.")] = "model",
    profile: Annotated[str, Option(metavar="llama.cpp|spec", help="spec judges the format alone.")] = "llama.cpp",
    source: Annotated[
        str | None, Option(metavar="PATH", help="Also compare with this checkpoint, GGUF or hf://ORG/REPO.")
    ] = None,
    pre_tokenizer: PreTokenizer = None,
    target: Annotated[
        str | None, Option(metavar="NAME", help="Also load and run the model in llama-cpp-python.")
    ] = None,
    text: Annotated[
        str | None, Option(metavar="FILE", help="With --source and --target: measure the quality on this text.")
    ] = None,
    max_kl_divergence: Annotated[
        float | None, Option(metavar="NATS", help="Fail a model that is further from its source.")
    ] = None,
    min_cosine_similarity: Annotated[
        float | None, Option(metavar="COSINE", help="The same for a model that gives embeddings.")
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="RULE", help="Waive a rule, or a glob of them. Repeatable.")
    ] = None,
    config: Annotated[str | None, Option(metavar="FILE", help="Waivers. Default: the nearest pyproject.toml.")] = None,
    certificate: Annotated[
        str | None, Option(metavar="FILE", help="On a pass, write an in-toto statement; - is stdout.")
    ] = None,
    jobs: Annotated[int, Option("--jobs", "-j", min=1, help="Models to check at a time.")] = 1,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Check on this Dask cluster.")] = None,
    plugin: Plugins = None,
    strict: Strict = False,
    json: Json = None,
    junit: Junit = None,
    markdown: Markdown = None,
    sarif: Sarif = None,
    html: Html = None,
    verbose: Verbose = False,
) -> None:
    """Judge files. Needs no llama.cpp."""
    from ..api import check as api
    from ..checking.files_read import named_files, settings_files

    inputs = chain(named_files(paths), settings_files(config, source), plugin or (), [text])
    outputs = Outputs(inputs, [certificate], json=json, junit=junit, markdown=markdown, sarif=sarif, html=html)
    certificate = outputs.if_writable(certificate)
    with progress_bar("checking") as progress:
        report = api.check(
            paths,
            depth=depth,
            kind=kind,
            profile=profile,
            source=source,
            pre_tokenizer=pre_tokenizer,
            target=target,
            text=text,
            max_kl_divergence=max_kl_divergence,
            min_cosine_similarity=min_cosine_similarity,
            ignore=ignore or (),
            config=config,
            certificate=certificate,
            plugins=plugin or (),
            strict=strict,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        )
    outputs.finish(report, verbose)
