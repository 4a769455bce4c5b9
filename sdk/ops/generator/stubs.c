/* Prints ops.pyi, the typed signatures of Python's devplug.ops. They follow the rules of
 * sdk/bridges/python/devplug/_schema.py. */
#include "generator.h"

static const char start[] =
    "# " GENERATED_NOTE "\n"
    "# fmt: off\n"
    "# ruff: noqa: E501\n"
    "from collections.abc import Iterable\n"
    "from typing import Any, Literal, SupportsIndex, TypeAlias, overload, type_check_only\n\n"
    "from typing_extensions import TypeVar\n\n"
    "from . import Array, Device, DType, Operator, Tensor\n\n"
    "# Results are of the kind of the first array.\n"
    "_A = TypeVar(\"_A\", bound=Array, default=Tensor)\n"
    "_Device: TypeAlias = Device | str | int | None\n"
    "_DType: TypeAlias = DType | Any\n"
    "_Ints: TypeAlias = SupportsIndex | Iterable[SupportsIndex]\n";

static bool is_output(const dp_arg_def *arg)
{
    return (arg->flags & DP_ARG_OUTPUT) != 0;
}

static uint32_t count_outputs(const dp_op_def *def, bool optional)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < def->arg_count; i++)
        count += is_output(&def->args[i]) && is_optional(&def->args[i]) == optional;
    return count;
}

static uint32_t count_positional(const dp_op_def *def)
{
    uint32_t count = 0;
    for (bool optional = false; count < def->arg_count; count++) {
        const dp_arg_def *arg = &def->args[count];
        if (arg->kind != DP_VALUE_TENSOR || is_output(arg) || (optional && !is_optional(arg)))
            break;
        optional = is_optional(arg);
    }
    return count;
}

static void print_type(const dp_arg_def *arg)
{
    static const char *const types[] = {
        [DP_VALUE_TENSOR] = "_A", [DP_VALUE_INT] = "int",      [DP_VALUE_FLOAT] = "float",
        [DP_VALUE_BOOL] = "bool", [DP_VALUE_DTYPE] = "_DType", [DP_VALUE_INTS] = "_Ints"};
    if (!arg->choices) {
        printf("%s", types[arg->kind]);
        printf("%s", arg->kind == DP_VALUE_TENSOR && arg->flags & DP_ARG_SCALAR ? " | float" : "");
        return;
    }
    for (int i = 0; arg->choices[i]; i++)
        printf("%s\"%s\"", i ? ", " : "Literal[", arg->choices[i]);
    printf("]");
}

static void print_default(const dp_arg_def *arg)
{
    const word text = default_text(arg);
    if (!text.text[0])
        printf(" | None = None");
    else if (arg->kind == DP_VALUE_BOOL)
        printf(" = %s", arg->default_value.as.integer ? "True" : "False");
    else
        printf(arg->choices || arg->kind == DP_VALUE_DTYPE ? " = \"%s\"" : " = %s", text.text);
}

/* Without `extras`, the call asks for no optional output. */
static void print_call(const dp_op_def *def, bool extras)
{
    const uint32_t positional = count_positional(def);
    printf("    def __call__(self, /");
    for (uint32_t i = 0; i < def->arg_count; i++) {
        const dp_arg_def *arg = &def->args[i];
        printf("%s, %s: ", i == positional ? ", *" : "", arg->name);
        if (is_output(arg) && is_optional(arg)) {
            printf("%s | None = None", extras ? "_A | bool" : "Literal[False]");
            continue;
        }
        print_type(arg);
        if (is_optional(arg) || is_output(arg))
            print_default(arg);
    }
    printf("%s, device: _Device = None) -> ", positional == def->arg_count ? ", *" : "");
    const uint32_t count = count_outputs(def, false);
    if (extras || count < 2)
        printf("%s", extras ? "tuple[_A, ...]" : count ? "_A" : "None");
    for (uint32_t i = 0; !extras && count >= 2 && i < count; i++)
        printf("%s_A%s", i ? ", " : "tuple[", i + 1 == count ? "]" : "");
    printf(": ...\n");
}

static void print_operator(const dp_op_def *def)
{
    const bool has_extras = count_outputs(def, true) > 0;
    printf("\n@type_check_only\nclass _%s(Operator):\n", def->name);
    if (has_extras && count_outputs(def, false) > 0) {
        printf("    @overload\n");
        print_call(def, false);
        printf("    @overload\n");
    }
    print_call(def, has_extras);
    printf("\n%s: _%s\nr\"\"\"%s\"\"\"\n", def->name, def->name, def->doc);
}

void print_stubs(void)
{
    printf("%s", start);
    for (uint32_t i = 0; i < dp_builtins.count; i++)
        print_operator(dp_builtins.defs[i]);
}
