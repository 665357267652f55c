"""Merge an FP8 checkpoint with a GGUF's experts, for KTransformers."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gguf_conformance.reports import Report

from ..architectures.registry import ARCHITECTURE_KEY, architecture_name
from ..container.model import shard_paths
from ..errors import ConformanceError
from ..inputs import PathLike, expand, model_files
from ..reference.checkpoints.checkpoint import INDEX, Checkpoint, open_checkpoint
from ..reference.checkpoints.safetensors_file import read_safetensors
from ..reference.hybrid.layout import TYPE_SUFFIX, lay_out, shards_of, write_hybrid
from ..reference.hybrid.match import mismatches
from ..rewriting.files import report_of, source_model


def hybrid(
    checkpoint: PathLike, gguf: PathLike, out: PathLike, *, progress: Callable[[int, int], None] | None = None
) -> Report:
    """Write a safetensors shard for each layer into the folder `out`. `gguf` is a file, a shard or their folder."""
    source, folder = _open_checkpoint(expand(checkpoint)), expand(out)
    layout = lay_out(source)
    with source_model(_find_gguf(expand(gguf))) as model:
        if architecture_name(model) is None:
            raise ConformanceError(f"{model.path} has no {ARCHITECTURE_KEY}")
        if any(file.byte_order == "big" for file in model.files):
            raise ConformanceError(f"{model.path} is big-endian, which KTransformers cannot read")
        if reason := next(mismatches(layout, source, model), None):
            raise ConformanceError(f"{source.folder} and {model.path} are not the same model: {reason}")
        is_new = _make_folder(folder)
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


def _weight_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*.safetensors") if not path.name.startswith("."))


def _refuse_merged(folder: Path, wanted: str) -> None:
    """A merged folder has no config or index, so this must come before anything asks for them."""
    for path in _weight_files(folder):
        names: list[str] = []
        # A damaged shard is for the checkpoint reader to report.
        with suppress(ConformanceError, OSError):
            names = list(read_safetensors(path))
        if mark := next((name for name in names if name.endswith(TYPE_SUFFIX)), None):
            raise ConformanceError(f"{folder} is already merged ({path.name} holds {mark}); give {wanted}")


def _open_checkpoint(folder: Path) -> Checkpoint:
    if folder.is_dir():
        _refuse_merged(folder, "the original FP8 checkpoint, or load this folder in KTransformers as it is")
        if not _weight_files(folder) and not (folder / INDEX).exists():
            hint = "; the checkpoint comes first, then the GGUF" if any(folder.glob("*.gguf")) else ""
            raise ConformanceError(f"{folder} has no weights: it holds no .safetensors files{hint}")
    return open_checkpoint(folder)


def _find_gguf(path: Path) -> Path:
    if not path.is_dir():
        return path
    _refuse_merged(path, "the GGUF that it was made from")
    files = model_files(path)
    if len(models := {shard_paths(file)[0] for file in files}) > 1:
        raise ConformanceError(f"{path} holds {len(models)} GGUF models; name the file of one")
    return files[0]


def _make_folder(folder: Path) -> bool:
    """Whether it had to be made."""
    if not folder.exists():
        folder.mkdir()
        return True
    if not folder.is_dir():
        raise ConformanceError(f"{folder} is a file; name a folder to write to")
    if taken := next(folder.rglob("*.safetensors"), None):
        raise ConformanceError(f"{taken} exists, and KTransformers would load it with the result; name another folder")
    return False
