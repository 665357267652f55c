"""Convert a checkpoint to GGUF."""

from collections.abc import Callable

from gguf_conformance.reports import Report, Result, Status

from ..errors import ConformanceError
from ..inputs import PathLike, expand
from ..outputs import output_file
from ..reference.convert.conversion import plan_conversion
from ..reference.convert.write import write_conversion
from ..reference.quantize.mixes import mix_named
from ..reporting.verdict import make_report


def convert(
    checkpoint: PathLike,
    out: PathLike,
    *,
    type: str = "f16",
    pre_tokenizer: str | None = None,
    mtp: bool = True,
    force: bool = False,
    jobs: int = 1,
    progress: Callable[[int, int], None] | None = None,
) -> Report:
    """Convert a folder of safetensors. The report's notes say where the file departs from the checkpoint."""
    if jobs < 1:
        raise ConformanceError("jobs must be at least 1")
    mix, folder, destination = mix_named(type), expand(checkpoint), expand(out)
    if not (force and destination.is_file() and destination.suffix.lower() == ".gguf"):
        if destination.is_file():
            raise ConformanceError(f"{destination} exists; name another file, or replace a .gguf with --force")
        output_file(destination)
    conversion = plan_conversion(folder, pre_tokenizer=pre_tokenizer, mtp=mtp)
    write_conversion(conversion, destination, mix, jobs, progress)
    return make_report(
        "convert", [Result(id=str(destination), status=Status.PASS)], strict=False, notes=conversion.notes
    )
