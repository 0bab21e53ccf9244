/* Letters as MPI messages. MPI counts in an int, so a letter travels as chunks. Its last chunk is
 * short, or empty, so that letters of two sizes always differ in a chunk. */
#include <stdlib.h>

#include "core/clock.h"
#include "core/integer.h"
#include "mpi/transport.h"

/* Sleep slows a transfer, so a wait does not count as long until the letter could have come. */
#define SLOW_BYTES_PER_S 1e8

struct ts_mpi_parcel {
    int64_t done, posted; /* chunks */
    double waited_s;
    ts_mpi_parcel *next; /* stray */
    bool is_to_cancel;
    MPI_Request requests[];
};

static int size_of_chunk(const ts_mpi_ranks *ranks, const ts_letter *letter, int64_t chunk)
{
    return (int)ts_min(ranks->chunk_bytes, letter->bytes - chunk * ranks->chunk_bytes);
}

/* Returns whether all of a stray's requests have ended, in whatever way. */
static bool chase(ts_mpi_parcel *p)
{
    bool has_ended = true;
    for (MPI_Request *r = p->requests + p->done; r < p->requests + p->posted; r++) {
        int is_done;
        if (*r != MPI_REQUEST_NULL && p->is_to_cancel)
            MPI_Cancel(r);
        if (*r != MPI_REQUEST_NULL)
            MPI_Test(r, &is_done, MPI_STATUS_IGNORE);
        has_ended &= *r == MPI_REQUEST_NULL;
    }
    p->is_to_cancel = false;
    return has_ended;
}

static void chase_all(ts_mpi_ranks *m)
{
    for (ts_mpi_parcel **link = &m->strays; *link;) {
        ts_mpi_parcel *p = *link;
        if (chase(p)) {
            *link = p->next;
            free(p);
        } else {
            link = &p->next;
        }
    }
}

/* Open MPI cannot cancel a send, nor a receive that has begun, so a letter may outlive this. */
static void let_go(ts_mpi_ranks *m, ts_letter *letter, bool may_call)
{
    ts_mpi_parcel *p = letter->carrier.pointers[0];
    letter->carrier.pointers[0] = NULL;
    if (!p || (may_call && chase(p))) {
        free(p);
    } else {
        p->next = m->strays;
        m->strays = p;
    }
}

void ts_mpi_forsake(ts_ranks *ranks, ts_letter *letter)
{
    ts_mpi_ranks *m = (ts_mpi_ranks *)ranks;
    ts_mpi_lock();
    let_go(m, letter, !ts_mpi_obstacle(m->is_funneled));
    ts_mpi_unlock();
}

bool ts_mpi_has_strays(ts_ranks *ranks)
{
    ts_mpi_ranks *m = (ts_mpi_ranks *)ranks;
    ts_mpi_lock();
    if (m->strays && !ts_mpi_obstacle(m->is_funneled))
        chase_all(m);
    ts_mpi_unlock();
    return m->strays != NULL;
}

void ts_mpi_drop_strays(ts_mpi_ranks *ranks, bool may_call)
{
    if (may_call)
        chase_all(ranks);
    for (ts_mpi_parcel *p; (p = ranks->strays); free(p)) {
        ranks->strays = p->next;
        for (int64_t chunk = p->done; may_call && chunk < p->posted; chunk++)
            if (p->requests[chunk] != MPI_REQUEST_NULL)
                MPI_Request_free(&p->requests[chunk]);
    }
}

/* Every chunk is posted now, since those of the next letter must come after them. */
static const char *post_chunks(ts_mpi_ranks *m, ts_letter *letter)
{
    int64_t chunks = letter->bytes / m->chunk_bytes + 1;
    ts_mpi_parcel *p = calloc(1, sizeof *p + (size_t)chunks * sizeof(MPI_Request));
    letter->carrier.pointers[0] = p;
    if (!p)
        return "there is no memory for a message";
    p->is_to_cancel = !letter->sends;

    for (; p->posted < chunks; p->posted++) {
        int bytes = size_of_chunk(m, letter, p->posted);
        char *data = bytes ? (char *)letter->data + p->posted * m->chunk_bytes : NULL;
        MPI_Request *request = &p->requests[p->posted];
        int code = letter->sends ? MPI_Isend(data, bytes, MPI_BYTE, letter->peer, letter->tag,
                                             m->communicator, request)
                                 : MPI_Irecv(data, bytes, MPI_BYTE, letter->peer, letter->tag,
                                             m->communicator, request);
        if (code != MPI_SUCCESS) {
            let_go(m, letter, true);
            return ts_mpi_explain(code);
        }
    }
    return NULL;
}

const char *ts_mpi_post(ts_ranks *ranks, ts_letter *letter)
{
    ts_mpi_ranks *m = (ts_mpi_ranks *)ranks;
    ts_mpi_lock();
    const char *why = ts_mpi_obstacle(m->is_funneled);
    if (!why)
        why = post_chunks(m, letter);
    ts_mpi_unlock();
    return why;
}

/* Steps over the chunks that are done. */
static const char *poll_chunks(const ts_mpi_ranks *ranks, const ts_letter *letter, ts_mpi_parcel *p)
{
    for (; p->done < p->posted; p->done++) {
        int is_done = 0;
        int bytes = size_of_chunk(ranks, letter, p->done);
        int arrived = bytes;
        MPI_Status status;
        int code = MPI_Test(&p->requests[p->done], &is_done, &status);
        if (code == MPI_SUCCESS && is_done && !letter->sends)
            code = MPI_Get_count(&status, MPI_BYTE, &arrived);
        /* Open MPI's codes are their own classes. */
        if (code == MPI_ERR_TRUNCATE || arrived != bytes)
            return TS_LETTER_MISFITS;
        if (code != MPI_SUCCESS)
            return ts_mpi_explain(code);
        if (!is_done)
            break;
    }
    return NULL;
}

static const char *poll_for(const ts_mpi_ranks *m, const ts_letter *letter, ts_mpi_parcel *p,
                            double seconds)
{
    for (double start = ts_now();;) {
        const char *why = poll_chunks(m, letter, p);
        double waited_s = ts_now() - start;
        if (why || p->done == p->posted || waited_s >= seconds) {
            p->waited_s += waited_s;
            return why;
        }
        ts_mpi_pause(p->waited_s + waited_s - (double)letter->bytes / SLOW_BYTES_PER_S);
    }
}

const char *ts_mpi_wait(ts_ranks *ranks, ts_letter *letter, double seconds, bool *out_done)
{
    ts_mpi_ranks *m = (ts_mpi_ranks *)ranks;
    ts_mpi_parcel *p = letter->carrier.pointers[0];
    ts_mpi_lock();
    const char *obstacle = ts_mpi_obstacle(m->is_funneled);
    const char *why = obstacle ? obstacle : poll_for(m, letter, p, seconds);
    *out_done = !why && p->done == p->posted;
    if (why || *out_done)
        let_go(m, letter, !obstacle);
    ts_mpi_unlock();
    return why;
}
