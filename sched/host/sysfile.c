#include "host/sysfile.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void ts_sysfile_read(const char *folder, const char *name, ts_sysfile *out)
{
    out->text[0] = '\0';
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path)
        return;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;

    size_t used = 0;
    while (used < sizeof out->text - 1) {
        ssize_t got = read(fd, out->text + used, sizeof out->text - 1 - used);
        if (got > 0)
            used += (size_t)got;
        else if (got == 0 || errno != EINTR)
            break;
    }
    out->text[used] = '\0';
    close(fd);
}

int64_t ts_sysfile_number(const char *text, int64_t absent, const char **end)
{
    const char *at = text;
    int64_t value = 0;
    for (; *at >= '0' && *at <= '9'; at++)
        value = value > (INT64_MAX - 9) / 10 ? INT64_MAX : value * 10 + (*at - '0');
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
