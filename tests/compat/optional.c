/* Every optional function is left out in turn. The members are walked by their offsets, so a new
 * one is left out too. */
#include "reshape.h"

#include <devplug/collectives.h>
#include <devplug/modules.h>

TestSuite(optional, .timeout = 60);

#define AT(member) offsetof(dp_plugin, member)

static uint32_t omitted;

static void *without_member(void *table)
{
    memset((char *)table + omitted, 0, sizeof(void *));
    return table;
}

static const dp_plugin *omit_function(dp_plugin *table)
{
    return without_member(table);
}

static uint32_t work_lost(uint32_t offset)
{
    switch (offset) {
    case AT(device_describe):
        return DID_DESCRIBE;
    case AT(device_kernels):
        return DID_KERNEL | DID_PACK | DID_GRAPH;
    case AT(memory_available):
        return DID_AVAILABLE;
    case AT(stream_create):
        return DID_WRAP | DID_GRAPH | DID_COLLECTIVE;
    case AT(stream_wrap):
    case AT(stream_native):
        return DID_WRAP;
    case AT(get_extension):
        return DID_GRAPH | DID_MODULE | DID_COLLECTIVE;
    case AT(ops):
        return DID_OWN_OP | DID_PACK;
    default:
        return offset >= AT(event_create) && offset <= AT(stream_wait) ? DID_COLLECTIVE : 0;
    }
}

static struct criterion_test_params optional_offsets(void)
{
    static uint32_t offsets[sizeof(dp_plugin) / sizeof(void *)];
    size_t count = 0;
    for (uint32_t offset = END_OF(dp_plugin, copy); offset < sizeof(dp_plugin);
         offset += sizeof(void *))
        offsets[count++] = offset;
    return cr_make_param_array(uint32_t, offsets, count);
}

static void try_without(const char *name, uint32_t offset, uint32_t usual)
{
    omitted = offset;
    reshape(name, omit_function);
    if (offset == AT(stream_synchronize))
        expect_refusal("stream_synchronize", offset);
    else
        expect_work(usual & ~work_lost(offset), "without the member", offset);
}

ParameterizedTestParameters(optional, of_a_plugin)
{
    return optional_offsets();
}

ParameterizedTest(const uint32_t *offset, optional, of_a_plugin)
{
    try_without("frozen", *offset, DID_ALL);
}

ParameterizedTestParameters(optional, of_a_plugin_whose_work_runs_later)
{
    return optional_offsets();
}

ParameterizedTest(const uint32_t *offset, optional, of_a_plugin_whose_work_runs_later)
{
    try_without("discrete", *offset,
                DID_DESCRIBE | DID_KERNEL | DID_AVAILABLE | DID_WRAP | DID_GRAPH);
}

static dp_status kernels_without(void *context, const dp_kernel **out_kernels, uint32_t *out_count)
{
    const dp_status status = original.device_kernels(context, out_kernels, out_count);
    const uint32_t size = (*out_kernels)->size;
    char *copy = guard_bytes(*out_kernels, size, _Alignof(dp_kernel), *out_count, size);
    for (size_t i = 0; i < *out_count; i++)
        without_member(copy + i * size);
    *out_kernels = (const dp_kernel *)copy;
    return status;
}

static const dp_plugin *omit_from_kernels(dp_plugin *table)
{
    table->device_kernels = kernels_without;
    return table;
}

Test(optional, of_a_kernel)
{
    static const uint32_t offsets[] = {offsetof(dp_kernel, name),      offsetof(dp_kernel, accepts),
                                       offsetof(dp_kernel, prepare),   offsetof(dp_kernel, release),
                                       offsetof(dp_kernel, pack_size), offsetof(dp_kernel, pack)};
    reshape("frozen", omit_from_kernels);
    for (size_t i = 0; i < DP_COUNT_OF(offsets); i++) {
        omitted = offsets[i];
        expect_work(omitted < offsetof(dp_kernel, pack_size) ? DID_ALL : DID_ALL & ~DID_PACK,
                    "without the kernels' member", omitted);
    }
}

static const char *chosen_extension;

static const void *extension_without(void *context, const char *name)
{
    const uint32_t *table = original.get_extension(context, name);
    if (strcmp(name, chosen_extension) != 0)
        return table;
    return without_member(guard_bytes(table, *table, _Alignof(void *), 1, *table));
}

static const dp_plugin *omit_from_extension(dp_plugin *table)
{
    table->get_extension = extension_without;
    return table;
}

Test(optional, of_an_extension)
{
    reshape("frozen", omit_from_extension);
    chosen_extension = DP_MODULE_EXTENSION;
    omitted = offsetof(dp_module_calls, release);
    expect_work(DID_ALL, chosen_extension, omitted);
    chosen_extension = DP_COLLECTIVES_EXTENSION;
    omitted = offsetof(dp_collective_calls, finish);
    expect_work(DID_ALL, chosen_extension, omitted);
}
