"""Where a mix departs from its main type: llama-quantize's rules, by a tensor's role and depth."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...architectures.registry import ARCHITECTURE_KEY
from ...container import Tensor, TensorType, Value
from ...errors import ConformanceError

# The first that matches decides.
_ROLES = {
    "output": r"^output\.weight$",
    "embedding": r"^(per_layer_)?token_embd\.weight$",
    "value": r"attn_(qkv|qkv_gate|kv_b|v)\.weight",
    "key": r"attn_k\.weight",
    "query": r"attn_q\.weight",
    "attention output": r"attn_output\.weight",
    "up": r"ffn_up",
    "gate": r"ffn_gate",
    "small": r"ffn_latent|attn_gate\.weight",
    "down": r"ffn_down",
}
# The block counts at which llama.cpp calls a model 70B.
_BLOCKS_OF_70B = {"llama": 80, "llama-embed": 80, "qwen2": 80, "deci": 80, "olmo": 80, "jais2": 68}
# These have rules of their own. For each, the type of the tensors that it spares.
_TINY_MIXES = {
    **dict.fromkeys(("IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS"), "Q2_K"),
    **dict.fromkeys(("IQ2_S", "IQ2_M"), "IQ3_S"),
}
_EMBEDDINGS = {**_TINY_MIXES, "IQ3_XXS": "IQ3_S", **dict.fromkeys(("TQ1_0", "TQ2_0", "Q2_0"), "Q4_K")}


@dataclass(frozen=True)
class Traits:
    """What the mixes ask about a model."""

    architecture: str
    blocks: int
    experts: int
    shares_kv_heads_widely: bool
    is_70b: bool
    is_tied: bool
    value_tensors: int
    is_calibrated: bool

    def is_head(self, role: str) -> bool:
        return role == "output" or (role == "embedding" and self.is_tied)


def block_of(name: str) -> int:
    block = re.match(r"blk\.([0-9]{1,9})", name)
    return int(block[1]) if block else -1


def role_of(name: str) -> str:
    return next((role for role, pattern in _ROLES.items() if re.search(pattern, name)), "other")


def traits_of(metadata: Mapping[str, Value], tensors: Sequence[Tensor], is_calibrated: bool) -> Traits:
    architecture = str(metadata[ARCHITECTURE_KEY].data)

    def count(key: str, default: int = 0) -> int:
        """Of a per-layer key, the mixes look at block 0 alone."""
        value = metadata.get(f"{architecture}.{key}")
        data = default if value is None else value.data[0] if value.item_type is not None and value.data else value.data
        if not isinstance(data, int):
            raise ConformanceError(f"{architecture}.{key} is not an integer; see `gguf-conformance check`")
        return data

    blocks, experts, heads = count("block_count"), count("expert_count"), count("attention.head_count")
    kv_heads, roles = count("attention.head_count_kv", heads), Counter(role_of(each.name) for each in tensors)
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
    shares_widely, is_tied = 0 < 4 * kv_heads <= heads, not roles["output"]
    return Traits(architecture, blocks, experts, shares_widely, is_70b, is_tied, roles["value"], is_calibrated)


def upgrade(model: Traits, mix: str, main: TensorType, tensor: Tensor, role: str, place: int) -> str | None:
    """The type that a tensor gets in place of the main one. `place` counts earlier tensors of its role."""
    if model.architecture == "glm5-next" and re.search(r"attn_q_[ab]|nextn\.eh_proj", tensor.name):
        return "Q8_0"
    if model.is_head(role):
        is_fine = mix in ("Q8_0", "MXFP4_MOE") or model.architecture == "falcon" or tensor.shape[0] % main.block_size
        return "Q8_0" if is_fine else "Q5_K" if mix in (*_TINY_MIXES, "IQ3_XXS") else "Q6_K"
    if mix == "MXFP4_MOE":
        return None if re.search(r"_(ch)?exps\.", tensor.name) else "Q8_0"
    if role == "small" and model.architecture == "muse-spark":
        return "Q8_0"
    if role == "embedding":
        return _EMBEDDINGS.get(mix)
    if mix in _TINY_MIXES:
        return _tiny_mix_type(model, mix, role, place)
    # A block with experts may have several tensors of one role.
    block = block_of(tensor.name) if model.experts > 1 else place
    match role:
        case "value" | "key" if model.experts == 8:
            return "Q8_0"
        case "query" | "key":
            return {"IQ3_XS": "IQ3_XXS", "IQ3_XXS": "IQ2_S"}.get(mix)
        case "up" | "gate" if mix == "IQ3_XS" and model.blocks // 8 <= block < 7 * model.blocks // 8:
            return "IQ3_XXS"
        case "value":
            chosen = _value_type(model, mix, place) or main.name
            return "Q5_K" if model.is_70b and chosen in ("Q3_K", "Q4_K") else chosen
        case "down":
            return _down_type(model, mix, block)
        case "attention output":
            return _attention_output_type(model, mix)
    return None


def _tiny_mix_type(model: Traits, mix: str, role: str, place: int) -> str | None:
    match role:
        case "value":
            return "Q4_K" if model.shares_kv_heads_widely or model.experts >= 4 else _TINY_MIXES[mix]
        case "key" if model.experts == 8:
            return "Q4_K"
        case "down" if place < model.blocks // 8:
            return _TINY_MIXES[mix]
        case "attention output" if model.experts == 8:
            return "Q5_K"
        case "attention output":
            return {"IQ1_S": "IQ2_XXS", "IQ1_M": "IQ2_XXS", "IQ2_S": "IQ3_S", "IQ2_M": "IQ3_S"}.get(mix)
    return None


def _is_sensitive(place: int, count: int) -> bool:
    """The first and last eighths, and every third between them."""
    return place < count // 8 or place >= 7 * count // 8 or (place - count // 8) % 3 == 2


def _value_type(model: Traits, mix: str, place: int) -> str | None:
    match mix:
        case "Q2_K":
            return "Q4_K" if model.shares_kv_heads_widely else "Q3_K"
        case "Q2_K_S" | "IQ3_XXS" | "IQ3_XS" | "IQ3_S" if model.shares_kv_heads_widely:
            return "Q4_K"
        case "IQ3_M":
            return "Q4_K"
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


def _down_type(model: Traits, mix: str, block: int) -> str | None:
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
        case "Q2_K_S" | "IQ3_M" if in_first_8th:
            return "Q4_K"
        case "IQ3_M" if model.experts == 8 and is_sensitive:
            return "Q4_K"
        case "IQ4_NL" | "IQ4_XS" if in_first_8th and not model.is_calibrated:
            return "Q5_K"
        case "Q4_0" | "Q5_0" if in_first_8th and model.is_calibrated:
            return "Q4_1" if mix == "Q4_0" else "Q5_1"
        case "Q4_K_S" if in_first_8th and not is_falcon:
            return "Q5_K"
    return None


def _attention_output_type(model: Traits, mix: str) -> str | None:
    if model.architecture == "falcon":
        return "Q4_K" if mix == "Q3_K_L" else None
    if model.experts == 8:
        return "Q5_K" if re.fullmatch(r"Q2_K|Q[34]_K_[SM]|IQ[34]_\w+", mix) else None
    return {"Q2_K": "Q3_K", "Q3_K_M": "Q4_K", "Q3_K_L": "Q5_K", "IQ3_XXS": "IQ3_S", "IQ3_M": "Q4_K"}.get(mix)
