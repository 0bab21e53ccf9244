#include "mem/ledger.h"

#include <string.h>

#include "core/integer.h"

const char *ts_tag_name(ts_tag tag)
{
    static const char *const names[TS_TAGS] = {
        [TS_TAG_TILES] = "tiles",         [TS_TAG_WEIGHTS] = "weights",
        [TS_TAG_WORKSPACE] = "workspace", [TS_TAG_STAGING] = "staging",
        [TS_TAG_TENSORS] = "tensors",     [TS_TAG_PLANS] = "plans",
        [TS_TAG_SPARE] = "spare",
    };
    return names[tag];
}

void ts_ledger_add(ts_ledger *ledger, ts_tag tag, int64_t bytes)
{
    ledger->now[tag] += bytes;
    ledger->total += bytes;
    if (bytes <= 0)
        return;
    ledger->peak[tag] = ts_max(ledger->peak[tag], ledger->now[tag]);
    ledger->peak_total = ts_max(ledger->peak_total, ledger->total);
}

void ts_ledger_forget_peaks(ts_ledger *ledger)
{
    memset(ledger->peak, 0, sizeof ledger->peak);
    ledger->peak_total = 0;
}
