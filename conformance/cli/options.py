"""Options that several commands share."""

from typing import Annotated

import typer

Json = Annotated[str | None, typer.Option("--json", metavar="FILE", help="Write JSON to FILE; - is stdout.")]
Strict = Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show every finding and item in full.")]
Hashes = Annotated[bool, typer.Option("--hashes", help="List the SHA-256 of every tensor.")]
Architectures = Annotated[
    list[str] | None, typer.Option("--arch", metavar="GLOB", help="Only these architectures. Repeatable.")
]
Junit = Annotated[str | None, typer.Option("--junit", metavar="FILE", help="Write JUnit XML.")]
Markdown = Annotated[str | None, typer.Option("--markdown", metavar="FILE", help="Write a pull request comment.")]
Sarif = Annotated[str | None, typer.Option("--sarif", metavar="FILE", help="Write SARIF.")]
Html = Annotated[str | None, typer.Option("--html", metavar="FILE", help="Write one self-contained page.")]
PreTokenizer = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="llama.cpp's name for the checkpoint's pre-tokenizer, if not recognized."),
]
Cores = Annotated[int | None, typer.Option("--jobs", "-j", min=1, help="Cores to use. Default: all.")]
Plugins = Annotated[
    list[str] | None, typer.Option("--plugin", metavar="FILE.py", help="Declares more architectures. Repeatable.")
]
