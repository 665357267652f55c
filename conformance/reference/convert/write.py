"""Choose each tensor's type, and stream a planned model to a file."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from ...architectures import Slot
from ...container import TENSOR_TYPES, Tensor, TensorType, Value, ValueType
from ...container.file_types import FILE_TYPE_IDS, FILE_TYPE_KEY, QUANTIZATION_VERSION, QUANTIZATION_VERSION_KEY
from ...errors import ConformanceError
from ..quantize.encode import ENCODERS
from ..quantize.mixes import choose_types
from ..quantize.transcode import save_transcoded
from .conversion import Conversion
from .weights import Weights

# The types that llama.cpp's converter writes itself, with every matrix alike.
_UNIFORM = ("F32", "F16", "BF16", "Q8_0")


def tensor_types(conversion: Conversion, file_type: str) -> dict[str, TensorType]:
    """The type of every tensor: as llama.cpp's converter chooses it, or for a mix as llama-quantize does."""
    if file_type not in _UNIFORM:
        floats = [Tensor(slot.name, slot.shape, TENSOR_TYPES["F32"], list) for slot in conversion.tensors]
        return {choice.tensor.name: choice.type for choice in choose_types(conversion.metadata, floats, file_type)}

    def choose(slot: Slot) -> str:
        if not slot.is_quantizable:
            return "F32"
        return "F16" if slot.shape[0] % TENSOR_TYPES[file_type].block_size else file_type

    return {slot.name: TENSOR_TYPES[choose(slot)] for slot in conversion.tensors}


def write_conversion(
    conversion: Conversion,
    path: Path,
    file_type: str,
    workers: int = 1,
    progress: Callable[[int, int], None] | None = None,
) -> None:
    if conversion.tail.losses:
        loss = conversion.tail.losses[0]
        raise ConformanceError(
            f"the {loss.module.kind} module in {loss.module.path} would be lost, and the embeddings would not be the "
            f"source's: {loss.reason}. To convert the rest, take it out of modules.json and apply it yourself"
        )
    types = tensor_types(conversion, file_type)
    if file_type != "F32":
        # Any other type would only be larger, or lose what training kept.
        types |= {slot.name: TENSOR_TYPES["MXFP4"] for slot, weights in conversion.tensors.items() if weights.mxfp4}
    work = [(_tensor(slot, weights), types[slot.name]) for slot, weights in conversion.tensors.items()]
    labels = {FILE_TYPE_KEY: FILE_TYPE_IDS[file_type], QUANTIZATION_VERSION_KEY: QUANTIZATION_VERSION}
    metadata = {**conversion.metadata, **{name: Value(ValueType.U32, data) for name, data in labels.items()}}
    try:
        # A transform that overflows is reported by name.
        with np.errstate(all="ignore"):
            save_transcoded(path, metadata, work, workers, progress)
    except UnicodeEncodeError as error:
        raise ConformanceError(f"a token, template or name is not valid Unicode: {error.object!a:.80}") from None


def _tensor(slot: Slot, weights: Weights) -> Tensor:
    """Weights that no transform touches need not pass through float32."""
    if packed := weights.mxfp4:
        return Tensor(
            slot.name, slot.shape, TENSOR_TYPES["MXFP4"], lambda: (packed(*span).tobytes() for span in weights.spans())
        )
    if weights.stored and weights.stored.dtype in ("F32", "F16", "BF16"):
        return Tensor(slot.name, slot.shape, TENSOR_TYPES[weights.stored.dtype], weights.stored.chunks)
    return Tensor(slot.name, slot.shape, TENSOR_TYPES["F32"], lambda: map(ENCODERS["F32"], weights.chunks()))
