// For a library that is preloaded into real llama.cpp, and gives it the defect that SABOTAGE names.
#pragma once

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

static bool sabotaged(const char * defect) {
    const char * chosen = getenv("SABOTAGE");
    return chosen && !strcmp(chosen, defect);
}

// The driver loads llama.cpp's libraries privately, where RTLD_NEXT does not look.
static void * real_symbol(const char * name) {
    static void * llama = dlopen((std::string(getenv("SABOTAGE_LIBRARIES")) + "/libllama.so").c_str(), RTLD_LAZY);
    void * symbol = dlsym(llama, name);
    if (!symbol) {
        fprintf(stderr, "wrap.h:0: this llama.cpp has no %s\n", name);
        abort();
    }
    return symbol;
}

// The C function that a wrapper of the same name stands in front of.
#define REAL(function) ((decltype(&function)) real_symbol(#function))
