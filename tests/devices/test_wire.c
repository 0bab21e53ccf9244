/* What every kind of wire must do. */
#include <unistd.h>

#include "core/alloc.h"
#include "core/clock.h"
#include "core/integer.h"
#include "support/check.h"
#include "support/devices.h"
#include "support/wire_work.h"

/* Each member has a box for each letter to and from each other. */
#define LETTERS 2
#define BOX_BYTES 1024
#define BOXES_BYTES (2 * CREW_MOST * LETTERS * BOX_BYTES)

static int64_t box_of(bool sends, int peer, int letter)
{
    return ((sends * CREW_MOST + peer) * LETTERS + letter) * BOX_BYTES;
}

/* One in a few is empty. */
static int64_t letter_bytes(int from, int to, int letter)
{
    return (from + 2 * to + letter) % 5 * 201;
}

static char letter_byte(int from, int to, int letter, int64_t at)
{
    return (char)(1 + (from * 67 + to * 13 + letter * 29 + at) % 127);
}

static ts_status write_to_all(crew_member *m)
{
    ts_post posts[2 * CREW_MOST * LETTERS];
    int count = 0;
    memset(m->host, 0, BOXES_BYTES);
    for (int letter = 0; letter < LETTERS; letter++)
        for (int peer = 0; peer < wired.count; peer++) {
            if (peer == m->number)
                continue;
            int64_t out = box_of(true, peer, letter), bytes = letter_bytes(m->number, peer, letter);
            for (int64_t at = 0; at < BOX_BYTES; at++)
                m->host[out + at] = letter_byte(m->number, peer, letter, at);
            posts[count++] = (ts_post){ true, peer, m->memory + out, bytes };
            posts[count++] = (ts_post){ false, peer, m->memory + box_of(false, peer, letter),
                                        letter_bytes(peer, m->number, letter) };
        }
    TS_TRY(wire_upload(m, BOXES_BYTES));
    TS_TRY(wire_exchange(m, posts, count));
    return wire_download(m, BOXES_BYTES);
}

static void check_letters(void)
{
    crew_expect_none(&wired, crew_run(&wired, write_to_all));
    for (int to = 0; to < wired.count; to++)
        for (int from = 0; from < wired.count; from++)
            for (int letter = 0; from != to && letter < LETTERS; letter++) {
                const char *box = wired.members[to].host + box_of(false, from, letter);
                int64_t bytes = letter_bytes(from, to, letter);
                for (int64_t at = 0; at < BOX_BYTES; at++)
                    assert_int_equal(box[at], at < bytes ? letter_byte(from, to, letter, at) : 0);
            }
}

/* A word goes down the line, lap after lap, and nobody waits between the calls. Each member sends
 * from where it has just received, and the rest take no part. */
#define LAPS 5

static ts_status relay(crew_member *m)
{
    int64_t *words = (int64_t *)m->host;
    for (int lap = 0; lap < LAPS; lap++)
        words[lap] = 100 * m->number + lap;
    TS_TRY(wire_upload(m, LAPS * sizeof *words));
    for (int lap = 0; lap < LAPS; lap++) {
        char *word = m->memory + lap * sizeof *words;
        if (m->number > 0)
            TS_TRY(wire_exchange(m, &(ts_post){ false, m->number - 1, word, sizeof *words }, 1));
        if (m->number + 1 < wired.count)
            TS_TRY(wire_exchange(m, &(ts_post){ true, m->number + 1, word, sizeof *words }, 1));
        if (m->number == 0)
            TS_TRY(wire_exchange(m, NULL, 0));
    }
    return wire_download(m, LAPS * sizeof *words);
}

static void check_relay(void)
{
    crew_expect_none(&wired, crew_run(&wired, relay));
    for (int i = 0; i < wired.count; i++)
        for (int lap = 0; lap < LAPS; lap++)
            assert_int_equal(((int64_t *)wired.members[i].host)[lap], lap);
}

static void conforms(int members, int ranks)
{
    wire_assemble(members, ranks);
    assert_true(strlen(wired.members[0].end->name) > 0);
    for (int round = 0; round < 3; round++) {
        check_relay();
        check_letters();
        wire_check_sums();
    }
}

#define CONFORMS(name, members, ranks)                            \
    static void name(void **state)                                \
    {                                                             \
        (void)state;                                              \
        wire_skip_unless((ranks) == 1 || test_on_cuda(), "NCCL"); \
        conforms(members, ranks);                                 \
    }

CONFORMS(one_member_conforms, 1, 1)
CONFORMS(two_members_conform, 2, 1)
CONFORMS(three_members_conform, 3, 1)
CONFORMS(eight_members_conform, 8, 1)
CONFORMS(two_members_of_two_ranks_conform, 2, 2)
CONFORMS(three_members_of_two_ranks_conform, 3, 2)
CONFORMS(eight_members_of_three_ranks_conform, 8, 3)

#define LARGE_COUNT (CREW_MEMORY_BYTES / 2 / (int)sizeof(float))

static ts_status swap_and_add_halves(crew_member *m)
{
    m->device->options.threads = 2;
    for (int k = 0; k < LARGE_COUNT; k++)
        ((float *)m->host)[k] = (float)(k % 1009 * (m->number + 1));
    char *second = m->memory + CREW_MEMORY_BYTES / 2;
    const ts_post posts[] = { { true, 1 - m->number, m->memory, CREW_MEMORY_BYTES / 2 },
                              { false, 1 - m->number, second, CREW_MEMORY_BYTES / 2 } };
    TS_TRY(wire_upload(m, CREW_MEMORY_BYTES / 2));
    TS_TRY(wire_exchange(m, posts, 2));
    TS_TRY(wire_sum(m, &(ts_sum){ second, TS_FLOAT32, LARGE_COUNT }, 1));
    return wire_download(m, CREW_MEMORY_BYTES);
}

static void megabytes_are_sent_and_added(void **state)
{
    (void)state;
#ifdef __SANITIZE_THREAD__
    wire_skip_unless(false, "OpenMP's threads, which ThreadSanitizer cannot follow");
#endif
    wire_assemble(2, 1);
    crew_expect_none(&wired, crew_run(&wired, swap_and_add_halves));
    for (int i = 0; i < 2; i++)
        for (int k = 0; k < LARGE_COUNT; k++)
            assert_true(((float *)wired.members[i].host)[LARGE_COUNT + k] == (float)(k % 1009 * 3));
}

/* From here on, members fail. */

static ts_status write_to_the_last(crew_member *m)
{
    return wire_exchange(m, &(ts_post){ m->number == 0, wired.count - 1, m->memory, 8 }, 1);
}

/* What all members but the last do, and whether that one cuts its end or just stays away. */
static ts_status (*waiting_work)(crew_member *m);
static bool last_one_cuts;

static ts_status wait_for_the_last(crew_member *m)
{
    if (m->number < wired.count - 1)
        return wire_wind_up(m, waiting_work(m));
    if (!last_one_cuts)
        return TS_OK;
    usleep(30000);
    return wire_wind_up(m, ts_fail(TS_ERR_ARGUMENT, "the last one has failed"));
}

/* NCCL waits in the call for a peer that it has never reached, and afterwards on the stream. */
static void in_each_kind_of_wait(int members, void (*check)(void))
{
    for (int kind = 0; kind < 4; kind++) {
        wire_assemble(members, 1);
        if (kind / 2) {
            check_letters();
            wire_check_sums();
        }
        waiting_work = kind % 2 ? wire_add_one : write_to_the_last;
        check();
        assert_int_equal(wire_tear_down(NULL), 0);
    }
}

static void check_cut(void)
{
    /* A GPU is not told that its peer has gone, so there it is the watch that ends the wait. */
    if (test_on_cuda())
        wire_set_watches();
    last_one_cuts = true;
    assert_int_equal(crew_run(&wired, wait_for_the_last), 3);
    for (int i = 0; i < 2; i++)
        wire_expect_failure(&wired.members[i].outcome,
                            test_on_cuda() ? TS_ERR_CANCELLED : TS_ERR_DEVICE,
                            test_on_cuda() ? "the watch" : "has stopped");
    wire_expect_failure(&wired.members[2].outcome, TS_ERR_ARGUMENT, "the last one");
}

static void a_cut_ends_the_waits_of_peers(void **state)
{
    (void)state;
    in_each_kind_of_wait(3, check_cut);
}

static void check_watch(void)
{
    wire_set_watches();
    last_one_cuts = false;
    wire_someone_failed = true;
    assert_int_equal(crew_run(&wired, wait_for_the_last), 1);
    wire_expect_failure(&wired.members[0].outcome, TS_ERR_CANCELLED, "the watch");
}

static void the_watch_ends_a_wait(void **state)
{
    (void)state;
    in_each_kind_of_wait(2, check_watch);
}

static void check_silence(void)
{
    wired.members[0].device->options.timeout_s = WIRE_SHORT_TIMEOUT_S;
    last_one_cuts = false;
    double start = ts_now();
    assert_int_equal(crew_run(&wired, wait_for_the_last), 1);
    assert_true(ts_now() - start >= WIRE_SHORT_TIMEOUT_S);
    wire_expect_failure(&wired.members[0].outcome, TS_ERR_DEVICE, "stopped answering");
    assert_contains(wired.members[0].outcome.message, "timeout_s");
}

static void a_silent_peer_times_out(void **state)
{
    (void)state;
    in_each_kind_of_wait(2, check_silence);
}

static ts_status send_too_much(crew_member *m)
{
    ts_post post = { m->number == 0, 1 - m->number, m->memory, m->number == 0 ? 16 : 8 };
    return wire_exchange(m, &post, 1);
}

static ts_status add_unlike_things(crew_member *m)
{
    return wire_sum(m, &(ts_sum){ m->memory, m->number == 0 ? TS_FLOAT32 : TS_FLOAT64, 4 }, 1);
}

static ts_status write_to_nobody(crew_member *m)
{
    return wire_exchange(m, &(ts_post){ true, m->number == 0 ? 0 : 2, m->memory, 8 }, 1);
}

static void threads_that_disagree_are_told(void **state)
{
    (void)state;
    wire_skip_unless(!test_on_cuda(), "the CPU: NCCL does not compare sizes");
    wire_assemble(2, 1);
    static const struct {
        ts_status (*work)(crew_member *m);
        const char *words;
    } cases[] = { { add_unlike_things, "disagree on the sizes or types" },
                  { write_to_nobody, "has no peer" },
                  { send_too_much, "cpu0 sends 16 bytes to cpu1, which expects 8" } };
    for (int i = 0; i < TS_COUNT(cases); i++) {
        assert_int_equal(crew_run(&wired, cases[i].work), 2);
        wire_expect_failure(&wired.members[0].outcome, TS_ERR_INTERNAL, cases[i].words);
        wire_expect_failure(&wired.members[1].outcome, TS_ERR_INTERNAL, cases[i].words);
    }
}

static void threads_do_not_reach_other_ranks(void **state)
{
    (void)state;
    wire_skip_unless(!test_on_cuda(), "the CPU");
    crew_prepare(&wired, 2, 2);
    assert_int_equal(crew_join(&wired), 2);
    wire_expect_failure(&wired.ranks[1].outcome, TS_ERR_DEVICE, "only the devices of its own rank");
}

static void each_allocation_of_joining_may_fail(void **state)
{
    (void)state;
    crew_prepare(&wired, 3, test_on_cuda() ? 2 : 1);
    int64_t live = ts_alloc_live(), nth = 1;
    for (;; nth++) {
        ts_alloc_fail_at(nth);
        int failures = crew_join(&wired);
        if (ts_alloc_fail_at(0) > 0)
            break;
        assert_int_equal(failures, wired.rank_count);
        assert_int_equal(wired.ranks[0].outcome.status, TS_ERR_MEMORY);
        crew_part(&wired);
        assert_int_equal(ts_alloc_live(), live);
    }
    assert_true(nth > 1);
    wire_check_sums();
}

int main(void)
{
    setenv("TS_STANDIN_DEVICES", "8", 0);
    const struct CMUnitTest tests[] = {
        wire_test(one_member_conforms),
        wire_test(two_members_conform),
        wire_test(three_members_conform),
        wire_test(eight_members_conform),
        wire_test(two_members_of_two_ranks_conform),
        wire_test(three_members_of_two_ranks_conform),
        wire_test(eight_members_of_three_ranks_conform),
        wire_test(megabytes_are_sent_and_added),
        wire_test(a_cut_ends_the_waits_of_peers),
        wire_test(the_watch_ends_a_wait),
        wire_test(a_silent_peer_times_out),
        wire_test(threads_that_disagree_are_told),
        wire_test(threads_do_not_reach_other_ranks),
        wire_test(each_allocation_of_joining_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, test_close_device);
}
