/* dp-generate op_ids.h|ops.h|operators.md|ops.pyi prints that file. */
#include "generator.h"

#include <ctype.h>
#include <devplug/plugin.h>

/* Only the tables are read, so no operator ever calls the host. */
const dp_host *dp_plugin_host;

word upper(const char *name)
{
    word result = {""};
    for (size_t i = 0; name[i] && i + 1 < sizeof result.text; i++)
        result.text[i] = (char)toupper((unsigned char)name[i]);
    return result;
}

word default_text(const dp_arg_def *arg)
{
    const dp_value value = arg->default_value;
    word result = {""};
    if (value.kind == DP_VALUE_FLOAT)
        snprintf(result.text, sizeof result.text, "%g", value.as.real);
    else if (value.kind == DP_VALUE_BOOL)
        snprintf(result.text, sizeof result.text, "%s", value.as.integer ? "true" : "false");
    else if (value.kind == DP_VALUE_DTYPE)
        snprintf(result.text, sizeof result.text, "%s", dp_dtype_name((dp_dtype)value.as.integer));
    else if (value.kind == DP_VALUE_INT && arg->choices)
        snprintf(result.text, sizeof result.text, "%s", arg->choices[value.as.integer]);
    else if (value.kind == DP_VALUE_INT)
        snprintf(result.text, sizeof result.text, "%lld", (long long)value.as.integer);
    return result;
}

static void print_group(const dp_op_def *def, bool tensors, uint32_t output_flag, const char *lead)
{
    for (const dp_arg_def *arg = def->args; arg < def->args + def->arg_count; arg++) {
        if ((arg->kind == DP_VALUE_TENSOR) != tensors ||
            (arg->flags & DP_ARG_OUTPUT) != output_flag)
            continue;
        const word fallback = default_text(arg);
        const char *mark = fallback.text[0] ? "=" : "?";
        printf("%s%s%s%s", lead, arg->name, is_optional(arg) ? mark : "", fallback.text);
        lead = ", ";
    }
}

void print_signature(const dp_op_def *def)
{
    printf("%s(", def->name);
    print_group(def, true, 0, "");
    print_group(def, false, 0, "; ");
    printf(")");
    print_group(def, true, DP_ARG_OUTPUT, " -> ");
}

void print_header_start(const char *purpose, const char *guard)
{
    printf("/* %s\n *\n * " GENERATED_NOTE " */\n/* clang-format off */\n", purpose);
    printf("#ifndef DEVPLUG_%s_H\n#define DEVPLUG_%s_H\n", guard, guard);
}

void print_header_end(void)
{
    printf("\n#endif\n");
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*print)(void);
    } files[] = {{"op_ids.h", print_ids},
                 {"ops.h", print_calls},
                 {"operators.md", print_page},
                 {"ops.pyi", print_stubs}};

    for (size_t i = 0; argc == 2 && i < DP_COUNT_OF(files); i++) {
        if (strcmp(argv[1], files[i].name) != 0)
            continue;
        files[i].print();
        if (fflush(stdout) == 0 && !ferror(stdout))
            return 0;
        perror("dp-generate");
        return 1;
    }
    fprintf(stderr, "usage: dp-generate op_ids.h|ops.h|operators.md|ops.pyi\n");
    return 2;
}
