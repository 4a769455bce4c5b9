/* A plugin's tables at every size. A member that the size does not cover whole is absent. */
#include "reshape.h"

#include <devplug/collectives.h>
#include <devplug/graph.h>
#include <devplug/modules.h>

TestSuite(tables, .timeout = 60);

static uint32_t chosen_size;

static const dp_plugin *resize_plugin(dp_plugin *table)
{
    return GUARDED(dp_plugin, table, 1, chosen_size);
}

static uint32_t work_within(uint32_t size)
{
    static const struct {
        size_t end;
        uint32_t gains;
    } steps[] = {{END_OF(dp_plugin, device_describe), DID_DESCRIBE},
                 {END_OF(dp_plugin, device_kernels), DID_KERNEL},
                 {END_OF(dp_plugin, memory_available), DID_AVAILABLE},
                 {END_OF(dp_plugin, stream_native), DID_WRAP},
                 {END_OF(dp_plugin, get_extension), DID_GRAPH | DID_MODULE | DID_COLLECTIVE},
                 {END_OF(dp_plugin, ops), DID_OWN_OP | DID_PACK}};
    uint32_t wanted = 0;
    for (size_t i = 0; i < DP_COUNT_OF(steps); i++)
        wanted |= size >= steps[i].end ? steps[i].gains : 0;
    return wanted;
}

AT_EACH_SIZE(tables, plugin, dp_plugin)
{
    chosen_size = *size;
    reshape("frozen", resize_plugin);
    if (*size < END_OF(dp_plugin, abi_minor))
        expect_refusal("gave no table", *size);
    else if (*size < END_OF(dp_plugin, copy))
        expect_refusal("lacks the required function", *size);
    else if (*size >= END_OF(dp_plugin, stream_create) &&
             *size < END_OF(dp_plugin, stream_synchronize))
        expect_refusal("stream_synchronize", *size);
    else
        expect_work(work_within(*size), "dp_plugin", *size);
}

static dp_status resized_kernels(void *context, const dp_kernel **out_kernels, uint32_t *out_count)
{
    const dp_status status = original.device_kernels(context, out_kernels, out_count);
    const dp_kernel *given = *out_kernels;
    *out_kernels = guard_bytes(given, given->size, _Alignof(dp_kernel), *out_count, chosen_size);
    return status;
}

static const dp_plugin *resize_kernels(dp_plugin *table)
{
    table->device_kernels = resized_kernels;
    return table;
}

Test(tables, kernels)
{
    reshape("frozen", resize_kernels);
    for (uint32_t size = 0; size <= sizeof(dp_kernel) + BEYOND; size += STEP) {
        chosen_size = size;
        if (size < END_OF(dp_kernel, run))
            expect_refusal("kernel", size);
        else
            expect_work(size < END_OF(dp_kernel, pack) ? DID_ALL & ~DID_PACK : DID_ALL, "dp_kernel",
                        size);
    }
}

static const char *chosen_extension;

static const void *resized_extension(void *context, const char *name)
{
    const uint32_t *table = original.get_extension(context, name);
    if (strcmp(name, chosen_extension) != 0)
        return table;
    return guard_bytes(table, *table, _Alignof(void *), 1, chosen_size);
}

static const dp_plugin *resize_extension(dp_plugin *table)
{
    table->get_extension = resized_extension;
    return table;
}

static void try_extension(const char *name, size_t ours, size_t required)
{
    chosen_extension = name;
    reshape("frozen", resize_extension);
    for (uint32_t size = 0; size <= ours + BEYOND; size += STEP) {
        chosen_size = size;
        if (size < required)
            expect_refusal(name, size);
        else
            expect_work(DID_ALL, name, size);
    }
}

Test(tables, modules)
{
    try_extension(DP_MODULE_EXTENSION, sizeof(dp_module_calls), END_OF(dp_module_calls, launch));
}

Test(tables, graphs)
{
    try_extension(DP_GRAPH_EXTENSION, sizeof(dp_graph_calls), END_OF(dp_graph_calls, destroy));
}

Test(tables, collectives)
{
    try_extension(DP_COLLECTIVES_EXTENSION, sizeof(dp_collective_calls),
                  END_OF(dp_collective_calls, destroy));
}

static enum { DEFINITION, ARGUMENTS, CASES } chosen_part;

static const dp_plugin *resize_operator(dp_plugin *table)
{
    static const dp_op_def *ops[2];
    dp_op_def def = {0};
    memcpy(&def, table->ops[0], table->ops[0]->size);
    if (chosen_part == ARGUMENTS)
        def.args =
            guard_bytes(def.args, def.args->size, _Alignof(dp_arg_def), def.arg_count, chosen_size);
    if (chosen_part == CASES)
        def.cases = guard_bytes(def.cases, def.cases->size, _Alignof(dp_op_case), def.case_count,
                                chosen_size);
    ops[0] = GUARDED(dp_op_def, &def, 1, chosen_part == DEFINITION ? chosen_size : sizeof def);
    table->ops = ops;
    return table;
}

/* Programs read the definition too, so they must get one of our size. */
static void expect_whole_definition(void)
{
    dp_op op = 0;
    OK(dp_op_find("frozen.scale", &op));
    const dp_op_def *def = dp_op_definition(op);
    cr_assert(def->size == sizeof *def && def->args->size == sizeof *def->args &&
              def->cases->size == sizeof *def->cases);
    cr_assert_eq(def->compose != NULL,
                 chosen_part != DEFINITION || chosen_size >= END_OF(dp_op_def, compose));
    cr_assert(!def->tolerance && !def->cost && !def->args[2].choices && !def->args[2].choice_set);
    cr_assert_str_eq(def->args[2].name, "out");
    cr_assert_str_eq(def->args[2].doc,
                     chosen_part != ARGUMENTS || chosen_size >= END_OF(dp_arg_def, doc) ? "as x"
                                                                                        : "");
    cr_assert_str_eq(def->cases[1].text, "x=[3,5] factor=-0.5");
}

static void try_operator(uint32_t size, size_t required)
{
    chosen_size = size;
    reshape("frozen", resize_operator);
    if (size < required) {
        expect_refusal("is malformed", size);
        return;
    }
    expect_work(DID_ALL, "an operator", size);
    expect_whole_definition();
}

AT_EACH_SIZE(tables, operators, dp_op_def)
{
    chosen_part = DEFINITION;
    try_operator(*size, END_OF(dp_op_def, reference));
}

AT_EACH_SIZE(tables, arguments, dp_arg_def)
{
    chosen_part = ARGUMENTS;
    try_operator(*size, END_OF(dp_arg_def, name));
}

AT_EACH_SIZE(tables, cases, dp_op_case)
{
    chosen_part = CASES;
    try_operator(*size, END_OF(dp_op_case, text));
}
