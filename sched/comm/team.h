/* What ranks do together. All of it is built on letters, and not on a transport's own collectives,
 * so that sums have one order everywhere, and every wait has a deadline and can name its rank.
 *
 * A failure is spread by a *meeting*. A rank that fails skips to the end of what it was doing, and
 * its ts_team_conclude() there stands in for whichever meeting the others come to next. That fails
 * for them, so they skip too, and their ts_team_conclude() has nothing left to say. Code that
 * recovers from a failure must therefore start straight after a meeting, and conclude first.
 *
 * A NULL team is one rank alone, with no letters to post and no waits to watch. TS_ERR_RANK is
 * final. */
#ifndef TS_COMM_TEAM_H
#define TS_COMM_TEAM_H

#include "comm/ranks.h"
#include "core/status.h"
#include "device/device.h"

/* The most that a rank can say at one meeting. */
#define TS_SPEECH_BYTES 256

typedef struct ts_team ts_team;

/* It meets nobody. */
ts_status ts_team_create(ts_ranks *ranks, double timeout_s, ts_team **out);
void ts_team_destroy(ts_team *team);

int ts_team_own(const ts_team *team);
int ts_team_count(const ts_team *team);
bool ts_team_is_lost(const ts_team *team);

/* Whether a letter that was given up on may yet arrive or leave. Its memory must then be kept. */
bool ts_team_has_strays(const ts_team *team);

/* Called during long waits. Its failure loses the ranks. */
void ts_team_watch(ts_team *team, ts_watch watch);

/* Waits for every rank. Afterwards ts_team_speech() has what each has said. */
ts_status ts_team_meet(ts_team *team, const void *speech, size_t bytes);

/* Aligned to eight bytes, and valid until the next meeting. The team is not NULL. */
const void *ts_team_speech(const ts_team *team, int rank);

/* A meeting that replaces each word with the largest that any rank has there. */
ts_status ts_team_max(ts_team *team, int64_t *words, int count);

/* A meeting that finds the first word that is not the same on all ranks, or gives -1. */
ts_status ts_team_compare(ts_team *team, const int64_t *words, int count, int *out_unlike);

/* A meeting that gives every rank the bytes of rank 0. There may be any number. */
ts_status ts_team_broadcast(ts_team *team, void *data, size_t bytes);

/* Returns one status on all ranks. `status` goes with this thread's message. */
ts_status ts_team_conclude(ts_team *team, ts_status status);

/* The same in parts, around a long piece of work. In between, ts_team_has_failed() says whether
 * another rank has given notice of a failure. Giving notice again does nothing. */
ts_status ts_team_listen(ts_team *team);
bool ts_team_has_failed(ts_team *team);
void ts_team_give_notice(ts_team *team, ts_status status);
ts_status ts_team_hear_all(ts_team *team, ts_status status);

/* Makes room for so many letters at once. */
ts_status ts_team_reserve(ts_team *team, int64_t letters);

/* Starts a send or a receive. ts_team_await() ends all that have been started. */
ts_status ts_team_post(ts_team *team, bool sends, int peer, void *data, int64_t bytes);
ts_status ts_team_await(ts_team *team);

/* Replaces the elements with their sum over the ranks, with the same bits on each. Of a type other
 * than float32 and float64, at most one rank's element may be other than zero. */
ts_status ts_team_sum(ts_team *team, void *data, ts_dtype dtype, int64_t count);

/* A rank's even share of so many rows. */
ts_span ts_team_share(const ts_team *team, int rank, int64_t rows);

/* A meeting, after which every rank has all the rows. Each brings its share of them, in place. */
ts_status ts_team_gather(ts_team *team, void *data, int64_t rows, int64_t row_bytes);

#endif
