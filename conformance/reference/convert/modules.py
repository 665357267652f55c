"""The modules that sentence-transformers runs after a checkpoint's transformer."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...architectures import keys as k
from ...architectures.registry import architectures
from ...container.text_file import read_text
from ...errors import ConformanceError
from ..checkpoints.checkpoint import read_json
from ..checkpoints.safetensors_file import StoredTensor, read_safetensors
from .config import Config
from .family import Hparams

# llama.cpp's names for the Dense modules, in their order.
DENSE_STEMS = ("dense_2", "dense_3")
_POOLING_TYPES = {"mean": k.MEAN_POOLING, "cls": k.CLS_POOLING, "lasttoken": k.LAST_POOLING}
# llama.cpp's programs normalize embeddings themselves, and dropout is for training.
_ALWAYS_KEPT = ("Transformer", "Pooling", "Normalize", "Dropout")


@dataclass(frozen=True)
class Module:
    kind: str
    # Its folder, within the checkpoint's.
    path: str


@dataclass(frozen=True)
class Loss:
    """A module that changes the embedding, and that the architecture cannot hold."""

    module: Module
    reason: str


@dataclass(frozen=True)
class Tail:
    """What the modules add to a model."""

    hparams: Hparams
    # Under the names that the families ask for, such as `dense_2.linear.weight`.
    tensors: dict[str, StoredTensor]
    # By stem.
    dense: dict[str, Module]
    losses: tuple[Loss, ...]


@dataclass(frozen=True)
class _Dense:
    inputs: int
    outputs: int
    has_bias: bool
    activation: str


def read_tail(folder: Path, config: Config, architecture: str) -> Tail:
    modules = listed_modules(folder)
    pooling = next((_pooling(folder / each.path, config) for each in modules if each.kind == "Pooling"), {})
    dense = [each for each in modules if each.kind == "Dense"]
    others = (each for each in modules if each.kind not in (*_ALWAYS_KEPT, "Dense") and each.path)
    losses = tuple(Loss(each, "llama.cpp has no such step") for each in others)
    if not dense:
        return Tail(pooling, {}, {}, losses)
    if architecture not in ("qwen3", "gemma-embedding"):
        reason = f"llama.cpp's {architecture} has no place for one"
        return Tail(pooling, {}, {}, (*(Loss(each, reason) for each in dense), *losses))
    layers = [_dense(folder / each.path) for each in dense]
    if obstacle := next(_obstacles(architecture, layers, config.count("hidden_size")), None):
        return Tail(pooling, {}, {}, (*(Loss(each, obstacle) for each in dense), *losses))
    by_stem = dict(zip(DENSE_STEMS, dense, strict=False))
    tensors = {
        f"{stem}.{name}": replace(tensor, name=f"{stem}.{name}")
        for (stem, module), layer in zip(by_stem.items(), layers, strict=True)
        for name, tensor in _weights(folder / module.path, layer).items()
    }
    return Tail(pooling | _widths(architecture, layers), tensors, by_stem, losses)


def listed_modules(folder: Path) -> list[Module]:
    """As modules.json lists them, or else as their folders are named."""
    listing = folder / "modules.json"
    if not listing.exists():
        named = (re.fullmatch(r"\d+_(Pooling|Dense|LayerNorm)", each.name) for each in sorted(folder.iterdir()))
        return [Module(found[1], found[0]) for found in named if found]
    try:
        modules = [Module(each["type"].rpartition(".")[2], each["path"]) for each in json.loads(read_text(listing))]
        outside = [each.path for each in modules if Path(each.path).anchor or ".." in Path(each.path).parts]
    except (ValueError, RecursionError, KeyError, TypeError, AttributeError):
        raise ConformanceError(f"{listing} must be a JSON list of modules, each with a type and a path") from None
    if outside:
        raise ConformanceError(f"{listing} names {outside[0]!r}, which is not within that folder")
    return modules


def _pooling(folder: Path, config: Config) -> Hparams:
    if not (folder / "config.json").exists():
        config.notes.append(f"{folder.name}/config.json is absent, so the file names no pooling")
        return {}
    settings = read_json(folder / "config.json")
    flagged = [name.removeprefix("pooling_mode_") for name, on in settings.items() if on is True and "_mode_" in name]
    mode = re.sub(r"_tokens?$", "", str(settings.get("pooling_mode") or "+".join(flagged)))
    if mode not in _POOLING_TYPES:
        config.notes.append(f"llama.cpp has no '{mode}' pooling, so the file names none")
    return {k.POOLING_TYPE: _POOLING_TYPES.get(mode)}


def _dense(folder: Path) -> _Dense:
    """With the defaults of sentence-transformers."""
    settings = Config(read_json(folder / "config.json"))
    activation = str(settings.get("activation_function", "Tanh")).rpartition(".")[2]
    try:
        sizes = settings.count("in_features"), settings.count("out_features")
        return _Dense(*sizes, settings.flag("bias", True), activation)
    except ConformanceError as error:
        raise ConformanceError(f"{folder}/{error}") from None


def _obstacles(architecture: str, layers: Sequence[_Dense], width: int) -> Iterator[str]:
    for layer in layers:
        if layer.activation != "Identity":
            yield f"llama.cpp applies no activation there, and the source applies {layer.activation}"
    if architecture == "qwen3" and len(layers) > 1:
        yield "llama.cpp's qwen3 has a place for only one"
    if architecture == "gemma-embedding" and (
        len(layers) > len(DENSE_STEMS) or layers[-1].outputs != width or any(layer.has_bias for layer in layers)
    ):
        yield f"llama.cpp's gemma-embedding takes up to two, without biases, that end at a width of {width}"


def _weights(folder: Path, layer: _Dense) -> dict[str, StoredTensor]:
    if not (path := folder / "model.safetensors").is_file():
        raise ConformanceError(f"{folder} has no model.safetensors, and the embedding depends on this Dense module")
    tensors, needed = read_safetensors(path), ["linear.weight", "linear.bias"][: 1 + layer.has_bias]
    if sorted(tensors) != sorted(needed):
        raise ConformanceError(f"{path} must hold {' and '.join(needed)}, and no more, as its config.json has it")
    return tensors


def _widths(architecture: str, layers: Sequence[_Dense]) -> Hparams:
    if architecture == "qwen3":
        return {k.EMBEDDING_LENGTH_OUT: layers[0].outputs}
    declared = architectures()[architecture].keys
    return {
        declared[f"{stem}_feat_{end}"]: size
        for stem, layer in zip(DENSE_STEMS, layers, strict=False)
        for end, size in (("in", layer.inputs), ("out", layer.outputs))
    }
