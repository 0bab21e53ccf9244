/* The simulated device. Every expected time is worked out by hand. */
#include <locale.h>
#include <math.h>
#include <pthread.h>

#include "api/context.h"
#include "core/integer.h"
#include "device/sim/replay.h"
#include "support/check.h"
#include "support/scratch.h"

/* Nothing takes time but what a test adds to this. */
#define FREE                                                                                      \
    ",flops=1e30,memory_rate=1e30,host_rate=1e30,link_rate=1e30,peer_rate=1e30,network_rate=1e30" \
    ",launch_s=0,issue_s=0,event_s=0,wake_s=0,wire_s=0,peer_s=0,network_s=0,flops_share=1"

#define assert_near(actual, expected) assert_true(fabs((actual) / (expected)-1) < 1e-9)

#define WORK(in, time, awaited)                             \
    {                                                       \
        .seconds = (time), .after = (awaited), .lane = (in) \
    }
#define MOVE(what, in, size, other)                                    \
    {                                                                  \
        .bytes = (size), .peer = (other), .kind = (what), .lane = (in) \
    }

enum {
    IN = TS_LANE_IN,
    COMPUTE = TS_LANE_COMPUTE,
    OUT = TS_LANE_OUT,
    HOST = TS_LANE_HOST,
    MOST = 4
};

typedef ts_deed diary[MOST];

/* A deed that is left out is work that takes no time. */
static ts_status replay(const char *text, diary *diaries, int count, int ranks, double *seconds)
{
    ts_sim_model model;
    assert_ok(ts_sim_model_parse(text, &model));
    ts_sim_member members[MOST];
    for (int i = 0; i < count; i++)
        members[i] = (ts_sim_member){ diaries[i], MOST, i / (count / ranks), i % (count / ranks) };
    return ts_sim_replay(&model, members, count, seconds);
}

static double time_of(const char *text, diary *diaries, int count, int ranks)
{
    double seconds = 0;
    assert_ok(replay(text, diaries, count, ranks, &seconds));
    return seconds;
}

static void lanes_overlap_unless_they_wait(void **state)
{
    (void)state;
    diary apart[] = { { MOVE(TS_DEED_LOAD, IN, 30, 0), WORK(COMPUTE, 5, 0), WORK(HOST, 4, 0) } };
    assert_near(time_of("h100" FREE ",link_rate=10", apart, 1, 1), 5);
    assert_near(time_of("h100" FREE ",link_rate=10,issue_s=1", apart, 1, 1), 1 + 1 + 5);
    assert_near(time_of("cpu" FREE ",link_rate=10", apart, 1, 1), 3 + 5 + 4);

    diary chain[] = { { MOVE(TS_DEED_LOAD, IN, 30, 0), WORK(COMPUTE, 5, 1), WORK(HOST, 4, 2),
                        MOVE(TS_DEED_STORE, OUT, 10, 0) } };
    assert_near(time_of("h100" FREE ",link_rate=10", chain, 1, 1), 3 + 5 + 4 + 1);
}

static void kernels_of_different_streams_take_turns(void **state)
{
    (void)state;
    diary kernels[] = { { WORK(COMPUTE, 5, 0), WORK(OUT, 2, 0) } };
    assert_near(time_of("h100" FREE, kernels, 1, 1), 5 + 2);
}

static void a_shared_link_serves_in_order_of_arrival(void **state)
{
    (void)state;
    diary loads[] = { { WORK(HOST, 1, 0), MOVE(TS_DEED_LOAD, IN, 20, 0) },
                      { MOVE(TS_DEED_LOAD, IN, 30, 0), MOVE(TS_DEED_STORE, OUT, 30, 0) } };
    assert_near(time_of("t4" FREE ",link_rate=10,link_sharers=1", loads, 2, 1), 3);
    assert_near(time_of("t4" FREE ",link_rate=10,link_sharers=2", loads, 2, 1), 3 + 2);
    assert_near(loads[0][1].begin_s, 3);
}

static void an_exchange_waits_for_the_later_member(void **state)
{
    (void)state;
    diary pair[] = { { MOVE(TS_DEED_SEND, COMPUTE, 100, 1), MOVE(TS_DEED_RECEIVE, COMPUTE, 200, 1),
                       MOVE(TS_DEED_AWAIT, COMPUTE, 0, 0), WORK(COMPUTE, 1, 0) },
                     { WORK(COMPUTE, 7, 0), MOVE(TS_DEED_SEND, COMPUTE, 200, 0),
                       MOVE(TS_DEED_RECEIVE, COMPUTE, 100, 0),
                       MOVE(TS_DEED_AWAIT, COMPUTE, 0, 0) } };
    assert_near(time_of("h100" FREE ",peer_rate=100,wire_s=0.5", pair, 2, 1), 7 + 2 + 0.5 + 1);
    assert_near(time_of("h100" FREE ",peer_rate=0,link_rate=50", pair, 2, 1), 7 + 4 + 1);
    assert_near(time_of("t4" FREE ",peer_rate=0,link_rate=50", pair, 2, 1), 7 + 4 + 2 + 1);
    assert_near(time_of("h100" FREE ",network_rate=10,network_s=3", pair, 2, 2), 7 + 20 + 3 + 1);

    double seconds;
    pair[1][2].bytes++;
    assert_fails(replay("h100", pair, 2, 1, &seconds), TS_ERR_INTERNAL, "not of the size");
    pair[1][2].kind = TS_DEED_WORK;
    assert_fails(replay("h100", pair, 2, 1, &seconds), TS_ERR_INTERNAL, "wait for ever");
}

static void a_sum_goes_twice_round_a_ring(void **state)
{
    (void)state;
    diary ring[MOST];
    for (int i = 0; i < MOST; i++)
        memcpy(ring[i], (diary){ WORK(COMPUTE, i, 0), MOVE(TS_DEED_SUM, COMPUTE, 400, 0) },
               sizeof(diary));
    /* Six hops, each with a quarter. Between two nodes, each has two adapters. */
    assert_near(time_of("h100" FREE ",peer_rate=50,peer_s=1", ring, 4, 1), 3 + 6 * (1 + 2));
    assert_near(time_of("h100" FREE ",network_rate=10,peer_s=1,network_s=9", ring, 4, 2),
                3 + 4 * 1 + 2 * 9 + 6 * 5);
}

#define CHANNELS 64
#define SIDE 4096
#define PIXELS ((double)SIDE * SIDE)

/* A convolution of 4 GiB into as much, with no memory. */
typedef struct trial {
    const char *devices;
    int64_t kernel;
    ts_ranks *ranks;
    ts_status status;
    ts_report report;
} trial;

static ts_status convolve(ts_context *context, trial *t)
{
    ts_tensor image = TS_TENSOR_INIT;
    ts_tensor weight = TS_TENSOR_INIT;
    ts_conv_options options = TS_CONV_OPTIONS_INIT;
    for (int axis = 0; axis < 2; axis++)
        options.padding_before[axis] = options.padding_after[axis] = t->kernel / 2;
    TS_TRY(ts_tensor_describe_part(context, NULL, TS_FLOAT32, 4,
                                   (int64_t[]){ 1, CHANNELS, SIDE, SIDE }, TS_CHANNELS_LAST,
                                   &image));
    TS_TRY(ts_tensor_describe(NULL, TS_FLOAT32, 4,
                              (int64_t[]){ CHANNELS, CHANNELS, t->kernel, t->kernel },
                              TS_CHANNELS_LAST, &weight));
    TS_TRY(ts_conv_forward(context, &options, &image, &weight, NULL, &image));
    t->report = (ts_report)TS_REPORT_INIT;
    return ts_report_get(context, &t->report);
}

static void *attempt(void *argument)
{
    trial *t = argument;
    ts_context_options options = TS_CONTEXT_OPTIONS_INIT;
    options.devices = t->devices;
    options.plan_only = 1;
    options.ranks = t->ranks;
    options.device_budget.bytes = TS_GIB;
    ts_context *context;
    t->status = ts_context_create(&options, &context);
    if (t->status == TS_OK)
        t->status = convolve(context, t);
    ts_context_destroy(context);
    return NULL;
}

static ts_report simulate(const char *devices, int64_t kernel, int nodes)
{
    ts_ranks *ranks[MOST];
    pthread_t threads[MOST];
    trial trials[MOST];
    assert_ok(ts_ranks_create_threads(nodes, ranks));
    for (int i = 0; i < nodes; i++) {
        trials[i] = (trial){ devices, kernel, .ranks = ranks[i] };
        assert_int_equal(pthread_create(&threads[i], NULL, attempt, &trials[i]), 0);
    }
    for (int i = 0; i < nodes; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < nodes; i++) {
        ts_ranks_destroy(ranks[i]);
        assert_int_equal(trials[i].status, TS_OK);
        assert_true(trials[i].report.run_seconds == trials[0].report.run_seconds);
    }
    return trials[0].report;
}

static void a_call_takes_the_time_of_its_arithmetic_or_its_bytes(void **state)
{
    (void)state;
    /* A convolution's rule adds 16 channels for repacking, and a little for each row and tile. */
    double seconds = 2 * CHANNELS * (CHANNELS + 16) * PIXELS / 1e12;
    const double shares[] = { simulate("sim:h100x1" FREE ",flops=1e12", 1, 1).run_seconds,
                              4 * simulate("sim:h100x4" FREE ",flops=1e12", 1, 1).run_seconds,
                              8 * simulate("sim:h100x2" FREE ",flops=1e12", 1, 4).run_seconds };
    for (int i = 0; i < TS_COUNT(shares); i++)
        assert_true(shares[i] >= seconds && shares[i] < 1.01 * seconds);
    assert_near(simulate("sim:cpu" FREE ",link_rate=1e9", 1, 1).run_seconds,
                4 * CHANNELS * (2 * PIXELS + CHANNELS) / 1e9);
}

static void slower_links_make_slower_calls(void **state)
{
    (void)state;
    double separate = simulate("sim:t4x4,link_sharers=1,host_rate=1e12", 3, 1).run_seconds;
    assert_true(simulate("sim:t4x4,link_sharers=4,host_rate=1e12", 3, 1).run_seconds >
                2 * separate);
    /* A row of the halo goes each way. */
    assert_near(simulate("sim:h100x1" FREE ",network_rate=1e6", 3, 2).run_seconds,
                4 * CHANNELS * SIDE / 1e6);
}

static void times_do_not_depend_on_threads(void **state)
{
    (void)state;
    double first = simulate("sim:t4x4", 3, 3).run_seconds;
    for (int again = 0; again < 3; again++)
        assert_true(simulate("sim:t4x4", 3, 3).run_seconds == first);
}

static void reports_say_that_they_are_simulated(void **state)
{
    (void)state;
    ts_context_options options = TS_CONTEXT_OPTIONS_INIT;
    options.devices = " SIM:rtx4090 memory=8GiB";
    ts_context *context;
    assert_fails(ts_context_create(&options, &context), TS_ERR_ARGUMENT, "compute nothing");
    options.plan_only = 1;
    assert_ok(ts_context_create(&options, &context));
    trial t = { .kernel = 3 };
    assert_ok(convolve(context, &t));
    assert_int_equal(t.report.devices_used, 2);
    assert_in_range(t.report.device_budget_bytes, 7 * TS_GIB, 8 * TS_GIB);
    const char *text;
    assert_ok(ts_report_format(context, TS_FORMAT_TEXT, &text));
    assert_contains(text, "sim1: simulated NVIDIA GeForce RTX 4090");
    assert_contains(text, "simulated: it would run in");
    assert_ok(ts_report_format(context, TS_FORMAT_JSON, &text));
    assert_contains(text, "\"ran\": false, \"simulated\": true");
    ts_context_destroy(context);
}

static void bad_models_are_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        { "sim", "sim:h100x8" },
        { "sim:", "no model \"\"" },
        { "sim:h1000", "no model \"h1000\"" },
        { "sim:t4x", "the count is \"\"" },
        { "sim:t4x0", "from 1 to 64" },
        { "sim:t4x65", "from 1 to 64" },
        { "sim:t4x0x8", "the count is \"0x8\"" },
        { "sim:t4x1.5", "whole number" },
        { "sim:t4,flops", "has no value" },
        { "sim:t4,speed=1", "no figure \"speed\"; use flops, " },
        { "sim:t4,flops=0", "flops is \"0\"" },
        { "sim:t4,flops=nan", "flops is \"nan\"" },
        { "sim:t4,flops=1e9s", "flops is \"1e9s\"" },
        { "sim:t4,peer_rate=-1", "or 0 for none" },
        { "sim:t4,flops_share=2", "a share" },
        { "sim:t4,wire_s=inf", "seconds" },
        { "sim:t4,memory=80%", "or unlimited" },
        { "sim:t4,flops=1000000000000000000000000000000000000000000000000000000000000",
          "too long" },
    };
    for (int i = 0; i < TS_COUNT(cases); i++) {
        ts_context_options options = TS_CONTEXT_OPTIONS_INIT;
        options.devices = cases[i][0];
        ts_context *context;
        assert_fails(ts_context_create(&options, &context), TS_ERR_ARGUMENT, cases[i][1]);
    }
}

/* Turkish has a decimal comma, and its "I" is not the capital of "i". */
static void a_model_reads_the_same_in_any_locale(void **state)
{
    (void)state;
    if (system("localedef -i tr_TR -f ISO-8859-9 ./tr_test >/dev/null 2>&1") != 0)
        skip();
    setenv("LOCPATH", ".", 1);
    assert_non_null(setlocale(LC_ALL, "tr_test"));
    ts_context_options options = TS_CONTEXT_OPTIONS_INIT;
    options.devices = "SIM:T4,LINK_RATE=1.5E9,MEMORY=UNLIMITED";
    options.plan_only = 1;
    ts_context *context;
    ts_status status = ts_context_create(&options, &context);
    setlocale(LC_ALL, "C");
    unsetenv("LOCPATH");

    assert_ok(status);
    assert_true(context->devices.at[0]->traits.link_bytes_per_s == 1.5e9);
    ts_context_destroy(context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lanes_overlap_unless_they_wait),
        cmocka_unit_test(kernels_of_different_streams_take_turns),
        cmocka_unit_test(a_shared_link_serves_in_order_of_arrival),
        cmocka_unit_test(an_exchange_waits_for_the_later_member),
        cmocka_unit_test(a_sum_goes_twice_round_a_ring),
        cmocka_unit_test(a_call_takes_the_time_of_its_arithmetic_or_its_bytes),
        cmocka_unit_test(slower_links_make_slower_calls),
        cmocka_unit_test(times_do_not_depend_on_threads),
        cmocka_unit_test(reports_say_that_they_are_simulated),
        cmocka_unit_test(bad_models_are_refused),
        scratch_test(a_model_reads_the_same_in_any_locale),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
