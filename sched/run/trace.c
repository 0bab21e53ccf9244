#include "run/trace.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <string.h>
#include <unistd.h>

#include "core/alloc.h"
#include "core/clock.h"
#include "core/text.h"

#define ENDING "\n]}\n"

/* Every name in a trace is the library's own, so none needs escaping. stdio's lock keeps the
 * threads' records apart. */
struct ts_trace {
    FILE *file;
    double start_s;
    long whole_bytes; /* of the records that are known to be in the file */
    char path[];
};

static ts_status refuse(const char *path)
{
    return ts_fail(
        TS_ERR_FILE,
        "cannot write the trace \"%.300s\": %s; name an ordinary file on a disk with room", path,
        strerror(errno));
}

ts_status ts_trace_open(const char *path, ts_trace **out)
{
    *out = NULL;
    ts_trace *trace = ts_calloc(1, sizeof *trace + strlen(path) + 1);
    if (!trace)
        return TS_ERR_MEMORY;
    memcpy(trace->path, path, strlen(path) + 1);
    trace->start_s = ts_now();
    trace->file = fopen(path, "we");
    ts_status status = trace->file ? TS_OK : refuse(path);
    if (status == TS_OK) {
        fprintf(trace->file,
                "{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n"
                "{\"ph\":\"i\",\"s\":\"g\",\"name\":\"start\",\"ts\":0,\"pid\":1,\"tid\":1}");
        status = ts_trace_flush(trace);
    }
    if (status == TS_OK)
        *out = trace;
    else
        ts_trace_close(trace);
    return status;
}

/* Perfetto takes process and thread 0 for the kernel's, so numbers start at 1. */
void ts_trace_name_device(ts_trace *trace, int device, const char *name)
{
    static const char *const lanes[TS_LANES] = { "in", "compute", "out", "host" };
    fprintf(trace->file,
            ",\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d,\"args\":{\"name\":\"%s\"}}",
            device + 1, name);
    for (int lane = 0; lane < TS_LANES; lane++)
        fprintf(trace->file,
                ",\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":%d,\"tid\":%d,"
                "\"args\":{\"name\":\"%s\"}}",
                device + 1, device * TS_LANES + lane + 1, lanes[lane]);
}

double ts_trace_origin(const ts_trace *trace)
{
    return trace->start_s;
}

void ts_trace_add(ts_trace *trace, const ts_trace_span *span)
{
    fprintf(trace->file,
            ",\n{\"ph\":\"X\",\"name\":\"%s\",\"pid\":%d,\"tid\":%d,\"ts\":%s,\"dur\":%s,"
            "\"args\":{\"bytes\":%" PRId64 "}}",
            span->name, span->device + 1, span->device * TS_LANES + (int)span->lane + 1,
            ts_decimal_label((span->begin_s - trace->start_s) * 1e6, 3).text,
            ts_decimal_label((span->end_s - span->begin_s) * 1e6, 3).text, span->bytes);
}

/* The next record, which is always longer than the ending, is written over it. */
static bool write_ending(FILE *file)
{
    return fputs(ENDING, file) >= 0 && fflush(file) == 0 && !ferror(file) &&
           fseek(file, -(long)strlen(ENDING), SEEK_CUR) == 0;
}

/* A failed write may have cut any record since the last flush, so all of those go. */
static void drop_doubtful_records(ts_trace *trace)
{
    __fpurge(trace->file);
    clearerr(trace->file);
    if (fseek(trace->file, trace->whole_bytes, SEEK_SET) == 0 &&
        ftruncate(fileno(trace->file), trace->whole_bytes) == 0 && trace->whole_bytes > 0)
        write_ending(trace->file);
}

ts_status ts_trace_flush(ts_trace *trace)
{
    if (write_ending(trace->file)) {
        trace->whole_bytes = ftell(trace->file);
        return TS_OK;
    }
    ts_status status = refuse(trace->path);
    drop_doubtful_records(trace);
    return status;
}

void ts_trace_close(ts_trace *trace)
{
    if (trace && trace->file)
        fclose(trace->file);
    ts_free(trace);
}
