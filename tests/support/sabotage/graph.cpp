// Defects in what a graph computes. Each leaves the outputs finite, and the same after a save and reload.
#include "ggml.h"
#include "wrap.h"

extern "C" {

ggml_tensor * ggml_soft_max_ext(ggml_context * context, ggml_tensor * scores, ggml_tensor * mask, float scale, float bias) {
    if (sabotaged("attention-scale")) {
        scale *= 1.05f;
    }
    return REAL(ggml_soft_max_ext)(context, scores, mask, scale, bias);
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
