// Runs a kernel's threads as coroutines. A warp goes on alone until the next __syncthreads, and
// blocks and warps run forwards and backwards by turns, so that a missing barrier shows.

#undef _FORTIFY_SOURCE  // It forbids jumps between stacks.
#include <setjmp.h>
#include <stdlib.h>
#include <ucontext.h>

enum { WARP = 32, MOST_THREADS = 1024, STACK_BYTES = 64 * 1024 };
enum Stop { RUNNING, AT_SHUFFLE, AT_BARRIER, AT_END };
typedef void (*Kernel)(void**);

extern "C" { struct Place { unsigned x; } threadIdx, blockIdx; }

static Kernel kernel;
static void** arguments;
static jmp_buf scheduler, paused[MOST_THREADS];
static unsigned long long offered[2][MOST_THREADS];
static unsigned started, launches, shuffles;
static Stop stop;

static void pause_at(Stop where) {
  stop = where;
  if (!_setjmp(paused[threadIdx.x])) _longjmp(scheduler, 1);
}

extern "C" void __syncthreads() { pause_at(AT_BARRIER); }

extern "C" unsigned long long swap_in_warp(unsigned long long bits, int distance) {
  unsigned long long* const slots = offered[shuffles % 2];
  slots[threadIdx.x] = bits;
  pause_at(AT_SHUFFLE);
  return slots[threadIdx.x ^ distance];
}

static void live() {
  for (;;) {
    pause_at(AT_END);
    kernel(arguments);
  }
}

static void start(unsigned thread) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {malloc(STACK_BYTES), 0, STACK_BYTES};
  makecontext(&context, live, 0);
  threadIdx.x = thread;
  if (!_setjmp(scheduler)) setcontext(&context);
}

static Stop resume(unsigned thread) {
  threadIdx.x = thread;
  if (!_setjmp(scheduler)) _longjmp(paused[thread], 1);
  return stop;
}

static unsigned nth(unsigned i, unsigned count) { return launches % 2 ? count - 1 - i : i; }

// Gives RUNNING if the warp's threads stop at different places.
static Stop run_warp(unsigned warp) {
  for (;; ++shuffles) {
    const Stop first = resume(warp * WARP + nth(0, WARP));
    for (unsigned i = 1; i < WARP; ++i)
      if (resume(warp * WARP + nth(i, WARP)) != first) return RUNNING;
    if (first != AT_SHUFFLE) return first;
  }
}

// Gives whether the threads of each block met at all barriers.
extern "C" bool launch(Kernel entry, void** given, unsigned blocks, unsigned threads) {
  kernel = entry, arguments = given, ++launches;
  while (started < threads) start(started++);
  const unsigned warps = threads / WARP;
  for (unsigned block = 0; block < blocks; ++block) {
    blockIdx.x = nth(block, blocks);
    for (Stop first = AT_BARRIER; first != AT_END;) {
      first = run_warp(nth(0, warps));
      for (unsigned i = 1; i < warps; ++i)
        if (first == RUNNING || run_warp(nth(i, warps)) != first) return started = 0;
    }
  }
  return true;
}
