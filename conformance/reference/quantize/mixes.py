"""llama-quantize's mixes: which type each tensor gets under a name such as Q4_K_M."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ...architectures.registry import ARCHITECTURE_KEY
from ...container import TENSOR_TYPES, Tensor, TensorType, Value
from ...container.file_types import FILE_TYPE_IDS, main_types
from ...errors import ConformanceError
from .exemptions import is_exempt

MIXES = (
    *("F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q2_K", "Q3_K_S", "Q3_K_M", "Q3_K_L", "Q4_K_S"),
    *("Q4_K_M", "Q5_K_S", "Q5_K_M", "Q6_K", "IQ4_NL", "IQ4_XS", "TQ1_0", "TQ2_0", "MXFP4_MOE", "Q1_0", "Q2_0"),
)
_ALIASES = {"Q3_K": "Q3_K_M", "Q4_K": "Q4_K_M", "Q5_K": "Q5_K_M"}
_NEED_IMPORTANCE = re.compile(r"IQ[12]_\w+|IQ3_(XXS|XS)|Q2_K_S")

# For rows that are not whole blocks. Rows that do not fit these either become F16.
_FALLBACKS = {
    **dict.fromkeys(("Q2_0", "Q2_K", "Q3_K", "TQ1_0", "TQ2_0"), "Q4_0"),
    "IQ4_XS": "IQ4_NL",
    "Q4_K": "Q5_0",
    "Q5_K": "Q5_1",
    "Q6_K": "Q8_0",
}
# The first that matches decides.
_ROLES = {
    "output": r"^output\.weight$",
    "embedding": r"^(per_layer_)?token_embd\.weight$",
    "value": r"attn_(qkv|qkv_gate|kv_b|v)\.weight",
    "key": r"attn_k\.weight",
    "attention output": r"attn_output\.weight",
    "up": r"ffn_up|ffn_gate",
    "gate": r"ffn_latent|attn_gate\.weight",
    "down": r"ffn_down",
}
# The block counts at which llama.cpp calls a model 70B.
_BLOCKS_OF_70B = {"llama": 80, "llama-embed": 80, "qwen2": 80, "deci": 80, "olmo": 80, "jais2": 68}


@dataclass(frozen=True)
class Choice:
    tensor: Tensor
    type: TensorType
    # What the mix asks for, where the rows are not whole blocks of it.
    instead_of: TensorType | None = None
    is_exempt: bool = False


@dataclass(frozen=True)
class _Traits:
    """What the mixes ask about a model."""

    architecture: str
    blocks: int
    experts: int
    shares_kv_heads_widely: bool
    is_70b: bool
    is_tied: bool
    value_tensors: int


def mix_named(given: str) -> str:
    """The mix that a name, an alias or a `general.file_type` number stands for, in either case."""
    numbered = {str(number): name for name, number in FILE_TYPE_IDS.items()}
    name = numbered.get(given) or _ALIASES.get(given.upper(), given.upper())
    if name in MIXES:
        return name
    if name not in FILE_TYPE_IDS:
        raise ConformanceError(f"there is no type '{given}'; the types are {', '.join(MIXES)}")
    reason = "needs an importance matrix" if _NEED_IMPORTANCE.fullmatch(name) else "has no encoder here"
    raise ConformanceError(f"{name} {reason}; use llama.cpp for it, or one of {', '.join(MIXES)}")


def choose_types(
    metadata: Mapping[str, Value], tensors: Sequence[Tensor], mix: str, *, pure: bool = False
) -> Iterator[Choice]:
    """A choice for each tensor, in llama-quantize's order. `pure` asks for the mix's main type throughout."""
    traits, main, seen = _traits(metadata, tensors), TENSOR_TYPES[main_types(mix)[0]], Counter[str]()
    for tensor in sorted(tensors, key=lambda each: (_block_of(each.name), each.name)):
        if is_exempt(traits.architecture, tensor.name, tensor.shape) or re.fullmatch(r"I\d+", tensor.type.name):
            yield Choice(tensor, tensor.type, is_exempt=True)
            continue
        role, wanted = _role_of(tensor.name), main
        if main.is_quantized and not pure:
            wanted = TENSOR_TYPES[_upgrade(traits, mix, main, tensor, role, seen[role]) or main.name]
        seen[role] += 1
        yield _fitted(tensor, wanted)


def _block_of(name: str) -> int:
    block = re.match(r"blk\.([0-9]{1,9})", name)
    return int(block[1]) if block else -1


def _role_of(name: str) -> str:
    return next((role for role, pattern in _ROLES.items() if re.search(pattern, name)), "other")


def _traits(metadata: Mapping[str, Value], tensors: Sequence[Tensor]) -> _Traits:
    architecture = str(metadata[ARCHITECTURE_KEY].data)

    def count(key: str, default: int = 0) -> int:
        """Of a per-layer key, the mixes look at block 0 alone."""
        value = metadata.get(f"{architecture}.{key}")
        data = default if value is None else value.data[0] if value.item_type is not None and value.data else value.data
        if not isinstance(data, int):
            raise ConformanceError(f"{architecture}.{key} is not an integer; see `gguf-conformance check`")
        return data

    blocks, experts, heads = count("block_count"), count("expert_count"), count("attention.head_count")
    kv_heads, roles = count("attention.head_count_kv", heads), Counter(_role_of(each.name) for each in tensors)
    main_blocks = blocks - count("nextn_predict_layers")
    # These loaders count more blocks than the file has: a router's, or one for each pass of a loop.
    if architecture == "graniteswitch":
        blocks = main_blocks + 1
    elif architecture == "nanbeige" and count("num_loops") > 1:
        blocks = main_blocks * count("num_loops")
    elif architecture == "inkling2_loop":
        blocks += (count("loop.count", 1) - 1) * (count("loop.end") - count("loop.start"))
    is_llama_65b = architecture.startswith("llama") and heads == kv_heads
    is_70b = _BLOCKS_OF_70B.get(architecture) == main_blocks and not is_llama_65b
    return _Traits(
        architecture, blocks, experts, 0 < 4 * kv_heads <= heads, is_70b, not roles["output"], roles["value"]
    )


def _upgrade(model: _Traits, mix: str, main: TensorType, tensor: Tensor, role: str, place: int) -> str | None:
    """The type that a tensor gets in place of the main one. `place` counts earlier tensors of its role."""
    if model.architecture == "glm5-next" and re.search(r"attn_q_[ab]|nextn\.eh_proj", tensor.name):
        return "Q8_0"
    if role == "output" or (role == "embedding" and model.is_tied):
        is_fine = mix in ("Q8_0", "MXFP4_MOE") or model.architecture == "falcon" or tensor.shape[0] % main.block_size
        return "Q8_0" if is_fine else "Q6_K"
    if mix == "MXFP4_MOE":
        return None if re.search(r"_(ch)?exps\.", tensor.name) else "Q8_0"
    if (role in ("value", "key") and model.experts == 8) or (role == "gate" and model.architecture == "muse-spark"):
        return "Q8_0"
    match role:
        case "embedding":
            return "Q4_K" if mix in ("TQ1_0", "TQ2_0", "Q2_0") else None
        case "value":
            chosen = _value_type(model, mix, place) or main.name
            return "Q5_K" if model.is_70b and chosen in ("Q3_K", "Q4_K") else chosen
        case "down":
            # A block with experts may have several of these.
            return _down_type(model, mix, _block_of(tensor.name) if model.experts > 1 else place)
        case "attention output":
            return _attention_output_type(model, mix)
    return None


def _is_sensitive(place: int, count: int) -> bool:
    """The first and last eighths, and every third between them."""
    return place < count // 8 or place >= 7 * count // 8 or (place - count // 8) % 3 == 2


def _value_type(model: _Traits, mix: str, place: int) -> str | None:
    match mix:
        case "Q2_K":
            return "Q4_K" if model.shares_kv_heads_widely else "Q3_K"
        case "Q3_K_M":
            return "Q5_K" if place < 2 else "Q4_K"
        case "Q3_K_L":
            return "Q5_K"
        case "IQ4_NL" | "IQ4_XS" if model.shares_kv_heads_widely:
            return "Q5_K"
        case "Q4_K_S" if place < 4:
            return "Q5_K"
        case "Q4_K_M" | "Q5_K_M" if _is_sensitive(place, model.value_tensors):
            return "Q6_K"
    return None


def _down_type(model: _Traits, mix: str, block: int) -> str | None:
    is_falcon, is_sensitive = model.architecture == "falcon", _is_sensitive(block, model.blocks)
    in_first_16th, in_first_8th = block < model.blocks // 16, block < model.blocks // 8
    match mix:
        case "Q2_K":
            return "Q3_K"
        case "Q3_K_M":
            return "Q5_K" if in_first_16th else "Q4_K" if is_sensitive or not is_falcon else None
        case "Q3_K_L":
            return "Q4_K" if is_falcon else "Q5_K"
        case "Q4_K_M" if is_falcon:
            return "Q6_K" if in_first_16th else "Q5_K" if is_sensitive else None
        case "Q4_K_M" | "Q5_K_M" if is_sensitive:
            return "Q6_K"
        case "IQ4_NL" | "IQ4_XS" if in_first_8th:
            return "Q5_K"
        case "Q4_K_S" if in_first_8th and not is_falcon:
            return "Q5_K"
    return None


def _attention_output_type(model: _Traits, mix: str) -> str | None:
    if model.architecture == "falcon":
        return "Q4_K" if mix == "Q3_K_L" else None
    if model.experts == 8:
        return "Q5_K" if mix in ("Q2_K", "Q3_K_S", "Q3_K_M", "Q4_K_S", "Q4_K_M", "IQ4_NL", "IQ4_XS") else None
    return {"Q2_K": "Q3_K", "Q3_K_M": "Q4_K", "Q3_K_L": "Q5_K"}.get(mix)


def _fitted(tensor: Tensor, wanted: TensorType) -> Choice:
    row = tensor.shape[0]
    if row % wanted.block_size == 0:
        return Choice(tensor, wanted)
    if wanted.name == "Q1_0":
        raise ConformanceError(f"{tensor.name} has rows of {row}; Q1_0 needs multiples of 128, and has no fallback")
    fallback = TENSOR_TYPES[_FALLBACKS.get(wanted.name, "F16")]
    return Choice(tensor, TENSOR_TYPES["F16"] if row % fallback.block_size else fallback, wanted)
