// Defects in what a graph computes. Each leaves the outputs finite, and the same after a save and reload.
#include "ggml.h"
#include "gguf.h"
#include "wrap.h"

extern "C" {

ggml_tensor * ggml_soft_max_ext(ggml_context * context, ggml_tensor * scores, ggml_tensor * mask, float scale, float bias) {
    if (sabotaged("attention-scale")) {
        scale *= 1.05f;
    }
    if (sabotaged("alibi")) {
        bias *= 1.125f;
    }
    return REAL(ggml_soft_max_ext)(context, scores, mask, scale, bias);
}

void ggml_soft_max_add_sinks(ggml_tensor * scores, ggml_tensor * sinks) {
    REAL(ggml_soft_max_add_sinks)(scores, sabotaged("no-sinks") ? nullptr : sinks);
}

ggml_tensor * ggml_swiglu_split(ggml_context * context, ggml_tensor * gate, ggml_tensor * up) {
    return sabotaged("activation") ? REAL(ggml_geglu_split)(context, gate, up) : REAL(ggml_swiglu_split)(context, gate, up);
}

ggml_tensor * ggml_soft_max(ggml_context * context, ggml_tensor * logits) {
    const bool is_router = strstr(REAL(ggml_get_name)(logits), "ffn_moe_logits");
    return sabotaged("routing") && is_router ? REAL(ggml_sigmoid)(context, logits) : REAL(ggml_soft_max)(context, logits);
}

// With SABOTAGE=ignore:KEY, the loader does not find that key.
int64_t gguf_find_key(const gguf_context * file, const char * key) {
    return sabotaged((std::string("ignore:") + key).c_str()) ? -1 : REAL(gguf_find_key)(file, key);
}

ggml_tensor * ggml_rope_ext(ggml_context * context, ggml_tensor * heads, ggml_tensor * positions, ggml_tensor * factors,
                            int width, int type, int original_context, float base, float scale, float yarn,
                            float magnitude, float fast, float slow) {
    if (sabotaged("no-rope")) {
        scale = 1e-12f;
    }
    if (sabotaged("rope-type") && type == GGML_ROPE_TYPE_NEOX) {
        type = GGML_ROPE_TYPE_NORMAL;
    }
    if (sabotaged("rope-base")) {
        base *= 1.25f;
    }
    if (sabotaged("yarn-factor") && yarn != 0.0f) {
        scale *= 1.25f;
    }
    if (sabotaged("yarn-beta") && yarn != 0.0f) {
        fast /= 4;
    }
    return REAL(ggml_rope_ext)(context, heads, positions, factors, width, type, original_context, base, scale, yarn,
                               magnitude, fast, slow);
}

ggml_tensor * ggml_rms_norm(ggml_context * context, ggml_tensor * rows, float epsilon) {
    return REAL(ggml_rms_norm)(context, rows, sabotaged("epsilon") ? 1e-6f : epsilon);
}

ggml_tensor * ggml_tanh(ggml_context * context, ggml_tensor * values) {
    return sabotaged("no-softcap") ? REAL(ggml_scale)(context, values, 1.0f) : REAL(ggml_tanh)(context, values);
}

ggml_tensor * ggml_add(ggml_context * context, ggml_tensor * left, ggml_tensor * right) {
    if (sabotaged("router-bias") && strstr(REAL(ggml_get_name)(right), "exp_probs_b")) {
        return REAL(ggml_scale)(context, left, 1.0f);
    }
    return REAL(ggml_add)(context, left, right);
}

// llama_kv_cache::set_input_attn_mask
void _ZNK14llama_kv_cache19set_input_attn_maskERK13llm_attn_maskPK12llama_ubatchb(
    const void * cache, const void * mask, const void * batch, bool causal) {
    REAL(_ZNK14llama_kv_cache19set_input_attn_maskERK13llm_attn_maskPK12llama_ubatchb)(
        cache, mask, batch, causal && !sabotaged("no-mask"));
}

// llama_hparams::is_swa
bool _ZNK13llama_hparams6is_swaEj(const void * hparams, unsigned block) {
    return REAL(_ZNK13llama_hparams6is_swaEj)(hparams, sabotaged("window-blocks") && block < 2 ? 1 - block : block);
}
}
