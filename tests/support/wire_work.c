#include "support/wire_work.h"

#include "core/integer.h"
#include "support/check.h"
#include "support/devices.h"

crew wired;
atomic_bool wire_someone_failed;

int wire_tear_down(void **state)
{
    (void)state;
    if (test_standins())
        test_standins()->restore();
    crew_close(&wired);
    wire_someone_failed = false;
    return test_standins() && test_standins()->clear_violations() > 0 ? -1 : 0;
}

void wire_assemble(int members, int ranks)
{
    crew_prepare(&wired, members, ranks);
    crew_expect_none(&wired, crew_join(&wired));
}

void wire_skip_unless(bool condition, const char *need)
{
    if (!condition) {
        print_message("skipped: it needs %s\n", need);
        skip();
    }
}

void wire_expect_failure(const crew_outcome *outcome, ts_status status, const char *words)
{
    assert_contains(outcome->message, words);
    assert_int_equal(outcome->status, status);
}

ts_stream *wire_lane(const crew_member *m, ts_lane which)
{
    return m->device->streams[which];
}

ts_status wire_move(crew_member *m, ts_lane which, bool to_device, int64_t bytes)
{
    ts_transfer transfer = { m->host, m->memory, bytes, .to_device = to_device };
    return m->device->ops->transfer(wire_lane(m, which), &transfer);
}

static ts_status follow(crew_member *m, ts_lane before, ts_lane after)
{
    const ts_device_ops *ops = m->device->ops;
    ts_event *event;
    TS_TRY(ops->event_create(m->device, false, &event));
    ts_status status = ops->record(wire_lane(m, before), event);
    if (status == TS_OK)
        status = ops->wait(wire_lane(m, after), event);
    ops->event_destroy(m->device, event);
    return status;
}

/* The wire's work is on another stream than the copies, and only events order them. */
ts_status wire_upload(crew_member *m, int64_t bytes)
{
    TS_TRY(wire_move(m, TS_LANE_IN, true, bytes));
    return follow(m, TS_LANE_IN, TS_LANE_COMPUTE);
}

ts_status wire_download(crew_member *m, int64_t bytes)
{
    TS_TRY(follow(m, TS_LANE_COMPUTE, TS_LANE_OUT));
    TS_TRY(wire_move(m, TS_LANE_OUT, false, bytes));
    TS_TRY(m->device->ops->sync(wire_lane(m, TS_LANE_OUT)));
    return m->end->ops->check(m->end);
}

ts_status wire_exchange(crew_member *m, const ts_post *posts, int count)
{
    return m->end->ops->exchange(m->end, wire_lane(m, TS_LANE_COMPUTE), posts, count);
}

ts_status wire_sum(crew_member *m, const ts_sum *sums, int count)
{
    return m->end->ops->sum(m->end, wire_lane(m, TS_LANE_COMPUTE), sums, count);
}

typedef struct terms {
    double wide[1500];
    float whole[5003], lone[1], rounded[3000];
    float outside;
} terms;

static terms terms_of(int member)
{
    terms t = { .lone = { (float)member }, .outside = (float)member };
    for (int k = 0; k < TS_COUNT(t.wide); k++)
        t.wide[k] = 0x1p40 * member + k;
    for (int k = 0; k < TS_COUNT(t.whole); k++)
        t.whole[k] = (float)((k * 7 + member * 31) % 101 - 50);
    for (int k = 0; k < TS_COUNT(t.rounded); k++)
        t.rounded[k] = 1 / (float)(1 + (k * 13 + member * 101) % 997);
    return t;
}

static ts_status add_terms(crew_member *m)
{
    terms *host = (terms *)m->host, *there = (terms *)m->memory;
    *host = terms_of(m->number);
    const ts_sum sums[] = { { there->wide, TS_FLOAT64, TS_COUNT(host->wide) },
                            { there->whole, TS_FLOAT32, TS_COUNT(host->whole) },
                            { there->lone, TS_FLOAT32, 0 },
                            { there->lone, TS_FLOAT32, 1 },
                            { there->rounded, TS_FLOAT32, TS_COUNT(host->rounded) } };
    TS_TRY(wire_upload(m, sizeof *host));
    TS_TRY(wire_sum(m, sums, 4));
    TS_TRY(wire_sum(m, sums + 4, 1));
    return wire_download(m, sizeof *host);
}

void wire_check_sums(void)
{
    terms want = terms_of(0);
    for (int i = 1; i < wired.count; i++) {
        terms t = terms_of(i);
        for (int k = 0; k < TS_COUNT(t.wide); k++)
            want.wide[k] += t.wide[k];
        for (int k = 0; k < TS_COUNT(t.whole); k++)
            want.whole[k] += t.whole[k];
        for (int k = 0; k < TS_COUNT(t.rounded); k++)
            want.rounded[k] += t.rounded[k];
        want.lone[0] += t.lone[0];
    }
    crew_expect_none(&wired, crew_run(&wired, add_terms));
    const terms first = *(terms *)wired.members[0].host;
    assert_memory_equal(&first, &want, offsetof(terms, rounded));
    /* Threads add in the order of the members. Another order rounds once for each. */
    float tolerance = test_on_cuda() ? (float)wired.count * 0x1p-23F : 0;
    for (int k = 0; k < TS_COUNT(want.rounded); k++) {
        float error = first.rounded[k] - want.rounded[k], most = tolerance * want.rounded[k];
        assert_true(-most <= error && error <= most);
    }
    crew_expect_none(&wired, crew_run(&wired, add_terms));
    for (int i = 0; i < wired.count; i++) {
        const terms *got = (terms *)wired.members[i].host;
        assert_memory_equal(got, &first, offsetof(terms, outside));
        assert_true(got->outside == (float)i);
    }
}

static ts_status keep_watch(void *user)
{
    crew_member *m = user;
    TS_TRY(m->end->ops->check(m->end));
    return wire_someone_failed ? ts_fail(TS_ERR_CANCELLED, "the watch has seen a failure") : TS_OK;
}

void wire_set_watches(void)
{
    for (crew_member *m = wired.members; m < wired.members + wired.count; m++)
        m->device->watch = (ts_watch){ keep_watch, m };
}

/* What a worker does at its end. After a cut, the streams must drain with no help. */
ts_status wire_wind_up(crew_member *m, ts_status status)
{
    if (status == TS_OK)
        status = m->device->ops->sync(wire_lane(m, TS_LANE_COMPUTE));
    if (status == TS_OK)
        return TS_OK;
    wire_someone_failed = true;
    m->device->watch = (ts_watch){ 0 };
    m->device->options.timeout_s = 60;
    m->end->ops->cut(m->end);
    for (int i = 0; i < TS_STREAMS; i++)
        TS_TRY(m->device->ops->sync(wire_lane(m, i)));
    return status;
}

ts_status wire_add_one(crew_member *m)
{
    return wire_sum(m, &(ts_sum){ m->memory, TS_FLOAT32, 1 }, 1);
}
