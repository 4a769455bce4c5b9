/* Makes a call of elementwise_chain from the calls that a graph's matcher has grouped. */
#include "../core/builtins.h"
#include "../graph/patterns.h"
#include "chain.h"
#include "reduction.h"

_Static_assert((int)CHAIN_STEPS <= (int)DP_FUSION_LIST_LENGTH, "a program fits a fused call");

static const dp_op_def *definition(dp_op op)
{
    return dp_builtins.defs[op - 1];
}

static const dp_tensor *output_of(const dp_link *link)
{
    return link->args[definition(link->op)->arg_count - 1].as.tensor;
}

static bool is_chain_float(dp_dtype dtype)
{
    return dtype == DP_F32 || dtype == DP_F16 || dtype == DP_BF16;
}

/* How many axes a reduction takes if they are the last ones, and else 0. */
static uint32_t count_last_axes(const dp_value *args)
{
    const uint32_t reduced = dp_reduced_axes(args);
    const int32_t rank = args[REDUCE_X].as.tensor->rank, count = __builtin_popcount(reduced);
    return reduced == BIT(rank) - BIT(rank - count) ? (uint32_t)count : 0;
}

static bool is_step(dp_op op, const dp_value *args)
{
    const dp_op_def *def = definition(op);
    const dp_dtype dtype = dp_def_dtype(def, args);
    if (op == DP_OP_CAST)
        return (is_chain_float(dtype) || dtype == DP_BOOL) &&
               is_chain_float((dp_dtype)args[DP_CAST_DTYPE].as.integer);
    if (chain_is_logical(op))
        return args[0].kind == DP_VALUE_TENSOR && args[1].kind != DP_VALUE_INT;
    return is_chain_float(dtype);
}

dp_chain_role dp_chain_role_of(dp_op op, const dp_value *args)
{
    if (chain_is_reduction(op))
        return is_chain_float(args[REDUCE_X].as.tensor->dtype) && count_last_axes(args) > 0
                   ? DP_CHAIN_END
                   : DP_CHAIN_NONE;
    return chain_row(op, 0) != CHAIN_NO_ROW && is_step(op, args) ? DP_CHAIN_STEP : DP_CHAIN_NONE;
}

/* Each step rounds as its call would. A value that is stored by one call and computed again in a
 * chain would otherwise differ from itself, and their difference may feed an exp or a root. */
static uint32_t precision_of(const dp_link *link)
{
    const dp_dtype dtype = output_of(link)->dtype;
    return dtype == DP_F32    ? CHAIN_AS_F32
           : dtype == DP_F16  ? CHAIN_TO_F16
           : dtype == DP_BF16 ? CHAIN_TO_BF16
                              : CHAIN_AS_CALL;
}

static bool is_same_operand(const dp_value *one, const dp_value *other)
{
    const dp_tensor *a = dp_value_tensor(one), *b = dp_value_tensor(other);
    if (!a || !b)
        return !a && !b && one->as.integer == other->as.integer;
    const size_t bytes = (size_t)a->rank * sizeof *a->shape;
    return a->data == b->data && a->dtype == b->dtype && a->rank == b->rank &&
           a->layout == b->layout && memcmp(a->shape, b->shape, bytes) == 0 &&
           memcmp(a->strides, b->strides, bytes) == 0;
}

/* The value that stands for a link's argument, or 0 if no operand is left for it. */
static uint32_t name_input(const dp_link *link, uint32_t index, dp_fused_call *call)
{
    if (link->sources[index] >= 0)
        return CHAIN_FIRST_STEP + (uint32_t)link->sources[index];
    for (uint32_t i = 0; i < CHAIN_OPERANDS; i++) {
        if (call->args[i].kind == DP_VALUE_NONE)
            call->args[i] = link->args[index];
        if (is_same_operand(&call->args[i], &link->args[index]))
            return CHAIN_FIRST_OPERAND + i;
    }
    return 0;
}

/* A clip that lacks a limit is a simpler operator. */
static dp_op operator_of(const dp_link *link)
{
    if (link->op != DP_OP_CLIP)
        return link->op;
    const bool low = link->args[DP_CLIP_MIN].kind, high = link->args[DP_CLIP_MAX].kind;
    return low && high ? DP_OP_CLIP : low ? DP_OP_MAXIMUM : high ? DP_OP_MINIMUM : DP_OP_CAST;
}

static bool make_step(const dp_link *link, dp_fused_call *call, chain_step *step)
{
    const uint32_t own = chain_row(link->op, 0);
    const bool listed = own < ROW_COUNT;
    const uint32_t row = listed ? formula_choose(own, &(dp_call){.args = link->args}) : own;
    const uint32_t inputs = listed ? formula_at(row)->form & FORM_INPUTS : 1;
    *step = (chain_step){
        .op = operator_of(link), .variant = row - own, .precision = precision_of(link)};
    for (uint32_t i = 0, *input = step->inputs; i < inputs; i++) {
        if (link->args[i].kind == DP_VALUE_NONE)
            continue;
        *input = name_input(link, i, call);
        if (!*input++)
            return false;
    }
    return true;
}

static const char *make_program(const dp_link *links, uint32_t count, dp_fused_call *call)
{
    uint32_t used = BIT(count - 1);
    for (uint32_t index = 0; index < count; index++) {
        const dp_link *link = &links[index];
        chain_step step = {.op = link->op};
        if (!chain_is_reduction(link->op)) {
            if (!make_step(link, call, &step))
                return "the chain has more than 8 operands";
        } else if (index + 1 < count || index == 0 || link->sources[REDUCE_X] != (int)index - 1) {
            return "a reduction must close the chain";
        } else {
            step.inputs[0] = CHAIN_FIRST_STEP + index - 1;
            step.inputs[1] = count_last_axes(link->args);
            step.inputs[2] = (uint32_t)link->args[REDUCE_KEEPDIMS].as.integer;
        }
        call->list[index] = chain_encode(&step);
        for (uint32_t i = 0; i < CHAIN_INPUTS; i++)
            used |= step.inputs[i] >= CHAIN_FIRST_STEP ? BIT(step.inputs[i] - CHAIN_FIRST_STEP) : 0;
    }
    return used == BIT(count) - 1 ? NULL : "one of the calls does not lead to the last";
}

const char *dp_chain_build(const dp_link *links, uint32_t count, dp_fused_call *out_call)
{
    if (count == 0 || count > CHAIN_STEPS)
        return "a chain has 1 to 16 steps";
    const dp_tensor *out = output_of(&links[count - 1]);
    out_call->op = DP_OP_ELEMENTWISE_CHAIN;
    out_call->args[CHAIN_ARG_PROGRAM] = dp_ints(out_call->list, count);
    out_call->args[CHAIN_ARG_ENCODING] = dp_int(CHAIN_ENCODING);
    out_call->args[CHAIN_ARG_DTYPE] = dp_dtype_value(out->dtype == DP_BOOL ? DP_F32 : out->dtype);
    out_call->args[CHAIN_ARG_OUT] = dp_tensor_value(out);
    return make_program(links, count, out_call);
}
