// Runs a block's threads one after another, each until its next barrier. So a thread gets as far
// ahead of the others as the barriers allow, and one that is missing spoils the result.
#include <ucontext.h>

#include "shim.h"

typedef void (*Entry)(void **);
Index threadIdx, blockIdx, blockDim;

static ucontext_t scheduler, threads[1024];
static char stacks[1024][64 * 1024];
static unsigned finished;
static Entry kernel;
static void **arguments;

void __syncthreads() { swapcontext(&threads[threadIdx.x], &scheduler); }

static void run_thread() {
    kernel(arguments);
    finished++;
}

static void run_block_with_barriers() {
    for (unsigned i = 0; i < blockDim.x; i++) {
        getcontext(&threads[i]);
        threads[i].uc_stack.ss_sp = stacks[i];
        threads[i].uc_stack.ss_size = sizeof stacks[i];
        threads[i].uc_link = &scheduler;
        makecontext(&threads[i], run_thread, 0);
    }
    for (finished = 0; !finished;) {
        for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++)
            swapcontext(&scheduler, &threads[threadIdx.x]);
    }
    if (finished != blockDim.x) __builtin_trap();  // only some threads reached a barrier
}

extern "C" void launch(Entry entry, void **values, unsigned blocks, unsigned size,
                       int has_barriers, int flushes) {
    kernel = entry, arguments = values, blockDim.x = size;
#ifdef __x86_64__
    // CuPy compiles with -ftz=true. These two bits have the CPU treat subnormals as zero too.
    unsigned mode = __builtin_ia32_stmxcsr();
    if (flushes) __builtin_ia32_ldmxcsr(mode | 0x8040);
#endif
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
        if (has_barriers) run_block_with_barriers();
        else for (threadIdx.x = 0; threadIdx.x < size; threadIdx.x++) kernel(arguments);
    }
#ifdef __x86_64__
    __builtin_ia32_ldmxcsr(mode);
#endif
}
