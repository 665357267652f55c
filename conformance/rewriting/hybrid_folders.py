"""Find the inputs of `hybrid` and make its output folder, naming the usual mix-ups."""

from contextlib import suppress
from pathlib import Path

from ..container.atomic import behind_links
from ..container.model import first_shard
from ..errors import ConformanceError
from ..inputs import model_files
from ..reference.checkpoints.checkpoint import INDEX, Checkpoint, open_checkpoint
from ..reference.checkpoints.safetensors_file import read_safetensors
from ..reference.hybrid.layout import TYPE_SUFFIX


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


def open_unmerged(folder: Path) -> Checkpoint:
    if folder.is_dir():
        _refuse_merged(folder, "the original FP8 checkpoint, or load this folder in KTransformers as it is")
        if not _weight_files(folder) and not (folder / INDEX).exists():
            hint = "; the checkpoint comes first, then the GGUF" if any(folder.glob("*.gguf")) else ""
            raise ConformanceError(f"{folder} has no weights: it holds no .safetensors files{hint}")
    return open_checkpoint(folder)


def find_gguf(path: Path) -> Path:
    if not path.is_dir():
        return path
    _refuse_merged(path, "the GGUF that it was made from")
    files = model_files(path)
    if len(models := {first_shard(file) for file in files}) > 1:
        raise ConformanceError(f"{path} holds {len(models)} GGUF models; name the file of one")
    return files[0]


def make_folder(folder: Path) -> bool:
    """Whether it had to be made."""
    if not folder.exists():
        behind_links(folder).mkdir()
        return True
    if not folder.is_dir():
        raise ConformanceError(f"{folder} is a file; name a folder to write to")
    if taken := next(folder.rglob("*.safetensors"), None):
        raise ConformanceError(f"{taken} exists, and KTransformers would load it with the result; name another folder")
    return False
