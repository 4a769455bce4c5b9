#include "problem.h"

static dp_tensor matrices(const dp_call *call, uint32_t index)
{
    const dp_tensor *given = dp_call_tensor(call, index);
    if (!given || given->rank == 3)
        return given ? *given : (dp_tensor){0};
    return (dp_tensor){.data = given->data,
                       .dtype = given->dtype,
                       .rank = 3,
                       .shape = {1, given->shape[0], given->shape[1]},
                       .strides = {0, given->strides[0], given->strides[1]}};
}

static dp_tensor transposed(const dp_call *call, uint32_t index)
{
    const dp_tensor given = matrices(call, index);
    dp_tensor view = given;
    for (int axis = HOPPER_ROW; axis <= HOPPER_COLUMN; axis++) {
        view.shape[axis] = given.shape[HOPPER_ROW + HOPPER_COLUMN - axis];
        view.strides[axis] = given.strides[HOPPER_ROW + HOPPER_COLUMN - axis];
    }
    return view;
}

#define PLAIN(OP)                                                                                  \
    .a = matrices(call, DP_##OP##_A), .b = matrices(call, DP_##OP##_B),                            \
    .out = matrices(call, DP_##OP##_OUT)
#define SCALED(OP)                                                                                 \
    PLAIN(OP), .a_scale = matrices(call, DP_##OP##_A_SCALE),                                       \
               .b_scale = matrices(call, DP_##OP##_B_SCALE)

static hopper_problem read_tensors(const dp_call *call)
{
    switch (call->op) {
    case DP_OP_FP8_GEMM:
        return (hopper_problem){HOPPER_DENSE, SCALED(FP8_GEMM), .c = matrices(call, DP_FP8_GEMM_C)};
    case DP_OP_FP8_GEMM_GROUPED:
        return (hopper_problem){HOPPER_GROUPED, SCALED(FP8_GEMM_GROUPED),
                                .numbers = dp_call_tensor(call, DP_FP8_GEMM_GROUPED_GROUP)};
    case DP_OP_FP8_GEMM_MASKED:
        return (hopper_problem){HOPPER_MASKED, SCALED(FP8_GEMM_MASKED),
                                .numbers = dp_call_tensor(call, DP_FP8_GEMM_MASKED_ROWS)};
    case DP_OP_MATMUL_GROUPED:
        return (hopper_problem){HOPPER_GROUPED, PLAIN(MATMUL_GROUPED),
                                .numbers = dp_call_tensor(call, DP_MATMUL_GROUPED_GROUP)};
    default:
        return (hopper_problem){.kind = HOPPER_WGRAD,
                                .a = transposed(call, DP_MATMUL_GROUPED_WGRAD_DOUT),
                                .a_scale = transposed(call, DP_MATMUL_GROUPED_WGRAD_DOUT_SCALE),
                                .b = transposed(call, DP_MATMUL_GROUPED_WGRAD_A),
                                .b_scale = transposed(call, DP_MATMUL_GROUPED_WGRAD_A_SCALE),
                                .out = matrices(call, DP_MATMUL_GROUPED_WGRAD_DB),
                                .numbers = dp_call_tensor(call, DP_MATMUL_GROUPED_WGRAD_GROUP)};
    }
}

hopper_problem hopper_read(const dp_call *call)
{
    hopper_problem of = read_tensors(call);
    of.rows = of.out.shape[HOPPER_ROW];
    of.columns = of.out.shape[HOPPER_COLUMN];
    of.depth = of.a.shape[HOPPER_COLUMN];
    of.groups = (of.kind == HOPPER_WGRAD ? &of.out : &of.b)->shape[HOPPER_MATRIX];
    if (of.kind == HOPPER_WGRAD)
        of.band_count = gpu_divide_up(of.depth, HOPPER_BAND);
    else if (of.kind != HOPPER_DENSE)
        of.band_count = of.a.shape[HOPPER_MATRIX] * gpu_divide_up(of.rows, HOPPER_BAND);
    return of;
}

bool hopper_has_aligned_rows(const dp_tensor *tensor, int64_t bytes)
{
    uint64_t reach = (uintptr_t)tensor->data;
    for (int axis = HOPPER_MATRIX; axis < HOPPER_COLUMN; axis++)
        if (tensor->shape[axis] > 1)
            reach |= (uint64_t)(tensor->strides[axis] * dp_dtype_bytes(tensor->dtype));
    return tensor->strides[HOPPER_COLUMN] == 1 && reach % (uint64_t)bytes == 0;
}

bool hopper_is_mappable(const dp_tensor *tensor)
{
    const int64_t widest = (INT64_C(1) << 40) / dp_dtype_bytes(tensor->dtype);
    for (int axis = HOPPER_MATRIX; axis < HOPPER_COLUMN; axis++)
        if (tensor->shape[axis] > 1 &&
            (tensor->strides[axis] <= 0 || tensor->strides[axis] >= widest))
            return false;
    return hopper_has_aligned_rows(tensor, 16);
}
