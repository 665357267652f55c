"""Rules for what a download gets wrong, and ggml's reader never looks at: the tail of a file, and its name."""

from collections.abc import Iterator

from gguf_conformance.reports import Severity

from ..container import GgufFile, Model
from ..container.layout import MAGIC, align
from ..container.model import declared_shard_count
from .layout_mends import second_download
from .mend import Mend
from .rule import SPEC, Problem, rule

# More zeros than this are no writer's padding.
_MOST_PADDING = 1 << 20


def _with_surplus(model: Model) -> Iterator[GgufFile]:
    for file in model.files:
        if file.size > align(file.data_end, file.alignment) and all(
            each.byte_count is not None for each in file.tensors
        ):
            yield file


def _restart(file: GgufFile) -> int | None:
    """Where a second copy starts that runs to the end of the file, with or without final padding."""
    for length in (align(file.data_end, file.alignment), file.data_end):
        if file.peek(file.size - length, 24) == file.peek(0, 24):
            return file.size - length
    return None


@rule("container.appended-download", Severity.ERROR, SPEC)
def holds_one_copy(model: Model) -> Iterator[Problem]:
    """The file is not a partial download with a second download appended.

    llama.cpp loads it, and takes the second header and what follows for weights.
    """
    for file in _with_surplus(model):
        if (start := _restart(file)) is not None:
            message = "a second download was appended to the first; delete the file and download it again"
            sizes, mend = (f"{file.size - start} bytes", f"{file.size} bytes"), second_download(model, file, start)
            yield Problem(file.path.name, *sizes, message, f"restarts at byte {start}", mend=mend)


@rule("container.trailing-data", Severity.WARNING, SPEC)
def ends_with_its_tensors(model: Model) -> Iterator[Problem]:
    """Nothing but padding follows the last tensor.

    Anything else may be harmless, such as a signature, or may mean that bytes were inserted earlier in the file.
    """
    for file in _with_surplus(model):
        surplus = file.size - file.data_end
        tail = file.peek(file.data_end, _MOST_PADDING)
        is_joined_shard = declared_shard_count(file) > 1 and MAGIC in tail
        if (surplus > _MOST_PADDING or any(tail)) and not is_joined_shard and _restart(file) is None:
            yield Problem(
                file.path.name, f"{file.data_end} bytes", f"{file.size} bytes", "data follows the last tensor"
            )


@rule("shards.suffix", Severity.WARNING)
def shards_end_in_lower_case(model: Model) -> Iterator[Problem]:
    """The names of shards end in `.gguf`, in lower case.

    Given `.GGUF`, llama.cpp stops with "invalid split file name", unless a program lists every shard for it.
    """
    if len(model.paths) > 1 and not model.path.name.endswith(".gguf"):
        message = "llama.cpp cannot find the other shards; end every name in .gguf"
        yield Problem(model.path.name, message=message, mend=Mend("names ended in .gguf"))
