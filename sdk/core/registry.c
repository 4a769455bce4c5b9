#include "registry.h"

#include "builtins.h"

#include <stdlib.h>

/* Vendors' numbers start far above any that a built-in operator will get. */
enum { MAX_OPS = 4096, FIRST_VENDOR_NUMBER = 0x10000 };

static dpi_op ops[MAX_OPS];
static _Atomic uint32_t op_count; /* raised once the entries below it are complete */

static void fill(dpi_op *op, const dp_op_def *def)
{
    *op = (dpi_op){.def = *def,
                   .reference = {.size = sizeof op->reference,
                                 .arg_count = def->arg_count,
                                 .op = def->name,
                                 .name = "reference",
                                 .dtypes = def->dtypes,
                                 .run = def->reference}};
    for (uint32_t i = 0; i < def->arg_count; i++) {
        op->outputs |= def->args[i].flags & DP_ARG_OUTPUT ? 1U << i : 0;
        op->in_place |= def->args[i].flags & DP_ARG_IN_PLACE ? 1U << i : 0;
        op->scalars |= def->args[i].flags & DP_ARG_SCALAR ? 1U << i : 0;
        op->operands |= def->args[i].kind == DP_VALUE_TENSOR ? op->scalars & 1U << i : 0;
        op->varying |= def->args[i].flags & (DP_ARG_SCALAR | DP_ARG_VARIES) ? 1U << i : 0;
    }
    op->reference.scalar_args = op->operands;
}

/* The priority puts it before the constructors of a program that links the core statically. */
__attribute__((constructor(101))) static void register_builtins(void)
{
    for (uint32_t i = 0; i < dp_builtins.count; i++)
        fill(&ops[i], dp_builtins.defs[i]);
    op_count = dp_builtins.count;
}

static dp_status add_vendor_op(const char *plugin, const dp_op_def *given, uint32_t slot)
{
    if (slot == MAX_OPS)
        return dpi_error(DP_ERROR_PLUGIN, "a process can have only %d operators", MAX_OPS);
    dp_op_def def;
    const dp_status status = dpi_vendor_op_adopt(plugin, given, &def);
    if (status != DP_OK)
        return status;
    for (uint32_t i = 0; i < slot; i++) {
        if (strcmp(ops[i].def.name, def.name) == 0) {
            free((void *)def.args);
            return dpi_error(DP_ERROR_PLUGIN, "its operator %s is defined already", def.name);
        }
    }
    def.number = FIRST_VENDOR_NUMBER + slot - dp_builtins.count;
    fill(&ops[slot], &def);
    return DP_OK;
}

dp_status dpi_registry_add(const char *plugin, const dp_op_def *const *defs)
{
    uint32_t count = op_count;
    for (; defs && *defs; defs++, count++) {
        const dp_status status = add_vendor_op(plugin, *defs, count);
        if (status == DP_OK)
            continue;
        while (count > op_count)
            free((void *)ops[--count].def.args);
        return status;
    }
    op_count = count;
    return DP_OK;
}

const dpi_op *dpi_op_by_number(dp_op number)
{
    if (number - 1 < dp_builtins.count)
        return &ops[number - 1];
    const uint32_t position = number - FIRST_VENDOR_NUMBER;
    return position < op_count - dp_builtins.count ? &ops[dp_builtins.count + position] : NULL;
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
