/* matmul takes one of three ways: a kernel that streams b once, for a few rows of a; the vendor's
 * library, for large products; and a tiled kernel for the rest. */
#include "operators.h"
#include "view.h"

enum {
    LARGE_WEIGHTS = 1 << 21,
    LARGE_PRODUCT = 1 << 20, /* multiplications, from which the vendor's library is asked */
    THIN_PACKS = 8,          /* of one column of b, for each thread */
    FEW_COLUMNS = 8192,      /* below which twice as many spare the chip a short last wave */
    SAFE_BYTE_DEPTH = INT32_MAX / (128 * 128), /* beyond it a library may saturate */
    SCRATCH_ALIGNMENT = 256
};

_Static_assert((int)GPU_RELU == DP_ACTIVATION_RELU && (int)GPU_RELU6 == DP_ACTIVATION_RELU6 &&
                   (int)GPU_SIGMOID == DP_ACTIVATION_SIGMOID &&
                   (int)GPU_TANH == DP_ACTIVATION_TANH && (int)GPU_SILU == DP_ACTIVATION_SILU &&
                   (int)GPU_GELU == DP_ACTIVATION_GELU &&
                   (int)GPU_GELU_TANH == DP_ACTIVATION_GELU_TANH,
               "kernels take the attribute as it is");

/* a[..., m, k], b[..., n, k] and out[..., m, n], all of one rank. */
typedef struct operands {
    dp_tensor a, b, out;
    int32_t batch_rank;
    int64_t m, n, k;
} operands;

static dp_tensor with_rank(const dp_tensor *tensor, int32_t rank, int swap)
{
    const dp_tensor source = swap ? gpu_view_axis_last(tensor, tensor->rank - 2) : *tensor;
    const int32_t added = rank - source.rank;
    dp_tensor view = source;
    view.rank = rank;
    for (int32_t axis = 0; axis < rank; axis++) {
        view.shape[axis] = axis < added ? 1 : source.shape[axis - added];
        view.strides[axis] = view.shape[axis] == 1 ? 0 : source.strides[axis - added];
    }
    return view;
}

static int rows_continue(const dp_tensor *tensor, int32_t axis)
{
    return tensor->strides[axis] == tensor->strides[axis + 1] * tensor->shape[axis + 1];
}

/* Makes the last batch axis part of m, if all its matrices share b and their rows follow on. */
static int fold_batch_axis(operands *of)
{
    const int32_t axis = of->batch_rank - 1;
    const int64_t count = of->out.shape[axis];
    if (count > 1 && of->b.strides[axis] != 0)
        return 0;
    if (count > 1 && of->m > 1 && !(rows_continue(&of->a, axis) && rows_continue(&of->out, axis)))
        return 0;
    const int32_t dropped = of->m == 1 ? axis + 1 : axis;
    of->a = gpu_view_without(&of->a, dropped);
    of->out = gpu_view_without(&of->out, dropped);
    of->b = gpu_view_without(&of->b, axis);
    of->m *= count;
    of->a.shape[axis] = of->out.shape[axis] = of->m;
    of->batch_rank--;
    return 1;
}

static operands find_operands(const dp_call *call)
{
    const dp_tensor *out = dp_call_tensor(call, DP_MATMUL_OUT);
    operands of = {.a = with_rank(dp_call_tensor(call, DP_MATMUL_A), out->rank,
                                  call->args[DP_MATMUL_TRANSPOSE_A].as.integer != 0),
                   .b = with_rank(dp_call_tensor(call, DP_MATMUL_B), out->rank,
                                  !call->args[DP_MATMUL_TRANSPOSE_B].as.integer),
                   .out = with_rank(out, out->rank, 0),
                   .batch_rank = out->rank - 2,
                   .m = out->shape[out->rank - 2],
                   .n = out->shape[out->rank - 1]};
    of.k = of.a.shape[out->rank - 1];
    while (of.batch_rank > 0 && fold_batch_axis(&of))
        continue;
    return of;
}

static dp_status plan_thin(gpu_plan *plan, const operands *of)
{
    const int32_t m_axis = of->batch_rank;
    const dp_tensor a = gpu_view_fixed(&of->a, m_axis);
    const dp_tensor out = gpu_view_without(&of->out, m_axis);
    const dp_tensor *bias = gpu_tensor(plan, DP_MATMUL_BIAS);
    dp_tensor like = out;
    like.shape[like.rank++] = of->k;

    gpu_thin_matmul_args *args = GPU_BEGIN(plan, thin_matmul, &like, out.rank);
    args->m = of->m;
    args->a_stride = gpu_byte_stride(&of->a, m_axis);
    args->out_stride = gpu_byte_stride(&of->out, m_axis);
    args->activation = plan->call->args[DP_MATMUL_ACTIVATION].as.integer;
    gpu_bind_view(plan, &args->a, DP_MATMUL_A, &a);
    gpu_bind_view(plan, &args->b, DP_MATMUL_B, &of->b);
    gpu_bind_rows_view(plan, &args->out, DP_MATMUL_OUT, &out);
    if (bias) {
        const dp_tensor spread = with_rank(bias, out.rank, 0);
        gpu_bind_rows_view(plan, &args->bias, DP_MATMUL_BIAS, &spread);
    }
    return gpu_end_teams(plan, of->m == 1 ? "matmul/matmul_one_row" : "matmul/matmul_few_rows",
                         out.dtype, (uint64_t)args->a_stride,
                         of->n < FEW_COLUMNS ? 2 * THIN_PACKS : THIN_PACKS);
}

static void bind_matrices(gpu_plan *plan, gpu_matrices *matrices, uint32_t source,
                          const dp_tensor *view)
{
    gpu_bind_rows_view(plan, &matrices->first, source, view);
    matrices->row_stride = gpu_byte_stride(view, view->rank - 2);
    matrices->column_stride = gpu_byte_stride(view, view->rank - 1);
}

static dp_status plan_tiled(gpu_plan *plan, const operands *of)
{
    const dp_tensor *bias = gpu_tensor(plan, DP_MATMUL_BIAS);
    dp_tensor batch = of->out;
    batch.rank = of->batch_rank;
    gpu_tiled_matmul_args *args = GPU_BEGIN(plan, tiled_matmul, &batch, batch.rank);
    args->m = of->m;
    args->n = of->n;
    args->k = of->k;
    args->activation = plan->call->args[DP_MATMUL_ACTIVATION].as.integer;
    bind_matrices(plan, &args->a, DP_MATMUL_A, &of->a);
    bind_matrices(plan, &args->b, DP_MATMUL_B, &of->b);
    bind_matrices(plan, &args->out, DP_MATMUL_OUT, &of->out);
    if (bias) {
        const dp_tensor spread = with_rank(bias, of->out.rank, 0);
        bind_matrices(plan, &args->bias, DP_MATMUL_BIAS, &spread);
    }
    gpu_merge_axes(plan);
    const int64_t tiles = gpu_divide_up(of->m, GPU_TILE) * gpu_divide_up(of->n, GPU_TILE);
    if (of->a.dtype == DP_I8)
        return gpu_end(plan, "matmul/matmul_bytes", GPU_ANY, args->space.rows * tiles);
    return gpu_end(plan, "matmul/matmul_tiled", gpu_dtype(batch.dtype), args->space.rows * tiles);
}

/* Whether one stride steps through all of the view's matrices. */
static int describe_matrix(const operands *of, const dp_tensor *view, gpu_matrix *matrix)
{
    int64_t count = 1;
    *matrix = (gpu_matrix){.row_stride = view->strides[of->batch_rank],
                           .column_stride = view->strides[of->batch_rank + 1],
                           .alignment = gpu_alignment((uintptr_t)view->data)};
    for (int32_t axis = of->batch_rank; axis-- > 0; count *= of->out.shape[axis]) {
        if (of->out.shape[axis] == 1)
            continue;
        if (count == 1)
            matrix->batch_stride = view->strides[axis];
        if (view->strides[axis] != matrix->batch_stride * count)
            return 0;
    }
    return 1;
}

static dp_status ask_library(gpu_plan *plan, const operands *of, const dp_tensor *target)
{
    gpu_device *device = gpu_device_of(plan);
    const dp_tensor b = gpu_view_axis_last(&of->b, of->batch_rank);
    gpu_product product = {.batch = dp_tensor_count(target) / (of->m * of->n),
                           .m = of->m,
                           .n = of->n,
                           .k = of->k,
                           .dtype = b.dtype,
                           .out_dtype = target->dtype};
    if (!describe_matrix(of, &of->a, &product.a) || !describe_matrix(of, &b, &product.b) ||
        !describe_matrix(of, target, &product.out))
        return DP_OK;
    return device->driver->product_prepare(device, &product, &plan->product, &plan->scratch_bytes);
}

/* The library's sums stay in f32 until a kernel of ours adds the bias, activates and rounds. */
static dp_status plan_library_with_ending(gpu_plan *plan, const operands *of)
{
    const dp_tensor sums = dp_tensor_make(NULL, DP_F32, of->out.rank, of->out.shape);
    const dp_status status = ask_library(plan, of, &sums);
    if (status != DP_OK || !plan->product)
        return status;
    plan->product_bytes =
        (dp_tensor_bytes(&sums) + SCRATCH_ALIGNMENT - 1) & -(uint64_t)SCRATCH_ALIGNMENT;
    plan->scratch_bytes += plan->product_bytes;
    gpu_map_args *args = GPU_BEGIN(plan, map, &sums, sums.rank - 1);
    args->activation = plan->call->args[DP_MATMUL_ACTIVATION].as.integer;
    gpu_bind_view(plan, &args->x, GPU_SCRATCH, &sums);
    gpu_bind(plan, &args->y, DP_MATMUL_BIAS);
    gpu_bind_view(plan, &args->out, DP_MATMUL_OUT, &of->out);
    return gpu_end_packs(plan, "elementwise/activate", of->out.dtype, 0);
}

/* Leaves plan->product NULL if the library cannot help. It is never given the bias: some of
 * cuBLASLt's kernels round the product before they add it. */
static dp_status plan_library(gpu_plan *plan, const operands *of)
{
    if (!gpu_tensor(plan, DP_MATMUL_BIAS) &&
        plan->call->args[DP_MATMUL_ACTIVATION].as.integer == DP_ACTIVATION_IDENTITY) {
        const dp_status status = ask_library(plan, of, &of->out);
        if (status != DP_OK || plan->product)
            return status;
    }
    return plan_library_with_ending(plan, of);
}

static int suits_library(const gpu_plan *plan, const operands *of)
{
    return gpu_device_of(plan)->driver->product_prepare &&
           (double)dp_tensor_count(&of->out) * (double)of->k >= LARGE_PRODUCT;
}

/* The library's sums are exact, so a kernel of ours may finish them where they lie. */
dp_status gpu_plan_byte_matmul(gpu_plan *plan)
{
    const operands of = find_operands(plan->call);
    const int64_t activation = plan->call->args[DP_MATMUL_ACTIVATION].as.integer;
    if (suits_library(plan, &of) && of.k <= SAFE_BYTE_DEPTH) {
        const dp_status status = ask_library(plan, &of, &of.out);
        if (status != DP_OK)
            return status;
    }
    if (!plan->product)
        return plan_tiled(plan, &of);
    if (!gpu_tensor(plan, DP_MATMUL_BIAS) && activation == DP_ACTIVATION_IDENTITY)
        return DP_OK;
    gpu_map_args *args = GPU_BEGIN(plan, map, &of.out, of.out.rank - 1);
    args->activation = activation;
    gpu_bind(plan, &args->y, DP_MATMUL_BIAS);
    gpu_bind_view(plan, &args->out, DP_MATMUL_OUT, &of.out);
    gpu_merge_axes(plan);
    return gpu_end(plan, "matmul/finish_integers", GPU_ANY,
                   gpu_divide_up(dp_tensor_count(&of.out), (int64_t)GPU_GROUP * GPU_BLOCK));
}

dp_status gpu_plan_matmul(gpu_plan *plan)
{
    const operands of = find_operands(plan->call);
    const int is_thin = of.m <= GPU_THIN_ROWS;
    /* Arithmetic holds several rows of 16 bits to half the memory's speed, without tensor cores. */
    const int is_slowed = of.m > 1 && of.a.dtype != DP_F32 && of.n * of.k >= LARGE_WEIGHTS;
    const int streams_well = is_thin && !is_slowed && of.b.strides[of.batch_rank + 1] == 1;
    if (!streams_well && suits_library(plan, &of)) {
        const dp_status status = plan_library(plan, &of);
        if (status != DP_OK || plan->product)
            return status;
    }
    return is_thin ? plan_thin(plan, &of) : plan_tiled(plan, &of);
}

dp_status gpu_run_matmul(const dp_call *call)
{
    const gpu_plan *plan = call->plan;
    if (!plan->product)
        return gpu_run(call);
    gpu_device *device = call->context;
    const int has_ending = plan->product_bytes != 0;
    const gpu_product_data data = {
        .a = dp_call_tensor(call, DP_MATMUL_A)->data,
        .b = dp_call_tensor(call, DP_MATMUL_B)->data,
        .out = has_ending ? call->scratch : dp_call_tensor(call, DP_MATMUL_OUT)->data,
        .workspace = has_ending ? (char *)call->scratch + plan->product_bytes : call->scratch};
    const dp_status status =
        device->driver->product_run(device, call->stream, plan->product, &data);
    return status == DP_OK ? gpu_run(call) : status;
}

/* b reads best with k dense. One that already is, such as a tied embedding, is left where it is. */
uint64_t gpu_matmul_pack_size(const dp_call *call, uint32_t index, dp_tensor *packed)
{
    if (index != DP_MATMUL_B)
        return 0;
    const dp_tensor *b = dp_call_tensor(call, index);
    const int32_t last = b->rank - 1;
    const int32_t k_axis = call->args[DP_MATMUL_TRANSPOSE_B].as.integer ? last : last - 1;
    if (b->strides[k_axis] == 1)
        return 0;
    if (k_axis != last) {
        packed->strides[k_axis] = 1;
        packed->strides[last] = b->shape[k_axis];
    }
    return dp_tensor_bytes(packed);
}
