"""Rules for bytes that are no weights, as a bad download or copy leaves them in any kind of file."""

import re
from collections.abc import Iterator, Sequence

from gguf_conformance.reports import Severity

from ..container import TensorInfo
from .damage import Damage
from .data import Data
from .rule import Problem, rule
from .weights import is_matrix, is_norm

# A download in many parts can leave thousands. Past this many, the rest share a finding.
_MOST_APART = 16

# Trained matrices stay below a few hundred, and norms below a few thousand.
ABSURD_WEIGHT = 1 << 14
_ABSURD_NORM = 1 << 20
# These hold limits and masks, for which a huge number means "none".
_BOUNDS = re.compile(r"clip|bias|mask")
_PROJECTION_BIAS = re.compile(r".*\.(attn_(q|k|v|qkv|out|output)|ffn_(gate|up|down)(_exps)?)\.bias")


def _ranges(found: Sequence[Damage], what: str, advice: str) -> Iterator[Problem]:
    for damage in found[:_MOST_APART]:
        message = f"{damage} ({len(damage.span)} bytes) are {what}; {advice}"
        yield from (Problem(scan.tensor.name, message=message, detail=damage.rows(scan)) for scan in damage.scans)
    for damage in found[_MOST_APART:]:
        yield Problem(damage.scans[0].tensor.name, message=f"more ranges are {what}", detail=str(damage))


@rule("values.hole", Severity.ERROR)
def data_has_no_holes(data: Data) -> Iterator[Problem]:
    """No run of zero bytes, of 64 KiB or more, begins or ends inside a row or wipes out several weights together.

    A downloader that sets a file's size first leaves such holes when it is stopped, and llama.cpp loads the file.
    Whole rows of zeros are no hole. The range is in offsets from the start of the file, and its end is not part of it.
    """
    return _ranges(data.holes, "zeros, as an unfinished download leaves", "download the file again")


@rule("values.text", Severity.ERROR)
def weights_hold_no_text(data: Data) -> Iterator[Problem]:
    """No text of 128 bytes or more lies among the weights.

    A downloader that resumes may write a server's error page in place of the bytes that it asked for.
    """
    return _ranges(data.texts, "text, such as a server's error page", "download the file again")


def absurd_from(tensor: TensorInfo) -> int | None:
    """The magnitude that no such tensor reaches, if there is one."""
    if is_norm(tensor) or _PROJECTION_BIAS.fullmatch(tensor.name):
        return _ABSURD_NORM
    is_weight = is_matrix(tensor) or tensor.name.endswith((".lora_a", ".lora_b"))
    return ABSURD_WEIGHT if is_weight and not _BOUNDS.search(tensor.name) else None


@rule("values.magnitude", Severity.ERROR, says="weights that no training gives; download or convert the model again")
def weights_are_of_a_possible_size(data: Data) -> Iterator[Problem]:
    """A matrix's weights are below 16,384, and those of a norm or a projection's bias below 1,048,576.

    Other bytes that are read as weights or block scales are nearly always larger. A quantized block is judged by the
    largest weight that its scale allows.
    """
    for scan in data.without_text():
        limit = absurd_from(scan.tensor) if scan.peak >= ABSURD_WEIGHT and not scan.not_finite else None
        if limit and scan.peak >= limit and not data.is_out_of_step:
            where = f"at byte {scan.peak_at} of {scan.tensor.path.name}"
            yield Problem(scan.tensor.name, f"below {limit}", float(f"{scan.peak:.3g}"), detail=where)
