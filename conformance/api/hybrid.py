"""Merge an FP8 checkpoint with a GGUF's experts, for KTransformers."""

from collections.abc import Callable
from contextlib import suppress

from gguf_conformance.reports import Report

from ..architectures.registry import ARCHITECTURE_KEY, architecture_name
from ..errors import ConformanceError
from ..inputs import PathLike, expand
from ..outputs import named_place
from ..reference.hybrid.layout import lay_out, shards_of, write_hybrid
from ..reference.hybrid.match import mismatches
from ..rewriting.files import report_of, source_model
from ..rewriting.hybrid_folders import find_gguf, make_folder, open_unmerged


def hybrid(
    checkpoint: PathLike, gguf: PathLike, out: PathLike, *, progress: Callable[[int, int], None] | None = None
) -> Report:
    """Write a safetensors shard for each layer into the folder `out`. `gguf` is a file, a shard or their folder."""
    folder, source = named_place(out, "a folder"), open_unmerged(expand(checkpoint))
    layout = lay_out(source)
    with source_model(find_gguf(expand(gguf))) as model:
        if architecture_name(model) is None:
            raise ConformanceError(f"{model.path} has no {ARCHITECTURE_KEY}")
        if any(file.byte_order == "big" for file in model.files):
            raise ConformanceError(f"{model.path} is big-endian, which KTransformers cannot read")
        if reason := next(mismatches(layout, source, model), None):
            raise ConformanceError(f"{source.folder} and {model.path} are not the same model: {reason}")
        is_new = make_folder(folder)
        try:
            paths = write_hybrid(shards_of(layout, source, model), folder, progress)
        except BaseException:
            if is_new:
                with suppress(OSError):
                    folder.rmdir()
            raise
    notes = [*source.notes, "every tensor was read back, and has the SHA-256 of its source"]
    notes += [f"layer {layer} is for MTP, and is left out" for layer in sorted(layout.mtp_layers)]
    if not any(tensor.dtype.startswith("F8") for tensor in source.tensors.values()):
        notes.append("the checkpoint is not FP8, so KTransformers' FP8 operators cannot load the result")
    return report_of("hybrid", paths, notes)
