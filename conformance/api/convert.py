"""Convert a checkpoint to GGUF."""

from collections.abc import Callable

from gguf_conformance.reports import Report

from ..checking.files_read import checkpoint_files
from ..compare.source.sources import is_address
from ..container.atomic import atomic_set
from ..container.hub import Snapshot
from ..errors import ConformanceError
from ..inputs import PathLike, expand
from ..reference.checkpoints.download import download_checkpoint
from ..reference.convert.card import CARD, described
from ..reference.convert.conversion import plan_conversion
from ..reference.convert.families import family_of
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
    """Convert a folder of safetensors, or `hf://ORG/REPO`. The notes say where the file departs from the checkpoint."""
    if jobs < 1:
        raise ConformanceError("jobs must be at least 1")
    mix, is_remote = mix_named(type), is_address(checkpoint)
    [destination] = destinations([out], [] if is_remote else checkpoint_files(expand(checkpoint)), force=True)
    if holds_data(destination) and not (force and destination.suffix.lower() == ".gguf"):
        raise ConformanceError(f"{destination} exists; name another file, or replace a .gguf with --force")
    if is_remote:
        folder = download_checkpoint(Snapshot.at(str(checkpoint)), also=[CARD], vet=family_of)
    else:
        folder = expand(checkpoint)
    conversion = described(plan_conversion(folder, pre_tokenizer=pre_tokenizer, mtp=mtp), folder)
    with atomic_set([destination], replace=force) as [partial]:
        write_conversion(conversion, partial, mix, jobs, progress)
    return report_of("convert", [destination], conversion.notes)
