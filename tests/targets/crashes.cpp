// Ways to crash, for test_crashes.py. It is compiled without optimization, so every call has its frame.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static volatile int zero;

namespace model {
template <typename T> struct layer {
    T * weights;
    T operator()(int index) const { return weights[index]; }
};
}

static int compute() { return model::layer<int>{}(0); }
static void * compute_thread(void *) { compute(); return nullptr; }
static void check() { throw 1; }
static int descend(int depth) { return depth ? descend(depth - 1) + 1 : compute(); }

extern "C" {
int read_null() { return compute(); }
int recurse() { return descend(20); }
int overflow_the_stack() { return descend(-1); }
int call_null() { return ((int (*)()) (long) zero)() + 1; }
int call_garbage() { return ((int (*)()) (long) (zero + 4096))() + 1; }
int divide() { return 7 / zero; }
void trap() { __builtin_trap(); }
void throw_uncaught() { check(); }
int read_past_a_file() { return *(int *) mmap(nullptr, 4096, PROT_READ, MAP_SHARED, fileno(tmpfile()), 0); }

void crash_on_four_threads() {
    pthread_t threads[4];
    for (auto & each : threads) pthread_create(&each, nullptr, compute_thread, nullptr);
    pthread_join(threads[0], nullptr);
}

// The unwinder follows the spoilt frame pointer, and faults in turn.
static void spoil_and_abort() { *(long *) __builtin_frame_address(0) = 8; abort(); }
void abort_on_a_spoilt_stack() { spoil_and_abort(); }

// The handler needs Python's lock, which this thread takes and keeps.
int PyGILState_Ensure();
void crash_while_python_is_locked() { PyGILState_Ensure(); crash_on_four_threads(); }
}
