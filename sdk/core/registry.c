#include "registry.h"

#include "builtins.h"

static dpi_op ops[DPI_MAX_OPS];
static uint32_t op_count;

static void append(const dp_op_def *def)
{
    dpi_op *op = &ops[op_count];
    op->def = *def;
    op->slot = op_count;
    for (uint32_t i = 0; i < def->arg_count; i++) {
        op->outputs |= def->args[i].flags & DP_ARG_OUTPUT ? 1U << i : 0;
        op->in_place |= def->args[i].flags & DP_ARG_IN_PLACE ? 1U << i : 0;
    }
    op->reference = (dp_kernel){.size = sizeof op->reference,
                                .arg_count = def->arg_count,
                                .op = def->name,
                                .name = "reference",
                                .dtypes = def->dtypes,
                                .run = def->reference};
    op_count++;
}

/* The priority puts it before the constructors of a program that links the core statically. */
__attribute__((constructor(101))) static void register_builtins(void)
{
    for (uint32_t i = 0; i < dp_builtins.count; i++)
        append(dp_builtins.defs[i]);
}

const dpi_op *dpi_op_by_number(dp_op number)
{
    return number - 1 < op_count ? &ops[number - 1] : NULL;
}

const dpi_op *dpi_op_by_name(const char *name)
{
    for (uint32_t i = 0; i < op_count; i++)
        if (strcmp(ops[i].def.name, name) == 0)
            return &ops[i];
    return NULL;
}

const dp_op_def *dp_op_definition(dp_op op)
{
    const dpi_op *found = dpi_op_by_number(op);
    return found ? &found->def : NULL;
}

const dp_op_def *dp_op_at(uint32_t index)
{
    return index < op_count ? &ops[index].def : NULL;
}

dp_status dp_op_find(const char *name, dp_op *out_op)
{
    if (!name || !out_op)
        return dpi_null_argument();
    const dpi_op *found = dpi_op_by_name(name);
    *out_op = found ? found->def.number : 0;
    return found ? DP_OK : dpi_error(DP_ERROR_NOT_FOUND, "unknown operator \"%.100s\"", name);
}
