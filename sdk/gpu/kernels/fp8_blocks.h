/* Blocks of e4m3 that share a scale: finding a thread's part, the scale, and dividing by it. */
#ifndef GPU_FP8_BLOCKS_H
#define GPU_FP8_BLOCKS_H

#include "f8.h"
#include "items.h"
#include "keys.h"
#include "matrices.h"

#include "fp8_args.h"

#define FP8_SHARE (GPU_FP8_SIDE / GPU_FP8_TEAM) /* a thread's elements of one row */
#define FP8_MOST_PACKS (FP8_SHARE / 4)
#define FP8_JOIN_WORDS (GPU_BLOCK / GPU_LANES) /* shared memory for largest_in_block */

/* GPU_FLOAT_ENTRIES, where a thread holds twice the packs in f32. */
#define FP8_ENTRIES(body, words, registers, f32_registers)                                         \
    GPU_ENTRY(body##_f32, body, gpu_fp8_args, words, f32_registers, GPU_F32)                       \
    GPU_ENTRY(body##_f16, body, gpu_fp8_args, words, registers, GPU_F16)                           \
    GPU_ENTRY(body##_bf16, body, gpu_fp8_args, words, registers, GPU_BF16)

/* Some rows of a matrix, in the 128 columns of one block. */
typedef struct fp8_band {
    int64_t matrix, row, block;
    int32_t rows, columns; /* that lie within the matrix */
} fp8_band;

/* The space's element `index`, in bands of `height` rows. One past the last has no rows. */
GPU_FUNCTION fp8_band band_at(const gpu_fp8_args *args, int64_t index, int height)
{
    const gpu_space *space = &args->space;
    int64_t line;
    fp8_band band;
    const int exists = locate_element(space, index, &line, &band.block);
    band.matrix = (int64_t)quotient_of(line, &space->by_shape[1]);
    band.row = (line - band.matrix * space->shape[1]) * height;
    band.rows = exists ? (int32_t)smaller(args->m - band.row, height) : 0;
    band.columns = (int32_t)smaller(args->k - band.block * GPU_FP8_SIDE, GPU_FP8_SIDE);
    return band;
}

GPU_FUNCTION fp8_band band_of_team(const gpu_fp8_args *args, int height)
{
    const int64_t first = block_index(&args->space) * (GPU_BLOCK / GPU_FP8_TEAM);
    return band_at(args, first + gpu_thread() / GPU_FP8_TEAM, height);
}

GPU_FUNCTION uint64_t band_element(const gpu_matrices *stack, fp8_band band, int row, int column)
{
    return stack_at(stack, band.matrix, band.row + row, band.block * GPU_FP8_SIDE + column);
}

GPU_FUNCTION uint64_t band_scale(const gpu_fp8_args *args, fp8_band band, int row)
{
    return stack_at(&args->scales, band.matrix, (band.row + row) >> args->row_shift, band.block);
}

/* The threads of a team take a row's packs in turn, so that each access covers whole sectors. */
GPU_FUNCTION int packs_in_share(int form)
{
    return FP8_SHARE / width_of(form);
}

GPU_FUNCTION int column_of_pack(int form, int pack)
{
    return (pack * GPU_FP8_TEAM + gpu_thread() % GPU_FP8_TEAM) * width_of(form);
}

GPU_FUNCTION int band_has_pack(int form, fp8_band band, int row, int pack)
{
    return row < band.rows && column_of_pack(form, pack) < band.columns;
}

/* For dense rows, whose elements have `bytes`. */
GPU_FUNCTION uint64_t band_pack(int form, int bytes, const gpu_matrices *stack, fp8_band band,
                                int row, int pack)
{
    const int64_t column = band.block * GPU_FP8_SIDE + column_of_pack(form, 0);
    return stack_at(stack, band.matrix, band.row, 0) + column * bytes + row * stack->row_stride +
           pack * GPU_FP8_TEAM * width_of(form) * bytes;
}

/* A size is an element's bits after the sign, at the top of a word. Sizes order as magnitudes do,
 * with NaN above all. What lies below those bits does not count. */
GPU_FUNCTION uint32_t size_in_pack(int form, gpu_words pack, int place)
{
    const uint32_t words[4] = {pack.x, pack.y, pack.z, pack.w};
    return form == GPU_F32 ? words[place % 4] << 1 : words[place / 2] << (place % 2 ? 1 : 17);
}

GPU_FUNCTION uint32_t size_of_float(float value)
{
    return gpu_bits_from_float(value) << 1;
}

GPU_FUNCTION uint32_t larger_size(uint32_t a, uint32_t b)
{
    return a > b ? a : b;
}

/* Once in a kernel, by every thread. */
GPU_FUNCTION uint32_t largest_in_block(GPU_SHARED float *shared, uint32_t size)
{
    GPU_SHARED uint32_t *parts = (GPU_SHARED uint32_t *)shared;
    GPU_UNROLL
    for (uint32_t step = 1; step < GPU_LANES; step *= 2)
        size = larger_size(size, gpu_shuffle_xor(size, step));
    if (gpu_thread() % GPU_LANES == 0)
        parts[gpu_thread() / GPU_LANES] = size;
    gpu_barrier();
    GPU_UNROLL
    for (int i = 0; i < FP8_JOIN_WORDS; i++)
        size = larger_size(size, parts[i]);
    return size;
}

GPU_FUNCTION float scale_for(int form, uint32_t largest_size, int pow2)
{
    const float amax = float_from(form, largest_size >> (form == GPU_F32 ? 1 : 17));
    const float scale = (amax < 1e-4f ? 1e-4f : amax) / 448.0f;
    const float power = gpu_float_from_bits((gpu_bits_from_float(scale) + 0x7fffff) & 0x7f800000);
    return pow2 && scale == scale ? power : scale;
}

typedef struct fp8_divisor {
    float scale;   /* finite, so that a finite element of an infinite block gives 0 */
    float inverse; /* correctly rounded */
} fp8_divisor;

GPU_FUNCTION fp8_divisor divisor_of(float scale)
{
    const fp8_divisor divisor = {gpu_min(scale, -GPU_LOWEST), 1.0f / scale};
    return divisor;
}

/* Markstein's correction, which gives the e4m3 of an IEEE division: it agrees with one for every
 * significand of the scale, at each x around a tie of e4m3, and no step underflows there. The signs
 * are placed to keep -0, which GCC loses by folding a negation into the fma before it. */
GPU_FUNCTION float divided(float x, fp8_divisor by)
{
    const float guess = x * by.inverse;
    return gpu_fma(gpu_fma(guess, by.scale, -x), -by.inverse, guess);
}

/* The codes of 4 or 8 values. */
GPU_FUNCTION uint64_t quantised(const float *values, int count, fp8_divisor by)
{
    uint32_t words[2] = {0, 0};
    GPU_UNROLL
    for (int i = 0; i < count; i += 2)
        words[i / 4] |= float_pair(GPU_F8E4M3, divided(values[i], by), divided(values[i + 1], by))
                        << i % 4 * 8;
    return (uint64_t)words[1] << 32 | words[0];
}

#endif
