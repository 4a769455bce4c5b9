/* A plan is the launches of one kind of call, with everything worked out but the addresses.
 *
 * An operator's planner begins a launch, binds the operands of its parameter, and ends it with one
 * of the functions of grid.h. */
#ifndef GPU_PLAN_H
#define GPU_PLAN_H

#include "divider.h"
#include "gpu.h"

enum {
    GPU_MAX_ARGS_BYTES = 2048, /* the largest parameter that Intel's GPUs take */
    GPU_SCRATCH = DP_MAX_ARGS  /* in place of an argument's index: the call's scratch memory */
};

/* A field of a kernel's parameter that each call fills in: an address, or else a value. */
typedef struct gpu_binding {
    void *field;
    gpu_operand *operand; /* NULL unless its strides follow the space's axes */
    int64_t offset;
    uint32_t source; /* the index of an argument, or GPU_SCRATCH */
    uint32_t item_bytes;
    uint32_t alignment;   /* in bytes, of an operand that has columns; else 0 */
    dp_dtype value_dtype; /* 0 for an address */
} gpu_binding;

typedef struct gpu_launch {
    struct gpu_launch *next;
    gpu_function function;
    int64_t blocks;
    gpu_space *space; /* the start of the parameter */
    gpu_binding *bindings;
    uint32_t binding_count;
    uint32_t args_bytes;
    void (*update)(const dp_call *call, void *args);
    uint32_t twins[2]; /* if they differ, arguments that skip the launch by sharing an address */
    uint64_t args[GPU_MAX_ARGS_BYTES / sizeof(uint64_t)];
} gpu_launch;

typedef struct gpu_plan {
    const dp_call *call; /* only while planning */
    uint64_t scratch_bytes;
    /* The vendor library's plan for a matmul, which runs before the launches. */
    void *product;
    uint64_t product_bytes; /* of its f32 result at the start of scratch; 0 if it writes `out` */
    gpu_launch *last;       /* NULL until `first` is begun */
    int binds_f64;
    /* Planners check no allocation. After a failed one they fill in what exists already, and
     * gpu_prepare drops the plan. */
    int lacks_memory;
    gpu_binding spare_binding;
    gpu_launch first;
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
    return plan->last;
}

/* Begins a launch over the shape of `like`, whose first `row_rank` axes make rows. Gives the
 * kernel's parameter, a gpu_KIND_args that is cleared but for its space, and never moves. A plan's
 * launches run in the order in which they were begun. */
#define GPU_BEGIN(plan, kind, like, row_rank)                                                      \
    ((gpu_##kind##_args *)gpu_begin(plan, GPU_ARGS_BYTES(gpu_##kind##_args), like, row_rank))
#define GPU_ARGS_BYTES(type)                                                                       \
    sizeof(struct {                                                                                \
        _Static_assert(sizeof(type) <= GPU_MAX_ARGS_BYTES, "the parameter is too large");          \
        type args;                                                                                 \
    })
void *gpu_begin(gpu_plan *plan, uint32_t args_bytes, const dp_tensor *like, int32_t row_rank);

/* Adds to the call's scratch memory, and returns the offset of the addition, a multiple of 256. */
uint64_t gpu_reserve(gpu_plan *plan, uint64_t bytes);
/* The same, as a contiguous view of GPU_SCRATCH. */
dp_tensor gpu_reserve_tensor(gpu_plan *plan, dp_dtype dtype, int32_t rank, const int64_t *shape);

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
/* The result lasts until the next binding. Set its `offset` to bind a later byte. */
gpu_binding *gpu_bind_address(gpu_plan *plan, uint64_t *address, uint32_t source);

/* Each call stores a number, which may vary, at `field` as one element of `dtype`: DP_F32 for a
 * float, DP_I64 for an int64_t, and any dtype for its bits in the low end of a uint64_t. Does
 * nothing if the argument is a tensor or was left out. */
void gpu_bind_value(gpu_plan *plan, void *field, dp_dtype dtype, uint32_t source);

/* Each call runs `update` on the launch's parameter, for fields derived from varying arguments. */
void gpu_update_with(gpu_plan *plan, void (*update)(const dp_call *call, void *args));

/* Leaves the launch out of a call in which the two tensors have the same address. */
void gpu_skip_if_same(gpu_plan *plan, uint32_t source, uint32_t other);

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
