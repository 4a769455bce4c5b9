/* What tells a kernel that the plain calls would be quicker than a chain. */
#ifndef CHAIN_COSTS_H
#define CHAIN_COSTS_H

#include "program.h"

#include <stdlib.h>

/* Roughly, in additions. What only floats have is a quotient, a root or a series. */
static inline int64_t chain_step_cost(const chain_step *step)
{
    static const bool is_plain[] = {
#define FORMULA(name, form, dtypes, ...) !(IF_REAL(dtypes, 1) + 0) || IF_INTEGER(dtypes, 1) + 0,
#include "../formulas/list.h"
        [CHAIN_ROW_CAST] = true};
    switch (step->row) {
    case ROW_SIN:
    case ROW_COS:
    case ROW_TAN:
    case ROW_POW:
    case ROW_FLOOR_DIVIDE:
    case ROW_REMAINDER:
        return 32;
    default:
        return is_plain[step->row] ? 1 : 8;
    }
}

/* A step on operands that broadcast is repeated for each element, where a plain call would not.
 * Whether that costs more than the passes over memory that the chain saves, each worth `pass_cost`.
 * Steps that take only the operands in `hoisted` count for nothing. */
static inline bool chain_repeats_too_much(const dp_value *args, const chain_program *program,
                                          uint32_t hoisted, int64_t pass_cost)
{
    const dp_tensor extent = chain_extent(args, UINT32_MAX);
    int64_t repeated = 0, saved = program->reduction ? 0 : -1;
    for (const chain_step *step = program->steps; step < program->steps + program->count; step++) {
        const dp_tensor own = chain_extent(args, step->operands);
        if (dp_tensor_count(&own) == dp_tensor_count(&extent))
            saved++;
        else if (step->operands & ~hoisted)
            repeated += chain_step_cost(step);
    }
    return repeated > saved * pass_cost;
}

/* Of the axes that a tensor moves along, the one with the shortest stride, counted from the end. */
static inline int32_t chain_quickest_axis(const dp_tensor *tensor)
{
    int32_t best = -1;
    for (int32_t axis = 0; axis < tensor->rank; axis++)
        if (tensor->shape[axis] > 1 && tensor->strides[axis] != 0 &&
            (best < 0 || llabs(tensor->strides[axis]) <= llabs(tensor->strides[best])))
            best = axis;
    return best < 0 ? 0 : tensor->rank - 1 - best;
}

/* A chain follows its output through memory, or its rows if it reduces. Plain calls can follow the
 * operands instead, and then turn one result or reduce across. Whether that is less turning. */
static inline bool chain_turns_too_much(const dp_value *args, const chain_program *program)
{
    const dp_tensor extent = chain_extent(args, UINT32_MAX);
    const int32_t followed =
        chain_quickest_axis(program->reduction ? &extent : args[CHAIN_ARG_OUT].as.tensor);
    int turned = 0;
    for (uint32_t i = 0; i < CHAIN_OPERANDS; i++) {
        const dp_tensor *tensor = dp_value_tensor(&args[i]);
        turned += tensor && dp_tensor_count(tensor) == dp_tensor_count(&extent) &&
                  tensor->strides[tensor->rank - 1 - followed] != 0 &&
                  chain_quickest_axis(tensor) != followed;
    }
    return turned > (program->reduction ? 0 : 1);
}

/* NULL, or why to decline a call whose extent has several elements. */
static inline const char *chain_loss(const dp_value *args, const chain_program *program,
                                     uint32_t hoisted, int64_t pass_cost)
{
    if (chain_repeats_too_much(args, program, hoisted, pass_cost))
        return "it would repeat, for each element, steps on operands that broadcast";
    return chain_turns_too_much(args, program) ? "it would read operands across their rows" : NULL;
}

#endif
