"""Rules for a model's weights: that they are numbers, are not dead and are not copies."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from gguf_conformance.reports import Severity

from ..architectures.registry import architecture_name, declaration_of
from ..container.tensor_scan import LARGE_WEIGHT, TensorScan
from .damage import LEAST_HOLE, find_short_holes
from .data import Data
from .holes import ABSURD_WEIGHT, absurd_from
from .rule import Problem, rule
from .weights import is_essential, is_matrix, is_norm, is_table, place

# Shorter rows are the taps of a convolution or a few coefficients, and any of them may be zeros.
_LEAST_ROW_LENGTH = 16
_LEAST_DEAD_RUN = 8
# Dead neurons are scattered. A run is suspect if they would line up so in fewer matrices than this.
_CHANCE = 1e-6
_MOST_PADDING = 1 / 8
# ggml refuses a tensor with more, and that is its one fault.
_MOST_DIMENSIONS = 4

# Nothing goes round these norms, as a block's residual goes round the others.
_TRUNK_NORM = re.compile(r"(((enc|dec)\.)?output|token_embd)_norm\.weight")
_ROPE_FACTORS = re.compile(r"rope_(freqs|factors_(long|short))\.weight")
_BLOCK_NORMS = {"attn_norm.weight", "ffn_norm.weight"}
_PROJECTION = re.compile(r"(attn_(q|k|v|qkv|output)|ffn_(gate|up|gate_up|down)(_exps)?)\.weight")


def _is_dead(scan: TensorScan) -> bool:
    return scan.zero_rows == scan.rows > 0


def _is_linear(scan: TensorScan) -> bool:
    """A matrix whose every row is trained."""
    tensor = scan.tensor
    is_wide = is_matrix(tensor) and tensor.shape[0] >= _LEAST_ROW_LENGTH
    return is_wide and scan.rows > 0 and not is_table(tensor) and not is_norm(tensor)


def _zero_matrices(data: Data) -> Iterator[TensorScan]:
    """Biases and token-type tables may be all zeros."""
    for name, scan in data.each():
        if _is_dead(scan) and is_matrix(scan.tensor) and not is_norm(scan.tensor) and name != "token_types.weight":
            yield scan


@rule("values.not-finite", Severity.ERROR)
def numbers_are_finite(data: Data) -> Iterator[Problem]:
    """No weight or block scale is NaN or infinite.

    llama.cpp looks only under `--check-tensors`. The usual causes are overflow in a conversion to F16, and other bytes
    written over the weights.
    """
    message = "NaN or infinite weights or scales; download or convert the model again"
    return (Problem(scan.tensor.name, 0, scan.not_finite, message) for scan in data.without_text() if scan.not_finite)


@rule("values.large", Severity.WARNING, says="weights far larger than training gives; a scale may be lost or damaged")
def matrices_are_of_a_usual_size(data: Data) -> Iterator[Problem]:
    """The weights of a matrix other than an embedding are below 1,024.

    The outliers of real models are smaller, and a weight of this size swamps every activation that it touches.
    """
    for scan in data.without_text():
        is_large = LARGE_WEIGHT <= scan.peak < ABSURD_WEIGHT
        if is_large and _is_linear(scan) and absurd_from(scan.tensor) and not data.is_out_of_step:
            where = f"at byte {scan.peak_at} of {scan.tensor.path.name}"
            yield Problem(scan.tensor.name, f"below {LARGE_WEIGHT}", round(scan.peak), detail=where)


@rule("values.rope-factors", Severity.ERROR, says="RoPE divides each frequency by its factor; convert the model again")
def rope_factors_are_positive(data: Data) -> Iterator[Problem]:
    """The factors in `rope_freqs` and in LongRoPE's tables are above 0.

    A factor of 0 gives NaN, and a negative one turns its pair the wrong way.
    """
    for name, scan in data.each():
        if _ROPE_FACTORS.fullmatch(name) and scan.lowest is not None and scan.lowest <= 0:
            yield Problem(name, "above 0", scan.lowest)


@rule("values.zero-matrix", Severity.ERROR)
def essential_matrices_hold_weights(data: Data) -> Iterator[Problem]:
    """The embedding, the output head and the input projections of attention and FFN are not all zeros."""
    message = "all zeros, as from a download or a conversion that stopped early"
    return (Problem(each.tensor.name, message=message) for each in _zero_matrices(data) if is_essential(each.tensor))


@rule("values.idle-matrix", Severity.WARNING)
def other_matrices_hold_weights(data: Data) -> Iterator[Problem]:
    """No other matrix is all zeros.

    This is a warning because an output projection is sometimes zeroed on purpose, to add a block that does nothing yet.
    """
    message = "all zeros, so this part of the model does nothing"
    return (
        Problem(each.tensor.name, message=message) for each in _zero_matrices(data) if not is_essential(each.tensor)
    )


def _zero_norms(data: Data) -> Iterator[tuple[str, bool]]:
    """Each with whether all that the model computes goes through it."""
    norms = [scan for _, scan in data.each() if is_norm(scan.tensor) and len(scan.tensor.shape) <= _MOST_DIMENSIONS]
    live = {place(scan.tensor)[1] for scan in norms if not _is_dead(scan)}
    # llama.cpp's graphs all multiply by the weight as it is stored. Another program's may add one to it first.
    if declaration_of(architecture_name(data.model)):
        for tensor in (scan.tensor for scan in norms if _is_dead(scan)):
            local = place(tensor)[1]
            yield tensor.name, bool(_TRUNK_NORM.fullmatch(tensor.name)) or local in _BLOCK_NORMS - live


@rule("values.zero-norm", Severity.ERROR, says="all zeros, so nothing passes this norm; download or convert again")
def trunk_norms_hold_weights(data: Data) -> Iterator[Problem]:
    """The norms of the embedding and the output are not all zeros, nor is the attention or FFN norm of every block.

    llama.cpp multiplies by a norm as it is stored. Where a checkpoint's norms are centred on zero, as Gemma's are, the
    converter has to add one.
    """
    return (Problem(name) for name, is_fatal in _zero_norms(data) if is_fatal)


@rule("values.idle-norm", Severity.WARNING, says="all zeros, so the part of the model behind this norm does nothing")
def other_norms_hold_weights(data: Data) -> Iterator[Problem]:
    """No other norm is all zeros.

    This is a warning because the rest of the model may make up for one block, or a block may be added that does
    nothing yet.
    """
    return (Problem(name) for name, is_fatal in _zero_norms(data) if not is_fatal)


def _dead_experts(scan: TensorScan) -> list[int]:
    shape = scan.tensor.shape
    if not scan.zero_rows or not scan.tensor.name.endswith("exps.weight") or len(shape) != 3:
        return []
    each = scan.rows // shape[2]
    return [expert for run in scan.dead.found() for expert in range(math.ceil(run.start / each), run.stop // each)]


@rule("values.dead-expert", Severity.WARNING, says="experts that are all zeros; tokens routed to them get nothing")
def experts_hold_weights(data: Data) -> Iterator[Problem]:
    """No expert's matrix is all zeros.

    A converter leaves one so when a checkpoint lacks it. The model runs, and is worse wherever the router picks it.
    """
    for name, scan in data.each():
        if not _is_dead(scan) and (experts := _dead_experts(scan)):
            which = f"expert{'s' * (len(experts) > 1)} {', '.join(map(str, experts))}"
            yield Problem(name, detail=f"{which} of {scan.tensor.shape[2]}")


def _dead_run(scan: TensorScan) -> range | None:
    """The longest run of zero rows, if it is neither scattered neurons that fell together nor padding at the end."""
    runs = [run for run in scan.dead.found() if run.stop < scan.rows or len(run) > scan.rows * _MOST_PADDING]
    run = max(runs, key=len, default=range(0))
    if len(run) < _LEAST_DEAD_RUN and len(run) * scan.row_bytes < LEAST_HOLE:
        return None
    share_elsewhere = (scan.zero_rows - len(run) + 1) / (scan.rows - len(run) + 1)
    return run if scan.rows * share_elsewhere ** len(run) < _CHANCE else None


def _zero_rows(alike: Sequence[TensorScan]) -> Iterator[Problem]:
    """Among the matrices that have one name in each block."""
    runs = [_dead_run(scan) if scan.zero_rows else None for scan in alike]
    with_runs = sum(run is not None for run in runs)
    # Padding and pruning go through the whole model. Damage is in a few places.
    is_design = with_runs > max(len(alike) // 2, 1)
    for scan, run in zip(alike, runs, strict=True):
        if _is_dead(scan) or _dead_experts(scan):
            continue
        is_mostly_dead = 2 * scan.zero_rows > scan.rows or (2 * scan.zero_rows == scan.rows and not is_design)
        if is_mostly_dead or (run and not is_design):
            where = run and f"rows {run[0]} to {run[-1]}, from byte {scan.span.start + run[0] * scan.row_bytes}"
            yield Problem(scan.tensor.name, 0, f"{scan.zero_rows} of {scan.rows} rows", detail=where or None)


@rule("values.zero-rows", Severity.WARNING, says="rows of zeros, which neither training nor padding explains")
def matrices_have_no_dead_stretch(data: Data) -> Iterator[Problem]:
    """A matrix has no run of zero rows, no 4 KiB of zeros that cut rows, and weights in most of its rows.

    A run is eight rows or 64 KiB. Scattered dead neurons are allowed, and so are padding in the last eighth of a
    matrix, runs that most blocks have, and any whole rows of an embedding or the output head.
    """
    scans = [scan for _, scan in data.each()]
    explained = set()
    for damage in find_short_holes(scans):
        for scan in damage.scans:
            if not _is_dead(scan):
                explained.add(scan.tensor.name)
                message = "zeros that begin and end inside a row; the file is probably damaged, so download it again"
                yield Problem(scan.tensor.name, message=message, detail=f"{damage.rows(scan)}: {damage}")
    by_name = defaultdict(list)
    for scan in filter(_is_linear, scans):
        by_name[place(scan.tensor)[1]].append(scan)
    for alike in by_name.values():
        yield from (problem for problem in _zero_rows(alike) if problem.subject not in explained)


@rule("values.copied-block", Severity.WARNING, says="weights that copy another block's; right only in a self-merge")
def blocks_differ(data: Data) -> Iterator[Problem]:
    """No block has another's matrices, or any of its attention or FFN projections.

    A converter that mixes up names does this. So does a merge that repeats blocks on purpose, for which the rule can be
    waived.
    """
    blocks: dict[str, dict[str, TensorScan]] = defaultdict(dict)
    for _, scan in data.each():
        block, local = place(scan.tensor)
        if block and _is_linear(scan) and not _is_dead(scan):
            blocks[block][local] = scan
    owners: dict[object, str] = {}
    for block in sorted(blocks, key=lambda name: (len(name), name)):
        copied = defaultdict(list)
        for local, scan in blocks[block].items():
            owner = owners.setdefault((local, scan.tensor.type_id, scan.tensor.shape, scan.checksum, scan.peak), block)
            if owner != block:
                copied[owner].append(local)
        for owner, names in copied.items():
            if len(names) == len(blocks[block]):
                yield Problem(block, detail=f"every matrix equals that of {owner}")
            else:
                projections = filter(_PROJECTION.fullmatch, names)
                yield from (Problem(f"{block}.{name}", detail=f"equals {owner}.{name}") for name in projections)
