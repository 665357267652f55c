"""What KTransformers' `SafeTensorLoader` loads: routed experts from a GGUF, and all else from an FP8 checkpoint."""

import hashlib
import re
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ...container import Model, TensorInfo
from ...container.atomic import atomic_set
from ...errors import ConformanceError
from ..checkpoints.checkpoint import Checkpoint
from ..checkpoints.safetensors_file import read_safetensors, write_safetensors
from ..convert.families import FAMILIES
from ..convert.store import saved_name

TYPE_SUFFIX = ".ggml_type"

_LAYER = re.compile(r"model\.layers\.([0-9]{1,9})\.(.+)")
_EXPERT = re.compile(r"mlp\.experts\.([0-9]{1,9})\.(gate|up|down)_proj\.(\w+)")
_ROUTER_BIAS = "mlp.gate.e_score_correction_bias"
_BUFFER = ".rotary_emb.inv_freq"
# The converter's names for the modules that it copies. Of two names for one module, KTransformers has the first.
_CONVERTED = {
    module: name for name, module in reversed([*FAMILIES["deepseek_v3"].tensors.items()]) if isinstance(module, str)
}
_ENDS = {
    saved_name(FAMILIES["deepseek_v3"], f"{module}.")[:-1]: _CONVERTED[module]
    for module in ("embed_tokens", "norm", "lm_head")
}
_MODULES = {
    **{
        module: name
        for module, name in _CONVERTED.items()
        if module.startswith(("self_attn.", "mlp.")) or module.endswith("_layernorm")
    },
    # The converter cuts this one in two.
    "self_attn.kv_b_proj": "attn_kv_b",
    # KTransformers knows these too, which DeepSeek has not.
    "self_attn.qkv_proj": "attn_qkv",
    **{f"mlp.shared_expert.{part}_proj": f"ffn_{part}_shexp" for part in ("gate", "up", "down")},
    "mlp.shared_expert_gate": "ffn_gate_inp_shexp",
}


@dataclass(frozen=True)
class Entry:
    dtype: str
    shape: tuple[int, ...]
    chunks: Callable[[], Iterable[bytes]]


@dataclass(frozen=True)
class Layout:
    """Where a checkpoint's tensors go."""

    # For each shard, the checkpoint's name of each tensor that is copied. Layers count from 0; the rest is -1.
    copied: Mapping[int, Mapping[str, str]]
    # For each layer and GGUF tensor, the checkpoint's name of each expert in it.
    experts: Mapping[tuple[int, str], Mapping[int, str]]
    mtp_layers: frozenset[int]


def lay_out(checkpoint: Checkpoint) -> Layout:
    layers = checkpoint.config.get("num_hidden_layers")
    if type(layers) is not int or layers < 1:
        raise ConformanceError(f"{checkpoint.folder}: num_hidden_layers in config.json must be a positive integer")
    copied: dict[int, dict[str, str]] = defaultdict(dict)
    experts: dict[tuple[int, str], dict[int, str]] = defaultdict(dict)
    mtp_layers = set()
    for name in checkpoint.tensors:
        if name.endswith(_BUFFER):
            continue
        if not (inside := _LAYER.fullmatch(name)):
            copied[-1][_renamed(name, _ENDS, name)] = name
            continue
        layer, rest = int(inside[1]), inside[2]
        if layer >= layers:
            mtp_layers.add(layer)
        elif expert := _EXPERT.fullmatch(rest):
            if expert[3] == "weight":
                experts[layer, f"blk.{layer}.ffn_{expert[2]}_exps.weight"][int(expert[1])] = name
        elif rest.startswith("mlp.experts."):
            raise ConformanceError(f"{checkpoint.folder}: {name} is not one expert's gate_proj, up_proj or down_proj")
        else:
            copied[layer][f"blk.{layer}.{_renamed(rest, _MODULES, name)}"] = name
            if rest == _ROUTER_BIAS:
                # KTransformers' inference loader asks for this name, and its fine-tuning loader for the one above.
                copied[layer][f"blk.{layer}.exp_probs_b.bias"] = name
    if (absent := next((layer for layer in range(layers) if layer not in copied), None)) is not None:
        raise ConformanceError(
            f"{checkpoint.folder} has no model.layers.{absent}; config.json declares {layers} layers"
        )
    if not experts:
        raise ConformanceError(f"{checkpoint.folder} has no routed experts (mlp.experts), so there is nothing to merge")
    return Layout(copied, experts, frozenset(mtp_layers))


def _renamed(name: str, modules: Mapping[str, str], whole_name: str) -> str:
    module, _, parameter = name.rpartition(".")
    if module not in modules:
        raise ConformanceError(f"KTransformers has no GGUF name for {whole_name}, so its loader would not find it")
    return f"{modules[module]}.{parameter}"


def shards_of(layout: Layout, checkpoint: Checkpoint, model: Model) -> list[dict[str, Entry]]:
    shards: dict[int, dict[str, Entry]] = defaultdict(dict)
    for layer, names in layout.copied.items():
        for name, source in names.items():
            stored = checkpoint.tensors[source]
            shards[layer][name] = Entry(stored.dtype, stored.shape, stored.chunks)
    for layer, name in layout.experts:
        shards[layer] |= _raw(model.tensors[name])
    return [shards[layer] for layer in sorted(shards)]


def _raw(tensor: TensorInfo) -> dict[str, Entry]:
    return {
        tensor.name: Entry("U8", (tensor.byte_count or 0,), tensor.chunks),
        tensor.name.removesuffix(".weight") + TYPE_SUFFIX: Entry(
            "I64", (), lambda: [struct.pack("<q", tensor.type_id)]
        ),
    }


def write_hybrid(
    shards: list[dict[str, Entry]], folder: Path, progress: Callable[[int, int], None] | None = None
) -> list[Path]:
    """Each shard is read back and hashed against its sources before any gets its name."""
    # As in KTransformers' script, the numbers start at 0 and the total is the last of them.
    paths = [folder / f"model-{number:05d}-of-{len(shards) - 1:05d}.safetensors" for number in range(len(shards))]
    with atomic_set(paths, replace=False) as partials:
        for done, (shard, partial) in enumerate(zip(shards, partials, strict=True), 1):
            write_safetensors(partial, {name: (each.dtype, each.shape, each.chunks()) for name, each in shard.items()})
            written = read_safetensors(partial)
            for name, entry in shard.items():
                if _sha256(written[name].chunks()) != _sha256(entry.chunks()):
                    raise ConformanceError(f"{name} read back unlike its source; an input changed, or a disk is faulty")
            if progress:
                progress(done, len(shards))
    return paths


def _sha256(chunks: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.digest()
