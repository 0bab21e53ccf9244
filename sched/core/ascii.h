/* Words in any case. The C library's rules follow the locale, and in Turkish "I" is not "i". */
#ifndef TS_CORE_ASCII_H
#define TS_CORE_ASCII_H

#include <stdbool.h>
#include <stddef.h>

/* What follows the lower-case `word` at the start of `text`, or NULL if it is not there. */
static inline const char *ts_ascii_after(const char *text, const char *word)
{
    for (; *word; text++, word++)
        if ((*text >= 'A' && *text <= 'Z' ? *text - 'A' + 'a' : *text) != *word)
            return NULL;
    return text;
}

static inline bool ts_ascii_is(const char *text, const char *word)
{
    const char *rest = ts_ascii_after(text, word);
    return rest && !*rest;
}

#endif
