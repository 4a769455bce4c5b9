/* Queues a planned product: a copy of x, the product, and the sum of its parts. */
#include <host/plan.h>

#include "../call.h"
#include "../launch.h"
#include "plan.h"

/* A matrix of bytes, and the boxes in which it is read. */
typedef struct boxed {
    uint64_t address, rows, row_bytes, stride;
    uint32_t box_rows, box_bytes;
} boxed;

static CUresult encode_map(boxed of, CUtensorMap *out_map)
{
    const cuuint64_t stride = of.rows > 1 ? of.stride : of.row_bytes;
    return cuda.cuTensorMapEncodeTiled(
        out_map, CU_TENSOR_MAP_DATA_TYPE_UINT8, 3, (void *)(uintptr_t)of.address,
        (const cuuint64_t[]){of.row_bytes, of.rows, 1}, (const cuuint64_t[]){stride, stride},
        (const cuuint32_t[]){of.box_bytes, of.box_rows, 1}, (const cuuint32_t[]){1, 1, 1},
        CU_TENSOR_MAP_INTERLEAVE_NONE,
        of.box_bytes == 128 ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_64B,
        CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

static dp_status describe_to_tma(const dp_call *call, const weights_args *args, weights_maps *maps)
{
    const weights_plan *plan = call->plan;
    const uint64_t bits = (uint64_t)call->args[BITS].as.integer, k = (uint64_t)args->k;
    const boxed x = {
        args->x, (uint64_t)args->m, 2 * k, (uint64_t)args->x_stride, (uint32_t)plan->tiling.tokens,
        128};
    const boxed q = {args->q,        (uint64_t)args->n, k * bits / 8,
                     args->q_stride, WEIGHTS_TILE_ROWS, (uint32_t)(WEIGHTS_STAGE_DEPTH * bits / 8)};
    cuda_scope scope;
    CUresult result = CUDA_WITHIN(call->context, scope, encode_map(x, &maps->x));
    if (result == CUDA_SUCCESS)
        result = CUDA_WITHIN(call->context, scope, encode_map(q, &maps->q));
    return cuda_check(result, "describing a matrix to the copy engine");
}

static dp_status copy_x(const dp_call *call)
{
    const dp_tensor *x = call->args[X].as.tensor;
    const dp_tensor copy = dp_tensor_make(call->scratch, x->dtype, x->rank, x->shape);
    const dp_value args[] = {dp_tensor_value(x), dp_tensor_value(&copy)};
    return dp_call_op(call, DP_OP_COPY, args, DP_COUNT_OF(args));
}

dp_status weights_run(const dp_call *call)
{
    const weights_plan *plan = call->plan;
    const weights_tiling *tiling = &plan->tiling;
    weights_args args = tiling->args;
    args.x = plan->copies_x ? (uintptr_t)call->scratch : cuda_address_of(call, X);
    args.q = cuda_address_of(call, Q);
    args.scale = cuda_address_of(call, SCALE);
    args.bias = cuda_address_of(call, BIAS);
    args.out = cuda_address_of(call, OUT);
    args.partial = (uintptr_t)call->scratch + plan->partial_offset;
    const cuda_grid product = {.blocks = {tiling->blocks, (uint32_t)args.parts},
                               .threads = tiling->threads,
                               .shared_bytes = tiling->shared_bytes};
    const cuda_grid results = {
        .blocks = {(uint32_t)gpu_divide_up(args.n, GPU_BLOCK), (uint32_t)args.m},
        .threads = GPU_BLOCK};
    weights_maps maps = {0};
    void *parameters[] = {&args, &maps};
    dp_status status = plan->copies_x ? copy_x(call) : DP_OK;
    if (status == DP_OK && tiling->tokens && ((const cuda_device *)call->context)->major == 9)
        status = describe_to_tma(call, &args, &maps);
    if (status == DP_OK)
        status = cuda_launch_grid(call->context, call->stream, &plan->product, product, parameters);
    if (status == DP_OK && args.parts > 1)
        status =
            cuda_launch_grid(call->context, call->stream, &plan->add_parts, results, parameters);
    return status;
}
