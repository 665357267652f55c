"""Settings that llama.cpp's script drops or writes wrongly, or for which a file has no key.

Each is a case that matches, but for that setting.
"""

from .case import ABSENT
from .cases import BY_ID
from .settings import FULL, INDEXED, LINEAR, SLIDING, YARN

_NO_BASE = "the script writes no RoPE base, so it is 10000"
_FIXED_EPSILON = "the script writes an epsilon of 1e-5, whatever the config's"


def _lost(case_id, variant, cause, **changes):
    return BY_ID[case_id].but(variant, **changes), cause


LOST = [
    *(
        _lost(case_id, "rope-base", _NO_BASE, rope={"rope_theta": 100.0})
        for case_id in (
            "chatglm/GlmForCausalLM",
            "falcon/FalconForCausalLM",
            "gemma/GemmaForCausalLM",
            "gemma2/Gemma2ForCausalLM",
            "gptneox/GPTNeoXForCausalLM",
            "minicpm3/MiniCPM3ForCausalLM",
            "phi2/PhiForCausalLM",
            "stablelm/StableLmForCausalLM",
        )
    ),
    *(
        _lost(case_id, "yarn", "the script drops RoPE's scaling, or turns it off", rope=YARN)
        for case_id in (
            "command-r/CohereForCausalLM",
            "exaone-moe/ExaoneMoeForCausalLM",
            "falcon-h1/FalconH1ForCausalLM",
        )
    ),
    _lost("glm-dsa/GlmMoeDsaForCausalLM/shared-yarn", "mscale", "no key holds YaRN's `mscale`", rope={"mscale": 0.7}),
    _lost(
        "granite_swa/GraniteMoeSWAForCausalLM",
        "no-rope",
        "the script drops `layer_rope_theta`",
        layer_rope_theta=[0, 100.0, 100.0, 100.0],
    ),
    _lost(
        "olmo/OlmoForCausalLM",
        "biases",
        "the script interleaves the rows of Q and K, and not their biases",
        attention_bias=True,
    ),
    _lost(
        "zaya1/ZayaForCausalLM",
        "window",
        "the script drops `sliding_window`",
        sliding_window=5,
        layer_types=["hybrid_sliding", "hybrid"] * 2,
    ),
    _lost("chatglm/GlmForCausalLM", "epsilon", _FIXED_EPSILON, rms_norm_eps=0.01),
    _lost("mpt/MptForCausalLM", "epsilon", _FIXED_EPSILON, layer_norm_epsilon=0.01),
    _lost("olmoe/OlmoeForCausalLM", "epsilon", _FIXED_EPSILON, rms_norm_eps=0.01),
    _lost("bert/RobertaModel", "", "the script takes it for BERT, whose positions start at 0", model="CamembertModel"),
    _lost(
        "bitnet/BitNetForCausalLM", "relu2", "no key names the activation, which is taken for SiLU", hidden_act="relu2"
    ),
    _lost("falcon/FalconForCausalLM", "alibi", "the script drops `alibi`, so the file has RoPE", alibi=True),
    _lost(
        "gemma2/Gemma2ForCausalLM", "query-scale", "the script drops `query_pre_attn_scalar`", query_pre_attn_scalar=16
    ),
    _lost(
        "gemma3/Gemma3ForCausalLM", "query-scale", "the script drops `query_pre_attn_scalar`", query_pre_attn_scalar=16
    ),
    _lost("gemma3/Gemma3ForCausalLM", "pattern", "the script drops `layer_types`", layer_types=[FULL, SLIDING] * 3),
    _lost(
        "glm4/GlmOcrForConditionalGeneration",
        "rope-width",
        "without `partial_rotary_factor` the script takes 0.5, and transformers 1",
        published={"rope_parameters": {"rope_theta": 100.0, "mrope_section": [2, 3, 3]}},
    ),
    _lost(
        "glm4moe/SolarOpenForCausalLM",
        "rope-width",
        "without `partial_rotary_factor` the script takes 0.5, and transformers 1",
        published={"rope_parameters": {"rope_theta": 100.0}, "partial_rotary_factor": ABSENT},
    ),
    _lost(
        "granitehybrid/BambaForCausalLM",
        "half-rope",
        "the script interleaves whole heads, of which Bamba turns half",
        rope={"partial_rotary_factor": 0.5},
        published={"attn_rotary_emb": 8},
    ),
    _lost(
        "lfm2moe/Lfm2MoeForCausalLM",
        "routed-scale",
        "the script drops `routed_scaling_factor`",
        routed_scaling_factor=1.7,
    ),
    _lost(
        "mimo2/MiMoV2FlashForCausalLM",
        "routed-scale",
        "the script drops `routed_scaling_factor`",
        routed_scaling_factor=1.7,
    ),
    _lost("llama/MistralForCausalLM", "window", "the script drops `sliding_window`", sliding_window=5),
    _lost(
        "llama/LlamaForCausalLM/yarn",
        "yarn-attention-factor",
        "the script has one key for `attention_factor`, YaRN's magnitude, and `attn_factor`, a multiple of that",
        rope={"attention_factor": 1.5},
    ),
    _lost("llama4/Llama4ForCausalLM", "chunks", "the script drops `attention_chunk_size`", attention_chunk_size=8),
    _lost("llama4/Llama4ForCausalLM", "temperature", "the script drops `floor_scale`", floor_scale=4),
    _lost(
        "mistral4/Mistral3ForConditionalGeneration",
        "temperature",
        "the script drops `llama_4_scaling_beta`",
        rope={"llama_4_scaling_beta": 0.1},
    ),
    _lost(
        "qwen2/Qwen2ForCausalLM",
        "window",
        "the script drops `sliding_window`",
        use_sliding_window=True,
        sliding_window=5,
        max_window_layers=2,
    ),
    *(
        _lost(case_id, "norm-topk-prob", "the script drops `norm_topk_prob`", norm_topk_prob=value)
        for case_id, value in {
            "lfm2moe/Lfm2MoeForCausalLM": False,
            "mimo2/MiMoV2FlashForCausalLM": False,
            "olmoe/OlmoeForCausalLM": True,
            "qwen2moe/Qwen2MoeForCausalLM": True,
            "qwen3moe/Qwen3MoeForCausalLM": False,
            "qwen3next/Qwen3NextForCausalLM": False,
            "qwen4exp/Qwen4ExpForCausalLM": False,
        }.items()
    ),
    _lost(
        "qwen4exp/Qwen4ExpForCausalLM",
        "indexed",
        "the script does not know `indexed_attention`, and writes dense blocks",
        published={"layer_types": [LINEAR] * 3 + [INDEXED]},
    ),
    _lost("starcoder2/Starcoder2ForCausalLM", "window", "the script drops `sliding_window`", sliding_window=5),
    _lost(
        "t5/T5ForConditionalGeneration",
        "distance",
        "the script drops `relative_attention_max_distance`",
        relative_attention_max_distance=16,
    ),
    _lost("afmoe/AfmoeForCausalLM", "no-mup", "the script drops `mup_enabled`", mup_enabled=False),
    _lost("afmoe/AfmoeForCausalLM", "pattern", "the script drops `layer_types`", layer_types=[SLIDING, FULL] * 2),
    _lost("laguna/LagunaForCausalLM", "pattern", "the script drops `layer_types`", layer_types=[SLIDING, FULL] * 2),
]
