// Silent defects in how llama.cpp applies LoRA adapters.
#include <algorithm>
#include <vector>

#include "ggml.h"
#include "gguf.h"
#include "wrap.h"

struct llama_adapter_lora_weight;

// Only the functions matter here: they give the wrappers the mangled names of llama.cpp's own.
struct llama_adapter_lora {
    llama_adapter_lora_weight * get_weight(ggml_tensor * weight);
};

struct llama_context {
    void set_adapters_lora(llama_adapter_lora ** adapters, size_t count, float * scales);
};

static ggml_tensor * renamed(const ggml_tensor * weight, const char * name) {
    static ggml_tensor copy;
    copy = *weight;
    strcpy(copy.name, name);
    return &copy;
}

llama_adapter_lora_weight * llama_adapter_lora::get_weight(ggml_tensor * weight) {
    static auto real = (llama_adapter_lora_weight * (*) (llama_adapter_lora *, ggml_tensor *))
        real_symbol("_ZN18llama_adapter_lora10get_weightEP11ggml_tensor");
    if (sabotaged(("skip " + std::string(weight->name)).c_str())) {
        return nullptr;
    }
    // Only an adapter for both has its key's pair taken for its value's.
    if (sabotaged("mixed up") && !strcmp(weight->name, "blk.0.attn_v.weight") && real(this, weight)) {
        if (auto * pair = real(this, renamed(weight, "blk.0.attn_k.weight"))) {
            return pair;
        }
    }
    return real(this, weight);
}

void llama_context::set_adapters_lora(llama_adapter_lora ** adapters, size_t count, float * given) {
    static auto real = (void (*)(llama_context *, llama_adapter_lora **, size_t, float *))
        real_symbol("_ZN13llama_context17set_adapters_loraEPP18llama_adapter_loramPf");
    if (sabotaged("no removal") && count == 0) {
        return;
    }
    if (sabotaged("at most 29")) {
        count = std::min<size_t>(count, 29);
    }
    std::vector<float> scales(given, given + count);
    if (sabotaged("scale 0 means 1")) {
        std::replace(scales.begin(), scales.end(), 0.0f, 1.0f);
    }
    real(this, adapters, count, scales.data());
}

float gguf_get_val_f32(const gguf_context * file, int64_t key) {
    if (sabotaged("no alpha") && !strcmp(REAL(gguf_get_key)(file, key), "adapter.lora.alpha")) {
        return 0;
    }
    return REAL(gguf_get_val_f32)(file, key);
}
