"""Convert a checkpoint to GGUF."""

from collections.abc import Callable

from gguf_conformance.reports import Report

from ..checking.files_read import checkpoint_files
from ..container.atomic import atomic_set
from ..errors import ConformanceError
from ..inputs import PathLike, expand
from ..reference.convert.conversion import plan_conversion
from ..reference.convert.write import write_conversion
from ..reference.quantize.mixes import mix_named
from ..rewriting.files import destinations, holds_data, report_of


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
    mix, folder = mix_named(type), expand(checkpoint)
    [destination] = destinations([out], checkpoint_files(folder), force=True)
    if holds_data(destination) and not (force and destination.suffix.lower() == ".gguf"):
        raise ConformanceError(f"{destination} exists; name another file, or replace a .gguf with --force")
    conversion = plan_conversion(folder, pre_tokenizer=pre_tokenizer, mtp=mtp)
    with atomic_set([destination], replace=force) as [partial]:
        write_conversion(conversion, partial, mix, jobs, progress)
    return report_of("convert", [destination], conversion.notes)
