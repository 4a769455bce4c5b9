/* What cuDNN needs around attention with a mask. It takes only an additive one with aligned rows,
 * and makes NaN of huge entries, and of the gradients of a query that sees no key. */
#include <cuda_fp16.h>
#include <math.h>

#include "masking_args.h"

#define KERNEL(name) extern "C" __global__ void name(const __grid_constant__ dnn_masking_args args)

constexpr uint32_t LANES = 32, ALL_LANES = 0xffffffff;
constexpr float SWALLOWING = 0x1p28f; /* an entry of this size leaves little of a logit */

static __device__ uint32_t thread_index()
{
    return blockIdx.x * blockDim.x + threadIdx.x;
}

/* cuDNN multiplies by log2(e) before it subtracts a row's maximum. For a power of two that is
 * exact, and up to 2^126 it does not overflow. */
static __device__ float tamed(float value)
{
    if (fabsf(value) < SWALLOWING || !isfinite(value))
        return value;
    const float power = __uint_as_float(__float_as_uint(value) & 0x7f800000);
    return copysignf(fminf(power, 0x1p126f), value);
}

static __device__ int64_t offset_of(uint32_t row, const uint32_t *shape, const int64_t *strides)
{
    return row / shape[2] / shape[1] * strides[0] + row / shape[2] % shape[1] * strides[1] +
           row % shape[2] * strides[2];
}

static __device__ float entry_at(const dnn_masking_args &args, int64_t row_offset, uint32_t key)
{
    const int64_t offset = row_offset + key * args.mask_strides[3];
    switch (args.mask_type) {
    case DNN_BOOL:
        return ((const uint8_t *)args.mask)[offset] ? 0.0f : -INFINITY;
    case DNN_F16:
        return __half2float(((const __half *)args.mask)[offset]);
    case DNN_BF16:
        return __uint_as_float((uint32_t)((const uint16_t *)args.mask)[offset] << 16);
    default:
        return ((const float *)args.mask)[offset];
    }
}

/* The entries came from this type, so nothing is rounded. */
static __device__ uint32_t pair_of(int32_t type, const float *entries)
{
    if (type == DNN_BF16)
        return __float_as_uint(entries[0]) >> 16 | (__float_as_uint(entries[1]) & 0xffff0000);
    return __half_as_ushort(__float2half(entries[0])) |
           (uint32_t)__half_as_ushort(__float2half(entries[1])) << 16;
}

/* A thread for each run. */
KERNEL(write_bias)
{
    const uint32_t *shape = args.bias_shape;
    const uint32_t run = thread_index();
    if (run >= shape[0] * shape[1] * shape[2] * shape[3])
        return;
    const int64_t offset = offset_of(run / shape[3], shape, args.mask_strides);
    float entries[DNN_BIAS_RUN];
#pragma unroll
    for (uint32_t i = 0; i < DNN_BIAS_RUN; i++)
        entries[i] =
            entry_at(args, offset, min(run % shape[3] * DNN_BIAS_RUN + i, args.shape[3] - 1));
#pragma unroll
    for (float &entry : entries)
        entry = tamed(entry);
    if (args.bias_type == DNN_F32) {
        float4 *target = (float4 *)args.bias + 2 * run;
        target[0] = make_float4(entries[0], entries[1], entries[2], entries[3]);
        target[1] = make_float4(entries[4], entries[5], entries[6], entries[7]);
    } else {
        ((uint4 *)args.bias)[run] =
            make_uint4(pair_of(args.bias_type, entries), pair_of(args.bias_type, entries + 2),
                       pair_of(args.bias_type, entries + 4), pair_of(args.bias_type, entries + 6));
    }
}

static __device__ bool is_row(const dnn_masking_args &args, uint32_t row)
{
    return row < args.shape[0] * args.shape[1] * args.shape[2];
}

/* In this and the next kernel, a thread for each head of each query. An lse of +inf makes every
 * probability 0. */
KERNEL(tame_lse)
{
    const uint32_t row = thread_index();
    if (is_row(args, row))
        args.own_lse[row] = args.lse[row] == -INFINITY ? INFINITY : tamed(args.lse[row]);
}

/* A warp does each of these two together. */
static __device__ float largest_entry(const dnn_masking_args &args, uint32_t row)
{
    const int64_t offset = offset_of(row, args.shape, args.mask_strides);
    const uint32_t keys = args.is_causal ? row % args.shape[2] + 1 : args.shape[3];
    float largest = -INFINITY;
    for (uint32_t key = threadIdx.x % LANES; key < keys; key += LANES)
        largest = fmaxf(largest, entry_at(args, offset, key));
    for (uint32_t step = 1; step < LANES; step *= 2)
        largest = fmaxf(largest, __shfl_xor_sync(ALL_LANES, largest, step));
    return largest;
}

static __device__ void clear_row(const dnn_masking_args &args, uint32_t row)
{
    uint16_t *start = args.out + offset_of(row, args.shape, args.out_strides);
    for (int32_t column = threadIdx.x % LANES; column < args.width; column += LANES)
        start[column] = 0;
}

/* Only rows whose lse is huge or no number need a look at the mask. */
KERNEL(finish_rows)
{
    const uint32_t row = thread_index();
    float lse = is_row(args, row) ? args.own_lse[row] : 0.0f;
    for (uint32_t odd = __ballot_sync(ALL_LANES, !(fabsf(lse) < SWALLOWING / 2)); odd;
         odd &= odd - 1) {
        const uint32_t lane = __ffs(odd) - 1;
        const uint32_t its = row - row % LANES + lane;
        const bool is_blind = __shfl_sync(ALL_LANES, lse, lane) == -INFINITY;
        const float largest = is_blind ? -INFINITY : largest_entry(args, its);
        if (largest == -INFINITY)
            clear_row(args, its);
        if (its == row && (largest == -INFINITY || (fabsf(largest) >= SWALLOWING && !isnan(lse))))
            lse = largest;
    }
    if (args.lse && is_row(args, row))
        args.lse[row] = lse;
}
