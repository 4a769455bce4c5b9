/* What calls of elementwise_chain that look alike share: the order of their elements, and their
 * program as calls of the elementwise loops. */
#ifndef CPU_CHAIN_PLAN_H
#define CPU_CHAIN_PLAN_H

#include "map/map.h"

#include <chain/program.h>

/* The elements that go through all steps together. A few blocks of f32 fit the first cache. */
enum { CHAIN_BLOCK = 1024 };

/* Constants, which follow a program's own values and that of a cast after its last step. */
enum {
    CHAIN_ZERO = CHAIN_VALUES + 1,
    CHAIN_ONE,
    CHAIN_SIGN_BIT,
    CHAIN_SIZE_BITS,
    CHAIN_ALL_VALUES
};

/* A tensor's elements in the order of the walk. */
typedef struct {
    dp_tensor view; /* of rank 2 or more, without data */
    int64_t period; /* if not 0, they repeat after so many, which is at most a block */
    bool is_dense;
} cpu_chain_layout;

typedef struct {
    map_loop *loop;
    dp_dtype dtype; /* of its result */
    uint32_t room;  /* that holds it; rooms are reused */
    uint32_t input_count, inputs[CHAIN_INPUTS];
} cpu_chain_pass;

typedef struct {
    chain_program program;
    int64_t count;             /* of the elements */
    int64_t row_length;        /* of a reduction */
    int64_t run;               /* no block crosses a multiple of it */
    uint32_t tensors, numbers; /* a bit for each such operand */
    cpu_chain_layout operands[CHAIN_OPERANDS];
    cpu_chain_layout out; /* unless it reduces */
    uint32_t pass_count;
    cpu_chain_pass passes[CHAIN_STEPS + 1];
} cpu_chain_plan;

/* What dp_kernel.data points at. */
typedef struct {
    map_loop *const *floats, *const *truths, *const *shorts;
} cpu_chain_loops;

const char *cpu_chain_accepts(const dp_call *call);
dp_status cpu_chain_prepare(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes);
void cpu_chain_release(void *context, void *plan);

#endif
