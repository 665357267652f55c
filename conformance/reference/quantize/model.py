"""Write a model under one of llama-quantize's mixes."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ...container import Model, Tensor, TensorInfo, Value, ValueType
from ...container.file_types import FILE_TYPE_IDS, FILE_TYPE_KEY, QUANTIZATION_VERSION, QUANTIZATION_VERSION_KEY
from ...container.model import SPLIT_KEYS
from ...errors import ConformanceError
from .fallback import describe_fallback
from .mixes import Choice, choose_types
from .transcode import save_transcoded


def save_quantized(
    path: Path,
    metadata: Mapping[str, Value],
    tensors: Sequence[Tensor],
    mix: str,
    *,
    pure: bool = False,
    requantize: bool = False,
    processes: int = 1,
    progress: Callable[[int, int], None] | None = None,
) -> list[Choice]:
    """Like `save`, for little-endian tensors of any type and a mix from `mix_named`.

    Each tensor's `chunks` is called once, in the output's order, and may cut the data anywhere.
    """
    choices = list(choose_types(metadata, tensors, mix, pure=pure))
    for choice in choices:
        if choice.tensor.type.is_quantized and choice.type != choice.tensor.type and not requantize:
            raise ConformanceError(
                f"{choice.tensor.name} is already {choice.tensor.type.name}, and quantizing twice adds error; "
                "start from F16, BF16 or F32, or pass --allow-requantize"
            )
    labels = {
        QUANTIZATION_VERSION_KEY: Value(ValueType.U32, QUANTIZATION_VERSION),
        FILE_TYPE_KEY: Value(ValueType.U32, FILE_TYPE_IDS[mix]),
    }
    kept = {name: value for name, value in metadata.items() if name not in (*labels, *SPLIT_KEYS)}
    save_transcoded(path, kept | labels, [(choice.tensor, choice.type) for choice in choices], processes, progress)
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
