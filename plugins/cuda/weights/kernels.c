#include "kernels.h"

#include <host/stack.h>

#include "../call.h"
#include "../matrix.h"
#include "plain.h"
#include "plan.h"

enum { LONGEST_AXIS = 1 << 29, SCRATCH_ALIGNMENT = 256 };

static int64_t depth_of(const dp_call *call)
{
    const dp_tensor *x = call->args[X].as.tensor;
    return x->shape[x->rank - 1];
}

/* One group for a whole row counts as the longest that there can be. */
static int64_t group_of(const dp_call *call)
{
    const int64_t group = call->args[GROUP].as.integer;
    return group < depth_of(call) ? group : LONGEST_AXIS;
}

static bool has_rising_rows(const dp_tensor *matrix)
{
    const int64_t stride = gpu_byte_stride(matrix, 0);
    return matrix->shape[0] == 1 || (stride > 0 && stride <= UINT32_MAX);
}

static const char *accepts(const dp_call *call)
{
    const dp_tensor *q = call->args[Q].as.tensor, *scale = call->args[SCALE].as.tensor;
    dp_tensor out;
    if (!cuda_as_matrix(call->args[OUT].as.tensor, &out))
        return "the rows of out are not evenly spaced";
    if (depth_of(call) == 0 || dp_tensor_count(&out) == 0)
        return "there is nothing to multiply";
    if (depth_of(call) * call->args[BITS].as.integer % 8 != 0 || !gpu_has_items(q, GPU_PACK_BYTES))
        return "the rows of q are not whole, aligned runs of 16 bytes";
    if (group_of(call) % WEIGHTS_SMALLEST_GROUP != 0)
        return "a group is neither a multiple of 32 nor a whole row";
    if (scale->shape[1] > 1 && scale->strides[1] != 1)
        return "the rows of scale are not dense";
    if (out.shape[0] > LONGEST_AXIS || out.shape[1] > LONGEST_AXIS ||
        depth_of(call) > LONGEST_AXIS || dp_tensor_count(&out) >> 40 || !has_rising_rows(q) ||
        !has_rising_rows(scale))
        return "a size is too large, or the rows of q or scale do not rise by less than 4 GiB";
    return NULL;
}

static dp_status choose_tiling(const dp_call *call, const dp_tensor *out, weights_tiling *tiling)
{
    const cuda_device *device = call->context;
    weights_problem of = {.m = (int32_t)out->shape[0],
                          .n = (int32_t)out->shape[1],
                          .k = (int32_t)depth_of(call),
                          .bits = (int32_t)call->args[BITS].as.integer,
                          .group = (int32_t)group_of(call),
                          .units = device->gpu.compute_units};
    const CUresult result = cuda.cuDeviceGetAttribute(
        &of.most_shared_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
        device->handle);
    if (result == CUDA_SUCCESS)
        *tiling = weights_choose_tiling(&of);
    return cuda_check(result, "asking for the size of shared memory");
}

/* All plans with one kernel ask for the same. The streaming kernel keeps its reads in flight in L1,
 * and is a fifth slower on an SM that an earlier launch left with little of it. */
static dp_status divide_l1(const dp_call *call, const weights_plan *plan)
{
    const int bytes = (int)plan->tiling.shared_bytes;
    const CUfunction_attribute wish = bytes ? CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                                            : CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT;
    const int value = bytes ? bytes : CU_SHAREDMEM_CARVEOUT_MAX_L1;
    cuda_scope scope;
    return cuda_check(CUDA_WITHIN(call->context, scope,
                                  cuda.cuFuncSetAttribute(plan->product.handle, wish, value)),
                      "reserving shared memory");
}

static dp_status find_kernels(const dp_call *call, weights_plan *plan)
{
    const weights_tiling *tiling = &plan->tiling;
    char name[64];
    snprintf(name, sizeof name, "%s_int%d_%s", tiling->name, (int)call->args[BITS].as.integer,
             tiling->args.dtype == GPU_F16 ? "f16" : "bf16");
    dp_log(DP_LOG_DEBUG, "cuda: %s on %u blocks, with K in %d parts", name, tiling->blocks,
           tiling->args.parts);
    dp_status status = cuda_find_kernel(call->context, tiling->module, name, &plan->product);
    if (status == DP_OK)
        status = divide_l1(call, plan);
    if (status == DP_OK && tiling->args.parts > 1)
        status = cuda_find_kernel(call->context, tiling->module, "add_parts", &plan->add_parts);
    return status;
}

static void describe_operands(const dp_call *call, const dp_tensor *out, weights_plan *plan)
{
    const dp_tensor *bias = dp_call_tensor(call, BIAS);
    weights_args *args = &plan->tiling.args;
    dp_tensor x;
    plan->copies_x = !cuda_as_matrix(call->args[X].as.tensor, &x) || !gpu_has_items(&x, 8) ||
                     !has_rising_rows(&x);
    args->x_stride = plan->copies_x ? 2 * (int64_t)args->k : gpu_byte_stride(&x, 0);
    args->q_stride = (uint32_t)gpu_byte_stride(call->args[Q].as.tensor, 0);
    args->scale_stride = (uint32_t)gpu_byte_stride(call->args[SCALE].as.tensor, 0);
    args->bias_stride = bias ? gpu_byte_stride(bias, 0) : 0;
    args->out_strides[0] = gpu_byte_stride(out, 0);
    args->out_strides[1] = gpu_byte_stride(out, 1);
    args->activation = (int32_t)call->args[ACTIVATION].as.integer;
    args->dtype = gpu_dtype(out->dtype);
    if (plan->copies_x)
        plan->partial_offset =
            (uint64_t)gpu_divide_up(args->m * args->x_stride, SCRATCH_ALIGNMENT) *
            SCRATCH_ALIGNMENT;
}

static dp_status prepare(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes)
{
    weights_plan made = {0};
    dp_tensor out;
    cuda_as_matrix(call->args[OUT].as.tensor, &out);
    dp_status status = choose_tiling(call, &out, &made.tiling);
    if (status != DP_OK)
        return status;
    describe_operands(call, &out, &made);
    status = find_kernels(call, &made);
    if (status != DP_OK)
        return status;
    const int32_t parts = made.tiling.args.parts;
    *out_scratch_bytes =
        made.partial_offset +
        (parts > 1 ? (uint64_t)(parts * dp_tensor_count(&out)) * sizeof(float) : 0);
    return cuda_keep_plan(&made, sizeof made, out_plan);
}

static const dp_dtype halves[] = {DP_F16, DP_BF16, 0};

static const dp_kernel kernels[] = {
    DP_KERNEL(WEIGHT_ONLY_LINEAR, .name = "tensor cores", .dtypes = halves, .accepts = accepts,
              .prepare = prepare, .run = weights_run, .release = cuda_free_plan),
    DP_KERNEL(MATMUL, .name = "few tokens", .dtypes = halves, .accepts = weights_plain_accepts,
              .prepare = weights_plain_prepare, .run = weights_plain_run,
              .release = cuda_free_plan),
};

void weights_kernels(const dp_kernel **out_kernels, uint32_t *out_count)
{
    *out_kernels = kernels;
    *out_count = DP_COUNT_OF(kernels);
}
