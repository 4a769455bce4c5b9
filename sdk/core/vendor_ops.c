/* Checks the operators that a plugin defines, so that the core can rely on them like its own. */
#include "registry.h"

#include "util.h"

#include <stdlib.h>

static bool is_name(const char *name, const char *more)
{
    for (const char *at = name; at && *at; at++)
        if (!(*at >= 'a' && *at <= 'z') && !(*at >= '0' && *at <= '9') && !strchr(more, *at))
            return false;
    return name && *name && strlen(name) < 128;
}

static const char *argument_flaw(const dp_op_def *def, uint32_t index)
{
    const dp_arg_def *arg = &def->args[index];
    const uint32_t written = arg->flags & (DP_ARG_OUTPUT | DP_ARG_IN_PLACE);
    if (!is_name(arg->name, "_"))
        return "an argument's name must be lower-case letters, digits and '_'";
    for (uint32_t earlier = 0; earlier < index; earlier++)
        if (strcmp(def->args[earlier].name, arg->name) == 0)
            return "two arguments have one name";
    if (arg->kind < DP_VALUE_TENSOR || arg->kind > DP_VALUE_INTS)
        return "an argument must be a tensor, an int, a float, a bool, a dtype or a list of ints";
    if (written == (DP_ARG_OUTPUT | DP_ARG_IN_PLACE) || (written && arg->kind != DP_VALUE_TENSOR))
        return "only a tensor is an output or in place, and none is both";
    if (arg->flags & DP_ARG_VARIES && arg->kind != DP_VALUE_FLOAT &&
        (arg->kind != DP_VALUE_INT || arg->choices))
        return "only a float, or an int without choices, may vary";
    if (arg->flags & DP_ARG_SCALAR &&
        (written || (arg->kind != DP_VALUE_TENSOR && arg->kind != DP_VALUE_FLOAT)))
        return "only an input or a float may be a scalar";
    if (arg->default_value.kind != DP_VALUE_NONE &&
        (arg->default_value.kind != arg->kind || arg->kind == DP_VALUE_TENSOR))
        return "a default must be of its attribute's kind";
    if (arg->default_value.kind == DP_VALUE_INTS && arg->default_value.count > DPI_MAX_LIST_LENGTH)
        return "a default list is too long";
    return NULL;
}

static const char *schema_flaw(const dp_op_def *def)
{
    bool writes = false;
    for (uint32_t i = 0; i < def->arg_count; i++) {
        const char *flaw = argument_flaw(def, i);
        if (flaw)
            return flaw;
        writes |= (def->args[i].flags & (DP_ARG_OUTPUT | DP_ARG_IN_PLACE)) != 0;
    }
    for (uint32_t i = 0; i < def->case_count; i++)
        if (!def->cases[i].name || !def->cases[i].text)
            return "each case needs a name and a text";
    if (!writes)
        return "it has no output";
    const dp_arg_def *source = def->dtype_arg < def->arg_count ? &def->args[def->dtype_arg] : NULL;
    if (!source || (source->kind != DP_VALUE_TENSOR && source->kind != DP_VALUE_DTYPE) ||
        source->flags & DP_ARG_OUTPUT ||
        (source->flags & DP_ARG_OPTIONAL && source->default_value.kind != DP_VALUE_DTYPE))
        return "dtype_arg must be a required input tensor, or a dtype that is required or has a "
               "default";
    return NULL;
}

static const char *outline_flaw(const dp_op_def *def)
{
    const char *dot = def->name ? strchr(def->name, '.') : NULL;
    if (!is_name(def->name, "_-.") || !dot || dot == def->name || !dot[1])
        return "its name must be PLUGIN.NAME, in lower case";
    if (!def->infer || !def->reference || !def->dtypes || !def->dtypes[0])
        return "it needs infer, reference and dtypes";
    if (!def->args || def->arg_count == 0 || def->arg_count > DP_MAX_ARGS ||
        def->args->size <= offsetof(dp_arg_def, name))
        return "it needs 1 to 32 arguments, each starting with its size";
    if (!def->cases || def->case_count == 0 || def->cases->size <= offsetof(dp_op_case, text))
        return "it needs a case, starting with its size";
    return NULL;
}

/* Points the definition at full-sized copies of its arguments and cases, in one block. */
static dp_status widen_arrays(dp_op_def *def)
{
    dp_arg_def *args = malloc(def->arg_count * sizeof *args + def->case_count * sizeof *def->cases);
    if (!args)
        return dpi_no_host_memory();
    dp_op_case *cases = (dp_op_case *)(args + def->arg_count);
    for (uint32_t i = 0; i < def->arg_count; i++) {
        dpi_copy_sized(&args[i], sizeof *args, dpi_sized_at(def->args, i));
        args[i].doc = args[i].doc ? args[i].doc : "";
        if (args[i].default_value.kind == DP_VALUE_NONE)
            args[i].default_value = dp_none();
    }
    for (uint32_t i = 0; i < def->case_count; i++)
        dpi_copy_sized(&cases[i], sizeof *cases, dpi_sized_at(def->cases, i));
    def->args = args;
    def->cases = cases;
    return DP_OK;
}

dp_status dpi_vendor_op_adopt(const char *plugin, const dp_op_def *given, dp_op_def *out_def)
{
    dpi_copy_sized(out_def, sizeof *out_def, given);
    const char *flaw = outline_flaw(out_def);
    const size_t prefix = strlen(plugin);
    if (!flaw && (strncmp(out_def->name, plugin, prefix) != 0 || out_def->name[prefix] != '.'))
        return dpi_error(DP_ERROR_PLUGIN,
                         "its operator \"%s\" is malformed: its name must start with \"%s.\"",
                         out_def->name, plugin);
    if (!flaw) {
        const dp_status status = widen_arrays(out_def);
        if (status != DP_OK)
            return status;
        out_def->doc = out_def->doc ? out_def->doc : "";
        flaw = schema_flaw(out_def);
        if (!flaw)
            return DP_OK;
        free((void *)out_def->args);
    }
    return dpi_error(DP_ERROR_PLUGIN, "its operator \"%.100s\" is malformed: %s",
                     out_def->name ? out_def->name : "", flaw);
}
