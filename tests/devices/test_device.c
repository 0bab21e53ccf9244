/* What every kind of device must do. */
#include "support/array.h"
#include "support/check.h"
#include "support/devices.h"
#include "support/random.h"

#include "host/pages.h"

static ts_view view_of(const test_array *array)
{
    ts_view view = { array->tensor.data, (ts_dtype)array->tensor.dtype, .shape = array->shape };
    memcpy(view.strides, array->tensor.strides, sizeof view.strides);
    return view;
}

static ts_shape random_shape(void)
{
    static const int64_t longest[] = { 0, 9000, 150, 40, 12, 7, 4, 3, 3 };
    ts_shape shape = { .rank = test_between(0, TS_MAX_RANK) };
    for (int axis = 0; axis < shape.rank; axis++)
        shape.size[axis] = test_one_in(60) ? 0 : test_between(1, longest[shape.rank]);
    return shape;
}

/* The source holds whole numbers up to `limit`. */
static void check_a_copy(ts_copy_mode mode, ts_dtype to_type, ts_dtype from_type, int limit)
{
    ts_shape shape = random_shape();
    test_array to =
        test_array_create(shape, to_type, (test_layout)test_between(0, 2), test_on_cuda());
    test_array from =
        test_array_create(shape, from_type, (test_layout)test_between(0, 2), test_on_cuda());
    test_array_fill(&to, 100);
    test_array_fill(&from, limit);
    for (int64_t i = 0; i < to.count; i++)
        to.values[i] =
            (mode == TS_COPY_ADD ? to.values[i] : 0) + (mode == TS_COPY_ZERO ? 0 : from.values[i]);

    ts_device *device = test_device();
    ts_stream *stream = device->streams[test_between(0, TS_STREAMS - 1)];
    assert_ok(device->ops->enter(device));
    assert_ok(device->ops->copy(stream, &(ts_copy){ mode, view_of(&to), view_of(&from) }));
    assert_ok(device->ops->sync(stream));
    device->ops->leave(device);

    test_array_expect(&to, "to", 0);
    test_array_expect(&from, "from", 0);
    test_array_destroy(&to);
    test_array_destroy(&from);
}

static void check_a_random_copy(void)
{
    ts_copy_mode mode = (ts_copy_mode)test_between(TS_COPY_SET, TS_COPY_ZERO);
    ts_dtype to_type = mode == TS_COPY_ADD ? TS_FLOAT32 : (ts_dtype)test_between(0, TS_BFLOAT16);
    ts_dtype from_type = test_one_in(2) ? to_type : (ts_dtype)test_between(0, TS_UINT64);
    check_a_copy(mode, to_type, from_type, ts_dtype_size(from_type) == 1 ? 127 : 30000);
}

static void copies_convert_and_follow_any_strides(void **state)
{
    (void)state;
    test_for_seeds(400, check_a_random_copy);
}

static void check_a_copy_of_doubles(void)
{
    check_a_copy((ts_copy_mode)test_between(TS_COPY_SET, TS_COPY_ZERO), TS_FLOAT64, TS_FLOAT64,
                 1 << 30);
}

static void copies_to_float64_keep_the_bits_that_float32_lacks(void **state)
{
    (void)state;
    test_for_seeds(60, check_a_copy_of_doubles);
}

static void events_order_work_across_the_three_streams(void **state)
{
    (void)state;
    enum {
        COUNT = 4096,
        BYTES = COUNT * sizeof(float),
        ROUNDS = 20
    };
    ts_device *device = test_device();
    const ts_device_ops *ops = device->ops;
    ts_stream *const *streams = device->streams;
    void *pinned;
    void *arena;
    ts_event *events[TS_STREAMS];
    assert_ok(ops->enter(device));
    assert_ok(ts_pages_allocate(BYTES, &pinned));
    assert_true(ops->pin(device, pinned, BYTES));
    assert_ok(ops->allocate(device, (int64_t)2 * BYTES, &arena));
    assert_int_equal((uintptr_t)arena % TS_SLOT_ALIGNMENT, 0);
    assert_int_equal(ops->holds(device, arena), test_on_cuda());
    assert_false(ops->holds(device, pinned));
    for (int lane = 0; lane < TS_STREAMS; lane++)
        assert_ok(ops->event_create(device, true, &events[lane]));

    ts_shape shape = { 1, { COUNT } };
    ts_view first = ts_view_dense(arena, TS_FLOAT32, &shape, TS_CHANNELS_FIRST);
    ts_view second = ts_view_dense((char *)arena + BYTES, TS_FLOAT32, &shape, TS_CHANNELS_FIRST);
    float *host = pinned;
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < COUNT; i++)
            host[i] = (float)(i + round);
        assert_ok(ops->transfer(streams[TS_LANE_IN],
                                &(ts_transfer){ host, first.data, BYTES, .to_device = true }));
        assert_ok(ops->record(streams[TS_LANE_IN], events[TS_LANE_IN]));
        assert_ok(ops->wait(streams[TS_LANE_COMPUTE], events[TS_LANE_IN]));
        assert_ok(ops->copy(streams[TS_LANE_COMPUTE], &(ts_copy){ TS_COPY_SET, second, first }));
        assert_ok(ops->copy(streams[TS_LANE_COMPUTE], &(ts_copy){ TS_COPY_ADD, second, first }));
        assert_ok(ops->record(streams[TS_LANE_COMPUTE], events[TS_LANE_COMPUTE]));
        assert_ok(ops->wait(streams[TS_LANE_OUT], events[TS_LANE_COMPUTE]));
        assert_ok(ops->transfer(streams[TS_LANE_OUT],
                                &(ts_transfer){ host, second.data, BYTES, .to_device = false }));
        assert_ok(ops->record(streams[TS_LANE_OUT], events[TS_LANE_OUT]));
        assert_ok(ops->event_sync(device, events[TS_LANE_OUT]));
        for (int i = 0; i < COUNT; i++)
            assert_true(host[i] == (float)(2 * (i + round)));
    }

    double seconds = -1;
    assert_ok(ops->elapsed(device, events[TS_LANE_IN], events[TS_LANE_OUT], &seconds));
    assert_true(seconds >= 0 && seconds < 60);
    for (int lane = 0; lane < TS_STREAMS; lane++) {
        assert_ok(ops->sync(streams[lane]));
        ops->event_destroy(device, events[lane]);
    }
    ops->release(device, arena, (int64_t)2 * BYTES);
    ops->unpin(device, pinned);
    ts_pages_release(pinned, BYTES);
    ops->leave(device);
}

static void an_impossible_allocation_is_a_memory_error_that_does_no_harm(void **state)
{
    (void)state;
    ts_device *device = test_device();
    int64_t free_bytes;
    int64_t total_bytes;
    void *memory;
    assert_ok(device->ops->enter(device));

    assert_int_equal(device->ops->allocate(device, (int64_t)1 << 60, &memory), TS_ERR_MEMORY);

    assert_ok(device->ops->memory(device, &free_bytes, &total_bytes));
    assert_in_range(free_bytes, 1, total_bytes);
    assert_ok(device->ops->allocate(device, 4096, &memory));
    device->ops->release(device, memory, 4096);
    device->ops->leave(device);
}

static ts_status refuse(ts_stream *stream, const void *argument)
{
    return ts_fail(TS_ERR_DEVICE, "%s on %s", (const char *)argument, stream->device->name);
}

static void a_launch_passes_on_its_kernels_failure(void **state)
{
    (void)state;
    ts_device *device = test_device();
    assert_ok(device->ops->enter(device));
    ts_status status =
        device->ops->launch(device->streams[TS_LANE_COMPUTE], &(ts_launch){ refuse, "no luck" });
    device->ops->leave(device);
    assert_fails(status, TS_ERR_DEVICE, "no luck on c");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        seeded_test(copies_convert_and_follow_any_strides),
        seeded_test(copies_to_float64_keep_the_bits_that_float32_lacks),
        cmocka_unit_test(events_order_work_across_the_three_streams),
        cmocka_unit_test(an_impossible_allocation_is_a_memory_error_that_does_no_harm),
        cmocka_unit_test(a_launch_passes_on_its_kernels_failure),
    };
    return cmocka_run_group_tests(tests, NULL, test_close_device);
}
