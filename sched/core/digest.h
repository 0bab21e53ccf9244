/* A 128-bit fingerprint that stands in for a long key. It is not proof against an attacker. */
#ifndef TS_CORE_DIGEST_H
#define TS_CORE_DIGEST_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Starts zeroed. */
typedef struct ts_digest {
    uint64_t words[2];
} ts_digest;

static inline uint64_t ts_digest_mix(uint64_t value, uint64_t odd)
{
    __extension__ unsigned __int128 product = (unsigned __int128)value * odd;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline void ts_digest_word(ts_digest *digest, uint64_t word)
{
    uint64_t *state = digest->words;
    state[0] = ts_digest_mix((state[0] ^ word) + 0x243f6a8885a308d3U, 0x9e3779b97f4a7c15U);
    state[1] = ts_digest_mix(state[1] + word + 0x13198a2e03707344U, 0xd1b54a32d192ed03U) ^ state[0];
}

/* `size` is a multiple of eight. */
static inline void ts_digest_add(ts_digest *digest, const void *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, (const char *)bytes + at, sizeof word);
        ts_digest_word(digest, word);
    }
}

#endif
