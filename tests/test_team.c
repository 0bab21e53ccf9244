/* Meetings, letters and sums between ranks that are threads. tests/mpi/ranks.c has processes. */
#include "comm/team.h"
#include "core/alloc.h"
#include "core/integer.h"
#include "support/check.h"
#include "support/rank_threads.h"

static void run_case(void **state)
{
    static const int counts[] = { 1, 2, 3, 4, 7 };
    const team_case *c = *state;
    for (int i = 0; i < TS_COUNT(counts); i++)
        run_on_threads(counts[i], c->run);
    assert_int_equal(ts_alloc_live(), 0);
}

static const char *compare(ts_ranks *ranks, team_barrier barrier)
{
    (void)barrier;
    ts_team *team;
    int unlike;
    expect(ts_team_create(ranks, 60, &team) == TS_OK);
    expect(ts_team_compare(team, (int64_t[]){ INT64_MIN, 7 }, 2, &unlike) == TS_OK && unlike == -1);
    const int64_t words[] = { 7, ranks->own == ranks->count - 1, ranks->own };
    expect(ts_team_compare(team, words, TS_COUNT(words), &unlike) == TS_OK);
    expect(unlike == (ranks->count > 1 ? 1 : -1));
    expect(ts_team_compare(NULL, words, TS_COUNT(words), &unlike) == TS_OK && unlike == -1);
    ts_team_destroy(team);
    return NULL;
}

int main(void)
{
    static team_case comparing = { "every_rank_finds_the_first_word_that_differs", compare };
    struct CMUnitTest tests[TEAM_CASES + 1] = {
        [TEAM_CASES] = { comparing.name, run_case, .initial_state = &comparing },
    };
    for (int i = 0; i < TEAM_CASES; i++)
        tests[i] = (struct CMUnitTest){ team_cases[i].name, run_case,
                                        .initial_state = (void *)&team_cases[i] };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
