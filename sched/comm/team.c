/* A team's letters, and their deadlines. */
#include <stdio.h>

#include "comm/team_parts.h"
#include "core/clock.h"
#include "core/text.h"

#define WATCH_INTERVAL_S 0.01

ts_status ts_team_create(ts_ranks *ranks, double timeout_s, ts_team **out)
{
    ts_team *team = *out = ts_calloc(1, sizeof *team);
    if (!team)
        return TS_ERR_MEMORY;
    team->ranks = ranks;
    team->timeout_s = timeout_s;
    team->speeches = ts_calloc((size_t)ranks->count, sizeof *team->speeches);
    team->meeting = ts_calloc(2 * (size_t)ranks->count, sizeof *team->meeting);
    team->pieces = ts_malloc((size_t)2 * TS_SUM_PIECE_BYTES);
    if (team->speeches && team->meeting && team->pieces && ts_team_reserve(team, 2) == TS_OK)
        return TS_OK;
    ts_team_destroy(team);
    *out = NULL;
    return TS_ERR_MEMORY;
}

void ts_team_destroy(ts_team *team)
{
    if (!team)
        return;
    ts_free(team->meeting);
    ts_free(team->posted.at);
    if (ts_team_has_strays(team))
        return;
    ts_free(team->speeches);
    ts_free(team->pieces);
    ts_free(team);
}

int ts_team_own(const ts_team *team)
{
    return team ? team->ranks->own : 0;
}

int ts_team_count(const ts_team *team)
{
    return team ? team->ranks->count : 1;
}

bool ts_team_is_lost(const ts_team *team)
{
    return team && team->ranks->lost;
}

bool ts_team_has_strays(const ts_team *team)
{
    return team && team->loss[0] && team->ranks->has_strays(team->ranks);
}

void ts_team_watch(ts_team *team, ts_watch watch)
{
    team->watch = watch;
}

static void forsake(ts_team *team, ts_mail *mail, int64_t count)
{
    for (ts_mail *m = mail; m < mail + count; m++) {
        if (m->pending)
            team->ranks->forsake(team->ranks, &m->letter);
        m->pending = false;
    }
}

static ts_status lose_ranks(ts_team *team, ts_status status)
{
    team->ranks->lost = true;
    snprintf(team->loss, sizeof team->loss, "%s", ts_error_message());
    forsake(team, team->meeting, 2 * (int64_t)team->ranks->count);
    forsake(team, team->posted.at, team->posted.count);
    team->posted.count = 0;
    return status;
}

/* The loss may have come in a poll between two tiles, which has nobody to tell. */
static ts_status refuse_lost(const ts_team *team)
{
    return ts_fail(TS_ERR_RANK, "%s",
                   team->loss[0] ? team->loss
                                 : "contact with a rank was lost earlier; end the job");
}

static ts_status lose_to_transport(ts_team *team, int peer, const char *why)
{
    return lose_ranks(team,
                      ts_fail(TS_ERR_RANK, "rank %d cannot reach rank %d: %.500s; end the job",
                              team->ranks->own, peer, why));
}

ts_status ts_mail_post(ts_team *team, ts_mail *mail, ts_letter letter)
{
    if (team->ranks->lost)
        return refuse_lost(team);
    mail->letter = letter;
    const char *why = team->ranks->post(team->ranks, &mail->letter);
    mail->pending = !why;
    return why ? lose_to_transport(team, letter.peer, why) : TS_OK;
}

static ts_status look(ts_team *team, ts_mail *mail, double seconds)
{
    bool done = false;
    const char *why = team->ranks->wait(team->ranks, &mail->letter, seconds, &done);
    mail->pending = !why && !done;
    return why ? lose_to_transport(team, mail->letter.peer, why) : TS_OK;
}

static ts_status await_one(ts_team *team, ts_mail *mail)
{
    for (double start = ts_now(); mail->pending;) {
        /* The clock is read first, so that a process that was suspended asks once more. */
        bool is_late = ts_now() - start >= team->timeout_s;
        TS_TRY(look(team, mail, WATCH_INTERVAL_S));
        ts_status status = mail->pending ? ts_watch_poll(&team->watch) : TS_OK;
        if (status == TS_OK && mail->pending && is_late)
            status = ts_fail(TS_ERR_RANK,
                             "rank %d has not answered rank %d for %s s; end the job. Raise "
                             "timeout_s if ranks can be that far apart.",
                             mail->letter.peer, team->ranks->own,
                             ts_decimal_label(team->timeout_s, team->timeout_s < 10 ? 3 : 0).text);
        if (status != TS_OK)
            return lose_ranks(team, status);
    }
    return TS_OK;
}

ts_status ts_mail_await(ts_team *team, ts_mail *mail, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        TS_TRY(await_one(team, &mail[i]));
    return team->ranks->lost ? refuse_lost(team) : TS_OK;
}

void ts_mail_poll(ts_team *team, ts_mail *mail, int64_t count)
{
    for (ts_mail *m = mail; m < mail + count; m++)
        if (m->pending)
            look(team, m, 0);
}

ts_status ts_team_reserve(ts_team *team, int64_t letters)
{
    return team ? TS_RESERVE(team->posted, letters) : TS_OK;
}

ts_status ts_team_post(ts_team *team, bool sends, int peer, void *data, int64_t bytes)
{
    if (team->ranks->lost)
        return refuse_lost(team);
    if (team->posted.count == team->posted.capacity)
        return lose_ranks(team, ts_fail(TS_ERR_INTERNAL, "there are more letters than planned"));
    ts_mail *mail = &team->posted.at[team->posted.count++];
    mail->pending = false;
    return ts_mail_post(team, mail, (ts_letter){ sends, peer, TS_TAG_DATA, data, .bytes = bytes });
}

ts_status ts_team_await(ts_team *team)
{
    if (!team)
        return TS_OK;
    ts_status status = ts_mail_await(team, team->posted.at, team->posted.count);
    team->posted.count = 0;
    return status;
}
