/* A plan is the launches of one kind of call, with everything worked out but the addresses.
 *
 * An operator's planner begins a launch, binds the operands of its parameter, and ends it with one
 * of the functions of grid.h. */
#ifndef GPU_PLAN_H
#define GPU_PLAN_H

#include "gpu.h"

enum {
    GPU_MAX_BINDINGS = 12,
    GPU_MAX_LAUNCHES = 2,
    GPU_SCRATCH = DP_MAX_ARGS /* in place of an argument's index: the call's scratch memory */
};

typedef union gpu_args {
    gpu_space space;
    gpu_map_args map;
    gpu_swiglu_args swiglu;
    gpu_swiglu_bwd_args swiglu_bwd;
    gpu_norm_args norm;
    gpu_rope_args rope;
    gpu_embedding_args embedding;
    gpu_cache_write_args cache_write;
    gpu_thin_matmul_args thin_matmul;
    gpu_tiled_matmul_args tiled_matmul;
    gpu_attention_args attention;
    gpu_speculate_args speculate;
} gpu_args;

/* An address in a kernel's parameter, which each call fills in. */
typedef struct gpu_binding {
    uint64_t *address;
    gpu_operand *operand; /* NULL unless its strides follow the space's axes */
    int64_t offset;
    uint32_t source; /* the index of an argument, or GPU_SCRATCH */
    uint32_t item_bytes;
    uint32_t alignment; /* in bytes, of an operand that has columns; else 0 */
} gpu_binding;

typedef struct gpu_launch {
    gpu_function function;
    int64_t blocks;
    gpu_space *space; /* the start of the parameter */
    uint32_t args_bytes;
    uint32_t binding_count;
    gpu_binding bindings[GPU_MAX_BINDINGS];
} gpu_launch;

typedef struct gpu_plan {
    const dp_call *call; /* only while planning */
    uint64_t scratch_bytes;
    /* The vendor library's plan for a matmul, which runs before the launches. */
    void *product;
    uint64_t product_bytes; /* of its f32 result at the start of scratch; 0 if it writes `out` */
    uint32_t launch_count;
    gpu_launch launches[GPU_MAX_LAUNCHES];
    gpu_args args[GPU_MAX_LAUNCHES];
} gpu_plan;

/* What dp_kernel.data points at. */
typedef struct gpu_operator {
    dp_status (*plan)(gpu_plan *plan);
} gpu_operator;

dp_status gpu_prepare(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes);
dp_status gpu_run(const dp_call *call);
void gpu_release(void *context, void *plan);

static inline gpu_device *gpu_device_of(const gpu_plan *plan)
{
    return plan->call->context;
}

static inline const dp_tensor *gpu_tensor(const gpu_plan *plan, uint32_t index)
{
    return dp_call_tensor(plan->call, index);
}

/* The launch that was begun last. */
static inline gpu_launch *gpu_current(gpu_plan *plan)
{
    return &plan->launches[plan->launch_count - 1];
}

/* Begins a launch over the shape of `like`, whose first `row_rank` axes make rows. Gives the
 * kernel's parameter, which is the member `kind` of gpu_args, cleared but for its space. */
#define GPU_BEGIN(plan, kind, like, row_rank)                                                      \
    (&gpu_begin(plan, sizeof(gpu_##kind##_args), like, row_rank)->kind)
gpu_args *gpu_begin(gpu_plan *plan, uint32_t args_bytes, const dp_tensor *like, int32_t row_rank);

/* The binders do nothing for a tensor that was left out. A `view` is argument `source` with other
 * axes or another start; one of GPU_SCRATCH has its offset for an address. */

/* The tensor's last axes are the space's last, and it broadcasts. */
void gpu_bind(gpu_plan *plan, gpu_operand *operand, uint32_t source);
void gpu_bind_view(gpu_plan *plan, gpu_operand *operand, uint32_t source, const dp_tensor *view);
/* One value for each row: the tensor's first axes are the space's first. */
void gpu_bind_rows(gpu_plan *plan, gpu_operand *operand, uint32_t source);
void gpu_bind_rows_view(gpu_plan *plan, gpu_operand *operand, uint32_t source,
                        const dp_tensor *view);
void gpu_bind_table(gpu_plan *plan, gpu_table *table, uint32_t source);
gpu_binding *gpu_bind_address(gpu_plan *plan, uint64_t *address, uint32_t source);

/* A GPU_F32 and so on. */
uint32_t gpu_dtype(dp_dtype dtype);

static inline int64_t gpu_byte_stride(const dp_tensor *tensor, int32_t axis)
{
    return tensor->strides[axis] * dp_dtype_bytes(tensor->dtype);
}

/* The largest power of two, up to 256, that divides `bits`. */
static inline uint32_t gpu_alignment(uint64_t bits)
{
    bits |= 256;
    return (uint32_t)(bits & -bits);
}

static inline int64_t gpu_divide_up(int64_t count, int64_t unit)
{
    return (count + unit - 1) / unit;
}

#endif
