/* How a warp's 16 rows of sums reach `out`. wgmma.cuh says which thread holds which. */
#ifndef CUDA_HOPPER_STORE_CUH
#define CUDA_HOPPER_STORE_CUH

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "tile.cuh"

DEVICE int64_t offset_in(const hopper_matrices &matrices, corner at)
{
    return at.matrix * matrices.strides[0] + at.row * matrices.strides[1] +
           at.column * matrices.strides[2];
}

DEVICE float load_any(const hopper_matrices &from, corner at)
{
    const int64_t offset = offset_in(from, at);
    if (from.type == HOPPER_F32)
        return ((const float *)from.data)[offset];
    return from.type == HOPPER_F16 ? __half2float(((const __half *)from.data)[offset])
                                   : __bfloat162float(((const __nv_bfloat16 *)from.data)[offset]);
}

DEVICE uint32_t round_pair(int32_t type, float low, float high)
{
    uint32_t pair;
    if (type == HOPPER_F16)
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    else
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

DEVICE void store_any(const hopper_matrices &to, corner at, float value)
{
    if (to.type == HOPPER_F32)
        ((float *)to.data)[offset_in(to, at)] = value;
    else
        ((uint16_t *)to.data)[offset_in(to, at)] = (uint16_t)round_pair(to.type, value, 0);
}

/* Copies for a wide store. The sums themselves would be tied to registers of the same parity as the
 * wgmma's results, and every addition of the two would wait for its bank. */
DEVICE float2 apart(float low, float high)
{
    return {__fadd_rn(low, 0), __fadd_rn(high, 0)};
}

/* Padding may hold anything, so its sums are replaced and not scaled. */
template <int COUNT> DEVICE void clear_padding(float (&sums)[COUNT], uint32_t real_rows)
{
    if ((real_rows & 0xffff) == 0xffff)
        return;
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        sums[i] = real_rows >> (lane_index() / 4 + (i & 2) * 4) & 1 ? sums[i] : 0;
}

/* Calls visit(address, low, high) for each of the thread's pairs that lies inside the matrix. */
template <int COUNT, typename VISIT>
DEVICE void visit_pairs(product of, const hopper_matrices &matrices, corner at,
                        float (&sums)[COUNT], VISIT visit)
{
    at.row += lane_index() / 4;
    at.column += lane_index() % 4 * 2;
#pragma unroll
    for (int half = 0; half < 2; half++, at.row += 8) {
        float *row = (float *)matrices.data + offset_in(matrices, at);
        const int32_t room = at.row < of.rows ? of.columns - at.column : 0;
#pragma unroll
        for (int j = 0; j < COUNT / 4; j++)
            if (8 * j < room)
                visit((float2 *)(row + 8 * j), sums[4 * j + 2 * half], sums[4 * j + 2 * half + 1]);
    }
}

/* Through the warp's own shared memory, from which the copy engine takes them while the next tile
 * is under way. Boxes of 64 columns are swizzled; any other tile is one plain box. */
template <int32_t TYPE, int COUNT>
DEVICE void store_boxes(product of, corner at, const float (&sums)[COUNT], uint32_t buffer)
{
    constexpr bool SWIZZLED = 2 * COUNT % HOPPER_STORE_COLUMNS == 0;
    constexpr int COLUMNS = SWIZZLED ? HOPPER_STORE_COLUMNS : 2 * COUNT;
    constexpr uint32_t BOX_BYTES = HOPPER_WARP_ROWS * COLUMNS * 2;
    constexpr int BOXES = 2 * COUNT / COLUMNS;
    const uint32_t row = lane_index() % HOPPER_WARP_ROWS;
    const auto fill = [&](int box, uint32_t target) {
#pragma unroll
        for (int j = 0; j < COLUMNS / 16; j++) {
            const float *eight = sums + box * COLUMNS / 2 + 8 * j;
            const uint32_t chunk = (2 * j + lane_index() / 16) ^ (SWIZZLED ? row % 8 : 0);
            store_matrices(
                target + row * COLUMNS * 2 + chunk * 16,
                {round_pair(TYPE, eight[0], eight[1]), round_pair(TYPE, eight[2], eight[3]),
                 round_pair(TYPE, eight[4], eight[5]), round_pair(TYPE, eight[6], eight[7])});
        }
    };
    if (BOXES == 1 || of.result_bytes > BOX_BYTES) {
        wait_for_boxes();
#pragma unroll
        for (int box = 0; box < BOXES; box++)
            fill(box, buffer + box * BOX_BYTES);
        send_boxes<BOXES, COLUMNS, BOX_BYTES>(of.out_map, at, buffer);
    } else {
#pragma unroll
        for (int box = 0; box < BOXES; box++, at.column += COLUMNS) {
            wait_for_boxes();
            fill(box, buffer);
            send_boxes<1, COLUMNS, BOX_BYTES>(of.out_map, at, buffer);
        }
    }
}

/* Squares of 16×16 pass through shared memory, so that the code for any layout is a short loop. */
template <int COUNT>
DEVICE void store_elements(product of, corner at, const float (&sums)[COUNT], float *square)
{
    const uint32_t lane = lane_index();
#pragma unroll 1
    for (int number = 0; number < COUNT / 8; number++, at.column += 16) {
#pragma unroll
        for (int i = 0; i < COUNT; i += 2)
            if (i / 8 == number)
                *(float2 *)&square[(lane / 4 + (i & 2) * 4) * 16 + (i & 4) * 2 + lane % 4 * 2] =
                    apart(sums[i], sums[i + 1]);
        __syncwarp();
#pragma unroll 1
        for (int32_t i = lane; i < 16 * 16; i += LANES) {
            const corner own = {at.column + i % 16, at.row + i / 16, at.matrix};
            if (own.row < of.rows && own.column < of.columns)
                store_any(of.out, own,
                          of.c.data && !of.c_in_pairs ? square[i] + load_any(of.c, own)
                                                      : square[i]);
        }
        __syncwarp();
    }
}

template <int COUNT>
DEVICE void store_sums(product of, const tile &place, uint32_t warp, float (&sums)[COUNT])
{
    const corner at = {place.column, place.row + (int32_t)warp * HOPPER_WARP_ROWS,
                       place.out_matrix};
    const uint32_t buffer = of.results_offset + warp * of.result_bytes;
    if (at.row >= of.rows || at.column >= of.columns)
        return;
    if (of.bands)
        clear_padding(sums, of.bands[place.band].real[warp / 2] >> warp % 2 * HOPPER_WARP_ROWS);
    if (of.c_in_pairs)
        visit_pairs(of, of.c, at, sums, [](const float2 *c, float &low, float &high) {
            const float2 pair = *c;
            low += pair.x;
            high += pair.y;
        });
    if (of.store == HOPPER_STORE_BOXES && of.out.type == HOPPER_BF16)
        store_boxes<HOPPER_BF16>(of, at, sums, shared_address(buffer));
    else if (of.store == HOPPER_STORE_BOXES)
        store_boxes<HOPPER_F16>(of, at, sums, shared_address(buffer));
    else if (of.store == HOPPER_STORE_PAIRS)
        visit_pairs(of, of.out, at, sums,
                    [](float2 *out, float low, float high) { *out = apart(low, high); });
    else
        store_elements(of, at, sums, (float *)(shared + buffer));
}

#endif
