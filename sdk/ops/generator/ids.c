/* Prints op_ids.h. */
#include "generator.h"

/* Operators share sets of choices, and each set is printed for its first user only. */
static bool is_first_user(const dp_arg_def *wanted)
{
    for (uint32_t i = 0; i < dp_builtins.count; i++) {
        const dp_op_def *def = dp_builtins.defs[i];
        for (const dp_arg_def *arg = def->args; arg < def->args + def->arg_count; arg++)
            if (arg->choices == wanted->choices)
                return arg == wanted;
    }
    return false;
}

static void print_choices(const dp_arg_def *arg)
{
    printf("/* The choices of `%s`. */\nenum {\n", arg->name);
    for (int i = 0; arg->choices[i]; i++)
        printf("    DP_%s_%s = %d%s\n", upper(arg->choice_set).text, upper(arg->choices[i]).text, i,
               arg->choices[i + 1] ? "," : "");
    printf("};\n");
}

static void print_positions(const dp_op_def *def)
{
    const word name = upper(def->name);
    printf("\n/* ");
    print_signature(def);
    printf(" */\n#define DP_%s_NAME \"%s\"\nenum {\n", name.text, def->name);
    for (uint32_t i = 0; i < def->arg_count; i++)
        printf("    DP_%s_%s = %u,\n", name.text, upper(def->args[i].name).text, i);
    printf("    DP_%s_ARG_COUNT = %u\n};\n", name.text, def->arg_count);
    for (uint32_t i = 0; i < def->arg_count; i++)
        if (def->args[i].choices && is_first_user(&def->args[i]))
            print_choices(&def->args[i]);
}

void print_ids(void)
{
    print_header_start(
        "The permanent numbers of the operators, of their arguments and of their choices.",
        "OP_IDS");
    printf("\nenum {\n");
    for (uint32_t i = 0; i < dp_builtins.count; i++)
        printf("    DP_OP_%s = %u%s\n", upper(dp_builtins.defs[i]->name).text,
               dp_builtins.defs[i]->number, i + 1 < dp_builtins.count ? "," : "");
    printf("};\n");
    for (uint32_t i = 0; i < dp_builtins.count; i++)
        print_positions(dp_builtins.defs[i]);
    print_header_end();
}
