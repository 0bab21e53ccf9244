/* What the tests of wires have a crew do. Members run on threads, so they return their failures. */
#ifndef TEST_SUPPORT_WIRE_WORK_H
#define TEST_SUPPORT_WIRE_WORK_H

#include <stdatomic.h>

#include "support/crew.h"

#define WIRE_SHORT_TIMEOUT_S 0.2

extern crew wired;

/* Set by a member that has failed, as the runner's workers tell one another. */
extern atomic_bool wire_someone_failed;

/* Prepares and joins the crew. The tear-down closes it, and fails after a violation. */
void wire_assemble(int members, int ranks);
int wire_tear_down(void **state);
#define wire_test(test) cmocka_unit_test_teardown(test, wire_tear_down)

void wire_skip_unless(bool condition, const char *need);
void wire_expect_failure(const crew_outcome *outcome, ts_status status, const char *words);

/* Has every member add up arrays of both types, and checks the sums. */
void wire_check_sums(void);

/* Makes each member's waits end when its wire or another member fails. */
void wire_set_watches(void);

/* The rest are for a member's own thread. Copies are between the starts of its two memories. */
ts_stream *wire_lane(const crew_member *m, ts_lane which);
ts_status wire_move(crew_member *m, ts_lane which, bool to_device, int64_t bytes);
ts_status wire_upload(crew_member *m, int64_t bytes);
ts_status wire_download(crew_member *m, int64_t bytes);
ts_status wire_exchange(crew_member *m, const ts_post *posts, int count);
ts_status wire_sum(crew_member *m, const ts_sum *sums, int count);
ts_status wire_add_one(crew_member *m);
ts_status wire_wind_up(crew_member *m, ts_status status);

#endif
