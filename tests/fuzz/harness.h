/* What the fuzz targets share. mk/fuzz.mk builds and runs them. */
#ifndef TEST_FUZZ_HARNESS_H
#define TEST_FUZZ_HARNESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Each target defines these two. The first runs once, and gives the seeds. */
void fuzz_start(void);
/* A zero follows the bytes, and nothing follows that. */
void fuzz_one(const char *bytes, size_t size);

/* Adds a first input to the corpus that TS_FUZZ_SEEDS names, if it is set. */
void fuzz_seed(const void *bytes, size_t size);
void fuzz_seed_text(const char *text);

_Noreturn void fuzz_stop(const char *file, int line, const char *claim);

#define fuzz_check(claim) ((claim) ? (void)0 : fuzz_stop(__FILE__, __LINE__, #claim))

/* A refusal names its subject, and after a semicolon gives the way out. */
void fuzz_check_refusal(const char *message, const char *subject);

#endif
