/* What cuDNN needs around packed attention. It trusts its lengths, and leaves idle rows unwritten:
 * those past the last sequence, queries that see no key, and keys that no query sees. */
#include <math.h>

#include "packing_args.h"

#define KERNEL(name) extern "C" __global__ void name(const __grid_constant__ dnn_packing_args args)

static __device__ int64_t thread_index()
{
    return (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
}

/* Slots past the last sequence start where that ends. */
static __device__ int32_t start_of(const dnn_packing_args &args, int side, int32_t slot)
{
    return args.sides[side].sums[min(slot, args.sequences) * args.sides[side].sum_stride];
}

static __device__ bool sums_are_bad(const dnn_packing_args &args)
{
    bool bad = false;
    for (int side = DNN_QUERIES; side <= DNN_KEYS; side++) {
        bad |= start_of(args, side, 0) != 0 ||
               start_of(args, side, args.sequences) > args.sides[side].rows;
        for (int32_t slot = threadIdx.x; slot < args.sequences; slot += blockDim.x) {
            const int64_t length =
                (int64_t)start_of(args, side, slot + 1) - start_of(args, side, slot);
            bad |= length < 0 || length > args.sides[side].longest;
        }
    }
    return __syncthreads_or(bad);
}

/* One block. Bad sums make every sequence empty. cuDNN gives NaN for queries without keys, so
 * they are left out of their sequence. */
KERNEL(fill_tables)
{
    const bool bad = sums_are_bad(args);
    if (bad && threadIdx.x == 0 && *args.status == 0)
        *args.status = args.fault;
    for (int32_t slot = threadIdx.x; slot <= args.slots; slot += blockDim.x) {
        int32_t starts[2] = {0, 0};
        int32_t queries = 0;
        int32_t keys = 0;
        if (!bad) {
            starts[DNN_QUERIES] = start_of(args, DNN_QUERIES, slot);
            starts[DNN_KEYS] = start_of(args, DNN_KEYS, slot);
            queries = start_of(args, DNN_QUERIES, slot + 1) - starts[DNN_QUERIES];
            keys = start_of(args, DNN_KEYS, slot + 1) - starts[DNN_KEYS];
        }
        const int32_t blind = args.is_causal || keys == 0 ? max(queries - keys, 0) : 0;
        starts[DNN_QUERIES] += blind;
        if (slot < args.slots) {
            args.sides[DNN_QUERIES].lengths[slot] = queries - blind;
            args.sides[DNN_KEYS].lengths[slot] = queries == 0 ? 0 : keys;
        }
        for (int32_t i = 0; i < args.tensor_count; i++)
            args.tensors[i].offsets[slot] =
                starts[args.tensors[i].side] * args.tensors[i].row_stride;
    }
}

static __device__ bool is_idle(const dnn_packing_args &args, const dnn_packed &tensor, int64_t row)
{
    const int64_t offset = row * tensor.row_stride;
    int32_t slot = 0; /* the last that starts at or before the row, if any does */
    for (int32_t end = args.slots; end - slot > 1;) {
        const int32_t middle = (slot + end) / 2;
        if (tensor.offsets[middle] <= offset)
            slot = middle;
        else
            end = middle;
    }
    const int64_t start = tensor.offsets[slot];
    return offset < start ||
           offset >= start + args.sides[tensor.side].lengths[slot] * tensor.row_stride;
}

/* A thread for each row. */
KERNEL(clear_idle_rows)
{
    const int64_t row = thread_index();
    for (int32_t i = 0; i < args.tensor_count; i++) {
        const dnn_packed &tensor = args.tensors[i];
        if (!tensor.result || row >= args.sides[tensor.side].rows || !is_idle(args, tensor, row))
            continue;
        for (int32_t head = 0; head < tensor.heads; head++) {
            uint16_t *start = tensor.result + row * tensor.row_stride + head * tensor.head_stride;
            for (int32_t column = 0; column < tensor.width; column += 8)
                *(uint4 *)(start + column) = make_uint4(0, 0, 0, 0);
        }
    }
}

/* In both of these, a thread for each head of each of `lse_rows` rows. */
KERNEL(export_lse)
{
    const dnn_packed &q = args.tensors[0];
    const int64_t head = thread_index() / args.lse_rows;
    const int64_t row = thread_index() % args.lse_rows;
    if (head < q.heads && row < args.sides[DNN_QUERIES].rows)
        args.lse[head * args.lse_strides[0] + row * args.lse_strides[1]] =
            is_idle(args, q, row) ? -INFINITY : args.lse_by_row[row * q.heads + head];
}

KERNEL(import_lse)
{
    const dnn_packed &q = args.tensors[0];
    const int64_t head = thread_index() % q.heads;
    const int64_t row = thread_index() / q.heads;
    if (row < args.lse_rows)
        args.lse_by_row[thread_index()] =
            is_idle(args, q, row)
                ? 0
                : args.lse[head * args.lse_strides[0] + row * args.lse_strides[1]];
}
