#include "comm/sim_ranks.h"

#include <tilespill/context.h>

#include "device/sim/replay.h"

#define ABSENT (-1)

typedef TS_ARRAY(ts_sim_member) member_list;

_Static_assert(sizeof(int32_t[TS_MAX_DEVICES]) <= TS_SPEECH_BYTES, "the counts are one speech");

static ts_status list_members(ts_team *team, ts_device *const *devices, int count, member_list *out)
{
    int own = ts_team_own(team);
    for (int i = 0; i < count; i++) {
        const ts_diary *diary = &((ts_sim_device *)devices[i])->diary;
        TS_TRY_PUSH(*out, (ts_sim_member){ diary->at, (int32_t)diary->count, own, i });
    }
    for (int rank = 1; own == 0 && rank < ts_team_count(team); rank++) {
        const int32_t *counts = ts_team_speech(team, rank);
        for (int i = 0; i < TS_MAX_DEVICES && counts[i] != ABSENT; i++) {
            TS_TRY_PUSH(*out, (ts_sim_member){ NULL, counts[i], rank, i });
            out->at[out->count - 1].deeds = ts_calloc((size_t)counts[i] + 1, sizeof(ts_deed));
            if (!out->at[out->count - 1].deeds)
                return TS_ERR_MEMORY;
        }
    }
    return ts_team_reserve(team, out->count);
}

static ts_status pass_diaries(ts_team *team, const member_list *members, bool to_first)
{
    bool is_first = ts_team_own(team) == 0;
    for (const ts_sim_member *m = members->at; m < members->at + members->count; m++)
        if (m->rank > 0)
            TS_TRY(ts_team_post(team, is_first != to_first, is_first ? m->rank : 0, m->deeds,
                                m->count * (int64_t)sizeof(ts_deed)));
    return ts_team_await(team);
}

static ts_status replay(ts_team *team, ts_device *const *devices, int count, member_list *members,
                        double *out_seconds)
{
    int32_t counts[TS_MAX_DEVICES];
    for (int i = 0; i < TS_MAX_DEVICES; i++)
        counts[i] = i < count ? (int32_t)((ts_sim_device *)devices[i])->diary.count : ABSENT;
    TS_TRY(ts_team_meet(team, counts, sizeof counts));
    TS_TRY(ts_team_conclude(team, list_members(team, devices, count, members)));
    TS_TRY(pass_diaries(team, members, true));
    ts_status status = ts_team_own(team) > 0
                           ? TS_OK
                           : ts_sim_replay(ts_sim_model_of(devices[0]), members->at,
                                           (int)members->count, out_seconds);
    TS_TRY(ts_team_conclude(team, status));
    TS_TRY(pass_diaries(team, members, false));
    return ts_team_broadcast(team, out_seconds, sizeof *out_seconds);
}

ts_status ts_sim_replay_ranks(ts_team *team, ts_device *const *devices, int count,
                              double *out_seconds)
{
    member_list members = { 0 };
    ts_status status = replay(team, devices, count, &members, out_seconds);
    bool has_strays = ts_team_has_strays(team);
    for (int64_t i = count; i < members.count && !has_strays; i++)
        ts_free(members.at[i].deeds);
    ts_free(members.at);
    return status;
}
