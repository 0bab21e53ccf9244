#include "support/voxel_keys.h"

#include "core/integer.h"
#include "host/cpu.h"
#include "support/check.h"
#include "support/random.h"

static ts_device device;
ts_stream voxel_stream = { &device };

void voxel_pick_processor(void)
{
    device.options.threads = (int)test_between(1, 3);
    ts_cpu_limit_isa((ts_isa)test_between(0, TS_ISAS - 1));
}

int64_t *voxel_words(int64_t count)
{
    int64_t *memory = malloc((size_t)ts_max(count * 8, 1));
    if (!memory)
        test_stop("the test cannot allocate %lld words", (long long)count);
    return memset(memory, 0x55, (size_t)count * 8);
}

int voxel_by_key(const void *a, const void *b)
{
    int64_t x = *(const int64_t *)a;
    int64_t y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

int64_t voxel_key_of(const ts_key_layout *layout, const int64_t *voxel)
{
    uint64_t key = 0;
    for (int64_t field = 0; field < layout->bounds.fields; field++) {
        if (voxel[field] < layout->bounds.low[field] || voxel[field] > layout->bounds.high[field])
            return -1;
        key |= ts_key_deposit((uint64_t)(voxel[field] - layout->bounds.low[field]),
                              layout->masks[field]);
    }
    return (int64_t)key;
}
