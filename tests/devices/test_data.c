/* Packs, windows and loaders through the C API. tests/python/test_data_*.py compare with NumPy. */
#include <math.h>
#include <unistd.h>

#include "api/context.h"
#include "core/alloc.h"
#include "core/integer.h"
#include "data/order.h"
#include "support/check.h"
#include "support/devices.h"
#include "support/random.h"
#include "support/scratch.h"

enum {
    CHANNELS = 3,
    MOST_FRAMES = 40,
    SEQUENCES = 5
};

static const int64_t some_lengths[SEQUENCES] = { 30, 0, 3, 4, 17 };

static int32_t value_at(int64_t sequence, int64_t channel, int64_t frame)
{
    return (int32_t)(sequence * 10000 + channel * 100 + frame);
}

/* Each sequence is [CHANNELS, length], cut from a longer array. */
static ts_status pack_sequences(const char *folder, const int64_t *lengths)
{
    ts_pack_options options = TS_PACK_OPTIONS_INIT;
    options.axis = -1;
    ts_pack *pack;
    ts_status status = ts_pack_begin(folder, &options, &pack);
    for (int i = 0; i < SEQUENCES && status == TS_OK; i++) {
        int32_t values[CHANNELS][MOST_FRAMES];
        for (int at = 0; at < CHANNELS * MOST_FRAMES; at++)
            values[at % CHANNELS][at / CHANNELS] = value_at(i, at % CHANNELS, at / CHANNELS);
        ts_tensor tensor = { sizeof tensor,
                             values,
                             TS_INT32,
                             2,
                             .shape = { CHANNELS, lengths[i] },
                             .strides = { MOST_FRAMES, 1 } };
        status = ts_pack_add(pack, &tensor);
    }
    if (status == TS_OK)
        status = ts_pack_commit(pack);
    ts_pack_destroy(pack);
    return status;
}

/* A window's label is its own last frame. */
static ts_status make_windows(const char *folder, const int64_t *lengths, int64_t length,
                              int64_t stride, ts_windows **out)
{
    *out = NULL;
    TS_TRY(pack_sequences(folder, lengths));
    ts_sequences *sequences;
    TS_TRY(ts_sequences_open(folder, &sequences));
    ts_windows_options options = { sizeof options, length, stride, .labels = sequences };
    ts_status status = ts_windows_create(sequences, &options, out);
    ts_sequences_destroy(sequences);
    return status;
}

static ts_windows *some_windows(void)
{
    ts_windows *windows;
    assert_ok(make_windows("some", some_lengths, 4, 1, &windows));
    return windows;
}

static ts_loader_info info_of(const ts_loader *loader)
{
    ts_loader_info info = TS_LOADER_INFO_INIT;
    assert_ok(ts_loader_describe(loader, &info));
    return info;
}

typedef struct place {
    int64_t sequence, frame, visits;
} place;

static void visit_batch(const ts_batch *batch, int64_t length, place *places)
{
    const int32_t *value = batch->values;
    const int32_t *label = batch->labels;
    for (int64_t i = 0; i < batch->count; i++) {
        place *at = &places[batch->indices[i]];
        at->visits++;
        for (int channel = 0; channel < CHANNELS; channel++) {
            for (int64_t frame = at->frame; frame < at->frame + length; frame++)
                assert_int_equal(*value++, value_at(at->sequence, channel, frame));
            assert_int_equal(*label++, value[-1]);
        }
    }
}

static void check_an_epoch(void)
{
    int64_t length = test_between(1, 9), stride = test_between(1, 4);
    int64_t lengths[SEQUENCES];
    place places[SEQUENCES * MOST_FRAMES];
    int64_t count = 0;
    for (int i = 0; i < SEQUENCES; i++) {
        lengths[i] = test_between(i == 2 ? length : 0, test_one_in(2) ? length : MOST_FRAMES);
        for (int64_t frame = 0; frame + length <= lengths[i]; frame += stride)
            places[count++] = (place){ i, frame, 0 };
    }
    ts_windows *windows;
    assert_ok(make_windows(ts_decimal_label(scratch_count("."), 0).text, lengths, length, stride,
                           &windows));
    ts_context *context = test_context(1, 0);
    ts_loader_options options = { sizeof options, .shuffle = 1, .uneven = 1 };
    options.batch_size = test_between(1, 12);
    options.ranks = test_between(1, 4);
    options.threads = test_between(1, 4);

    for (; options.rank < options.ranks; options.rank++) {
        ts_loader *loader;
        assert_ok(ts_loader_create(context, windows, &options, &loader));
        assert_ok(ts_loader_start(loader, 1, 0)); /* an epoch that is given up */
        assert_ok(ts_loader_start(loader, 2, 0));
        ts_batch batch = TS_BATCH_INIT;
        for (int64_t i = 0; i < info_of(loader).batches; i++) {
            assert_ok(ts_loader_next(loader, &batch));
            visit_batch(&batch, length, places);
            assert_ok(ts_loader_release(loader, batch.slot));
        }
        assert_ok(ts_loader_next(loader, &batch));
        assert_int_equal(batch.count, 0);
        ts_loader_destroy(loader);
    }
    for (int64_t i = 0; i < count; i++)
        assert_int_equal(places[i].visits, 1);
    ts_windows_destroy(windows);
    ts_context_destroy(context);
}

static void the_ranks_get_each_window_once(void **state)
{
    (void)state;
    test_for_seeds(10, check_an_epoch);
}

static int report_and_leave(void **state)
{
    return test_report_seed(state) | scratch_leave(state);
}

static void a_shuffle_is_a_permutation_at_any_size(void **state)
{
    (void)state;
    ts_loader_options options = { .batch_size = 1, .shuffle = 1, .ranks = 1 };
    const int64_t sizes[] = { 1, 2, 255, 256, 257, 4097 };
    for (int i = 0; i < TS_COUNT(sizes); i++) {
        ts_order order = ts_order_of(&options, sizes[i], i);
        char seen[4097] = { 0 };
        for (int64_t visit = 0; visit < sizes[i]; visit++)
            seen[ts_order_window(&order, visit)] = 1;
        assert_null(memchr(seen, 0, (size_t)sizes[i]));
    }

    ts_order vast = ts_order_of(&options, TS_MAX_ELEMENTS, 0);
    int in_upper_half = 0;
    for (int visit = 0; visit < 1000; visit++)
        in_upper_half += ts_order_window(&vast, visit) >= TS_MAX_ELEMENTS / 2;
    assert_in_range(in_upper_half, 440, 560);
}

static void batches_are_pinned_and_count_against_the_host_budget(void **state)
{
    (void)state;
    ts_windows *windows = some_windows();
    ts_context *context = test_context(1, 0);
    ts_loader_options options = { sizeof options, .batch_size = 16 };
    ts_loader *loaders[3];
    assert_ok(ts_loader_create(context, windows, &options, &loaders[0]));
    int64_t slot_bytes = info_of(loaders[0]).host_bytes / 4;
    context->settings.options.host_budget.bytes = (uint64_t)(6 * slot_bytes + 1);
    assert_int_equal(info_of(loaders[0]).pinned, test_on_cuda());
    if (test_standins()) {
        standin_counters counters;
        test_standins()->read_counters(&counters);
        assert_true(counters.pinned_bytes >= 4 * slot_bytes);
        test_standins()->refuse_pinning(true);
    }

    assert_ok(ts_loader_create(context, windows, &options, &loaders[1]));
    assert_fails(ts_loader_create(context, windows, &options, &loaders[2]), TS_ERR_MEMORY,
                 "a batch of 16 windows does not fit on the host");

    assert_int_equal(info_of(loaders[1]).slots, 2);
    assert_int_equal(ts_context_host_bytes(context), 6 * slot_bytes);
    if (test_standins()) {
        assert_false(info_of(loaders[1]).pinned);
        test_standins()->restore();
    }
    ts_windows_destroy(windows);
    ts_loader_destroy(loaders[0]);
    ts_loader_destroy(loaders[1]);
    assert_int_equal(ts_context_host_bytes(context), 0);
    ts_context_destroy(context);
}

static void a_loader_that_is_misused_says_so_and_goes_on(void **state)
{
    (void)state;
    ts_windows *windows = some_windows();
    ts_context *context = test_context(1, 0);
    ts_loader *loader;
    assert_ok(ts_loader_create(context, windows, NULL, &loader));
    ts_batch batch = TS_BATCH_INIT;
    assert_fails(ts_loader_next(loader, &batch), TS_ERR_ARGUMENT, "ts_loader_start");
    assert_fails(ts_loader_start(loader, 0, 43), TS_ERR_ARGUMENT, "is 43; give 0 to 42");
    assert_ok(ts_loader_start(loader, 0, 0));
    assert_fails(ts_loader_next(loader, NULL), TS_ERR_ARGUMENT, "batch is NULL");
    for (int i = 0; i < 4; i++)
        assert_ok(ts_loader_next(loader, &batch));
    int64_t held = batch.slot;

    assert_fails(ts_loader_next(loader, &batch), TS_ERR_ARGUMENT, "all 4 slots are held");
    assert_fails(ts_loader_release(loader, 4), TS_ERR_ARGUMENT, "slot 4 is not held");
    assert_ok(ts_loader_release(loader, held));
    assert_fails(ts_loader_release(loader, held), TS_ERR_ARGUMENT, "release each batch once");
    assert_ok(ts_loader_next(loader, &batch));
    assert_int_equal(batch.indices[0], 4);
    ts_loader_destroy(loader);
    ts_windows_destroy(windows);
    ts_context_destroy(context);
}

static void a_timeout_may_be_of_any_length(void **state)
{
    (void)state;
    ts_windows *windows = some_windows();
    const double timeouts_s[] = { 1e18, 1e19, INFINITY };
    alarm(120); /* ends a test that hangs */
    for (int i = 0; i < TS_COUNT(timeouts_s); i++) {
        ts_context *context =
            test_context_with((ts_context_options){ .timeout_s = timeouts_s[i] }, 1);
        ts_loader *loader;
        assert_ok(ts_loader_create(context, windows, NULL, &loader));
        for (int epoch = 0; epoch < 20; epoch++) {
            ts_batch batch = TS_BATCH_INIT;
            assert_ok(ts_loader_start(loader, epoch, epoch));
            assert_ok(ts_loader_next(loader, &batch));
            assert_int_equal(batch.indices[0], epoch);
            assert_ok(ts_loader_release(loader, batch.slot));
        }
        ts_loader_destroy(loader);
        ts_context_destroy(context);
    }
    alarm(0);
    ts_windows_destroy(windows);
}

static void bad_arguments_are_named(void **state)
{
    (void)state;
    ts_windows *windows = some_windows();
    int32_t room[CHANNELS * 4];
    assert_fails(ts_windows_read(windows, (int64_t[]){ 42 }, 1, room, NULL), TS_ERR_ARGUMENT,
                 "no window 42; there are 42");
    assert_fails(ts_windows_read(windows, NULL, 1, room, NULL), TS_ERR_ARGUMENT, "indices is NULL");
    ts_loader *loader;
    assert_fails(ts_loader_create(NULL, windows, NULL, &loader), TS_ERR_ARGUMENT,
                 "context is NULL");
    ts_windows_destroy(windows);
    assert_fails(make_windows("some", some_lengths, -1, 1, &windows), TS_ERR_ARGUMENT,
                 "length is -1");
    assert_fails(make_windows("some", some_lengths, INT64_MAX, 1, &windows), TS_ERR_ARGUMENT,
                 "within 2^48 bytes");
    assert_fails(ts_windows_create(NULL, NULL, &windows), TS_ERR_ARGUMENT, "sequences is NULL");

    ts_pack *packs[2];
    ts_pack_options hurried = { sizeof hurried, .timeout_s = 1e-3 };
    assert_fails(ts_pack_begin("no/such", NULL, &packs[0]), TS_ERR_FILE, "make its folder first");
    assert_ok(ts_pack_begin("new/", NULL, &packs[0]));
    assert_fails(ts_pack_begin("new", &hurried, &packs[1]), TS_ERR_RANK, "still packing");
    assert_fails(ts_pack_add(packs[0], NULL), TS_ERR_ARGUMENT, "sequence 0 is NULL");
    assert_fails(ts_pack_commit(packs[0]), TS_ERR_ARGUMENT, "has failed");
    ts_pack_destroy(packs[0]);
    assert_int_equal(scratch_count("."), 1);
}

static void each_allocation_may_fail(void **state)
{
    (void)state;
    ts_context *context = test_context(1, 0);
    int64_t live = ts_alloc_live();
    for (int64_t nth = 1, left = 0; left == 0; nth++) {
        ts_label folder = ts_decimal_label((double)nth, 0);
        int before = scratch_count(".");
        ts_windows *windows;
        ts_loader *loader = NULL;
        ts_alloc_fail_at(nth);
        ts_status status = make_windows(folder.text, some_lengths, 4, 1, &windows);
        if (status == TS_OK)
            status = ts_loader_create(context, windows, NULL, &loader);
        left = ts_alloc_fail_at(0);

        assert_int_equal(status, left ? TS_OK : TS_ERR_MEMORY);
        ts_loader_destroy(loader);
        ts_windows_destroy(windows);
        assert_int_equal(ts_alloc_live(), live);
        assert_int_equal(ts_context_host_bytes(context), 0);
        assert_int_equal(scratch_count("."), before + (access(folder.text, F_OK) == 0));
        assert_ok(pack_sequences(folder.text, some_lengths));
    }
    ts_context_destroy(context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_ranks_get_each_window_once, scratch_enter,
                                        report_and_leave),
        cmocka_unit_test(a_shuffle_is_a_permutation_at_any_size),
        scratch_test(batches_are_pinned_and_count_against_the_host_budget),
        scratch_test(a_loader_that_is_misused_says_so_and_goes_on),
        scratch_test(a_timeout_may_be_of_any_length),
        scratch_test(bad_arguments_are_named),
        scratch_test(each_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, test_close_device);
}
