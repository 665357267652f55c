"""Quantize a model as llama-quantize does."""

from collections.abc import Callable, Iterable

from gguf_conformance.reports import Report

from ..architectures.registry import ARCHITECTURE_KEY, architecture_name, declaration_of
from ..container.atomic import atomic_set
from ..errors import ConformanceError
from ..inputs import PathLike, existing_file
from ..reference.quantize.calibration import uncovered
from ..reference.quantize.imatrix import read_imatrix
from ..reference.quantize.mixes import mix_named
from ..reference.quantize.model import describe, garbled_blocks, idle_overrides, little_endian_tensors, save_quantized
from ..reference.quantize.overrides import parse_overrides
from ..rewriting.files import destinations, files_of, report_of, source_model
from ..rules.companions import role_of


def quantize(
    source: PathLike,
    out: PathLike,
    type: str,
    *,
    imatrix: PathLike | None = None,
    tensor_type: str | Iterable[str] = (),
    token_embedding_type: str | None = None,
    output_tensor_type: str | None = None,
    pure: bool = False,
    allow_requantize: bool = False,
    force: bool = False,
    jobs: int = 1,
    progress: Callable[[int, int], None] | None = None,
) -> Report:
    """Write `source`, a file or any of its shards, as one file. The notes say what share of weights has each type.

    `tensor_type` is one or more of `PATTERN=TYPE`, as llama-quantize takes them.
    """
    mix = mix_named(type, is_calibrated=imatrix is not None)
    patterns = [tensor_type] if isinstance(tensor_type, str) else tensor_type
    overrides = parse_overrides(patterns, token_embedding_type, output_tensor_type)
    if jobs < 1:
        raise ConformanceError("jobs must be at least 1")
    matrix_files = [] if imatrix is None else [existing_file(imatrix)]
    matrix = read_imatrix(matrix_files[0]) if matrix_files else None
    with source_model(source) as model:
        if (role := role_of(model)) != "model":
            raise ConformanceError(f"{model.path} is not a model; its kind is '{role}'")
        name = architecture_name(model)
        if name is None or not model.tensors:
            raise ConformanceError(f"{model.path} has no {ARCHITECTURE_KEY if name is None else 'tensors'}")
        paths, tensors = destinations([out], files_of(model) + matrix_files, force), little_endian_tensors(model)
        with atomic_set(paths, replace=force) as [partial]:
            choices = save_quantized(
                partial,
                model.metadata,
                tensors,
                mix,
                pure=pure,
                overrides=overrides,
                imatrix=matrix,
                requantize=allow_requantize,
                processes=jobs,
                progress=progress,
            )
            notes = [*describe(choices), *idle_overrides(choices, overrides), *garbled_blocks(choices)]
    if matrix:
        notes += uncovered(choices, matrix)
    if not declaration_of(name):
        notes.append(f"the architecture '{name}' is not known, so tensors that it needs as floats may be quantized")
    return report_of("quantize", paths, notes)
