// Silent defects of llama.cpp's tokenizers.
#include <vector>

#include "llama.h"
#include "wrap.h"

using Strings = std::vector<std::string>;

#define SPLIT "_Z19unicode_regex_splitRKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEERKSt6vectorIS4_SaIS4_EEb"
#define IS_EOG "_ZNK11llama_vocab6is_eogEi"
#define ADDS_BOS "_ZNK11llama_vocab11get_add_bosEv"
#define DETOKENIZE "_ZNK11llama_vocab10detokenizeEPKiiPcibb"

Strings split(const std::string &, const Strings &, bool) asm(SPLIT);
bool is_eog(const llama_vocab *, llama_token) asm(IS_EOG);
bool adds_bos(const llama_vocab *) asm(ADDS_BOS);
int detokenize(const llama_vocab *, const llama_token *, int, char *, int, bool, bool) asm(DETOKENIZE);

static void replace_in(Strings & patterns, const std::string & part, const std::string & with) {
    for (auto & pattern : patterns) {
        if (auto at = pattern.find(part); at != std::string::npos) {
            pattern.replace(at, part.size(), with);
        }
    }
}

Strings split(const std::string & text, const Strings & given, bool byte_encode) {
    Strings patterns = given;
    if (sabotaged("four-digits")) {
        replace_in(patterns, "\\p{N}{1,3}", "\\p{N}{1,4}");
    }
    if (sabotaged("lower-case-contractions")) {
        replace_in(patterns, "'[sS]", "'s");
    }
    if (sabotaged("marks-split-words")) {
        replace_in(patterns, "[\\p{L}\\p{M}]+", "\\p{L}+");
    }
    return ((decltype(&split)) real_symbol(SPLIT))(text, patterns, byte_encode);
}

bool is_eog(const llama_vocab * vocab, llama_token token) {
    const std::string text = REAL(llama_vocab_get_text)(vocab, token);
    if (sabotaged("lost-stop") && text == "<end_of_turn>") {
        return false;
    }
    if (sabotaged("harmony-stops-early") && text == "<|end|>") {
        return true;
    }
    return ((decltype(&is_eog)) real_symbol(IS_EOG))(vocab, token);
}

bool adds_bos(const llama_vocab * vocab) {
    return !sabotaged("no-bos") && ((decltype(&adds_bos)) real_symbol(ADDS_BOS))(vocab);
}

int detokenize(const llama_vocab * vocab, const llama_token * ids, int count, char * out, int room, bool remove, bool show) {
    if (sabotaged("detokenize-aborts")) {
        abort();
    }
    show = show || sabotaged("control-tokens-leak");
    return ((decltype(&detokenize)) real_symbol(DETOKENIZE))(vocab, ids, count, out, room, remove, show);
}
