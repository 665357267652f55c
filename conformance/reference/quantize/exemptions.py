"""The tensors that llama-quantize leaves as they are: small ones, and those whose operation takes no other type.

These patterns are a copy of that tool's behaviour, kept so that our files match its files: it goes by names alone,
whatever the architecture, and its choices are not always those of the converter. What a tensor itself needs is stated
on its slot; ask `Slot.is_quantizable` for that.
"""

import re

from ...architectures.slot import significant

_EVERYWHERE = (
    r"_norm\.weight|ffn_gate_(inp|tid2eid)\.weight|engram_gate\.weight|altup|laurel|per_layer_model_proj",
    r"^(position_embd|token_types)\.weight|attn_rel_b\.weight|indexer\.[kq]_proj\.weight",
    r"ssm_conv1d|shortconv\.conv\.weight|conv2d_spatial\.weight|conv_dw",
    r"time_mix_(first|[wva][012]|g[12]|decay_w[12]|lerp_fused)\.weight",
    # Vision and audio towers.
    r"\.(position_embd|rel_pos|patch_embd|patch_merger)|sam\.(pos_embd|neck\.|net_)",
    r"^a\.(conv1d|gen\.wav\.quant)\.|a\.rvq\.codebook|mm\.a\.code_embd",
)
_INDEXER = r"indexer\.(attn_q_b|attn_k|proj)"
_INKLING = r"(_conv|_clip|_res_query|attn_rel_bias)\.weight|\.loop_"
_BY_ARCHITECTURE = {
    "glm5-next": rf"hc_|{_INDEXER}|indexer_compressor_(gate|ape)|(ssm_([fg]_[ab]|beta)|attn_(kv_a_mqa|[kv]_b))\.weight",
    "inkling2": _INKLING,
    "inkling2_loop": _INKLING,
    "kimi-k31": _INDEXER,
    "limite": r"attn_(ve_)?gate\.weight|mudd_",
    "metis16": r"^(depth_mem_|cont_)|stream_embd|attn_pass_lora|ffn_exp_embd|hc_",
    "vllm-decision2": r"^decision\.",
    "xing4_0": r"hc_",
    "zaya1": r"ffn_router_|cca_conv_grp",
}


def is_exempt(architecture: str, name: str, shape: tuple[int, ...]) -> bool:
    if len(significant(shape)) < 2 or not name.endswith("weight"):
        return True
    return any(pattern and re.search(pattern, name) for pattern in (*_EVERYWHERE, _BY_ARCHITECTURE.get(architecture)))
