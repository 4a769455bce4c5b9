/* Checks a call against its schema, so that a kernel never sees a malformed one. Messages name
 * neither the device nor the operator: the caller adds those. */
#ifndef DP_CORE_ARGUMENTS_H
#define DP_CORE_ARGUMENTS_H

#include "registry.h"

/* A call with one value of the right kind for each argument of the schema. */
typedef struct dpi_arguments {
    const dpi_op *op;
    uint32_t tensors; /* a bit for each tensor that is present; its rank is within bounds */
    dp_value values[DP_MAX_ARGS];
} dpi_arguments;

/* The bytes that a tensor reaches, relative to its address. */
typedef struct dpi_span {
    int64_t begin, end;
} dpi_span;

/* Done on every call: checks kinds and fills in defaults. Sets out_arguments->op even if it fails.
 */
dp_status dpi_arguments_read(dp_op op, const dp_value *args, uint32_t count,
                             dpi_arguments *out_arguments);

/* Done once for a plan: everything that depends on no more of an address than its alignment. */
dp_status dpi_arguments_check(const dpi_arguments *arguments);

/* Done on every call: no tensor is NULL, and none that is written overlaps another. */
dp_status dpi_arguments_check_addresses(const dpi_arguments *arguments, const dpi_span *spans);

/* Both checks, for callers that use no plan. */
dp_status dpi_arguments_check_whole(const dpi_arguments *arguments);

/* For a packed tensor, whose size only its plugin knows, the first byte. */
dpi_span dpi_span_of(const dp_tensor *tensor);

/* Whether two strided tensors share a byte. Views that interleave do not. */
bool dpi_tensors_overlap(const dp_tensor *a, const dp_tensor *b);
/* Whether each index leads to the same bytes in both. */
bool dpi_tensors_coincide(const dp_tensor *a, const dp_tensor *b);
/* Whether two indices may lead to one element. */
bool dpi_tensor_overlaps_itself(const dp_tensor *tensor);

static inline const dp_tensor *dpi_argument_tensor(const dpi_arguments *arguments, uint32_t index)
{
    return arguments->values[index].as.tensor;
}

static inline uint32_t dpi_arguments_written(const dpi_arguments *arguments)
{
    return arguments->tensors & (arguments->op->outputs | arguments->op->in_place);
}

static inline dp_dtype dpi_arguments_dtype(const dpi_arguments *arguments)
{
    return dp_def_dtype(&arguments->op->def, arguments->values);
}

/* A bit for each input that is given as a number. */
static inline uint32_t dpi_arguments_numbers(const dpi_arguments *arguments)
{
    uint32_t numbers = 0;
    for (uint32_t i = 0; i < arguments->op->def.arg_count; i++)
        numbers |= (uint32_t)(arguments->values[i].kind != DP_VALUE_NONE) << i;
    return numbers & arguments->op->operands & ~arguments->tensors;
}

/* Of two attributes. */
bool dpi_values_equal(const dp_value *a, const dp_value *b);

/* A bit for each tensor whose layout is not 0. */
uint32_t dpi_arguments_packed(const dpi_arguments *arguments);

#endif
