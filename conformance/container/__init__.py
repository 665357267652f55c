"""GGUF bytes: value and tensor types, the reader, the saver and shard sets."""

from .errors import FormatError
from .model import Model, open_model
from .reader import GgufFile, TensorInfo, read_file
from .saver import Tensor, resave, save
from .tensor_types import TENSOR_TYPES, TensorType
from .values import Value, ValueType

__all__ = [
    "TENSOR_TYPES",
    "FormatError",
    "GgufFile",
    "Model",
    "Tensor",
    "TensorInfo",
    "TensorType",
    "Value",
    "ValueType",
    "open_model",
    "read_file",
    "resave",
    "save",
]
