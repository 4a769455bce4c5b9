/* elementwise_chain: its schema and the checks of its program. */
#include "chain.h"

#include "../core/builtins.h"
#include "chain_cases.h"
#include "reduction.h"

#include <inttypes.h>

#define LATER(name) OPTIONAL_OPERAND(name, "as x1")

static const dp_arg_def chain_args[] = {
    OPERAND("x1", "f32, f16, bf16 or bool, whatever the others are; they all broadcast"),
    LATER("x2"),
    LATER("x3"),
    LATER("x4"),
    LATER("x5"),
    LATER("x6"),
    LATER("x7"),
    LATER("x8"),
    [CHAIN_ARG_PROGRAM] = ARG(DP_VALUE_INTS, 0, "program", "1 to 16 steps, one int each"),
    [CHAIN_ARG_ENCODING] = ARG(DP_VALUE_INT, 0, "encoding", "the version of the program's form"),
    [CHAIN_ARG_DTYPE] = ARG(DP_VALUE_DTYPE, 0, "dtype", "of a result that is no bool"),
    [CHAIN_ARG_OUT] = OUTPUT("out", "the last step's result", .may_alias = BIT(CHAIN_OPERANDS) - 1),
};

const dp_op_def *dp_chain_step_call(const chain_step *step, const dp_value *inputs,
                                    dp_value *out_args)
{
    const dp_op_def *def = dp_builtins.defs[step->op - 1];
    const uint32_t last = def->arg_count - 2;
    for (uint32_t i = 0; i < def->arg_count; i++)
        out_args[i] = i < step->input_count ? inputs[i] : def->args[i].default_value;
    if (step->row == CHAIN_ROW_CAST) {
        out_args[last] = dp_dtype_value(DP_F32);
    } else if (step->variant) {
        const double number = formula_at(step->row)->number;
        out_args[last] = def->args[last].choices ? dp_int((int64_t)number) : dp_float(number);
    }
    return def;
}

/* The state of a check that goes step by step. Bit i of a set stands for value i. */
typedef struct reading {
    uint32_t index;
    int64_t code;
    uint32_t known, bools, used;
} reading;

#define REFUSE_STEP(at, format, ...)                                                               \
    dp_refuse("step %" PRIu32 " of the program, %" PRId64 ", " format, (at)->index + 1,            \
              (at)->code, ##__VA_ARGS__)

/* The core checks the size of each tensor, but a reduction's terms are none. */
static bool expect_countable(const dp_tensor *shape)
{
    double count = 1;
    for (int32_t axis = 0; axis < shape->rank; axis++)
        count *= fmax(1, (double)shape->shape[axis]);
    return count <= 0x1p58 || dp_refuse("the operands broadcast to %s, whose size overflows",
                                        dp_shape_format(shape->rank, shape->shape).text);
}

static bool expect_operands(const dp_value *args, reading *at)
{
    dp_tensor shape = {0};
    bool has_tensor = false;
    for (uint32_t i = 0; i < CHAIN_OPERANDS; i++) {
        const dp_tensor *tensor = dp_value_tensor(&args[i]), so_far = shape;
        at->known |= args[i].kind != DP_VALUE_NONE ? BIT(CHAIN_FIRST_OPERAND + i) : 0;
        if (!tensor)
            continue;
        has_tensor = true;
        if (tensor->dtype == DP_BOOL)
            at->bools |= BIT(CHAIN_FIRST_OPERAND + i);
        else if (tensor->dtype != DP_F32 && tensor->dtype != DP_F16 && tensor->dtype != DP_BF16)
            return dp_refuse("%s has dtype %s; it must be f32, f16, bf16 or bool",
                             chain_args[i].name, dp_dtype_name(tensor->dtype));
        if (!dp_broadcast_shapes(&so_far, tensor, 0, &shape))
            return dp_refuse("%s has shape %s and the operands before it have %s, which do not "
                             "broadcast",
                             chain_args[i].name, dp_shape_format(tensor->rank, tensor->shape).text,
                             dp_shape_format(so_far.rank, so_far.shape).text);
    }
    return has_tensor ? expect_countable(&shape)
                      : dp_refuse("every operand is a number; one must be a tensor");
}

static bool expect_input(reading *at, const chain_step *step, uint32_t position)
{
    const uint32_t value = step->inputs[position];
    if (position >= step->input_count)
        return value == 0 || REFUSE_STEP(at, "has more than %" PRIu32 " inputs", step->input_count);
    if (value >= CHAIN_VALUES || !(at->known & BIT(value)))
        return REFUSE_STEP(at, "takes %02" PRIu32 ", which is no given operand or earlier step",
                           value);
    const bool wants_bool = step->takes_bools || (step->op == DP_OP_WHERE && position == 0);
    at->used |= BIT(value);
    return step->op == DP_OP_CAST || wants_bool == (at->bools >> value & 1) ||
           REFUSE_STEP(at, "takes %02" PRIu32 ", which must be a %s", value,
                       wants_bool ? "bool" : "float");
}

static bool expect_step(reading *at, const chain_step *step)
{
    if (step->row == CHAIN_NO_ROW)
        return REFUSE_STEP(at, "names no operator or variant that a chain can hold");
    if (step->precision >= (step->gives_bool ? 1 : CHAIN_PRECISIONS))
        return REFUSE_STEP(at, "cannot have the precision %" PRIu32, step->precision);
    for (uint32_t position = 0; position < CHAIN_INPUTS; position++)
        if (!expect_input(at, step, position))
            return false;
    at->known |= BIT(CHAIN_FIRST_STEP + at->index);
    at->bools |= step->gives_bool ? BIT(CHAIN_FIRST_STEP + at->index) : 0;
    return true;
}

static bool expect_reduction(reading *at, const chain_step *step, const dp_value *args)
{
    const dp_tensor extent = chain_extent(args, UINT32_MAX);
    const uint32_t axes = step->inputs[1];
    if (at->index + 1 < args[CHAIN_ARG_PROGRAM].count)
        return REFUSE_STEP(at, "is a reduction, but not the last step");
    if (at->index == 0 || step->inputs[0] != CHAIN_FIRST_STEP + at->index - 1)
        return REFUSE_STEP(at, "is a reduction, which must take the step before it");
    if (step->variant || step->precision || step->inputs[2] > 1)
        return REFUSE_STEP(at, "is a reduction, which has no variant or precision and ends in 00 "
                               "or 01");
    if (axes == 0 || axes > (uint32_t)extent.rank)
        return REFUSE_STEP(at, "reduces %" PRIu32 " axes of the shape %s", axes,
                           dp_shape_format(extent.rank, extent.shape).text);
    const uint32_t reduced = BIT(extent.rank) - BIT(extent.rank - axes);
    if ((step->op == DP_OP_MAX || step->op == DP_OP_MIN) &&
        dp_view_terms(&extent, reduced).length == 0)
        return REFUSE_STEP(at, "takes the maximum or minimum of an empty axis");
    return expect_input(at, step, 0);
}

static bool expect_all_used(const reading *at)
{
    const uint32_t idle = at->known & ~at->used & ~BIT(CHAIN_FIRST_STEP + at->index);
    const int value = idle ? __builtin_ctz(idle) : 0;
    if (value >= CHAIN_FIRST_STEP)
        return dp_refuse("no step takes the result of step %d", value - CHAIN_FIRST_STEP + 1);
    return !idle || dp_refuse("no step takes %s", chain_args[value - CHAIN_FIRST_OPERAND].name);
}

static bool expect_program(const dp_value *args)
{
    const dp_value *codes = &args[CHAIN_ARG_PROGRAM];
    reading at = {0};
    if (args[CHAIN_ARG_ENCODING].as.integer != CHAIN_ENCODING)
        return dp_refuse("encoding is %" PRId64 ", and this devplug reads only %d",
                         args[CHAIN_ARG_ENCODING].as.integer, CHAIN_ENCODING);
    if (codes->count == 0 || codes->count > CHAIN_STEPS)
        return dp_refuse("program has %" PRIu32 " steps; it must have 1 to %d", codes->count,
                         CHAIN_STEPS);
    if (!expect_operands(args, &at))
        return false;
    for (uint32_t index = 0; index < codes->count; index++) {
        at.index = index;
        at.code = codes->as.integers[index];
        const chain_step step = chain_decode_step(at.code);
        if (!(chain_is_reduction(step.op) ? expect_reduction(&at, &step, args)
                                          : expect_step(&at, &step)))
            return false;
    }
    return expect_all_used(&at);
}

static dp_status chain_infer(const dp_value *args, dp_tensor *outputs)
{
    if (!expect_program(args))
        return DP_ERROR_INVALID_ARGUMENT;
    chain_program program;
    chain_decode(args, &program);
    const dp_tensor extent = chain_extent(args, UINT32_MAX);
    dp_tensor *out = &outputs[CHAIN_ARG_OUT];
    out->dtype = program.steps[program.count - 1].gives_bool
                     ? DP_BOOL
                     : (dp_dtype)args[CHAIN_ARG_DTYPE].as.integer;
    dp_reduced_shape(&extent, BIT(extent.rank) - BIT(extent.rank - program.axes), program.keepdims,
                     out);
    return DP_OK;
}

const dp_op_def dp_def_elementwise_chain = {
    OPERATOR(elementwise_chain, chain_args),
    .doc = "Several elementwise operators in one pass, as a graph fuses them. A step applies an "
           "operator on floats, a logical one or a cast to operands and earlier steps. The last "
           "may instead be `sum`, `mean`, `max` or `min` over the last axes. A step's result is an "
           "f32 or a bool, unless the step says that it is rounded to 16 bits. `chain/program.h`, "
           "which is installed with the GPU sources, defines the program.",
    .flags = DP_OP_COMPOSITE | DP_OP_EXPERIMENTAL,
    .dtype_arg = CHAIN_ARG_DTYPE,
    .dtypes = dp_float_dtypes,
    .infer = chain_infer,
    .reference = dp_chain_reference,
    .compose = dp_compose_elementwise_chain,
    .tolerance = dp_chain_tolerance,
    CASES(chain_cases),
};
