#include "fuzz/harness.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/alloc.h"

void fuzz_stop(const char *file, int line, const char *claim)
{
    fprintf(stderr, "%s:%d: it does not hold that %s\nThe latest message: %s\n", file, line, claim,
            ts_error_message());
    abort();
}

void fuzz_seed(const void *bytes, size_t size)
{
    static int count;
    const char *folder = getenv("TS_FUZZ_SEEDS");
    if (!folder)
        return;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/seed-%d", folder, count++);
    FILE *file = fopen(path, "wb");
    fuzz_check(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

void fuzz_seed_text(const char *text)
{
    fuzz_seed(text, strlen(text));
}

void fuzz_check_refusal(const char *message, const char *subject)
{
    const char *way_out = strrchr(message, ';');
    fuzz_check(strstr(message, subject));
    fuzz_check(way_out && way_out[1] == ' ' && way_out[2]);
    fuzz_check(strlen(message) < TS_MESSAGE_BYTES - 1); /* so it was not cut off */
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    fuzz_start();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *bytes = calloc(size + 1, 1);
    fuzz_check(bytes);
    memcpy(bytes, data, size);
    ts_message_set("%s", "");
    fuzz_one(bytes, size);
    free(bytes);
    fuzz_check(ts_alloc_live() == 0);
    return 0;
}
