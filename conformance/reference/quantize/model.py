"""Write a model under one of llama-quantize's mixes."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ...container import Model, Tensor, TensorInfo, Value, ValueType
from ...container.file_types import FILE_TYPE_IDS, FILE_TYPE_KEY, QUANTIZATION_VERSION, QUANTIZATION_VERSION_KEY
from ...container.model import SPLIT_KEYS
from ...errors import ConformanceError
from .calibration import activations_for
from .dequantize import dequantize
from .fallback import describe_fallback
from .imatrix import Imatrix
from .mixes import Choice, choose_types
from .overrides import NO_OVERRIDES, Overrides
from .transcode import pieces, save_transcoded


def save_quantized(
    path: Path,
    metadata: Mapping[str, Value],
    tensors: Sequence[Tensor],
    mix: str,
    *,
    pure: bool = False,
    overrides: Overrides = NO_OVERRIDES,
    imatrix: Imatrix | None = None,
    requantize: bool = False,
    processes: int = 1,
    progress: Callable[[int, int], None] | None = None,
) -> list[Choice]:
    """Like `save`, for little-endian tensors of any type and a mix from `mix_named`.

    Each tensor's `chunks` is called once, in the output's order, and may cut the data anywhere.
    """
    choices = list(choose_types(metadata, tensors, mix, pure=pure, overrides=overrides, is_calibrated=bool(imatrix)))
    for choice in choices:
        if choice.tensor.type.is_quantized and choice.type != choice.tensor.type and not requantize:
            raise ConformanceError(
                f"{choice.tensor.name} is already {choice.tensor.type.name}, and quantizing twice adds error; "
                "start from F16, BF16 or F32, or pass --allow-requantize"
            )
    activations = activations_for(choices, mix, imatrix)
    labels = {
        QUANTIZATION_VERSION_KEY: Value(ValueType.U32, QUANTIZATION_VERSION),
        FILE_TYPE_KEY: Value(ValueType.U32, FILE_TYPE_IDS[mix]),
        **(imatrix.labels if imatrix else {}),
    }
    kept = {name: value for name, value in metadata.items() if name not in (*labels, *SPLIT_KEYS)}
    work = [(choice.tensor, choice.type) for choice in choices]
    save_transcoded(path, kept | labels, work, processes, progress, activations)
    return choices


def little_endian_tensors(model: Model) -> list[Tensor]:
    def swapped(stored: TensorInfo) -> Iterator[bytes]:
        return (bytes(stored.little_endian(chunk)) for chunk in stored.chunks())

    for stored in model.tensors.values():
        if stored.byte_order == "big" and stored.type and stored.type.wide_fields is None:
            raise ConformanceError(f"{stored.name} is big-endian {stored.type_name}, a form that nothing defines")
    return [replace(Tensor.copy_of(stored), chunks=partial(swapped, stored)) for stored in model.tensors.values()]


def describe(choices: Sequence[Choice]) -> list[str]:
    """Sentences on the share of weights in each type, and on the share that fell back."""
    by_type, fallbacks = Counter[str](), Counter[str]()
    for choice in choices:
        by_type[choice.type.name] += math.prod(choice.tensor.shape)
        if choice.instead_of:
            fallbacks[f"{choice.instead_of.name} to {choice.type.name}"] += math.prod(choice.tensor.shape)
    everything = max(by_type.total(), 1)

    def shares(counts: Counter[str]) -> str:
        return ", ".join(f"{name} {count / everything:.1%}" for name, count in counts.most_common())

    fallen = [choice.tensor.name for choice in choices if choice.instead_of]
    fell_back = describe_fallback((choice.tensor for choice in choices), fallen)
    why = f", as their rows are not whole blocks: {shares(fallbacks)}" if fallbacks else ""
    return [f"weights by type: {shares(by_type)}", fell_back + why]


def idle_overrides(choices: Sequence[Choice], overrides: Overrides) -> Iterator[str]:
    """A sentence for each that decided nothing, which llama-quantize passes over in silence."""
    names = [choice.tensor.name for choice in choices if choice.override == "pattern"]
    for pattern, _ in overrides.by_pattern:
        others = [name for name in names if not re.search(pattern, name)]
        if len(others) == len(names):
            yield (
                f"--tensor-type '{pattern}' decided nothing: it matches no tensor that the mix quantizes "
                "and that no other override takes first"
            )
        names = others
    used = {choice.override for choice in choices}
    if overrides.embedding and "embedding" not in used:
        yield "--token-embedding-type decided nothing: there is no token_embd.weight to quantize"
    if overrides.output and "output" not in used:
        yield "--output-tensor-type decided nothing: there is no output.weight, nor a tied embedding left to the mix"


def garbled_blocks(choices: Sequence[Choice]) -> Iterator[str]:
    """A sentence for each tensor that meets the defect of ggml's IQ3_S encoder, which ours shares."""
    for tensor in (each.tensor for each in choices if each.type.name == "IQ3_S" != each.tensor.type.name):
        count = 0
        for piece in pieces(tensor):
            is_filled = abs(dequantize(piece, tensor.type.name)).reshape(-1, 8, 32).max(axis=2) > 0
            count += int((is_filled[:, 1:] & ~is_filled[:, :-1]).any(axis=1).sum())
        if count:
            yield (
                f"{tensor.name} is damaged in {count} of its blocks, as llama-quantize would leave it: IQ3_S garbles "
                "the weights after 32 zeros; give it another type with --tensor-type"
            )
