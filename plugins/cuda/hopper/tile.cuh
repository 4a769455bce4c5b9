/* Which tiles a block works on, and the rings in shared memory through which their operands pass.
 */
#ifndef CUDA_HOPPER_TILE_CUH
#define CUDA_HOPPER_TILE_CUH

#include "args.h"
#include "ptx.cuh"

typedef const hopper_product_args &product;

extern __shared__ __align__(1024) char shared[];

DEVICE uint32_t shared_address(uint32_t offset)
{
    return (uint32_t)__cvta_generic_to_shared(shared) + offset;
}

DEVICE uint32_t tile_rows(product of)
{
    return of.warpgroups * HOPPER_GROUP_ROWS;
}

/* A cluster is `parts` teams of one or two blocks. */
DEVICE uint32_t team_size(product of)
{
    return of.sharing == HOPPER_SHARE_NOTHING ? 1 : 2;
}

DEVICE uint32_t team_member(product of)
{
    return cluster_rank() & (team_size(of) - 1);
}

DEVICE uint32_t team_part(product of)
{
    return cluster_rank() >> (team_size(of) - 1);
}

struct tile {
    int32_t row, column;
    int32_t a_matrix, b_matrix, out_matrix;
    int32_t first, end; /* steps along K; for a weight gradient, places in `order` */
    int32_t band;
    bool partner_differs; /* in b's matrix, so that each block loads all of its own */
};

/* A team runs in step, so a band without real rows computes along with a partner that has some. */
DEVICE void take_band(product of, tile &made)
{
    const int32_t own = of.bands[made.band].group;
    const int32_t other = of.sharing == HOPPER_SHARE_B ? of.bands[made.band ^ 1].group : own;
    made.row = of.bands[made.band].row;
    made.a_matrix = made.out_matrix = of.bands[made.band].matrix;
    made.b_matrix = own < 0 ? other : own;
    made.partner_differs = own >= 0 && other >= 0 && own != other;
    if (made.b_matrix < 0)
        made.end = 0;
}

DEVICE uint32_t quotient(uint32_t number, const gpu_divider &by)
{
    return __umulhi(2 * number, by.narrow_multiplier) >> by.shift;
}

DEVICE tile find_tile(product of, uint32_t unit, int32_t columns)
{
    const uint32_t down = of.sharing == HOPPER_SHARE_B ? 2 : 1;
    const uint32_t across = of.sharing == HOPPER_SHARE_A ? 2 : 1;
    const uint32_t matrix = of.starts ? unit / (of.unit_rows * of.unit_columns) : 0;
    const uint32_t place = unit - matrix * of.unit_rows * of.unit_columns;
    const uint32_t panel = HOPPER_PANEL_TILES >> (down - 1);
    const uint32_t top = quotient(place, of.by_unit_columns) & ~(panel - 1);
    const uint32_t height = min(panel, of.unit_rows - top);
    const uint32_t inside = place - top * of.unit_columns;
    const uint32_t left =
        height == panel ? inside * down / HOPPER_PANEL_TILES : quotient(inside, of.by_last_panel);
    tile made = {};
    made.band = (top + inside - left * height) * down + (cluster_rank() & (down - 1));
    made.row = made.band * tile_rows(of);
    made.column = (left * across + (cluster_rank() & (across - 1))) * columns;
    made.end = of.steps;
    if (of.parts > 1) {
        made.first = team_part(of) * of.steps / of.parts;
        made.end = (team_part(of) + 1) * of.steps / of.parts;
    }
    if (of.bands)
        take_band(of, made);
    if (of.starts) {
        made.out_matrix = matrix;
        made.first = of.starts[matrix] * of.steps;
        made.end = of.starts[matrix + 1] * of.steps;
    }
    return made;
}

/* Where a tile's step lies along K. For a weight gradient `steps`, 1 or 2, are those of a band. */
DEVICE int32_t step_place(product of, int32_t step)
{
    return of.order ? of.order[step >> (of.steps - 1)] * of.steps + (step & (of.steps - 1)) : step;
}

/* A place in a ring of buffers, each with a barrier for "full" and one for "empty". */
struct ring {
    uint32_t barriers;
    uint32_t length;
    uint32_t index = 0;
    uint32_t phase = 0;

    __device__ uint32_t full() const
    {
        return barriers + 16 * index;
    }
    __device__ uint32_t empty() const
    {
        return full() + 8;
    }
    __device__ bool is_full() const
    {
        return barrier_has_passed(full(), phase);
    }
    __device__ void wait_until_full() const
    {
        barrier_wait(full(), phase);
    }
    __device__ void wait_until_empty() const
    {
        barrier_wait(empty(), phase ^ 1);
    }
    __device__ void advance()
    {
        index = index + 1 == length ? 0 : index + 1;
        phase ^= index == 0;
    }
};

DEVICE ring stage_ring(product of)
{
    return {shared_address(of.barriers_offset), (uint32_t)of.stages};
}

DEVICE ring scale_ring(product of)
{
    return {shared_address(of.barriers_offset + HOPPER_BARRIER_BYTES / 2), (uint32_t)of.slots};
}

/* A stage holds the tile's rows of a, then those of b. */
DEVICE uint32_t stage_bytes(product of, uint32_t columns)
{
    return (tile_rows(of) + columns) * HOPPER_STEP_BYTES;
}

/* A slot holds a's scales as [row][step], then b's as [step][run of columns]. */
constexpr uint32_t SLOT_B_SCALES = HOPPER_BAND * HOPPER_SCALE_STEPS;

#endif
