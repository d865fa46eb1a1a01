/* Runs the threads of a GPU block as coroutines, for fake_cuda_driver.py.

   A thread runs until its next shuffle or barrier. The order of the threads alternates, so that a
   load which lacks a barrier sees a stale value in one of the two orders. */
#undef _FORTIFY_SOURCE /* it forbids jumps between stacks */
#include <setjmp.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <ucontext.h>

enum { MAX_THREADS = 1024, WARP_SIZE = 32, STACK_BYTES = 1 << 16 };
enum Call { SHUFFLE, BARRIER, EXIT };
typedef void Kernel(const int64_t *arguments, int64_t block);

static struct Thread {
    jmp_buf context;
    enum Call call;
    int32_t value, source, result;
} threads[MAX_THREADS];
static jmp_buf scheduler;
static int current, started_count;
static Kernel *kernel;
static const int64_t *arguments;
static int64_t block;

static __attribute__((noinline)) int32_t suspend(enum Call call, int32_t value, int32_t source) {
    struct Thread *thread = &threads[current];
    thread->call = call, thread->value = value, thread->source = source;
    if (!_setjmp(thread->context)) _longjmp(scheduler, 1);
    return threads[current].result;
}

int32_t thread_index(void) { return current; }
int32_t thread_shuffle(int32_t value, int32_t source) { return suspend(SHUFFLE, value, source); }
bool thread_barrier(int32_t flag) { return suspend(BARRIER, flag & 1, 0); }

static void run_thread(void) {
    while (true) {
        suspend(EXIT, 0, 0);
        kernel(arguments, block);
    }
}

static __attribute__((noinline)) void resume(int index) {
    current = index;
    if (!_setjmp(scheduler)) _longjmp(threads[index].context, 1);
}

static __attribute__((noinline)) void start_thread(int index) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = malloc(STACK_BYTES), .ss_size = STACK_BYTES};
    makecontext(&context, run_thread, 0);
    current = index;
    if (!_setjmp(scheduler)) setcontext(&context);
}

/* Returns false if the threads of a block make different calls, which would hang a GPU. */
bool run_blocks(Kernel *function, const int64_t *values, int block_count, int thread_count) {
    kernel = function, arguments = values;
    while (started_count < thread_count) start_thread(started_count++);
    for (block = 0; block < block_count; block++)
        for (unsigned round = block;; round++) {
            bool is_reversed = round * 0x9E3779B9u >> 31, any_flag = false;
            for (int i = 0; i < thread_count; i++) resume(is_reversed ? thread_count - 1 - i : i);
            for (int i = 0; i < thread_count; i++) {
                if (threads[i].call != threads[0].call) return started_count = 0;
                any_flag |= threads[i].value;
            }
            if (threads[0].call == EXIT) break;
            for (int i = 0; i < thread_count; i++) {
                int source = i / WARP_SIZE * WARP_SIZE + threads[i].source % WARP_SIZE;
                int32_t value = source < thread_count ? threads[source].value : 0x5A5A5A5A;
                threads[i].result = threads[0].call == BARRIER ? any_flag : value;
            }
        }
    return true;
}
