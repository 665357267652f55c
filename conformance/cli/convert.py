from typing import Annotated

from typer import Argument, Option

from .options import Cores, PreTokenizer
from .output import complain, progress_bar, say


def convert(
    checkpoint: Annotated[
        str, Argument(metavar="DIR", help="A folder with config.json, safetensors and a tokenizer, or hf://ORG/REPO.")
    ],
    out: Annotated[str, Argument(metavar="OUT", help="The GGUF file to write; - is stdout.")],
    file_type: Annotated[
        str, Option("--type", metavar="TYPE", help="f32, f16, bf16, q8_0, or a mix such as q4_k_m.")
    ] = "f16",
    pre_tokenizer: PreTokenizer = None,
    mtp: Annotated[bool, Option(help="Whether to keep the MTP blocks.")] = True,
    force: Annotated[bool, Option("--force", help="Replace OUT if it exists.")] = False,
    jobs: Cores = None,
) -> None:
    """Convert a Hugging Face checkpoint to GGUF. Needs no torch."""
    from gguf_conformance.reports.display import printable

    from ..api import convert as api
    from ..outputs import is_stdout
    from ..processes.pools import usable_cores

    with progress_bar("converting") as progress:
        report = api.convert(
            checkpoint,
            out,
            type=file_type,
            pre_tokenizer=pre_tokenizer,
            mtp=mtp,
            force=force,
            jobs=jobs or usable_cores(),
            progress=progress,
        )
    for note in report.notes:
        complain(note)
    if not is_stdout(out):
        say(f"wrote {printable(report.results[0].id)}\n")
