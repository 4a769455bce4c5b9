/* Joining unfinished rows, first those of a block's warps and then those of a tile's parts, always
 * in the same order. Such a row is its weighted sums, its greatest logit and its total weight. */
#ifndef CUDA_PAGED_MERGE_CUH
#define CUDA_PAGED_MERGE_CUH

#include "task.cuh"

/* Four columns of an unfinished row. */
struct piece {
    float4 sums = {};
    float most = GPU_LOWEST, weight = 0;
};

DEVICE piece read_piece(const float *row, uint32_t width, uint32_t column)
{
    const float2 tail = *(const float2 *)(row + width);
    return {*(const float4 *)(row + column), tail.x, tail.y};
}

DEVICE piece joined(piece a, piece b)
{
    const float most = fmaxf(a.most, b.most);
    const float of_a = gpu_quick_exp2(a.most - most), of_b = gpu_quick_exp2(b.most - most);
    const auto mix = [=](float x, float y) { return x * of_a + y * of_b; };
    return {{mix(a.sums.x, b.sums.x), mix(a.sums.y, b.sums.y), mix(a.sums.z, b.sums.z),
             mix(a.sums.w, b.sums.w)},
            most,
            mix(a.weight, b.weight)};
}

DEVICE piece piece_of_lane(piece own, uint32_t mask)
{
    const auto other = [=](float x) { return __shfl_xor_sync(ALL_LANES, x, mask); };
    return {{other(own.sums.x), other(own.sums.y), other(own.sums.z), other(own.sums.w)},
            other(own.most),
            other(own.weight)};
}

DEVICE void write_result(const paged_args &args, const paged_part &part, int32_t row,
                         int32_t column, piece whole)
{
    const float share = whole.weight == 0 ? 0 : gpu_quick_inverse(whole.weight);
    const uint64_t address = row_address(args, args.out, part, row) + 2 * column;
    if (column < args.head_size)
        *(uint2 *)__cvta_global_to_generic(address) = {
            narrow_pair(args.dtype, whole.sums.x * share, whole.sums.y * share),
            narrow_pair(args.dtype, whole.sums.z * share, whole.sums.w * share)};
}

DEVICE float *row_in_slot(const paged_args &args, int32_t slot, int32_t row)
{
    return args.unfinished +
           (uint64_t)(slot * args.slot_rows + row) * ((1 << args.width_shift) + PAGED_ROW_TAIL);
}

/* Shared memory holds `copies` unfinished versions of the tile, `copy_rows` apart. Calls
 * take(row, column, piece) with their joint pieces. */
template <int WIDTH, int THREADS, typename Take>
DEVICE void each_piece(int32_t rows, int32_t copies, int32_t copy_rows, Take take)
{
    constexpr uint32_t PIECES = WIDTH / 4, PITCH = WIDTH + PAGED_ROW_TAIL;
    const uint32_t column = threadIdx.x % PIECES * 4;
#pragma unroll 1
    for (int32_t row = threadIdx.x / PIECES; row < rows; row += THREADS / PIECES) {
        const auto copy = [=](int32_t index) {
            return read_piece((const float *)shared + (index * copy_rows + row) * PITCH, WIDTH,
                              column);
        };
        take(row, column,
             copies == 4   ? joined(joined(copy(0), copy(1)), joined(copy(2), copy(3)))
             : copies == 2 ? joined(copy(0), copy(1))
                           : copy(0));
    }
}

/* Writes the result, or leaves the part in its slot if the tile has others. */
template <int WIDTH, int THREADS>
DEVICE void finish_part(const paged_args &args, const paged_part &part, int32_t record,
                        int32_t copies, int32_t copy_rows)
{
    each_piece<WIDTH, THREADS>(part.rows, copies, copy_rows, [&](int row, int column, piece sum) {
        if (part.count == 1)
            return write_result(args, part, row, column, sum);
        float *kept = row_in_slot(args, part.slot, row);
        *(float4 *)(kept + column) = sum.sums;
        if (column == 0)
            *(float2 *)(kept + WIDTH) = {sum.most, sum.weight};
    });
    if (part.count > 1 && threadIdx.x == 0)
        args.parts[record] = part;
}

/* Of the tile's parts, `first` and every `step`-th after it. */
DEVICE piece join_parts(const paged_args &args, const paged_part &part, int32_t first, int32_t step,
                        int32_t row, uint32_t column)
{
    constexpr int IN_FLIGHT = 4;
    piece sum;
#pragma unroll 1
    for (; first < part.count; first += IN_FLIGHT * step) {
        piece read[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            if (first + i * step < part.count)
                read[i] =
                    read_piece(row_in_slot(args, part.slot - part.index + first + i * step, row),
                               1 << args.width_shift, column);
        sum = joined(sum, joined(joined(read[0], read[1]), joined(read[2], read[3])));
    }
    return sum;
}

/* Once all parts of a tile are in their slots, a block for each finishes an equal run of its
 * pieces. Where the run is short, a team of lanes shares a piece. */
DEVICE void merge_run(const paged_args &args, const paged_part &part)
{
    const uint32_t row_shift = args.width_shift - 2, pieces = part.rows << row_shift;
    const uint32_t run = divide_up(pieces, part.count);
    const uint32_t end = min(pieces, (part.index + 1) * run);
    uint32_t shift = 0;
    while (1 << shift < LANES && 4 << shift < part.count && run << shift < blockDim.x)
        shift++;
    const uint32_t member = threadIdx.x & ((1 << shift) - 1);
#pragma unroll 1
    for (uint32_t first = part.index * run; first < end; first += blockDim.x >> shift) {
        const uint32_t index = first + (threadIdx.x >> shift);
        const uint32_t row = index >> row_shift, column = 4 * (index - (row << row_shift));
        piece sum =
            join_parts(args, part, index < end ? member : part.count, 1 << shift, row, column);
#pragma unroll 1
        for (uint32_t mask = 1; mask < 1 << shift; mask *= 2)
            sum = joined(sum, piece_of_lane(sum, mask));
        if (index < end && member == 0)
            write_result(args, part, row, column, sum);
    }
}

#endif
