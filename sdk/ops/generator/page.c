/* Prints docs/operators.md. */
#include "generator.h"

static const char rules[] =
    "## Rules for all\n\n"
    "- Arguments are ordered as inputs, attributes, outputs; `?` or a default marks an optional "
    "one. "
    "An operator's name, number and meaning never change, and its schema only gains optional "
    "arguments at its end, unless it is marked as experimental.\n"
    "- Tensors have the dtype of the call unless their row says otherwise. Nothing is promoted.\n"
    "- f16 and bf16 are computed in f32 and rounded once, to nearest even.\n"
    "- A *number* is given with `dp_int`, `dp_float` or `dp_bool`, and counts as a tensor of rank "
    "0 in the dtype of the call, except that beside f16 and bf16 it keeps the precision of f32, "
    "even "
    "in a comparison: no f16 equals 0.1. A "
    "call in bool or integers refuses a float, and an int that its dtype cannot hold. At least one "
    "operand must be a tensor.\n"
    "- A number, or an attribute that *varies*, may change with every call. Each other value of an "
    "attribute is planned anew.\n"
    "- Integers wrap round. Dividing one by zero is a fault.\n"
    "- A tensor has rank 0 to 8, any element-aligned address and any strides, negative ones too; "
    "a stride of 0 repeats an input. It may be empty or have more than 2³¹ elements. A negative "
    "`axis` counts from the end.\n"
    "- The caller allocates the outputs, and `dp_op_infer` gives their shapes. A tensor that is "
    "written shares no "
    "element with another argument, unless its row says that it may be the very same view.\n"
    "- A wrong shape, dtype or attribute fails the call, and nothing is queued. A bad index or "
    "length inside a tensor is a "
    "*fault*: the stream's next synchronisation returns `DP_ERROR_BAD_DATA`. The call's outputs "
    "are then unspecified, but "
    "nothing outside them is touched. A call whose outputs are all empty does not run.\n"
    "- NaN propagates, through maxima and `relu` too. An empty sum is 0, an empty mean NaN and an "
    "empty maximum an error.\n"
    "- The same call on the same device gives the same bits, unless its operator says "
    "otherwise.\n\n"
    "## Calling one from C\n\n"
    "```c\n#include <devplug/ops.h>\n\n"
    "dp_op_add(stream, &x, &y, &sum);\n"
    "dp_op_multiply_values(stream, dp_tensor_value(&sum), dp_float(0.5), &sum);\n"
    "dp_op_rms_norm_with(stream, &sum, &out,\n"
    "                    &(dp_rms_norm_options){.weight = &weight, .eps = "
    "dp_float(1e-5)});\n```\n\n"
    "A field of an options struct that is left zero means the default.\n";

static const char composition_rules[] =
    "\n- A composition uses the device's own kernel for any of its parts that has one, so each new "
    "kernel also speeds up what is made of it.\n"
    "- It computes f16 and bf16 in f32, rounds once, and meets the same tolerance as a kernel.\n"
    "- For calls in f32, f16, bf16, i64 and bool, most primitives need only take contiguous "
    "tensors in f32, i64 and bool: the core casts f16 and bf16, copies strided tensors, and makes "
    "tensors of numbers. `matmul` need only take the bare product.\n"
    "- `copy` and `cast` need every dtype, and `copy` any strides. `uniform`, `normal`, `sort`, "
    "`take_along_axis` and `index_put` need f16 and bf16 too, since a cast would change their "
    "bits.\n"
    "- The core never casts or copies a tensor that is updated in place, so `kv_cache_write` and "
    "`adamw` need primitives that take its strides.\n"
    "- Intermediate results are scratch memory, often several times the size of the call's "
    "tensors. `attention` keeps to bands of queries. `paged_attention` gathers its pages, and for "
    "a prefill builds a mask of B·T·M·page size bytes.\n"
    "- A grouped product takes one tile of 128 rows at a time, and copies its group's matrix.\n"
    "- Convolutions hold about 2²² window elements at a time, pooling and `interpolate` keep to "
    "bands of planes, and `nms` makes two small calls for each box.\n"
    "- A length or grouping fault is reported as an index fault.\n";

static const char *role_of(const dp_arg_def *arg)
{
    static const char *const kinds[] = {
        [DP_VALUE_TENSOR] = "input", [DP_VALUE_INT] = "int",     [DP_VALUE_FLOAT] = "float",
        [DP_VALUE_BOOL] = "bool",    [DP_VALUE_DTYPE] = "dtype", [DP_VALUE_INTS] = "ints"};
    if (arg->flags & DP_ARG_OUTPUT)
        return "output";
    if (arg->flags & DP_ARG_IN_PLACE)
        return "in place";
    if (arg->flags & DP_ARG_SCALAR)
        return arg->kind == DP_VALUE_TENSOR ? "input or number" : "number";
    return arg->choices ? "choice" : kinds[arg->kind];
}

static void print_argument(const dp_op_def *def, const dp_arg_def *arg)
{
    printf("| `%s` | %s | ", arg->name, role_of(arg));
    for (int i = 0; arg->choices && arg->choices[i]; i++)
        printf("`%s`%s", arg->choices[i], arg->choices[i + 1] ? ", " : ": ");
    printf("%s", arg->doc);
    const char *lead = "; may be the same view as";
    for (uint32_t i = 0; i < def->arg_count; i++) {
        if (arg->may_alias >> i & 1) {
            printf("%s `%s`", lead, def->args[i].name);
            lead = " or";
        }
    }
    printf("%s |\n", arg->flags & DP_ARG_VARIES ? "; varies" : "");
}

static void print_section(const dp_op_def *def)
{
    printf("\n## %s\n\n`", def->name);
    print_signature(def);
    printf("`\n\n%s%s\n\nThe dtype of the call is %s`%s`:",
           def->flags & DP_OP_EXPERIMENTAL ? "**" EXPERIMENTAL_NOTE "**\n\n" : "", def->doc,
           def->args[def->dtype_arg].kind == DP_VALUE_DTYPE ? "" : "that of ",
           def->args[def->dtype_arg].name);
    for (const dp_dtype *dtype = def->dtypes; *dtype; dtype++)
        printf(" %s%s", dp_dtype_name(*dtype), dtype[1] ? "," : ".");
    printf("%s%s%s\n\n",
           def->flags & DP_OP_UNORDERED
               ? " It may add with atomics, so the last bits can differ from run to run."
               : "",
           def->flags & DP_OP_PRIMITIVE ? " It is a [primitive](#primitives)." : "",
           def->flags & DP_OP_COMPOSITE
               ? " It is meant to be composed: no device needs a kernel for it, and `devctl test "
                 "--native` accepts that route."
               : "");
    printf("| argument | kind | meaning |\n|---|---|---|\n");
    for (uint32_t i = 0; i < def->arg_count; i++)
        print_argument(def, &def->args[i]);
}

static void print_primitives(void)
{
    printf(
        "\n## Primitives\n\nA device that has kernels for these runs every other operator by the "
        "`composed` route:\n\n");
    for (uint32_t i = 0; i < dp_builtins.count; i++)
        if (dp_builtins.defs[i]->flags & DP_OP_PRIMITIVE)
            printf("`%s`\n", dp_builtins.defs[i]->name);
    printf("%s", composition_rules);
}

void print_page(void)
{
    printf("<!-- " GENERATED_NOTE " -->\n# Operators\n\n");
    for (uint32_t i = 0; i < dp_builtins.count; i++)
        printf("[%s](#%s)%s\n", dp_builtins.defs[i]->name, dp_builtins.defs[i]->name,
               i + 1 < dp_builtins.count ? "," : "");
    printf("\n%s", rules);
    print_primitives();
    for (uint32_t i = 0; i < dp_builtins.count; i++)
        print_section(dp_builtins.defs[i]);
}
