#include "plain.h"

#include <host/stack.h>
#include <host/view.h>

#include "../call.h"
#include "../launch.h"
#include "../matrix.h"
#include "args.h"

enum {
    LANES = 32,
    MOST_TOKENS = 16,
    FEWEST_ROWS = 1024, /* of the weights; fewer leave half of the SMs without a block */
    LEAST_DEPTH = 1024,
    LONGEST_AXIS = 1 << 29,
    FEWEST_WARPS = 8
};

typedef struct plain_plan {
    gpu_function kernel;
    cuda_grid grid;
    weights_args args; /* but for the addresses */
} plain_plan;

/* x[m, k], w[n, k] and out[m, n]. */
typedef struct operands {
    dp_tensor x, w, out;
} operands;

static bool find_operands(const dp_call *call, operands *of)
{
    const dp_tensor *b = dp_call_tensor(call, DP_MATMUL_B);
    if (b->rank != 2 || call->args[DP_MATMUL_TRANSPOSE_A].as.integer)
        return false;
    of->w = call->args[DP_MATMUL_TRANSPOSE_B].as.integer ? *b : gpu_view_axis_last(b, 0);
    return cuda_as_matrix(dp_call_tensor(call, DP_MATMUL_A), &of->x) &&
           cuda_as_matrix(dp_call_tensor(call, DP_MATMUL_OUT), &of->out);
}

const char *weights_plain_accepts(const dp_call *call)
{
    const dp_tensor *bias = dp_call_tensor(call, DP_MATMUL_BIAS);
    const cuda_device *device = call->context;
    operands of;
    if (device->major != 9)
        return "it is tuned for Hopper alone";
    if (!find_operands(call, &of))
        return "b has several matrices, a is transposed, or rows are not evenly spaced";
    const int64_t m = of.x.shape[0], n = of.w.shape[0], k = of.w.shape[1];
    if (m < 2 || m > MOST_TOKENS)
        return "a does not have 2 to 16 rows";
    if (n < FEWEST_ROWS || k < LEAST_DEPTH || n > LONGEST_AXIS || k > LONGEST_AXIS)
        return "N or K is below 1024, or above 2^29";
    if (m > MOST_TOKENS / 2 && n > (int64_t)device->gpu.compute_units * 2 * WEIGHTS_PLAIN_ROWS)
        return "with more than 8 rows and more than 32 columns for each SM, cuBLASLt is as fast";
    const int64_t stride = gpu_byte_stride(&of.w, 0);
    if (!gpu_has_items(&of.x, 8) || !gpu_has_items(&of.w, 8) || stride < 0 || stride > UINT32_MAX)
        return "a or b is not aligned runs of 16 bytes along K, or b's do not rise by under 4 GiB";
    if (of.out.dtype != of.x.dtype || (bias && bias->dtype != of.x.dtype))
        return "out or the bias is not in the dtype of a";
    return NULL;
}

/* As many warps as let all blocks run at once: a second wave would leave SMs idle. */
static dp_status choose_warps(const cuda_device *device, uint32_t tokens, plain_plan *plan)
{
    for (uint32_t warps = WEIGHTS_PLAIN_WARPS;; warps--) {
        int room = 0;
        plan->grid.threads = warps * LANES;
        plan->grid.shared_bytes = warps * tokens * WEIGHTS_PLAIN_ROWS * (uint32_t)sizeof(float);
        cuda_scope scope;
        const CUresult result = CUDA_WITHIN(
            device, scope,
            cuda.cuOccupancyMaxActiveBlocksPerMultiprocessor(
                &room, plan->kernel.handle, (int)plan->grid.threads, plan->grid.shared_bytes));
        if (result != CUDA_SUCCESS || warps == FEWEST_WARPS ||
            (int64_t)room * device->gpu.compute_units >= plan->grid.blocks[0])
            return cuda_check(result, "counting blocks");
    }
}

dp_status weights_plain_prepare(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes)
{
    const dp_tensor *bias = dp_call_tensor(call, DP_MATMUL_BIAS);
    operands of = {0};
    find_operands(call, &of);
    const uint32_t tokens = of.x.shape[0] <= 4 ? 4 : of.x.shape[0] <= 8 ? 8 : MOST_TOKENS;
    plain_plan made = {
        .grid = {.blocks = {(uint32_t)gpu_divide_up(of.w.shape[0], WEIGHTS_PLAIN_ROWS), 1}},
        .args = {.x_stride = gpu_byte_stride(&of.x, 0),
                 .bias_stride = bias ? gpu_byte_stride(bias, 0) : 0,
                 .out_strides = {gpu_byte_stride(&of.out, 0), gpu_byte_stride(&of.out, 1)},
                 .q_stride = (uint32_t)gpu_byte_stride(&of.w, 0),
                 .m = (int32_t)of.x.shape[0],
                 .n = (int32_t)of.w.shape[0],
                 .k = (int32_t)of.w.shape[1],
                 .activation = (int32_t)call->args[DP_MATMUL_ACTIVATION].as.integer,
                 .dtype = gpu_dtype(of.x.dtype)}};
    char name[32];
    snprintf(name, sizeof name, "plain%u_%s", tokens, dp_dtype_name(of.x.dtype));
    dp_status status = cuda_find_kernel(call->context, "weights_plain", name, &made.kernel);
    if (status == DP_OK)
        status = choose_warps(call->context, tokens, &made);
    *out_scratch_bytes = 0;
    return status == DP_OK ? cuda_keep_plan(&made, sizeof made, out_plan) : status;
}

dp_status weights_plain_run(const dp_call *call)
{
    const plain_plan *plan = call->plan;
    weights_args args = plan->args;
    args.x = cuda_address_of(call, DP_MATMUL_A);
    args.q = cuda_address_of(call, DP_MATMUL_B);
    args.bias = cuda_address_of(call, DP_MATMUL_BIAS);
    args.out = cuda_address_of(call, DP_MATMUL_OUT);
    void *parameter = &args;
    return cuda_launch_grid(call->context, call->stream, &plan->kernel, plan->grid, &parameter);
}
