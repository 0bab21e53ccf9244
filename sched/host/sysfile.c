#include "host/sysfile.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef struct filler {
    ts_sysfile *file;
    size_t used, line_start;
    bool skips_line;
} filler;

/* Half a line could end in half a number. And in /proc/self/status, the groups of a user who is in
 * hundreds would crowd out the figures that follow. */
static void take_char(filler *f, char c)
{
    if (f->used - f->line_start == TS_SYSFILE_LINE_BYTES || f->used == sizeof f->file->text - 1) {
        f->used = f->line_start;
        f->skips_line = true;
    }
    if (!f->skips_line)
        f->file->text[f->used++] = c;
    if (c == '\n') {
        f->line_start = f->used;
        f->skips_line = false;
    }
}

void ts_sysfile_read(const char *folder, const char *name, ts_sysfile *out)
{
    out->text[0] = '\0';
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path)
        return;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;

    filler f = { .file = out };
    char chunk[4096];
    for (ssize_t got; (got = read(fd, chunk, sizeof chunk)) > 0 || (got < 0 && errno == EINTR);)
        for (ssize_t i = 0; i < got; i++)
            take_char(&f, chunk[i]);
    out->text[f.used] = '\0';
    close(fd);
}

int64_t ts_sysfile_number(const char *text, int64_t absent, const char **end)
{
    const char *at = text;
    int64_t value = 0;
    for (; *at >= '0' && *at <= '9'; at++)
        value = value > (INT64_MAX - (*at - '0')) / 10 ? INT64_MAX : value * 10 + (*at - '0');
    if (end)
        *end = at;
    return at == text ? absent : value;
}

int64_t ts_sysfile_field(const ts_sysfile *file, const char *key, int64_t absent)
{
    size_t length = strlen(key);
    for (const char *at = strstr(file->text, key); at; at = strstr(at + length, key)) {
        size_t gap = strspn(at + length, ": \t");
        if (gap > 0 && (at == file->text || at[-1] == '\n'))
            return ts_sysfile_number(at + length + gap, absent, NULL);
    }
    return absent;
}
