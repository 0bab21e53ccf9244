/* Meetings. Each rank writes to every other, so the one that stays silent is known to all. */
#include <stdio.h>

#include "comm/team_parts.h"
#include "core/clock.h"
#include "core/integer.h"

#define POLL_INTERVAL_S 5e-4

static ts_status post_all(ts_team *team, bool sends, int tag, void *data, int64_t bytes,
                          int64_t stride)
{
    const ts_ranks *ranks = team->ranks;
    for (int i = 1; i < ranks->count; i++) {
        int peer = (ranks->own + i) % ranks->count;
        TS_TRY(ts_mail_post(
            team, &team->meeting[sends * ranks->count + peer],
            (ts_letter){ sends, peer, tag, (char *)data + peer * stride, .bytes = bytes }));
    }
    return TS_OK;
}

static ts_status await_all(ts_team *team)
{
    return ts_mail_await(team, team->meeting, 2 * (int64_t)team->ranks->count);
}

static ts_status listen_to_all(ts_team *team, int tag)
{
    return post_all(team, false, tag, team->speeches, sizeof(ts_speech), sizeof(ts_speech));
}

static ts_status speak(ts_team *team, int tag, ts_status status, const void *words, size_t bytes)
{
    ts_speech *ours = &team->speeches[team->ranks->own];
    *ours = (ts_speech){ .status = status };
    if (bytes > 0)
        memcpy(ours->words, words, bytes);
    return post_all(team, true, tag, ours, sizeof *ours, 0);
}

/* A lack of memory is tried again, so any other failure outranks it. */
static int gravity(int64_t status)
{
    return status == TS_OK ? 0 : status == TS_ERR_MEMORY ? 1 : 2;
}

/* After a meeting: the gravest failure, if there is one, with the message of the first rank that
 * has it. Where all have it, each keeps its own. */
static ts_status spread_failure(ts_team *team)
{
    const ts_ranks *ranks = team->ranks;
    int culprit = 0;
    bool unanimous = true;
    for (int rank = 1; rank < ranks->count; rank++) {
        unanimous &= team->speeches[rank].status == team->speeches[0].status;
        if (gravity(team->speeches[rank].status) > gravity(team->speeches[culprit].status))
            culprit = rank;
    }
    ts_status status = (ts_status)team->speeches[culprit].status;
    if (unanimous)
        return status;
    if (culprit == ranks->own) {
        snprintf(team->message, sizeof team->message, "%s", ts_error_message());
        TS_TRY(post_all(team, true, TS_TAG_MEETING, team->message, sizeof team->message, 0));
    } else {
        TS_TRY(ts_mail_post(team, &team->meeting[culprit],
                            (ts_letter){ false, culprit, TS_TAG_MEETING, team->message,
                                         .bytes = sizeof team->message }));
    }
    TS_TRY(await_all(team));
    return ts_fail(status, "rank %d: %.1000s", culprit, team->message);
}

static ts_status meet(ts_team *team, ts_status status, const void *speech, size_t bytes)
{
    TS_TRY(listen_to_all(team, TS_TAG_MEETING));
    TS_TRY(speak(team, TS_TAG_MEETING, status, speech, bytes));
    TS_TRY(await_all(team));
    return spread_failure(team);
}

ts_status ts_team_meet(ts_team *team, const void *speech, size_t bytes)
{
    if (!team)
        return TS_OK;
    ts_status status = meet(team, TS_OK, speech, bytes);
    team->has_spread = status != TS_OK && !team->ranks->lost;
    return status;
}

const void *ts_team_speech(const ts_team *team, int rank)
{
    return team->speeches[rank].words;
}

ts_status ts_team_max(ts_team *team, int64_t *words, int count)
{
    TS_TRY(ts_team_meet(team, words, (size_t)count * sizeof *words));
    for (int rank = 0; team && rank < team->ranks->count; rank++)
        for (int i = 0; i < count; i++)
            words[i] = ts_max(words[i], team->speeches[rank].words[i]);
    return TS_OK;
}

ts_status ts_team_compare(ts_team *team, const int64_t *words, int count, int *out_unlike)
{
    TS_TRY(ts_team_meet(team, words, (size_t)count * sizeof *words));
    *out_unlike = -1;
    for (int i = count - 1; team && i >= 0; i--)
        for (int rank = 0; rank < team->ranks->count; rank++)
            if (team->speeches[rank].words[i] != words[i])
                *out_unlike = i;
    return TS_OK;
}

ts_status ts_team_broadcast(ts_team *team, void *data, size_t bytes)
{
    for (size_t at = 0; team && at < bytes; at += TS_SPEECH_BYTES) {
        size_t piece = (size_t)ts_min((int64_t)(bytes - at), TS_SPEECH_BYTES);
        TS_TRY(ts_team_meet(team, (char *)data + at, team->ranks->own == 0 ? piece : 0));
        memcpy((char *)data + at, team->speeches[0].words, piece);
    }
    return TS_OK;
}

ts_status ts_team_conclude(ts_team *team, ts_status status)
{
    if (!team || (status != TS_OK && team->ranks->lost))
        return status;
    bool is_known = team->has_spread;
    team->has_spread = false;
    return is_known ? status : meet(team, status, NULL, 0);
}

ts_status ts_team_listen(ts_team *team)
{
    if (!team)
        return TS_OK;
    team->has_given_notice = false;
    return listen_to_all(team, TS_TAG_NOTICE);
}

bool ts_team_has_failed(ts_team *team)
{
    if (!team)
        return false;
    const ts_ranks *ranks = team->ranks;
    if (ts_now() - team->polled_at >= POLL_INTERVAL_S) {
        ts_mail_poll(team, team->posted.at, team->posted.count);
        ts_mail_poll(team, team->meeting, ranks->count);
        team->polled_at = ts_now();
    }
    bool failed = ranks->lost;
    for (int rank = 0; rank < ranks->count && !failed; rank++)
        failed = rank != ranks->own && !team->meeting[rank].pending &&
                 team->speeches[rank].status != TS_OK;
    return failed;
}

void ts_team_give_notice(ts_team *team, ts_status status)
{
    if (team && !team->has_given_notice && !team->ranks->lost)
        speak(team, TS_TAG_NOTICE, status, NULL, 0);
    if (team)
        team->has_given_notice = true;
}

ts_status ts_team_hear_all(ts_team *team, ts_status status)
{
    if (!team || (status != TS_OK && team->ranks->lost))
        return status;
    ts_team_give_notice(team, status);
    TS_TRY(await_all(team));
    /* An early notice may not have been the rank's last word. */
    for (int rank = 0; rank < team->ranks->count; rank++)
        if (team->speeches[rank].status != TS_OK)
            return meet(team, status, NULL, 0);
    return TS_OK;
}
