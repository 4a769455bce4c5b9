/* fp8_quant, alone or after SwiGLU, bound by memory. A team of 8 threads holds 128 columns of a few
 * rows in registers, so x is read once, and all its reads start before the first is used. For
 * blocks of 1x128 the teams follow each other along the rows; one of 128x128 takes all 32 teams. */
#include "fp8_blocks.h"

#define SQUARE_ROWS (GPU_FP8_SIDE * GPU_FP8_TEAM / GPU_BLOCK) /* of a team */

/* A thread's part of one row. */
typedef struct fp8_share {
    gpu_words packs[FP8_MOST_PACKS];
} fp8_share;

GPU_FUNCTION fp8_share fetch_share(const gpu_fp8_args *args, int form, fp8_band band, int row,
                                   int64_t offset)
{
    fp8_share share;
    GPU_UNROLL
    for (int pack = 0; pack < packs_in_share(form); pack++)
        share.packs[pack] =
            fetch_at(band_has_pack(form, band, row, pack), form, &args->wide,
                     band_pack(form, bytes_of(form), &args->wide, band, row, pack) + offset);
    return share;
}

GPU_FUNCTION uint32_t largest_in_share(int form, const fp8_share *share)
{
    uint32_t size = 0;
    GPU_UNROLL
    for (int i = 0; i < FP8_SHARE; i++)
        size = larger_size(
            size, size_in_pack(form, share->packs[i / width_of(form)], i % width_of(form)));
    return size;
}

GPU_FUNCTION uint32_t largest_in_team(uint32_t size)
{
    GPU_UNROLL
    for (uint32_t step = 1; step < GPU_FP8_TEAM; step *= 2)
        size = larger_size(size, gpu_shuffle_xor(size, step));
    return size;
}

GPU_FUNCTION void unpack_share(int form, const fp8_share *share, float *values)
{
    GPU_UNROLL
    for (int pack = 0; pack < packs_in_share(form); pack++)
        unpack(form, share->packs[pack], values + pack * width_of(form));
}

GPU_FUNCTION void write_share(const gpu_fp8_args *args, int form, fp8_band band, int row,
                              const float *values, fp8_divisor by)
{
    GPU_UNROLL
    for (int pack = 0; pack < packs_in_share(form); pack++) {
        const uint64_t codes = quantised(values + pack * width_of(form), width_of(form), by);
        if (band_has_pack(form, band, row, pack))
            write_bits(width_of(form), band_pack(form, 1, &args->q, band, row, pack), codes);
    }
}

/* Writes a block of 1x128 and its scale. */
GPU_FUNCTION void write_row(const gpu_fp8_args *args, int form, fp8_band band, int row,
                            const float *values, float scale)
{
    write_share(args, form, band, row, values, divisor_of(scale));
    if (gpu_thread() % GPU_FP8_TEAM == 0 && row < band.rows)
        GPU_AT(float, stack_at(&args->scales, band.matrix, band.row, band.block) +
                          row * args->scales.row_stride) = scale;
}

GPU_FUNCTION void quant_rows(const gpu_fp8_args *args, GPU_SHARED float *shared, int form)
{
    const fp8_band band = band_of_team(args, GPU_QUANT_ROWS);
    fp8_share shares[GPU_QUANT_ROWS];
    uint32_t sizes[GPU_QUANT_ROWS];
    GPU_UNROLL
    for (int row = 0; row < GPU_QUANT_ROWS; row++)
        shares[row] = fetch_share(args, form, band, row, 0);
    GPU_UNROLL
    for (int row = 0; row < GPU_QUANT_ROWS; row++)
        sizes[row] = largest_in_team(largest_in_share(form, &shares[row]));
    GPU_UNROLL
    for (int row = 0; row < GPU_QUANT_ROWS; row++) {
        float values[FP8_SHARE];
        unpack_share(form, &shares[row], values);
        write_row(args, form, band, row, values, scale_for(form, sizes[row], args->pow2));
    }
}
FP8_ENTRIES(quant_rows, 1, 48, 64)

GPU_FUNCTION void quant_squares(const gpu_fp8_args *args, GPU_SHARED float *shared, int form)
{
    const int top = gpu_thread() / GPU_FP8_TEAM * SQUARE_ROWS;
    fp8_band band = band_at(args, block_index(&args->space), GPU_FP8_SIDE);
    band.row += top;
    band.rows -= top;
    fp8_share shares[SQUARE_ROWS];
    uint32_t size = 0;
    GPU_UNROLL
    for (int row = 0; row < SQUARE_ROWS; row++)
        shares[row] = fetch_share(args, form, band, row, 0);
    GPU_UNROLL
    for (int row = 0; row < SQUARE_ROWS; row++)
        size = larger_size(size, largest_in_share(form, &shares[row]));
    const float scale = scale_for(form, largest_in_block(shared, size), args->pow2);
    const fp8_divisor by = divisor_of(scale);
    GPU_UNROLL
    for (int row = 0; row < SQUARE_ROWS; row++) {
        float values[FP8_SHARE];
        unpack_share(form, &shares[row], values);
        write_share(args, form, band, row, values, by);
    }
    if (gpu_thread() == 0)
        GPU_AT(float, band_scale(args, band, 0)) = scale;
}
FP8_ENTRIES(quant_squares, FP8_JOIN_WORDS, 64, 128)

GPU_FUNCTION float gated(float gate, float value, float factor)
{
    return gate * gpu_quick_inverse(1.0f + gpu_quick_exp2(gate * -1.44269504f)) * value * factor;
}

GPU_FUNCTION float factor_of_row(const gpu_fp8_args *args, fp8_band band, int row)
{
    return row < band.rows ? float_at(&args->factors, band.row + row, 0) : 0.0f;
}

/* Leaves the activations in `values`, and returns their largest size. */
GPU_FUNCTION uint32_t activate_share(int form, fp8_band band, const fp8_share *gate_share,
                                     const fp8_share *value_share, float factor, float *values)
{
    float gates[FP8_SHARE];
    uint32_t size = 0;
    unpack_share(form, gate_share, gates);
    unpack_share(form, value_share, values);
    GPU_UNROLL
    for (int i = 0; i < FP8_SHARE; i++) {
        const int exists = column_of_pack(form, i / width_of(form)) < band.columns;
        values[i] = gated(gates[i], values[i], exists ? factor : 0.0f);
        size = larger_size(size, size_of_float(values[i]));
    }
    return size;
}

GPU_FUNCTION void swiglu_quant(const gpu_fp8_args *args, GPU_SHARED float *shared, int form)
{
    const fp8_band band = band_of_team(args, GPU_QUANT_ROWS);
    fp8_share gates[GPU_QUANT_ROWS], values[GPU_QUANT_ROWS];
    float factors[GPU_QUANT_ROWS];
    GPU_UNROLL
    for (int row = 0; row < GPU_QUANT_ROWS; row++) {
        gates[row] = fetch_share(args, form, band, row, 0);
        values[row] = fetch_share(args, form, band, row, args->to_values);
    }
    GPU_UNROLL
    for (int row = 0; row < GPU_QUANT_ROWS; row++)
        factors[row] = factor_of_row(args, band, row);
    GPU_UNROLL
    for (int row = 0; row < GPU_QUANT_ROWS; row++) {
        float made[FP8_SHARE];
        const uint32_t size =
            activate_share(form, band, &gates[row], &values[row], factors[row], made);
        write_row(args, form, band, row, made,
                  scale_for(GPU_F32, largest_in_team(size), args->pow2));
    }
}
FP8_ENTRIES(swiglu_quant, 1, 64, 128)

GPU_FUNCTION float value_at(const gpu_fp8_args *args, fp8_band band, int row, int column)
{
    const uint32_t dtype = args->wide.first.dtype;
    const uint64_t address = band_element(&args->wide, band, row, column);
    const float x = read_float(dtype, address);
    if (!args->factors.first.address)
        return x;
    return gated(x, read_float(dtype, address + args->to_values), factor_of_row(args, band, row));
}

/* All of the above at any strides, in two passes over x. */
GPU_FUNCTION void quant(const gpu_fp8_args *args, GPU_SHARED float *shared, int form)
{
    const fp8_band band = args->row_shift ? band_at(args, block_index(&args->space), GPU_FP8_SIDE)
                                          : band_of_team(args, 1);
    const int threads = args->row_shift ? GPU_BLOCK : GPU_FP8_TEAM;
    const int first = gpu_thread() & (threads - 1), end = band.rows * GPU_FP8_SIDE;
    uint32_t size = 0;
    GPU_NO_UNROLL
    for (int i = first; i < end; i += threads)
        if (i % GPU_FP8_SIDE < band.columns)
            size = larger_size(
                size, size_of_float(value_at(args, band, i / GPU_FP8_SIDE, i % GPU_FP8_SIDE)));
    size = args->row_shift ? largest_in_block(shared, size) : largest_in_team(size);
    const float scale = scale_for(GPU_F32, size, args->pow2);
    GPU_NO_UNROLL
    for (int i = first; i < end; i += threads) {
        const int row = i / GPU_FP8_SIDE, column = i % GPU_FP8_SIDE;
        if (column < band.columns)
            GPU_AT(uint8_t, band_element(&args->q, band, row, column)) =
                (uint8_t)float_pair(GPU_F8E4M3, value_at(args, band, row, column) / scale, 0.0f);
    }
    if (first == 0 && band.rows > 0)
        GPU_AT(float, band_scale(args, band, 0)) = scale;
}
GPU_ANY_ENTRY(quant, gpu_fp8_args, FP8_JOIN_WORDS, 48)
