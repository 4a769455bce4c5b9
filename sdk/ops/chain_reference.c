/* The reference and the tolerance of elementwise_chain. Both run the steps' own on blocks of
 * elements. A value's radius is how far a kernel's may be from it: each step is tried at the
 * corners of its inputs' ranges, and adds its own bound. */
#include "chain.h"

#include "elementwise.h"

#include <float.h>
#include <stdlib.h>

enum { BLOCK = 128 };

/* As the conformance suite grants each inexact operator. */
#define UNDERFLOW_ERROR (1024.0 * FLT_MIN)

typedef struct column {
    dp_tensor view; /* of `room`, in f32 or bool */
    float room[BLOCK];
    float radius[BLOCK];
    bool is_inexact; /* some radius is not 0 */
} column;

typedef struct evaluation {
    const dp_value *args;
    chain_program program;
    dp_tensor extent;
    dp_dtype bounded; /* the dtype of the call if radii are wanted, or 0 */
    int64_t count;    /* of the block's elements */
    column values[CHAIN_VALUES];
} evaluation;

static void start_column(column *values, bool is_bool, int64_t count)
{
    values->view = dp_tensor_make(values->room, is_bool ? DP_BOOL : DP_F32, 1, &count);
    values->is_inexact = false;
    memset(values->radius, 0, sizeof values->radius);
}

static void load_operand(evaluation *state, uint32_t index, int64_t first)
{
    const dp_tensor own = dp_view_operand(&state->args[index]);
    const dp_tensor view = dp_view_broadcast(&own, &state->extent, 0);
    column *values = &state->values[CHAIN_FIRST_OPERAND + index];
    start_column(values, own.dtype == DP_BOOL, state->count);
    for (int64_t i = 0; i < state->count; i++)
        dp_set(&values->view, i, dp_get(&view, first + i));
}

/* `errors` may be NULL. These references and tolerances cannot fail on floats. */
static void apply(const evaluation *state, const chain_step *step, const dp_value *inputs,
                  column *result, const dp_tensor *errors)
{
    dp_value args[CHAIN_INPUTS + 1];
    dp_tensor bounds[CHAIN_INPUTS + 1];
    const dp_op_def *def = dp_chain_step_call(step, inputs, args);
    start_column(result, step->gives_bool, state->count);
    args[def->arg_count - 1] = dp_tensor_value(&result->view);
    def->reference(&(dp_call){.size = sizeof(dp_call), .op = step->op, .args = args});
    if (errors && def->tolerance) {
        bounds[def->arg_count - 1] = *errors;
        def->tolerance(args, chain_error_dtype(step, state->bounded), bounds);
    }
}

static void move_to_end(const column *values, bool upper, column *end)
{
    const bool is_bool = values->view.dtype == DP_BOOL;
    start_column(end, is_bool, values->view.shape[0]);
    for (int64_t i = 0; i < values->view.shape[0]; i++) {
        const double radius = values->radius[i], value = dp_get(&values->view, i);
        const double moved = is_bool ? upper : value + (upper ? radius : -radius);
        dp_set(&end->view, i, radius > 0 ? moved : value);
    }
}

/* Bit i of `corner` puts input i at the upper end of its range. */
static void try_corner(const evaluation *state, const chain_step *step, uint32_t corner,
                       column *result)
{
    column ends[CHAIN_INPUTS], moved;
    dp_value inputs[CHAIN_INPUTS];
    double errors[BLOCK] = {0};
    const dp_tensor error_view = dp_tensor_make(errors, DP_F64, 1, &state->count);
    for (uint32_t i = 0; i < step->input_count; i++) {
        move_to_end(&state->values[step->inputs[i]], corner >> i & 1, &ends[i]);
        inputs[i] = dp_tensor_value(&ends[i].view);
    }
    apply(state, step, inputs, &moved, &error_view);
    for (int64_t i = 0; i < state->count; i++) {
        const double own = errors[i] > 0 && isfinite(errors[i]) ? errors[i] + UNDERFLOW_ERROR : 0;
        const double distance = fabs(dp_get(&moved.view, i) - dp_get(&result->view, i));
        result->radius[i] = fmaxf(result->radius[i], (float)(distance + own));
        result->is_inexact |= result->radius[i] > 0;
    }
}

static double rounded(dp_dtype dtype, double value)
{
    if (dtype == DP_F32)
        return (float)value;
    return dp_small_float_decode(dtype, dp_small_float_encode(dtype, (float)value));
}

static void round_column(column *values, dp_dtype dtype)
{
    for (int64_t i = 0; i < values->view.shape[0]; i++) {
        const double value = values->room[i], radius = values->radius[i];
        const double middle = rounded(dtype, value);
        values->room[i] = (float)middle;
        if (radius > 0)
            values->radius[i] = (float)fmax(0, fmax(rounded(dtype, value + radius) - middle,
                                                    middle - rounded(dtype, value - radius)));
    }
}

static void run_step(evaluation *state, const chain_step *step, column *result)
{
    dp_value inputs[CHAIN_INPUTS];
    uint32_t inexact = 0;
    for (uint32_t i = 0; i < step->input_count; i++) {
        inputs[i] = dp_tensor_value(&state->values[step->inputs[i]].view);
        inexact |= state->values[step->inputs[i]].is_inexact ? BIT(i) : 0;
    }
    apply(state, step, inputs, result, NULL);
    for (uint32_t corner = 0; state->bounded && corner <= inexact; corner++)
        if (!(corner & ~inexact))
            try_corner(state, step, corner, result);
    if (!step->gives_bool)
        round_column(result, chain_result_dtype(step));
}

/* The last elementwise step's values, for the block that starts at element `first`. */
static const column *run_block(evaluation *state, int64_t first)
{
    column *results = &state->values[CHAIN_FIRST_STEP];
    state->count = dp_clamp_int(dp_tensor_count(&state->extent) - first, 0, BLOCK);
    for (uint32_t i = 0; i < CHAIN_OPERANDS; i++)
        if (state->args[i].kind != DP_VALUE_NONE)
            load_operand(state, i, first);
    for (uint32_t i = 0; i < state->program.count; i++)
        run_step(state, &state->program.steps[i], &results[i]);
    return &results[state->program.count - 1];
}

/* A reduction of the values, of the ends of their ranges, and their magnitude. */
typedef struct totals {
    double value, low, high, magnitude;
} totals;

static double combine(dp_op reduction, double total, double term)
{
    return reduction == DP_OP_MAX   ? dp_larger(total, term)
           : reduction == DP_OP_MIN ? dp_smaller(total, term)
                                    : total + term;
}

static void add_term(dp_op reduction, double value, double radius, bool is_first, totals *row)
{
    const totals term = {value, value - radius, value + radius, fabs(value) + radius};
    *row = is_first ? term
                    : (totals){combine(reduction, row->value, term.value),
                               combine(reduction, row->low, term.low),
                               combine(reduction, row->high, term.high),
                               row->magnitude + term.magnitude};
}

/* The result of a row, or its bound. */
static double conclude(const evaluation *state, const totals *row, int64_t length)
{
    const dp_op reduction = state->program.reduction;
    const double divisor = reduction == DP_OP_MEAN ? (double)length : 1;
    const bool adds = reduction == DP_OP_SUM || reduction == DP_OP_MEAN;
    if (!state->bounded)
        return row->value / divisor;
    return (fmax(row->high - row->value, row->value - row->low) +
            (adds ? dp_sum_error(length) * row->magnitude : 0)) /
           divisor;
}

static void evaluate(evaluation *state, const dp_tensor *target)
{
    const int64_t length = chain_row_length(&state->program, &state->extent);
    const column *last = NULL;
    for (int64_t index = 0, at = 0; index < dp_tensor_count(target); index++) {
        totals row = {0};
        for (int64_t term = 0; term < length; term++, at++) {
            if (!last || at % BLOCK == 0)
                last = run_block(state, at);
            add_term(state->program.reduction, dp_get(&last->view, at % BLOCK),
                     last->radius[at % BLOCK], term == 0, &row);
        }
        dp_set(target, index, conclude(state, &row, length));
    }
}

/* Results wait in a buffer, since one of a reduction may replace an operand of later rows. */
static dp_status evaluate_into(const dp_value *args, dp_dtype bounded, const dp_tensor *target)
{
    evaluation *state = malloc(sizeof *state);
    dp_tensor buffer = dp_shaped_like(target, target->dtype);
    buffer.data = malloc(dp_tensor_bytes(&buffer) + 1);
    const bool has_memory = state && buffer.data;
    if (has_memory) {
        state->args = args;
        state->extent = chain_extent(args, UINT32_MAX);
        state->bounded = bounded;
        chain_decode(args, &state->program);
        evaluate(state, &buffer);
        dp_move(target, 0, &buffer, 0, dp_tensor_count(target));
    }
    free(buffer.data);
    free(state);
    return has_memory ? DP_OK : dp_fail(DP_ERROR_OUT_OF_MEMORY, "the host is out of memory");
}

dp_status dp_chain_reference(const dp_call *call)
{
    return evaluate_into(call->args, 0, call->args[CHAIN_ARG_OUT].as.tensor);
}

dp_status dp_chain_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    return evaluate_into(args, dtype, &bounds[CHAIN_ARG_OUT]);
}
