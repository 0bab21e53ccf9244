/* Blocks run one after another. In a block, one warp, chosen at random, runs as far as it can:
 * taking turns would hide a missing __syncthreads. A thread keeps a fiber only while it waits, so a
 * kernel that never waits runs as a plain loop on one fiber. */
#include "standins/kernel/grid.h"

#include <pthread.h>
#include <signal.h>

#include "standins/driver/device.h"
#include "standins/driver/memory.h"
#include "standins/kernel/fiber.h"

#define MAX_WARPS (STANDIN_MAX_BLOCK_THREADS / STANDIN_WARP_LANES)
#define NOBODY (-1)

typedef struct thread {
    uint3 index;
    standin_fiber *fiber; /* NULL until it first runs */
    uint32_t mask;        /* this and the rest describe its latest exchange */
    int source_lane;
    uint64_t offered;
    standin_exchange received;
} thread;

/* Sets of lanes. A lane that is alive, and neither ready nor exchanging, is at the barrier. */
typedef struct warp {
    uint32_t alive, ready, exchanging;
} warp;

standin_place standin_here;

static struct {
    const standin_kernel *kernel;
    const void *argument;
    pthread_t host_thread;
    bool lanes_descend;
    uint64_t blocks, blocks_left, next_block, block_step;
    int thread_count, warp_count;
    int current;
    int barrier_line; /* 0 while no thread is at a barrier */
    thread threads[STANDIN_MAX_BLOCK_THREADS];
    warp warps[MAX_WARPS];
} run;

static standin_fiber host, *idle_fibers;

static _Noreturn void broken(const char *what)
{
    uint3 block = standin_here.block, index = standin_here.thread;
    standin_fatal("%s, block (%u,%u,%u), thread (%u,%u,%u): %s", run.kernel->name, block.x, block.y,
                  block.z, index.x, index.y, index.z, what);
}

static uint3 unravel(uint64_t index, uint3 size)
{
    return (uint3){ index % size.x, index / size.x % size.y, index / size.x / size.y };
}

static void start_block(void)
{
    standin_here.block = unravel(run.next_block, standin_here.grid_size);
    run.next_block = (run.next_block + run.block_step) % run.blocks;
    run.blocks_left--;
    for (int i = 0; i < run.warp_count; i++) {
        int lanes = run.thread_count - i * STANDIN_WARP_LANES;
        uint32_t all = lanes >= STANDIN_WARP_LANES ? UINT32_MAX : (1U << lanes) - 1;
        run.warps[i] = (warp){ .alive = all, .ready = all };
    }
}

/* Finishes the exchange that `lane` is in, if everyone has come. */
static void try_exchange(warp *self, thread *lanes, int lane)
{
    uint32_t mask = lanes[lane].mask, party = mask & self->alive, ballot = 0;
    if (party & ~self->exchanging)
        return;
    for (uint32_t rest = party; rest; rest &= rest - 1) {
        int other = __builtin_ctz(rest);
        if (lanes[other].mask != mask)
            return;
        ballot |= (uint32_t)(lanes[other].offered != 0) << other;
    }
    for (uint32_t rest = party; rest; rest &= rest - 1) {
        thread *taker = &lanes[__builtin_ctz(rest)];
        bool present = party >> taker->source_lane & 1;
        taker->received.value = present ? lanes[taker->source_lane].offered : UINT64_MAX;
        taker->received.ballot = ballot;
    }
    self->exchanging &= ~party;
    self->ready |= party;
}

static int next_in_warp(int index)
{
    warp *self = &run.warps[index];
    for (int lane = 0; !self->ready && self->exchanging; lane++) {
        if (lane == STANDIN_WARP_LANES)
            broken("a warp function waits for lanes of its mask that never come");
        if (self->exchanging >> lane & 1)
            try_exchange(self, &run.threads[index * STANDIN_WARP_LANES], lane);
    }
    if (!self->ready)
        return NOBODY;
    int lane = run.lanes_descend ? 31 - __builtin_clz(self->ready) : __builtin_ctz(self->ready);
    return index * STANDIN_WARP_LANES + lane;
}

static int next_in_block(void)
{
    int candidates[MAX_WARPS];
    uint32_t count = 0;
    for (int i = 0; i < run.warp_count; i++)
        if (run.warps[i].ready)
            candidates[count++] = i;
    return count > 0 ? next_in_warp(candidates[standin_random(count) % count]) : NOBODY;
}

/* Threads that have returned count as having arrived, as they do on a GPU. */
static void open_barrier(void)
{
    run.barrier_line = 0;
    for (int i = 0; i < run.warp_count; i++)
        run.warps[i].ready = run.warps[i].alive;
}

/* Makes the next thread the current one; false when the grid is done. */
static bool advance(void)
{
    int next = next_in_warp(run.current / STANDIN_WARP_LANES);
    while (next == NOBODY && (next = next_in_block()) == NOBODY) {
        if (run.barrier_line != 0)
            open_barrier();
        else if (run.blocks_left > 0)
            start_block();
        else
            return false;
    }
    run.current = next;
    standin_here.thread = run.threads[next].index;
    standin_here.lane = next % STANDIN_WARP_LANES;
    run.warps[next / STANDIN_WARP_LANES].ready &= ~(1U << standin_here.lane);
    return true;
}

static void fiber_main(void);

static void switch_to_current(standin_fiber *from)
{
    thread *next = &run.threads[run.current];
    if (!next->fiber) {
        next->fiber = idle_fibers ? idle_fibers : standin_fiber_create(fiber_main);
        idle_fibers = next->fiber->next;
    }
    if (next->fiber != from)
        standin_fiber_switch(from, next->fiber);
}

static void fiber_main(void)
{
    standin_fiber *self = run.threads[run.current].fiber;
    for (;;) {
        run.kernel->run(run.argument);
        run.threads[run.current].fiber = NULL;
        run.warps[run.current / STANDIN_WARP_LANES].alive &= ~(1U << standin_here.lane);

        /* A thread that has not started yet takes this fiber straight back, with no switch. */
        self->next = idle_fibers;
        idle_fibers = self;
        if (advance())
            switch_to_current(self);
        else
            standin_fiber_switch(self, &host);
    }
}

static void yield(void)
{
    standin_fiber *self = run.threads[run.current].fiber;
    advance();
    switch_to_current(self);
}

void standin_block_barrier(int line)
{
    if (run.barrier_line != 0 && run.barrier_line != line)
        broken("threads of one block wait at different __syncthreads");
    run.barrier_line = line;
    yield();
}

standin_exchange standin_warp_exchange(uint32_t mask, uint64_t value, int source_lane)
{
    thread *self = &run.threads[run.current];
    if (!(mask >> standin_here.lane & 1))
        broken("a lane calls a warp function whose mask leaves it out");
    self->mask = mask;
    self->offered = value;
    self->source_lane = source_lane;
    run.warps[run.current / STANDIN_WARP_LANES].exchanging |= 1U << standin_here.lane;
    yield();
    return self->received;
}

/* The alignment checks that kernels are built with raise SIGILL or SIGTRAP, by architecture. */
static const int traps[] = { SIGSEGV, SIGILL, SIGTRAP };
#define TRAPS (sizeof traps / sizeof *traps)
static struct sigaction displaced[TRAPS];

static void restore_handlers(void)
{
    for (size_t i = 0; i < TRAPS; i++)
        sigaction(traps[i], &displaced[i], NULL);
}

static void on_trap(int number)
{
    if (pthread_equal(pthread_self(), run.host_thread))
        broken(number == SIGSEGV ? "illegal or misaligned address" : "misaligned address or trap");
    /* Another thread's fault happens again on return, and then meets the handler it expects. */
    restore_handlers();
}

/* cmocka's own handler would jump out of the fiber, and leave the driver locked. */
static void install_handlers(void)
{
    struct sigaction action = { .sa_handler = on_trap };
    run.host_thread = pthread_self();
    for (size_t i = 0; i < TRAPS; i++)
        sigaction(traps[i], &action, &displaced[i]);
}

/* Not memset, which AddressSanitizer would stop at the red zones between the variables. */
__attribute__((no_sanitize_address)) static void poison_shared(const standin_kernel *kernel)
{
    for (volatile uint64_t *word = (uint64_t *)kernel->shared_begin;
         word < (uint64_t *)kernel->shared_end; word++)
        *word = STANDIN_POISON * 0x0101010101010101U;
}

static void lay_out(uint3 grid, uint3 block)
{
    standin_here.grid_size = grid;
    standin_here.block_size = block;
    run.thread_count = 0;
    for (unsigned z = 0; z < block.z; z++)
        for (unsigned y = 0; y < block.y; y++)
            for (unsigned x = 0; x < block.x; x++)
                run.threads[run.thread_count++].index = (uint3){ x, y, z };
    run.warp_count = (run.thread_count + STANDIN_WARP_LANES - 1) / STANDIN_WARP_LANES;
    run.lanes_descend = standin_random(2);

    run.blocks = run.blocks_left = (uint64_t)grid.x * grid.y * grid.z;
    run.next_block = standin_random(UINT32_MAX) % run.blocks;
    run.block_step = standin_random(2) ? 1 : run.blocks - 1;
}

void standin_grid_run(const standin_kernel *kernel, uint3 grid, uint3 block, const void *argument)
{
    run.kernel = kernel;
    run.argument = argument;
    lay_out(grid, block);
    poison_shared(kernel);
    install_handlers();
    advance();
    switch_to_current(&host);
    restore_handlers();
}
