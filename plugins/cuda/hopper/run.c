/* Queues a planned product: copies of its operands, the kernels of bands.cu, and product.cu's. */
#include "../launch.h"
#include "plan.h"

_Static_assert((int)HOPPER_FAULT_INDEX == DP_FAULT_INDEX &&
                   (int)HOPPER_FAULT_LENGTH == DP_FAULT_LENGTH &&
                   (int)HOPPER_FAULT_GROUPING == DP_FAULT_GROUPING,
               "kernels report the core's faults");

enum { LANES = 32, CHUNK_BYTES = 16 };

static void *scratch_at(const dp_call *call, uint64_t offset)
{
    return (char *)call->scratch + offset;
}

/* Leaves the copy in *operand. */
static dp_status copy_operand(const dp_call *call, const hopper_copy *copy, dp_tensor *operand)
{
    if (copy->row_stride == 0)
        return DP_OK;
    const dp_tensor given = *operand;
    operand->data = scratch_at(call, copy->offset);
    operand->strides[HOPPER_COLUMN] = 1;
    operand->strides[HOPPER_ROW] = copy->row_stride;
    operand->strides[HOPPER_MATRIX] = copy->row_stride * given.shape[HOPPER_ROW];
    const dp_value args[] = {dp_tensor_value(&given), dp_tensor_value(operand)};
    return dp_call_op(call, DP_OP_COPY, args, DP_COUNT_OF(args));
}

static dp_status launch_helper(const dp_call *call, const gpu_function *function, int64_t threads,
                               hopper_bands_args *args)
{
    return cuda_launch_kernel(call->context, call->stream, function,
                              (uint32_t)gpu_divide_up(threads, GPU_BLOCK), args, sizeof *args);
}

static dp_status clear_padding(const dp_call *call, const dp_tensor *copy, hopper_bands_args *args)
{
    const hopper_plan *plan = call->plan;
    args->transposed = copy->data;
    args->item_bytes = (int32_t)dp_dtype_bytes(copy->dtype);
    args->lines = copy->shape[HOPPER_ROW];
    args->line_bytes = copy->strides[HOPPER_ROW] * args->item_bytes;
    return launch_helper(call, &plan->clear_padding, args->lines * args->line_bytes / CHUNK_BYTES,
                         args);
}

static dp_status list_bands(const dp_call *call, const hopper_problem *of,
                            hopper_product_args *product)
{
    const hopper_plan *plan = call->plan;
    hopper_bands_args args = {.numbers = of->numbers->data,
                              .stride = of->numbers->strides[0],
                              .is_i64 = of->numbers->dtype == DP_I64,
                              .rows = (int32_t)(of->kind == HOPPER_WGRAD ? of->depth : of->rows),
                              .groups = (int32_t)of->groups,
                              .band_count = (int32_t)of->band_count,
                              .bands = scratch_at(call, plan->bands_offset),
                              .status = call->status,
                              .ticket = call->ticket};
    const int64_t warps = of->kind == HOPPER_MASKED ? of->groups : of->band_count + 1;
    dp_status status = launch_helper(call, &plan->read_bands, warps * LANES, &args);
    if (of->kind != HOPPER_WGRAD) {
        product->bands = args.bands;
        return status;
    }
    product->starts = args.starts = scratch_at(call, plan->starts_offset);
    product->order = args.order = scratch_at(call, plan->order_offset);
    if (status == DP_OK)
        status = launch_helper(call, &plan->order_bands, (of->groups + 1) * LANES, &args);
    if (status == DP_OK)
        status = clear_padding(call, &of->a, &args);
    return status == DP_OK ? clear_padding(call, &of->b, &args) : status;
}

/* Boxes whose rows are a whole step are swizzled. Beyond the tensor they read 0 and write nothing.
 */
static CUresult encode_map(const dp_tensor *tensor, int32_t box_rows, int64_t box_row_bytes,
                           CUtensorMap *out_map)
{
    const int64_t item = dp_dtype_bytes(tensor->dtype);
    const int64_t *shape = tensor->shape;
    const int64_t dense_row = gpu_divide_up(shape[HOPPER_COLUMN] * item, 16) * 16;
    const int64_t row = shape[HOPPER_ROW] > 1 ? tensor->strides[HOPPER_ROW] * item : dense_row;
    const int64_t matrix = shape[HOPPER_MATRIX] > 1 ? tensor->strides[HOPPER_MATRIX] * item : row;
    const cuuint64_t lengths[] = {(cuuint64_t)shape[HOPPER_COLUMN], (cuuint64_t)shape[HOPPER_ROW],
                                  (cuuint64_t)shape[HOPPER_MATRIX]};
    const cuuint64_t strides[] = {(cuuint64_t)row, (cuuint64_t)matrix};
    const cuuint32_t box[] = {(cuuint32_t)(box_row_bytes / item), (cuuint32_t)box_rows, 1};
    const cuuint32_t every[] = {1, 1, 1};
    return cuda.cuTensorMapEncodeTiled(
        out_map, item == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_UINT16, 3,
        tensor->data, lengths, strides, box, every, CU_TENSOR_MAP_INTERLEAVE_NONE,
        box_row_bytes == HOPPER_STEP_BYTES ? CU_TENSOR_MAP_SWIZZLE_128B
                                           : CU_TENSOR_MAP_SWIZZLE_NONE,
        CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

static CUresult encode_maps(const hopper_problem *of, const hopper_form *form,
                            hopper_product_args *args)
{
    const int32_t a_rows =
        args->warpgroups * HOPPER_GROUP_ROWS >> (args->sharing == HOPPER_SHARE_A);
    const int32_t b_rows = form->columns >> (args->sharing == HOPPER_SHARE_B);
    CUresult result = encode_map(&of->a, a_rows, HOPPER_STEP_BYTES, &args->a_map);
    if (result == CUDA_SUCCESS)
        result = encode_map(&of->b, b_rows, HOPPER_STEP_BYTES, &args->b_map);
    if (result == CUDA_SUCCESS && args->store == HOPPER_STORE_BOXES)
        result =
            encode_map(&of->out, HOPPER_WARP_ROWS,
                       hopper_box_columns(form) * dp_dtype_bytes(of->out.dtype), &args->out_map);
    return result;
}

static hopper_matrices matrices_of(const dp_tensor *tensor)
{
    return (hopper_matrices){
        .data = tensor->data,
        .strides = {tensor->strides[0], tensor->strides[1], tensor->strides[2]},
        .type = tensor->dtype == DP_F16    ? HOPPER_F16
                : tensor->dtype == DP_BF16 ? HOPPER_BF16
                                           : HOPPER_F32};
}

static dp_status launch_product(const dp_call *call, const hopper_problem *of,
                                hopper_product_args *args)
{
    const hopper_plan *plan = call->plan;
    const hopper_tiling *tiling = &plan->tiling;
    cuda_scope scope;
    const CUresult encoded = CUDA_WITHIN(call->context, scope, encode_maps(of, tiling->form, args));
    if (encoded != CUDA_SUCCESS)
        return cuda_check(encoded, "describing a matrix to the copy engine");
    args->a_scale = matrices_of(&of->a_scale);
    args->b_scale = matrices_of(&of->b_scale);
    args->c = matrices_of(&of->c);
    args->out = matrices_of(&of->out);

    const cuda_grid grid = {.blocks = {tiling->clusters * tiling->cluster_size, 1},
                            .threads = HOPPER_THREADS,
                            .shared_bytes = tiling->shared_bytes,
                            .cluster = tiling->cluster_size};
    void *parameter = args;
    return cuda_launch_grid(call->context, call->stream, &plan->product, grid, &parameter);
}

dp_status hopper_run(const dp_call *call)
{
    const hopper_plan *plan = call->plan;
    hopper_problem of = hopper_read(call);
    hopper_product_args args = plan->tiling.args;
    dp_status status = copy_operand(call, &plan->a, &of.a);
    if (status == DP_OK)
        status = copy_operand(call, &plan->b, &of.b);
    if (status == DP_OK && of.kind != HOPPER_DENSE)
        status = list_bands(call, &of, &args);
    return status == DP_OK ? launch_product(call, &of, &args) : status;
}
