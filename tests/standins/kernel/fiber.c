/* swapcontext() sets the signal mask at every switch, so ucontext only starts a fiber; from then on
 * the compiler's own setjmp and longjmp move between stacks. */
#include "standins/kernel/fiber.h"

#include <sys/mman.h>
#include <ucontext.h>

#include "standins/driver/state.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

#define STACK_BYTES ((size_t)192 << 10)
#define GUARD_BYTES ((size_t)64 << 10)
/* Stacks whose tops are a power of two apart would all compete for the same cache lines. */
#define STAGGER_BYTES ((size_t)320)
#define STAGGERS 64

static standin_fiber *leaving, *arriving;

/* AddressSanitizer has to be told which stack is in use. */
static void announce_departure(void **saved)
{
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_start_switch_fiber(saved, arriving->stack, arriving->stack_bytes);
#else
    (void)saved;
#endif
}

static void announce_arrival(void *saved)
{
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_finish_switch_fiber(saved, &leaving->stack, &leaving->stack_bytes);
#else
    (void)saved;
#endif
}

standin_fiber *standin_fiber_create(void (*entry)(void))
{
    static size_t created;
    char *mapping = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (mapping == MAP_FAILED ||
        mprotect(mapping + GUARD_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE) != 0)
        standin_fatal("the host has no room for a kernel thread's stack");
    standin_fiber *fiber = standin_calloc(sizeof *fiber);
    fiber->entry = entry;
    fiber->stack = mapping + GUARD_BYTES;
    fiber->stack_bytes = STACK_BYTES - created++ % STAGGERS * STAGGER_BYTES;
    return fiber;
}

static void begin(void)
{
    announce_arrival(NULL);
    void (*entry)(void) = arriving->entry;
    arriving->entry = NULL;
    entry();
}

/* Uninstrumented, or AddressSanitizer would take the frames left behind for dead ones. */
__attribute__((noinline, no_sanitize_address)) static void jump(void)
{
    if (!arriving->entry)
        __builtin_longjmp(arriving->registers, 1);
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){ (void *)arriving->stack, 0, arriving->stack_bytes };
    context.uc_link = NULL;
    makecontext(&context, begin, 0);
    setcontext(&context);
}

__attribute__((no_sanitize_address)) void standin_fiber_switch(standin_fiber *from,
                                                               standin_fiber *to)
{
    void *saved = NULL;
    leaving = from;
    arriving = to;
    announce_departure(&saved);
    if (__builtin_setjmp(from->registers) == 0) {
        jump();
        /* Keeps that from becoming a tail call, which would give up this frame. */
        __builtin_trap();
    }
    announce_arrival(saved);
}
