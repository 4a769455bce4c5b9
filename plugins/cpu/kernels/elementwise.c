/* Operators that compute each element from the same element of their inputs. */
#include "kernels/kernels.h"
#include "map/map.h"
#include "vector/vector.h"

#include <formulas/table.h>

extern map_loop *const PER_ISA(cpu_truth_loops)[], *const PER_ISA(cpu_u8_loops)[];
extern map_loop *const PER_ISA(cpu_i8_loops)[], *const PER_ISA(cpu_i16_loops)[];
extern map_loop *const PER_ISA(cpu_i32_loops)[], *const PER_ISA(cpu_i64_loops)[];
extern map_loop *const PER_ISA(cpu_f32_loops)[], *const PER_ISA(cpu_f64_loops)[];

static map_loop *const *loops_of(dp_dtype dtype)
{
    switch (dtype) {
    case DP_BOOL:
        return PER_ISA(cpu_truth_loops);
    case DP_U8:
        return PER_ISA(cpu_u8_loops);
    case DP_I8:
        return PER_ISA(cpu_i8_loops);
    case DP_I16:
        return PER_ISA(cpu_i16_loops);
    case DP_I32:
        return PER_ISA(cpu_i32_loops);
    case DP_I64:
        return PER_ISA(cpu_i64_loops);
    case DP_F64:
        return PER_ISA(cpu_f64_loops);
    default:
        return PER_ISA(cpu_f32_loops);
    }
}

const dp_kernel PER_ISA(cpu_elementwise_kernels)[] = {
#define FORMULA(name, form, taken, ...)                                                            \
    FORMULA_KERNEL(name, form, taken, .run = cpu_run_formula,                                      \
                   .data = &(const map_kernel){ROW_##name, loops_of}),
#define VARIANT(...)
#include <formulas/list.h>
    {0},
};
