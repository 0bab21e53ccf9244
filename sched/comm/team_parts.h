/* What the files of a team share. */
#ifndef TS_COMM_TEAM_PARTS_H
#define TS_COMM_TEAM_PARTS_H

#include "comm/team.h"
#include "core/array.h"

/* Sums travel in pieces of this size. */
#define TS_SUM_PIECE_BYTES (256 * 1024)

enum {
    TS_TAG_MEETING,
    TS_TAG_NOTICE,
    TS_TAG_DATA
};

typedef struct ts_speech {
    int64_t status;
    int64_t words[TS_SPEECH_BYTES / sizeof(int64_t)];
} ts_speech;

typedef struct ts_mail {
    ts_letter letter;
    bool pending;
} ts_mail;

struct ts_team {
    ts_ranks *ranks;
    double timeout_s;
    ts_watch watch;
    bool has_spread; /* a failure, which has yet to be concluded */
    bool has_given_notice;
    double polled_at;

    ts_speech *speeches; /* by rank */
    ts_mail *meeting;    /* by rank: from it, and then to it */
    TS_ARRAY(ts_mail) posted;
    char *pieces; /* two */
    char message[TS_MESSAGE_BYTES];
    char loss[TS_MESSAGE_BYTES]; /* why this team has lost the ranks, if it has */
};

ts_status ts_mail_post(ts_team *team, ts_mail *mail, ts_letter letter);
ts_status ts_mail_await(ts_team *team, ts_mail *mail, int64_t count);

/* Lets the transport move, and notes what has arrived. */
void ts_mail_poll(ts_team *team, ts_mail *mail, int64_t count);

#endif
