// Defects in caches and batches. A text that is fed alone and whole gives the right outputs with each of them.
#include <cmath>

#include "ggml.h"
#include "wrap.h"

// A member function of llama.cpp, under its Itanium name. `this` is the first parameter.
#define MEMBER(function, name) ((decltype(&function)) real_symbol(name))

#define BUILD_SHIFT "_ZNK14llama_kv_cache17build_graph_shiftEP16llm_graph_resultP13llama_context"
#define READ_TENSOR "_ZN18llama_io_read_host11read_tensorEP11ggml_tensormm"
#define COPY "_ZN14llama_kv_cache6seq_cpEiiii"
#define REMOVE "_ZN14llama_kv_cache6seq_rmEiii"
#define CACHE_MASK "_ZNK14llama_kv_cache19set_input_attn_maskERK13llm_attn_maskPK12llama_ubatchb"

void * build_shift(void * cache, void * result, void * context) asm(BUILD_SHIFT);
void read_tensor(void * reader, ggml_tensor * tensor, size_t offset, size_t size) asm(READ_TENSOR);
void copy(void * cache, int source, int destination, int start, int stop) asm(COPY);
bool remove_cells(void * cache, int sequence, int start, int stop) asm(REMOVE);
void cache_mask(void * cache, ggml_tensor ** mask, void * batch, bool causal) asm(CACHE_MASK);

static bool is_shifting = false;

void * build_shift(void * cache, void * result, void * context) {
    is_shifting = true;
    void * graph = MEMBER(build_shift, BUILD_SHIFT)(cache, result, context);
    is_shifting = false;
    return graph;
}

void read_tensor(void * reader, ggml_tensor * tensor, size_t offset, size_t size) {
    // The keys land one cell late.
    if (sabotaged("state-restore") && !strncmp(tensor->name, "cache_k", 7)) {
        offset += tensor->nb[1];
    }
    MEMBER(read_tensor, READ_TENSOR)(reader, tensor, offset, size);
}

void copy(void * cache, int source, int destination, int start, int stop) {
    MEMBER(copy, COPY)(cache, source, destination, start, stop);
    if (sabotaged("copy-loses-first")) {
        MEMBER(remove_cells, REMOVE)(cache, destination, 0, 1);
    }
}

// The last token of a batch sees the cache's first cell, whichever sequence that belongs to.
void cache_mask(void * cache, ggml_tensor ** mask, void * batch, bool causal) {
    MEMBER(cache_mask, CACHE_MASK)(cache, mask, batch, causal);
    ggml_tensor * cells = *mask;
    if (sabotaged("mask-leaks") && cells->data) {
        memset((char *) cells->data + (cells->ne[1] - 1) * cells->nb[1], 0, cells->nb[0]);
    }
}

static void alter_shift(float & base, float scale, float yarn, float & magnitude) {
    if (is_shifting && sabotaged("shift-base")) {
        base = 10000.0f;
    }
    // No defect, but the mending of one: ggml multiplies by this much under YaRN.
    if (is_shifting && sabotaged("shift-without-magnitude")) {
        magnitude = yarn == 0.0f ? 1.0f : 1.0f / (1.0f + 0.1f * logf(1.0f / scale));
    }
}

#define WRAP_ROPE(function)                                                                                           \
    ggml_tensor * function(ggml_context * context, ggml_tensor * heads, ggml_tensor * positions,                      \
                           ggml_tensor * factors, int width, int type, int original, float base, float scale,         \
                           float yarn, float magnitude, float fast, float slow) {                                     \
        alter_shift(base, scale, yarn, magnitude);                                                                    \
        return REAL(function)(context, heads, positions, factors, width, type, original, base, scale, yarn, magnitude, \
                              fast, slow);                                                                            \
    }

extern "C" {

WRAP_ROPE(ggml_rope_ext)
WRAP_ROPE(ggml_rope_ext_inplace)

ggml_tensor * ggml_flash_attn_ext(ggml_context * context, ggml_tensor * queries, ggml_tensor * keys, ggml_tensor * values,
                                  ggml_tensor * mask, float scale, float bias, float softcap) {
    if (sabotaged("flash-softcap")) {
        softcap = 0.0f;
    }
    return REAL(ggml_flash_attn_ext)(context, queries, keys, values, mask, scale, bias, softcap);
}
}
