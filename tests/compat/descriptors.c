/* The structs that a program passes in or gets filled, at every size. */
#include "reshape.h"

#include <devplug/collectives.h>
#include <devplug/graph.h>
#include <devplug/modules.h>
#include <devplug/ops.h>

#include <stdbool.h>
#include <stdlib.h>

static dp_device *device;
static dp_stream *stream;
static dp_tensor x;

static const dp_plugin *unchanged(dp_plugin *table)
{
    return table;
}

static void open_frozen(void)
{
    reshape("frozen", unchanged);
    OK(dp_device_open("frozen", &device));
    OK(dp_stream_create(device, &stream));
    x = dp_tensor_make(NULL, DP_F32, 0, NULL);
    OK(dp_memory_alloc(stream, sizeof(float), &x.data));
    OK(dp_copy_to_device(stream, x.data, &(float){0}, sizeof(float)));
}

TestSuite(descriptors, .init = open_frozen, .timeout = 60);

/* Whether a call with a struct of `size` succeeded, as it must if that reaches `required`. */
static bool was_taken(dp_status status, uint32_t size, size_t required)
{
    if (size >= required)
        cr_assert_eq(status, DP_OK, "at %u: %s", size, dp_last_error());
    else
        cr_assert(status == DP_ERROR_INVALID_ARGUMENT && strstr(dp_last_error(), "size"),
                  "at %u: %s: %s", size, dp_status_name(status), dp_last_error());
    return status == DP_OK;
}

/* `filled` keeps its size, has the members of `whole` that fit whole, and 0 in the rest. */
static void expect_filled(const void *filled, uint32_t size, const void *whole, size_t alignment)
{
    const unsigned char *got = filled, *wanted = whole;
    const uint32_t ours = *(const uint32_t *)whole;
    const size_t shared = (size < ours ? size : ours) / alignment * alignment;
    cr_assert(memcmp(got, &size, sizeof size) == 0, "the size %u changed", size);
    for (size_t at = sizeof size; at < size; at++) {
        /* Nothing is promised of padding, which a struct may have after its size. */
        if (at >= alignment || at >= shared)
            cr_assert_eq(got[at], at < shared ? wanted[at] : 0, "byte %zu of %u", at, size);
    }
}

static void try_filling(dp_status (*fill)(void *), size_t ours, size_t alignment)
{
    static const char blank[128];
    void *whole = guard_bytes(blank, ours, alignment, 1, (uint32_t)ours);
    OK(fill(whole));
    for (uint32_t size = 0; size <= ours + BEYOND; size += STEP) {
        unsigned char *filled = guard_bytes(blank, sizeof size, alignment, 1, size);
        if (!was_taken(fill(filled), size, sizeof size + 1))
            continue;
        expect_filled(filled, size, whole, alignment);
        for (size_t at = size; at % alignment != 0; at++)
            cr_assert_eq(filled[at], POISON, "byte %zu is beyond %u", at, size);
    }
}

#define TRY_FILLING(fill, type) try_filling(fill, sizeof(type), _Alignof(type))

static dp_status fill_stats(void *stats)
{
    return dp_memory_get_stats(device, stats);
}

Test(descriptors, memory_stats)
{
    TRY_FILLING(fill_stats, dp_memory_stats);
}

static dp_graph *graph;

static dp_status fill_graph_info(void *info)
{
    return dp_graph_get_info(graph, info);
}

Test(descriptors, graph_info)
{
    OK(dp_graph_begin(stream));
    OK(dp_op_neg(stream, &x, &x));
    OK(dp_graph_end(stream, 0, &graph));
    TRY_FILLING(fill_graph_info, dp_graph_info);
}

static dp_status fill_job_info(void *info)
{
    return dp_job_get_info(info);
}

Test(descriptors, job_info)
{
    TRY_FILLING(fill_job_info, dp_job_info);
}

static dp_comm *comm;

static dp_status fill_comm_info(void *info)
{
    return dp_comm_get_info(comm, info);
}

Test(descriptors, comm_info)
{
    OK(dp_comm_create(device, NULL, &comm));
    TRY_FILLING(fill_comm_info, dp_comm_info);
}

static dp_status fill_first_loss(void *loss)
{
    uint32_t count = 0;
    return dp_device_route_summary(device, loss, 1, &count);
}

Test(descriptors, route_losses)
{
    dp_route_loss whole[2] = {{.size = sizeof *whole}};
    uint32_t count = 0;
    OK(dp_op_exp(stream, &x, &x));
    OK(dp_op_sin(stream, &x, &x));
    TRY_FILLING(fill_first_loss, dp_route_loss);
    OK(dp_device_route_summary(device, whole, 2, &count));
    cr_assert_eq(count, 2);
    for (uint32_t size = sizeof *whole - 8; size <= sizeof *whole + 8; size += 4) {
        dp_route_loss *losses = GUARDED(dp_route_loss, (dp_route_loss[2]){0}, 2, size);
        OK(dp_device_route_summary(device, losses, 2, &count));
        expect_filled((char *)losses + size, size, &whole[1], _Alignof(dp_route_loss));
    }
}

Test(descriptors, host_call)
{
    const dp_host_call whole = {sizeof whole, DP_F32, "their::op", "none here", 100, 2};
    dp_route_loss wanted = {0};
    for (uint32_t size = 0; size <= sizeof whole + BEYOND; size += STEP) {
        const dp_host_call *call = GUARDED(dp_host_call, &whole, 1, size);
        was_taken(dp_host_call_begin(stream, call), size, END_OF(dp_host_call, reason));
        wanted.calls +=
            was_taken(dp_host_call_end(stream, call), size, END_OF(dp_host_call, reason));
        wanted.copied_bytes += size >= END_OF(dp_host_call, copied_bytes) ? whole.copied_bytes : 0;
        wanted.seconds += size >= END_OF(dp_host_call, seconds) ? whole.seconds : 0;
    }
    dp_route_loss loss = {.size = sizeof loss};
    OK(fill_first_loss(&loss));
    cr_assert(loss.calls == wanted.calls && loss.copied_bytes == wanted.copied_bytes &&
              loss.seconds == wanted.seconds);
}

Test(descriptors, launch)
{
    const dp_launch whole = {sizeof whole, {1, 1, 1}, {1, 1, 1}, 8};
    const dp_value target = dp_tensor_value(&x);
    dp_module *module;
    dp_function *function;
    float sum = 0, wanted = 0;
    OK(dp_module_load(device, "add", 3, &module));
    OK(dp_module_function(module, "add", "ptr", &function));
    for (uint32_t size = 0; size <= sizeof whole + BEYOND; size += STEP) {
        const dp_launch *launch = GUARDED(dp_launch, &whole, 1, size);
        was_taken(dp_function_launch(stream, function, launch, &target, 1), size,
                  END_OF(dp_launch, block));
        wanted += size >= END_OF(dp_launch, shared_bytes) ? (float)whole.shared_bytes : 0;
    }
    OK(dp_copy_to_host(stream, &sum, x.data, sizeof sum));
    OK(dp_module_destroy(module));
    cr_assert_eq(sum, wanted);
}

Test(descriptors, comm_options)
{
    const dp_comm_options whole = {sizeof whole, DP_TRANSPORT_NATIVE, 7.1, NULL, 0};
    unsetenv("DEVPLUG_COMM_TIMEOUT");
    for (uint32_t size = 0; size <= sizeof whole + BEYOND; size += STEP) {
        const dp_comm_options *options = GUARDED(dp_comm_options, &whole, 1, size);
        dp_comm_info info = {.size = sizeof info};
        if (!was_taken(dp_comm_create(device, options, &comm), size,
                       END_OF(dp_comm_options, transport)))
            continue;
        OK(dp_comm_get_info(comm, &info));
        cr_assert_eq(info.timeout_seconds,
                     size >= END_OF(dp_comm_options, timeout_seconds) ? 7.1 : 600, "at %u", size);
        OK(dp_comm_destroy(comm));
    }
}

static void *lend(void *loans, dp_stream *on, uint64_t bytes)
{
    (void)on;
    ++*(int *)loans;
    return malloc(bytes);
}

static void take_back(void *loans, dp_stream *on, void *memory)
{
    (void)loans, (void)on;
    free(memory);
}

Test(descriptors, allocator)
{
    int loans = 0;
    const dp_allocator whole = {sizeof whole, &loans, lend, take_back};
    dp_tensor out = x;
    const dp_value args[] = {dp_tensor_value(&x), dp_float(2), dp_tensor_value(&out)};
    dp_op scale;
    OK(dp_op_find("frozen.scale", &scale));
    OK(dp_memory_alloc(stream, sizeof(float), &out.data));
    for (uint32_t size = 0; size <= sizeof whole + BEYOND; size += STEP) {
        const dp_allocator *allocator = GUARDED(dp_allocator, &whole, 1, size);
        const bool taken =
            was_taken(dp_device_set_allocator(device, allocator), size, END_OF(dp_allocator, free));
        loans = 0;
        OK(dp_op_call(stream, scale, args, DP_COUNT_OF(args)));
        cr_assert_eq(loans, taken, "at %u", size);
    }
}
