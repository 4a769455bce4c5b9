/* Prints ops.h. */
#include "generator.h"

/* How an argument is declared in C, and the function that makes a dp_value of it. */
typedef struct binding {
    const char *type;
    const char *wrap;
} binding;

/* Lists, and options for which a plain 0 could not mean the default, are passed as a dp_value. */
static bool is_bare_value(const dp_arg_def *arg)
{
    const bool named = arg->kind == DP_VALUE_BOOL || arg->choices;
    const bool zero_is_default =
        named && arg->default_value.kind != DP_VALUE_NONE && arg->default_value.as.integer == 0;
    return arg->kind == DP_VALUE_INTS ||
           (arg->flags & DP_ARG_SCALAR && (arg->kind != DP_VALUE_TENSOR || is_optional(arg))) ||
           (is_optional(arg) && arg->kind != DP_VALUE_TENSOR && !zero_is_default);
}

static binding bind(const dp_arg_def *arg)
{
    static const binding by_kind[] = {
        [DP_VALUE_TENSOR] = {"const dp_tensor *", "dp_tensor_value"},
        [DP_VALUE_INT] = {"int64_t ", "dp_int"},
        [DP_VALUE_FLOAT] = {"double ", "dp_float"},
        [DP_VALUE_BOOL] = {"int ", "dp_bool"},
        [DP_VALUE_DTYPE] = {"dp_dtype ", "dp_dtype_value"},
    };
    if (is_bare_value(arg))
        return (binding){"dp_value ", ""};
    return arg->choices ? (binding){"int ", "dp_int"} : by_kind[arg->kind];
}

static bool has_options(const dp_op_def *def)
{
    for (uint32_t i = 0; i < def->arg_count; i++)
        if (is_optional(&def->args[i]))
            return true;
    return false;
}

static void print_options(const dp_op_def *def)
{
    static const char *const makers[] = {[DP_VALUE_INT] = "dp_int",
                                         [DP_VALUE_FLOAT] = "dp_float",
                                         [DP_VALUE_BOOL] = "dp_bool",
                                         [DP_VALUE_DTYPE] = "dp_dtype_value",
                                         [DP_VALUE_INTS] = "dp_ints"};
    printf("typedef struct dp_%s_options {\n", def->name);
    for (const dp_arg_def *arg = def->args; arg < def->args + def->arg_count; arg++) {
        if (!is_optional(arg))
            continue;
        printf("    %s%s;", bind(arg).type, arg->name);
        if (arg->choices)
            printf(" /* DP_%s_* */", upper(arg->choice_set).text);
        else if (arg->flags & DP_ARG_SCALAR)
            printf(" /* %sdp_int(...) or dp_float(...) */",
                   arg->kind == DP_VALUE_TENSOR ? "dp_tensor_value(...), " : "");
        else if (is_bare_value(arg))
            printf(" /* %s(...) */", makers[arg->kind]);
        printf("\n");
    }
    printf("} dp_%s_options;\n\n", def->name);
}

/* An operator's functions, by the end of their names. */
typedef enum form { PLAIN, WITH, VALUES } form;

static bool is_operand(const dp_arg_def *arg)
{
    return arg->flags & DP_ARG_SCALAR && !is_bare_value(arg);
}

static void print_prototype(const dp_op_def *def, form kind)
{
    static const char *const endings[] = {"", "_with", "_values"};
    printf("static inline dp_status dp_op_%s%s(\n    dp_stream *stream", def->name, endings[kind]);
    for (const dp_arg_def *arg = def->args; arg < def->args + def->arg_count; arg++)
        if (!is_optional(arg))
            printf(",\n    %s%s", kind == VALUES && is_operand(arg) ? "dp_value " : bind(arg).type,
                   arg->name);
    if (kind != PLAIN && has_options(def))
        printf(",\n    const dp_%s_options *options", def->name);
    printf(")\n");
}

static void print_value(const dp_arg_def *arg, form kind)
{
    const bool bare = is_bare_value(arg) || (kind == VALUES && is_operand(arg));
    const char *owner = is_optional(arg) ? "options->" : "";
    printf("        %s", is_optional(arg) ? "options ? " : "");
    printf(bare ? "%s%s%s" : "%s(%s%s)", bare ? "" : bind(arg).wrap, owner, arg->name);
    printf("%s,\n", is_optional(arg) ? " : dp_none()" : "");
}

static void print_function(const dp_op_def *def, form kind)
{
    print_prototype(def, kind);
    printf("{\n    const dp_value args[] = {\n");
    for (uint32_t i = 0; i < def->arg_count; i++)
        print_value(&def->args[i], kind);
    printf("    };\n    return dp_op_call(stream, DP_OP_%s, args, %u);\n}\n", upper(def->name).text,
           def->arg_count);
}

static void print_without_options(const dp_op_def *def)
{
    printf("\n");
    print_prototype(def, PLAIN);
    printf("{\n    return dp_op_%s_with(stream", def->name);
    for (uint32_t i = 0; i < def->arg_count; i++)
        if (!is_optional(&def->args[i]))
            printf(", %s", def->args[i].name);
    printf(", NULL);\n}\n");
}

static void print_operator(const dp_op_def *def)
{
    printf("\n/* ");
    print_signature(def);
    printf("%s */\n", def->flags & DP_OP_EXPERIMENTAL ? "\n * " EXPERIMENTAL_NOTE : "");
    if (has_options(def))
        print_options(def);
    print_function(def, has_options(def) ? WITH : PLAIN);
    if (has_options(def))
        print_without_options(def);
    for (uint32_t i = 0; i < def->arg_count; i++) {
        if (is_operand(&def->args[i])) {
            printf("\n");
            print_function(def, VALUES);
            break;
        }
    }
}

void print_calls(void)
{
    print_header_start(
        "A typed function for each operator. dp_op_NAME takes the required arguments, and\n"
        " * dp_op_NAME_with also a struct of the optional ones, in which zero always means the "
        "default.\n"
        " * dp_op_NAME_values takes a dp_value wherever a number may stand for a tensor.\n"
        " * docs/operators.md says what each computes.",
        "OPS");
    printf("\n#include <devplug/devplug.h>\n#include <devplug/op_ids.h>\n");
    for (uint32_t i = 0; i < dp_builtins.count; i++)
        print_operator(dp_builtins.defs[i]);
    print_header_end();
}
