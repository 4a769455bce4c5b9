/* Operators that compute each element from the same element of their inputs. */
#include "kernels/kernels.h"
#include "vector/functions.h"
#include "vector/map.h"

INLINE vfloat add(vfloat x, vfloat y)
{
    return x + y;
}

static void add_rows(const cpu_rows *rows)
{
    map_binary(add, rows);
}

static void gelu_rows(const cpu_rows *rows)
{
    if (rows->call->args[DP_GELU_APPROXIMATE].as.integer == DP_GELU_TANH)
        map_unary(vgelu_tanh, rows);
    else
        map_unary(vgelu, rows);
}

#define ELEMENTWISE(OP, inputs, function)                                                          \
    DP_KERNEL(OP, .dtypes = cpu_float_dtypes, .run = cpu_run_elementwise,                          \
              .data = &(const cpu_elementwise){function, inputs, DP_##OP##_OUT})

const dp_kernel PER_ISA(cpu_elementwise_kernels)[] = {
    ELEMENTWISE(ADD, 2, add_rows),
    ELEMENTWISE(GELU, 1, gelu_rows),
    {0},
};
