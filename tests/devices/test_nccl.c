/* The wire between GPUs: loading NCCL, joining, and failures that only it has. */
#include <stdio.h>

#include "core/integer.h"
#include "ops/conv/problem.h"
#include "support/check.h"
#include "support/devices.h"
#include "support/wire_work.h"

/* It comes first, since a library that has been loaded stays. */
static void a_missing_nccl_is_named(void **state)
{
    (void)state;
    wire_skip_unless(test_standins() && getenv("TILESPILL_NCCL"), "the stand-ins");
    char path[4096];
    snprintf(path, sizeof path, "%s", getenv("TILESPILL_NCCL"));
    const ts_wiring *wiring = ts_wiring_of(test_device());
    setenv("TILESPILL_NCCL", "/no/such/libnccl.so", 1);
    assert_fails(wiring->probe(test_device(), NULL), TS_ERR_DEVICE, "TILESPILL_NCCL names cannot");
    setenv("TILESPILL_NCCL", "libm.so.6", 1);
    assert_fails(wiring->probe(test_device(), NULL), TS_ERR_DEVICE, "lacks ncclGetVersion");
    setenv("TILESPILL_NCCL", path, 1);
}

static void a_failure_to_join_reaches_every_rank(void **state)
{
    (void)state;
    wire_skip_unless(test_standins(), "the stand-ins");
    crew_prepare(&wired, 5, 3);
    for (int device = 0; device < wired.count; device++) {
        test_standins()->fail_nccl(device, 1);
        assert_int_equal(crew_join(&wired), 3);
        char words[40];
        snprintf(words, sizeof words, "cuda:%d: NCCL failed", device);
        for (int rank = 0; rank < 3; rank++)
            wire_expect_failure(&wired.ranks[rank].outcome, TS_ERR_DEVICE, words);
        crew_part(&wired);
    }
    crew_expect_none(&wired, crew_join(&wired));
    wire_check_sums();
}

static void a_member_that_never_joins_times_out(void **state)
{
    (void)state;
    wire_skip_unless(test_on_cuda(), "NCCL");
    crew_prepare(&wired, 2, 1);
    wired.ranks[0].order.members = 3;
    wired.order[0]->options.timeout_s = WIRE_SHORT_TIMEOUT_S;
    assert_int_equal(crew_join(&wired), 1);
    wire_expect_failure(&wired.ranks[0].outcome, TS_ERR_DEVICE, "did not join the 3 GPUs");
}

static ts_status add_often(crew_member *m)
{
    ts_status status = TS_OK;
    for (int i = 0; i < 6 && status == TS_OK; i++)
        status = wire_add_one(m);
    return wire_wind_up(m, status);
}

static void a_failure_mid_run_ends_every_member(void **state)
{
    (void)state;
    wire_skip_unless(test_standins(), "the stand-ins");
    static const char *const words[] = { "NCCL failed", "NCCL failed", "cuda:5" };
    for (int kind = 0; kind < 3; kind++) {
        wire_assemble(8, 2);
        wire_set_watches();
        if (kind == 0)
            test_standins()->fail_nccl(5, 3);
        else
            test_standins()->fail_nth_on(5, STANDIN_LAUNCH, 3,
                                         kind == 1 ? STANDIN_OUT_OF_MEMORY : STANDIN_FAULT);
        assert_int_equal(crew_run(&wired, add_often), 8);
        /* NCCL's own report of a fault looks like that of a lack of memory. */
        ts_status status = kind == 0 || !strstr(wired.members[5].outcome.message, "NCCL")
                               ? TS_ERR_DEVICE
                               : TS_ERR_MEMORY;
        for (int i = 0; i < 8; i++)
            wire_expect_failure(&wired.members[i].outcome, i == 5 ? status : TS_ERR_CANCELLED,
                                i == 5 ? words[kind] : "the watch");
        assert_int_equal(wire_tear_down(NULL), 0);
    }
}

static ts_status add_and_cut(crew_member *m)
{
    m->device->options.timeout_s = WIRE_SHORT_TIMEOUT_S;
    TS_TRY(wire_move(m, TS_LANE_COMPUTE, true, 8));
    m->end->ops->cut(m->end);
    m->device->options.timeout_s = 60;
    return wire_add_one(m);
}

static void a_cut_does_not_wait_for_a_gpu_that_is_stuck(void **state)
{
    (void)state;
    wire_skip_unless(test_standins(), "the stand-ins");
    wire_assemble(2, 1);
    test_standins()->stall(true);
    assert_int_equal(crew_run(&wired, add_and_cut), 2);
    wire_expect_failure(&wired.members[0].outcome, TS_ERR_DEVICE, "has left");
    standin_counters live;
    test_standins()->read_counters(&live);
    assert_int_equal(live.nccl_communicators, 2);
}

static ts_status clear(crew_member *m)
{
    ts_view view = ts_view_dense(m->memory, TS_FLOAT32, &(ts_shape){ 1, { 4 } }, TS_CHANNELS_LAST);
    return m->device->ops->copy(wire_lane(m, TS_LANE_COMPUTE),
                                &(ts_copy){ .mode = TS_COPY_ZERO, .to = view });
}

static ts_status load_a_kernel(crew_member *m)
{
    ts_view view = ts_view_dense(m->memory, TS_FLOAT32, &(ts_shape){ 1, { 4 } }, TS_CHANNELS_LAST);
    ts_view other = view;
    other.data = m->memory + 256;
    return m->device->ops->copy(wire_lane(m, TS_LANE_COMPUTE),
                                &(ts_copy){ TS_COPY_ADD, view, other });
}

static ts_status fill_the_queue_with_kernels(crew_member *m)
{
    for (int i = 0; i < 2000; i++)
        TS_TRY(clear(m));
    return TS_OK;
}

static ts_status fill_the_queue_with_transfers(crew_member *m)
{
    for (int i = 0; i < 2000; i++)
        TS_TRY(wire_move(m, TS_LANE_COMPUTE, true, 8));
    return TS_OK;
}

static ts_status copy_pageable_memory(crew_member *m)
{
    static int64_t word;
    return m->device->ops->transfer(wire_lane(m, TS_LANE_COMPUTE),
                                    &(ts_transfer){ &word, m->memory, 8, .to_device = true });
}

static const ts_conv_backend *const convolutions = TS_IF_CUDA(&ts_conv_cuda_backend);
static const ts_conv_problem on_cudnn = {
    TS_FLOAT16,
    .batch = 1,
    .groups = 1,
    .image_channels = 8,
    .map_channels = 8,
    .image = { 1, 1, 4 },
    .map = { 1, 1, 4 },
    .kernel = { 1, 1, 1 },
    .stride = { 1, 1, 1 },
    .dilation = { 1, 1, 1 },
};

static ts_status build_a_plan(crew_member *m)
{
    int64_t bytes;
    return convolutions->workspace(m->device, &on_cudnn, TS_CONV_IMAGE, &bytes);
}

static ts_status run_a_built_plan(crew_member *m)
{
    ts_conv_memory memory = { m->memory, m->memory + 256, m->memory + 512,
                              .workspace = m->memory + 1024,
                              .workspace_bytes = CREW_MEMORY_BYTES - 1024 };
    return convolutions->multiply(wire_lane(m, TS_LANE_COMPUTE), &on_cudnn, TS_CONV_MAP, &memory);
}

static ts_status lend_the_stream_to_a_callback(crew_member *m)
{
    void *stream;
    return m->device->ops->native(m->device->streams[TS_LANE_COMPUTE], &stream);
}

static ts_status (*blocking_work)(crew_member *m);

static ts_status work_behind_a_lone_sum(crew_member *m)
{
    if (m->number > 0)
        return TS_OK;
    int64_t bytes;
    TS_TRY(convolutions->workspace(m->device, &on_cudnn, TS_CONV_MAP, &bytes));
    TS_TRY(clear(m));
    TS_TRY(wire_add_one(m));
    wire_someone_failed = true;
    /* What cannot block goes ahead. */
    if (clear(m) != TS_OK || wire_move(m, TS_LANE_COMPUTE, true, 8) != TS_OK)
        return wire_wind_up(m, ts_fail(TS_ERR_INTERNAL, "the host has waited for no reason"));
    ts_status status = blocking_work(m);
    return wire_wind_up(m, status != TS_OK ? status : ts_fail(TS_ERR_INTERNAL, "it was queued"));
}

static void what_would_block_behind_a_lost_peer_is_given_up(void **state)
{
    (void)state;
    wire_skip_unless(test_on_cuda(), "NCCL");
    ts_status (*const kinds[])(crew_member *) = { load_a_kernel,
                                                  fill_the_queue_with_kernels,
                                                  fill_the_queue_with_transfers,
                                                  copy_pageable_memory,
                                                  build_a_plan,
                                                  run_a_built_plan,
                                                  lend_the_stream_to_a_callback };
    for (int i = 0; i < TS_COUNT(kinds); i++) {
        wire_assemble(2, 1);
        wire_check_sums();
        wire_set_watches();
        blocking_work = kinds[i];
        assert_int_equal(crew_run(&wired, work_behind_a_lone_sum), 1);
        wire_expect_failure(&wired.members[0].outcome, TS_ERR_CANCELLED, "the watch");
        assert_int_equal(wire_tear_down(NULL), 0);
    }
}

int main(void)
{
    setenv("TS_STANDIN_DEVICES", "8", 0);
    const struct CMUnitTest tests[] = {
        wire_test(a_missing_nccl_is_named),
        wire_test(a_failure_to_join_reaches_every_rank),
        wire_test(a_member_that_never_joins_times_out),
        wire_test(a_failure_mid_run_ends_every_member),
        wire_test(a_cut_does_not_wait_for_a_gpu_that_is_stuck),
        wire_test(what_would_block_behind_a_lost_peer_is_given_up),
    };
    return cmocka_run_group_tests(tests, NULL, test_close_device);
}
