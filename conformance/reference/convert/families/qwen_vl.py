"""The text models of Qwen2-VL, Qwen2.5-VL and Qwen3-VL."""

from collections.abc import Callable
from dataclasses import replace

from ....architectures import keys as k
from ....architectures.registry import architectures
from ....errors import ConformanceError
from ..config import Config
from ..family import Family, Hparams, Request
from ..rope import rope_hparams, rope_of
from ..weights import Weights
from .assumptions import require_experts_throughout, restated_rope, usual
from .origins import inputs_first_experts
from .shared import (
    DECODER,
    QKV_BIASES,
    decoder_hparams,
    expert_hparams,
    experts,
    has_attention_bias,
    head_length,
    note_lost_window,
)

_USUAL_DEEPSTACK = [8, 16, 24]


def _with_sections(config: Config, usual_sections: list[int]) -> Hparams:
    rope = rope_of(config)
    sections = rope.numbers("mrope_section", 3) if rope.get("mrope_section") else usual_sections
    if sum(sections) != (pairs := head_length(config) // 2):
        rope.reject("mrope_section", f"three sections that add up to {pairs}, half of a head")
    unscaled = restated_rope(config, rope_type="default") if rope.get("rope_type") == "mrope" else config
    return decoder_hparams(config) | rope_hparams(unscaled) | {k.ROPE_SECTIONS: [*map(int, sections), 0]}


def _qwen2vl(config: Config) -> Hparams:
    if config.flag("use_sliding_window"):
        note_lost_window(config)
    config.notes.append("llama.cpp ignores this model's rms_norm_eps, so outputs differ slightly")
    return _with_sections(config, [16, 24, 24])


def _qwen3vl(config: Config) -> Hparams:
    found = _with_sections(config, [24, 20, 20])
    sections = found[k.ROPE_SECTIONS]
    if any(pair // 3 >= sections[pair % 3] for pair in range(sum(sections))):
        config.notes.append("llama.cpp does not turn the RoPE pairs past a section's end, so long outputs differ")
    # The tower adds an embedding to each of the first blocks, and a projector is refused unless the counts agree.
    vision = config.section("vision_config")
    if not isinstance(tapped := vision.get("deepstack_visual_indexes", _USUAL_DEEPSTACK), list):
        vision.reject("deepstack_visual_indexes", "a list")
    return found | {architectures()["qwen3vl"].keys["n_deepstack_layers"]: len(tapped)}


def _qwen3vlmoe(config: Config) -> Hparams:
    require_experts_throughout(config)
    return _qwen3vl(config) | expert_hparams(config)


def _has_inputs_first(request: Request) -> bool:
    """As published. transformers 5 holds the stacks the other way round, and reads either."""
    model, stacks = request.model, "mlp.experts"
    if request.has(f"{stacks}.0.down_proj"):
        return False
    try:
        request.bare.take(f"{stacks}.gate_up_proj", model.experts, model.embd, 2 * model.expert_ff)
        request.bare.take(f"{stacks}.down_proj", model.experts, model.expert_ff, model.embd)
    except ConformanceError:
        return False
    return True


def _experts(projection: str) -> Callable[[Request], Weights]:
    published, held = inputs_first_experts(projection, "mlp.experts"), experts(projection)
    return lambda request: (published if _has_inputs_first(request) else held)(request)


_QWEN2VL = Family(
    "qwen2vl",
    _qwen2vl,
    DECODER,
    usual(vocab=152064, width=8192, ffn=29568, blocks=80, heads=64, context=32768, num_key_value_heads=8)
    | {"rms_norm_eps": 1e-5, "rope_theta": 1e6, "sliding_window": 4096},
    lambda config, slot: slot.local_name in QKV_BIASES,
)
_QWEN3VL = Family(
    "qwen3vl",
    _qwen3vl,
    DECODER,
    usual(vocab=151936, width=4096, ffn=22016, blocks=32, heads=32, context=128000, num_key_value_heads=32)
    | {"head_dim": 128, "rope_theta": 500000.0},
    has_attention_bias,
    root="model.language_model.",
)
_QWEN3VLMOE = replace(
    _QWEN3VL,
    architecture="qwen3vlmoe",
    hparams=_qwen3vlmoe,
    tensors=DECODER | {f"ffn_{part}_exps": _experts(part) for part in ("gate", "up", "down")},
    defaults=usual(vocab=151936, width=2048, ffn=5632, blocks=24, heads=16, context=128000, num_key_value_heads=16)
    | {"rope_theta": 500000.0, "num_local_experts": 60, "num_experts_per_tok": 4, "moe_intermediate_size": 1408},
)

TYPES = {
    **dict.fromkeys(("qwen2_vl", "qwen2_5_vl"), _QWEN2VL),
    "qwen3_vl": _QWEN3VL,
    "qwen3_vl_moe": _QWEN3VLMOE,
}
