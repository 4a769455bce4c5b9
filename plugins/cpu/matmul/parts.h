/* A call that is several products of different sizes. The tasks of all go to the threads together.
 */
#ifndef CPU_MATMUL_PARTS_H
#define CPU_MATMUL_PARTS_H

#include "matmul/groups.h"
#include "matmul/matrices.h"
#include "matmul/plan.h"

/* out = c + a b. A part without terms has only `out`, which it fills with zeros. */
typedef struct {
    cpu_matrix a, b, c, out; /* `c` has no dtype if it is left out */
    const cpu_span *terms;   /* the list of the k that count */
    /* For e4m3: a row for each row of a, and one for every 1 << b_shift columns of b. */
    cpu_matrix a_scale, b_scale;
    int b_shift;

    /* Set by cpu_run_parts. */
    cpu_matmul_plan plan;
    int64_t first_task;
} cpu_part;

/* Computes one block of a part. `scratch` is as for cpu_multiply_block. */
typedef void cpu_part_function(const cpu_part *part, cpu_matmul_place place, char *scratch);

/* Room for parts, in the call's scratch memory. */
dp_status cpu_new_parts(const dp_call *call, int64_t count, cpu_part **out_parts);

/* Plans the parts and computes them. No `out` is empty. */
dp_status cpu_run_parts(const dp_call *call, cpu_part_function *function, cpu_part *parts,
                        int64_t count);

#endif
