"""A Hugging Face checkpoint: its config, and its tensors in one safetensors file or in shards."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...container.text_file import read_text
from ...errors import ConformanceError, UnsupportedCheckpoint
from ..floats import Floats
from .safetensors_file import StoredTensor, read_safetensors

INDEX = "model.safetensors.index.json"
_SINGLE = "model.safetensors"
_SCALE_SUFFIXES = ("_scale_inv", "_scale")
_SCALED_TYPES = ("F8_E4M3", "F8_E4M3FNUZ", "F8_E5M2", "F8_E5M2FNUZ")
_READABLE_QUANTIZATIONS = ("fp8", "fbgemm_fp8", "compressed-tensors", "mxfp4")


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    config: Mapping[str, Any]
    # Everything stored, FP8 scales included.
    tensors: Mapping[str, StoredTensor]
    # Choices made in reading it that the user should hear of.
    notes: tuple[str, ...] = ()

    def scale_of(self, name: str) -> StoredTensor | None:
        """The tensor that an FP8 weight is multiplied by, block by block."""
        return next((self.tensors[name + end] for end in _SCALE_SUFFIXES if name + end in self.tensors), None)

    def rows(self, name: str, start: int, stop: int) -> Floats:
        """Rows of a tensor, counted across all axes but the last, as float32 and with FP8 scales applied."""
        tensor, scale = self.tensors[name], self.scale_of(name)
        width = (1, *tensor.shape)[-1]
        values = tensor.floats(start * width, (stop - start) * width).reshape(stop - start, width)
        if scale is None or not tensor.dtype.startswith("F8"):
            return values
        height, (block_height, block_width) = (1, 1, *tensor.shape)[-2], self.scale_block(name)
        grid = scale.floats().reshape(-1, math.ceil(height / block_height), math.ceil(width / block_width))
        matrices, lines = np.divmod(np.arange(start, stop), height)
        factors: Floats = grid[matrices % len(grid), lines // block_height]
        return values * np.repeat(factors, block_width, axis=1)[:, :width]

    def scale_block(self, name: str) -> tuple[int, int]:
        """How many rows and columns of an FP8 weight share one scale."""
        tensor, scale = self.tensors[name], self.scale_of(name)
        if scale is None:
            raise ConformanceError(f"{self.folder}: the FP8 tensor {name} has no {name}{_SCALE_SUFFIXES[0]}")
        *stack, height, width = (1, 1, *tensor.shape)
        count, matrices = math.prod(scale.shape), math.prod(stack)
        match (self.config.get("quantization_config") or {}).get("weight_block_size"):
            case [int(tall), int(wide)] if min(tall, wide) > 0:
                # A block that is larger than the matrix covers just the matrix.
                candidates = [(min(tall, height), min(wide, width)), (height, width)]
            case _:
                candidates = [(height, width), (1, width), (128, 128)]
        for tall, wide in candidates:
            blocks = math.ceil(height / tall) * math.ceil(width / wide)
            if count == matrices * blocks or count == blocks == 1:
                return tall, wide
        raise ConformanceError(
            f"{self.folder}: {scale.name} has shape {list(scale.shape)}, which does not fit {list(tensor.shape)} "
            f"in blocks of {list(candidates[0])}; see weight_block_size in config.json"
        )


def read_json(path: Path) -> dict[str, Any]:
    """A JSON object, however it was saved."""
    try:
        document = json.loads(read_text(path))
    except FileNotFoundError:
        raise ConformanceError(f"{path.parent} has no {path.name}") from None
    except (ValueError, RecursionError) as error:
        raise ConformanceError(f"{path} is cut short or is not JSON: {error}") from None
    if not isinstance(document, dict):
        raise ConformanceError(f"{path} must hold a JSON object")
    return document


def open_checkpoint(folder: Path) -> Checkpoint:
    """Read the config and the tensors' headers. Raises `ConformanceError` with the cause if they are not whole."""
    if not folder.is_dir():
        fault = "is a file; give the folder that holds config.json" if folder.exists() else "does not exist"
        raise ConformanceError(f"{folder} {fault}")
    if (folder / "adapter_config.json").exists() and not any((folder / name).exists() for name in (INDEX, _SINGLE)):
        raise ConformanceError(f"{folder} holds a LoRA adapter, not a model; merge it into its base model first")
    config = read_json(folder / "config.json")
    _require_plain_weights(folder, config.get("quantization_config") or {})
    present = sorted(path.name for path in folder.glob("*.safetensors") if not path.name.startswith("."))
    listed = _read_index(folder) if (folder / INDEX).exists() else {}
    used = sorted(set(listed.values())) or _unindexed(folder, present)
    if missing := [name for name in used if not (folder / name).is_file()]:
        raise ConformanceError(f"{folder} lacks {len(missing)} of {len(used)} weight files: {', '.join(missing[:3])}")
    tensors: dict[str, StoredTensor] = {}
    for file in used:
        for name, tensor in read_safetensors(folder / file).items():
            if name not in tensors or listed.get(name) == file:
                tensors[name] = tensor
    for name, file in listed.items():
        if name not in tensors:
            raise ConformanceError(f"{folder}: the index places {name} in {file}, which does not have it")
    if not tensors:
        raise ConformanceError(f"{folder} has no weights: {used[0]} is empty")
    winner = "the index" if listed else _SINGLE
    notes = tuple(f"{name} is ignored: {winner} decides the weights" for name in present if name not in used)
    checkpoint = Checkpoint(folder, config, tensors, notes)
    for name, tensor in tensors.items():
        if tensor.dtype in _SCALED_TYPES and not name.endswith(_SCALE_SUFFIXES) and tensor.byte_count:
            checkpoint.scale_block(name)
    return checkpoint


def _require_plain_weights(folder: Path, quantization: object) -> None:
    if not isinstance(quantization, dict):
        raise ConformanceError(f"{folder}: quantization_config in config.json must be an object")
    is_bitsandbytes = quantization.get("load_in_4bit") or quantization.get("load_in_8bit")
    method = quantization.get("quant_method") or ("bitsandbytes" if is_bitsandbytes else None)
    if method and method not in _READABLE_QUANTIZATIONS:
        raise UnsupportedCheckpoint(f"{folder} is quantized with {method}; use the F32, F16, BF16 or FP8 checkpoint")


def _read_index(folder: Path) -> dict[str, str]:
    listed = read_json(folder / INDEX).get("weight_map")
    if not isinstance(listed, dict) or not listed:
        raise ConformanceError(f"{folder / INDEX} has no weight_map")
    for file in listed.values():
        if not isinstance(file, str) or Path(file).anchor or ".." in Path(file).parts:
            raise ConformanceError(f"{folder / INDEX} names {file!r}, which is not a file in that folder")
    return listed


def _unindexed(folder: Path, present: list[str]) -> list[str]:
    if _SINGLE in present:
        return [_SINGLE]
    if any("-of-" in name for name in present):
        raise ConformanceError(f"{folder} has shards and no {INDEX}; download it too")
    if len(present) == 1:
        return present
    if present:
        raise ConformanceError(f"{folder} has {len(present)} safetensors files and no {INDEX} to choose among them")
    if pickles := sorted(path.name for end in ("bin", "pt", "pth") for path in folder.glob(f"*model*.{end}")):
        raise UnsupportedCheckpoint(f"{folder} has only pickle weights ({pickles[0]}); save them as safetensors first")
    raise ConformanceError(f"{folder} has no weights: no {_SINGLE} and no {INDEX}")
