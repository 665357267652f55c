"""The commands that write one model from another."""

from typing import Annotated

from typer import Argument, Option

from .options import Cores
from .output import progress_bar, tell_written

In = Annotated[str, Argument(metavar="IN", help="A GGUF file, or any one of its shards.")]
Out = Annotated[str, Argument(metavar="OUT", help="The file to write; - is stdout.")]
Force = Annotated[bool, Option("--force", help="Replace existing output. An input is never replaced.")]


def quantize(
    source: In,
    out: Out,
    mix: Annotated[str, Argument(metavar="TYPE", help="One of llama-quantize's names, such as Q8_0 or Q4_K_M.")],
    imatrix: Annotated[
        str | None, Option(metavar="FILE", help="An importance matrix from llama-imatrix, in either format.")
    ] = None,
    tensor_type: Annotated[
        list[str] | None,
        Option(metavar="PATTERN=TYPE", help="A type for the tensors that a regular expression finds. Repeatable."),
    ] = None,
    token_embedding_type: Annotated[str | None, Option(metavar="TYPE", help="The type of token_embd.weight.")] = None,
    output_tensor_type: Annotated[str | None, Option(metavar="TYPE", help="The type of the output head.")] = None,
    pure: Annotated[bool, Option("--pure", help="Use the main type for every tensor, not a mix.")] = False,
    allow_requantize: Annotated[bool, Option("--allow-requantize", help="Accept quantized input.")] = False,
    force: Force = False,
    jobs: Cores = None,
) -> None:
    """Quantize a model, to the bytes that llama-quantize gives."""
    from ..api import quantize as api
    from ..processes.pools import usable_cores

    with progress_bar("quantizing") as progress:
        report = api.quantize(
            source,
            out,
            mix,
            imatrix=imatrix,
            tensor_type=tensor_type or (),
            token_embedding_type=token_embedding_type,
            output_tensor_type=output_tensor_type,
            pure=pure,
            allow_requantize=allow_requantize,
            force=force,
            jobs=jobs or usable_cores(),
            progress=progress,
        )
    tell_written(report, out)


def split(
    source: In,
    prefix: Annotated[str, Argument(metavar="PREFIX", help="The start of the shards' names.")],
    max_tensors: Annotated[int | None, Option(metavar="N", help="The most tensors in a shard.")] = None,
    max_size: Annotated[str | None, Option(metavar="SIZE", help="The most data in a shard, such as 2G.")] = None,
    no_tensor_first_split: Annotated[
        bool, Option("--no-tensor-first-split", help="Put only the keys in the first shard.")
    ] = False,
    force: Force = False,
) -> None:
    """Write a model as PREFIX-00001-of-0000N.gguf and the rest."""
    from ..api import split as api

    with progress_bar("splitting") as progress:
        report = api.split(
            source,
            prefix,
            max_tensors=max_tensors,
            max_size=max_size,
            no_tensor_first_split=no_tensor_first_split,
            force=force,
            progress=progress,
        )
    tell_written(report, prefix)


def merge(source: In, out: Out, force: Force = False) -> None:
    """Join a model's shards into one file."""
    from ..api import merge as api

    tell_written(api.merge(source, out, force=force), out)


def hybrid(
    checkpoint: Annotated[str, Argument(metavar="CHECKPOINT", help="The folder of the FP8 checkpoint.")],
    gguf: Annotated[str, Argument(metavar="GGUF", help="The same model as GGUF: a file, a shard or their folder.")],
    out: Annotated[str, Argument(metavar="OUT", help="The folder to write to.")],
) -> None:
    """Merge an FP8 checkpoint with a GGUF's routed experts, for KTransformers."""
    from ..api import hybrid as api

    with progress_bar("merging") as progress:
        report = api.hybrid(checkpoint, gguf, out, progress=progress)
    tell_written(report, out)
