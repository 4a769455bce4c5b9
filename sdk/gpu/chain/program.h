/* The program of `elementwise_chain`. Its encoding is experimental and no part of the ABI: any
 * change to it, or to the order of the variants in formulas/list.h, raises CHAIN_ENCODING.
 *
 * A step is one int. In decimal its digits are O V P XX YY ZZ, so 4300010200 is x1 + x2:
 *
 *   O    the operator's number, of any length
 *   V    0, or which of the variants that follow the operator in list.h
 *   P    the precision, a CHAIN_* below
 *   XX   the inputs, or 00 beyond the last: 01 to 08 are the operands, and 11 to 26 the steps
 *
 * A closing reduction takes the step before it. Its YY counts the last axes that it reduces, and
 * its ZZ is 01 if they stay. */
#ifndef CHAIN_PROGRAM_H
#define CHAIN_PROGRAM_H

#include "../formulas/table.h"

enum { CHAIN_ENCODING = 1, CHAIN_OPERANDS = 8, CHAIN_STEPS = 16, CHAIN_INPUTS = 3 };

/* The arguments after the operands. */
enum { CHAIN_ARG_PROGRAM = CHAIN_OPERANDS, CHAIN_ARG_ENCODING, CHAIN_ARG_DTYPE, CHAIN_ARG_OUT };

/* The values that inputs name. */
enum { CHAIN_FIRST_OPERAND = 1, CHAIN_FIRST_STEP = 11, CHAIN_VALUES = 11 + CHAIN_STEPS };

/* A step's result is an f32, with the error that its operator is allowed in some dtype. */
enum {
    CHAIN_AS_CALL, /* in the dtype of the call */
    CHAIN_AS_F32,
    CHAIN_TO_F16, /* in that dtype, to which it is also rounded */
    CHAIN_TO_BF16,
    CHAIN_PRECISIONS
};

/* Beside the rows of list.h. */
enum { CHAIN_ROW_CAST = ROW_COUNT, CHAIN_NO_ROW };

typedef struct chain_step {
    dp_op op;
    uint32_t variant, precision;
    uint32_t inputs[CHAIN_INPUTS];
    /* What follows from the digits. */
    uint32_t row, input_count;
    bool takes_bools, gives_bool;
    uint32_t operands; /* bit i: its result depends on argument i */
} chain_step;

typedef struct chain_program {
    uint32_t count; /* without the reduction */
    chain_step steps[CHAIN_STEPS];
    dp_op reduction; /* or 0 */
    int32_t axes;
    bool keepdims;
} chain_program;

static inline bool chain_is_reduction(dp_op op)
{
    return op == DP_OP_SUM || op == DP_OP_MEAN || op == DP_OP_MAX || op == DP_OP_MIN;
}

static inline bool chain_is_logical(dp_op op)
{
    return op == DP_OP_LOGICAL_NOT || op == DP_OP_LOGICAL_AND || op == DP_OP_LOGICAL_OR ||
           op == DP_OP_LOGICAL_XOR;
}

static inline uint32_t chain_row(dp_op op, uint32_t variant)
{
    static const dp_op ops[] = {
#define FORMULA(name, form, dtypes, ...) DP_OP_##name,
#define VARIANT(...) 0,
#include "../formulas/list.h"
    };
    if (op == DP_OP_CAST && variant == 0)
        return CHAIN_ROW_CAST;
    if (op == 0 || op == DP_OP_BITWISE_AND || op == DP_OP_BITWISE_OR || op == DP_OP_BITWISE_XOR)
        return CHAIN_NO_ROW;
    uint32_t row = 0;
    while (row < ROW_COUNT && ops[row] != op)
        row++;
    for (; variant > 0 && row + 1 < ROW_COUNT && !ops[row + 1]; variant--)
        row++;
    return row < ROW_COUNT && variant == 0 ? row : CHAIN_NO_ROW;
}

static inline int64_t chain_encode(const chain_step *step)
{
    int64_t code = ((int64_t)step->op * 10 + step->variant) * 10 + step->precision;
    for (int i = 0; i < CHAIN_INPUTS; i++)
        code = code * 100 + step->inputs[i];
    return code;
}

/* Takes any int. It leaves `operands` 0. */
static inline chain_step chain_decode_step(int64_t code)
{
    chain_step step = {0};
    for (int i = CHAIN_INPUTS; i-- > 0; code /= 100)
        step.inputs[i] = (uint32_t)(code % 100);
    step.precision = (uint32_t)(code % 10);
    step.variant = (uint32_t)(code / 10 % 10);
    step.op = code > 0 && code / 100 <= UINT32_MAX ? (dp_op)(code / 100) : 0;
    step.row = chain_row(step.op, step.variant);
    const uint32_t form = step.row < ROW_COUNT ? formula_at(step.row)->form : FORM_UNARY;
    step.input_count = form & FORM_INPUTS;
    step.takes_bools = chain_is_logical(step.op);
    step.gives_bool = step.takes_bools || form & FORM_GIVES_BOOL;
    return step;
}

/* For a kernel's `accepts`, before it decodes anything. */
static inline const char *chain_refusal(const dp_value *args)
{
    return args[CHAIN_ARG_ENCODING].as.integer == CHAIN_ENCODING
               ? NULL
               : "it was built for another encoding of programs";
}

/* The program of a call that the core has checked. */
static inline void chain_decode(const dp_value *args, chain_program *out_program)
{
    const dp_value *codes = &args[CHAIN_ARG_PROGRAM];
    uint32_t operands[CHAIN_VALUES] = {0};
    for (uint32_t i = 0; i < CHAIN_OPERANDS; i++)
        operands[CHAIN_FIRST_OPERAND + i] = 1U << i;
    *out_program = (chain_program){0};
    for (uint32_t index = 0; index < codes->count; index++) {
        chain_step step = chain_decode_step(codes->as.integers[index]);
        if (chain_is_reduction(step.op)) {
            out_program->reduction = step.op;
            out_program->axes = (int32_t)step.inputs[1];
            out_program->keepdims = step.inputs[2];
            return;
        }
        for (uint32_t i = 0; i < step.input_count; i++)
            step.operands |= operands[step.inputs[i]];
        operands[CHAIN_FIRST_STEP + index] = step.operands;
        out_program->steps[out_program->count++] = step;
    }
}

/* The dtype that a step's result is rounded to. */
static inline dp_dtype chain_result_dtype(const chain_step *step)
{
    if (step->gives_bool)
        return DP_BOOL;
    return step->precision == CHAIN_TO_F16    ? DP_F16
           : step->precision == CHAIN_TO_BF16 ? DP_BF16
                                              : DP_F32;
}

/* The dtype whose error a step is allowed. */
static inline dp_dtype chain_error_dtype(const chain_step *step, dp_dtype of_call)
{
    return step->precision == CHAIN_AS_CALL ? of_call : chain_result_dtype(step);
}

/* The shape to which the operands that have a bit in `operands` broadcast. */
static inline dp_tensor chain_extent(const dp_value *args, uint32_t operands)
{
    int64_t shape[DP_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    int32_t rank = 0;
    for (uint32_t i = 0; i < CHAIN_OPERANDS; i++) {
        const dp_tensor *tensor = operands >> i & 1 ? dp_value_tensor(&args[i]) : NULL;
        if (!tensor)
            continue;
        rank = tensor->rank > rank ? tensor->rank : rank;
        for (int32_t axis = 0; axis < tensor->rank; axis++)
            if (tensor->shape[axis] != 1)
                shape[DP_MAX_RANK - tensor->rank + axis] = tensor->shape[axis];
    }
    return dp_tensor_make(NULL, DP_F32, rank, shape + DP_MAX_RANK - rank);
}

/* The number of terms that each result of the reduction has. */
static inline int64_t chain_row_length(const chain_program *program, const dp_tensor *extent)
{
    int64_t length = 1;
    for (int32_t axis = extent->rank - program->axes; axis < extent->rank; axis++)
        length *= extent->shape[axis];
    return length;
}

/* Whether the output of a reduction could be an operand that other rows read too. */
static inline bool chain_may_overwrite_terms(const dp_value *args, const chain_program *program)
{
    const dp_tensor *out = args[CHAIN_ARG_OUT].as.tensor;
    for (uint32_t i = 0; program->reduction && !program->keepdims && i < CHAIN_OPERANDS; i++) {
        const dp_tensor *tensor = dp_value_tensor(&args[i]);
        if (tensor && tensor->rank == out->rank &&
            memcmp(tensor->shape, out->shape, (size_t)out->rank * sizeof *out->shape) == 0)
            return true;
    }
    return false;
}

#endif
