/* Block-scaled and grouped products at any strides, in the tiles of tile.h, so shared memory's
 * bandwidth bounds them. The form gives only the operands' dtype. e4m3 is converted as it is read,
 * and the sums of each 128 terms are scaled into totals. A tile without a real row, and a step
 * without a real term, are passed over. */
#include "team.h"
#include "tile_memory.h"

#include "fp8_args.h"

#define ROWS_OF_A_LANE (GPU_FP8_SIDE / GPU_GROUP_TEAM) /* the bits of a byte */

GPU_FUNCTION GPU_GLOBAL gpu_group_tile *group_tile_at(uint64_t tiles, int64_t row)
{
    return (GPU_GLOBAL gpu_group_tile *)tiles + (row >> GPU_FP8_SHIFT);
}

/* A row past the last, or whose group is out of range, is padding. */
GPU_FUNCTION int64_t group_of_row(const gpu_group_args *args, int64_t row)
{
    const int64_t group = row < args->space.rows ? index_at(&args->group, row, 0) : -1;
    if (group >= -1 && group < args->groups)
        return group;
    report_fault(&args->space, GPU_FAULT_INDEX);
    return -1;
}

/* Checks `group`, and sums each 128 rows of it up for the product. */
GPU_FUNCTION void find_groups(const gpu_group_args *args, GPU_SHARED float *shared, int form)
{
    const int64_t first = (block_index(&args->space) * GPU_BLOCK + gpu_thread()) * ROWS_OF_A_LANE;
    int64_t group = -1;
    uint32_t real = 0;
    GPU_NO_UNROLL
    for (int i = 0; i < ROWS_OF_A_LANE; i++)
        group = combine_integers(TEAM_MAX, group, group_of_row(args, first + i));
    group = team_reduce_integers(TEAM_MAX, GPU_GROUP_TEAM, shared, group);
    GPU_NO_UNROLL
    for (int i = 0; i < ROWS_OF_A_LANE; i++) {
        const int64_t own = group_of_row(args, first + i);
        if (own >= 0 && own != group)
            report_fault(&args->space, GPU_FAULT_GROUPING);
        real |= (uint32_t)(own >= 0) << i;
    }
    if (first - first % GPU_FP8_SIDE >= args->space.rows)
        return;
    GPU_GLOBAL gpu_group_tile *tile = group_tile_at(args->tiles, first);
    ((GPU_GLOBAL uint8_t *)tile->real)[gpu_thread() % GPU_GROUP_TEAM] = (uint8_t)real;
    if (gpu_thread() % GPU_GROUP_TEAM == 0)
        tile->group = group;
}
GPU_ANY_ENTRY(find_groups, gpu_group_args, GPU_TEAM_WORDS, 32)

/* A block's part of out. */
typedef struct product_tile {
    int64_t matrix, top, left;
    int64_t b_matrix;
    uint64_t real; /* a bit for each row that is computed; the others are 0 */
} product_tile;

GPU_FUNCTION int64_t counted_rows(const gpu_grouped_args *args, int64_t matrix)
{
    const int64_t count = args->counts.first.address ? index_at(&args->counts, matrix, 0) : args->m;
    if (count >= 0 && count <= args->m)
        return count;
    report_fault(&args->space, GPU_FAULT_LENGTH);
    return 0;
}

GPU_FUNCTION product_tile find_tile(const gpu_grouped_args *args)
{
    const gpu_space *space = &args->space;
    int64_t line, down;
    product_tile tile;
    locate_element(space, block_index(space), &line, &down);
    tile.matrix = tile.b_matrix = (int64_t)quotient_of(line, &space->by_shape[1]);
    tile.top = down * GPU_TILE;
    tile.left = (line - tile.matrix * space->shape[1]) * GPU_TILE;
    const int64_t rows = counted_rows(args, tile.matrix);
    tile.real = rows > tile.top ? low_bits(rows - tile.top) : 0;
    if (args->row_tiles) {
        GPU_GLOBAL const gpu_group_tile *groups = group_tile_at(args->row_tiles, tile.top);
        const int word = (int)(tile.top % GPU_FP8_SIDE) / 32;
        tile.b_matrix = groups->group;
        tile.real = (uint64_t)groups->real[word + 1] << 32 | groups->real[word];
    }
    return tile;
}

/* A bit for each term that counts in the step from `k`, if its group is the right one. */
GPU_FUNCTION uint32_t terms_from(const gpu_grouped_args *args, int64_t k)
{
    if (!args->term_tiles)
        return (uint32_t)low_bits(args->k - k);
    return group_tile_at(args->term_tiles, k)->real[k % GPU_FP8_SIDE / TILE_DEPTH];
}

/* The first step from `k` on that has a term, or one past the end. */
GPU_FUNCTION int64_t next_step(const gpu_grouped_args *args, product_tile tile, int64_t k)
{
    while (args->term_tiles && k < args->k) {
        if (group_tile_at(args->term_tiles, k)->group != tile.matrix)
            k = (k | (GPU_FP8_SIDE - 1)) + 1;
        else if (terms_from(args, k) == 0)
            k += TILE_DEPTH;
        else
            break;
    }
    return k;
}

/* Moves the sums of one block of terms into the totals. */
GPU_FUNCTION void promote(const gpu_grouped_args *args, product_tile tile, int64_t block,
                          tile_sums *sums, tile_sums *totals)
{
    float a_scales[TILE_PART], b_scales[TILE_PART];
    GPU_UNROLL
    for (int i = 0; i < TILE_PART; i++) {
        const int64_t row = smaller(tile.top + tile_row() + i, args->m - 1);
        const int64_t column = smaller(tile.left + tile_column() + i, args->n - 1);
        a_scales[i] = GPU_AT(float, stack_at(&args->a_scale, tile.matrix, row, block));
        b_scales[i] =
            GPU_AT(float, stack_at(&args->b_scale, tile.b_matrix, column >> args->b_shift, block));
    }
    GPU_UNROLL
    for (int i = 0; i < TILE_PART * TILE_PART; i++)
        totals->at[i / TILE_PART][i % TILE_PART] +=
            sums->at[i / TILE_PART][i % TILE_PART] *
            (a_scales[i / TILE_PART] * b_scales[i % TILE_PART]);
    tile_clear(sums);
}

GPU_FUNCTION void write_sums(const gpu_grouped_args *args, product_tile tile,
                             GPU_SHARED const float *shared)
{
    GPU_NO_UNROLL
    for (uint32_t i = gpu_thread(); i < GPU_TILE * GPU_TILE; i += GPU_BLOCK) {
        const int64_t row = tile.top + i / GPU_TILE;
        const int64_t column = tile.left + i % GPU_TILE;
        float sum = shared[i / GPU_TILE * TILE_PITCH + i % GPU_TILE];
        if (row >= args->m || column >= args->n)
            continue;
        if (args->c.first.address)
            sum += float_at(&args->c, row, column);
        write_float(args->out.first.dtype, stack_at(&args->out, tile.matrix, row, column),
                    (tile.real >> i / GPU_TILE & 1) ? sum : 0.0f);
    }
}

GPU_FUNCTION void product(const gpu_grouped_args *args, GPU_SHARED float *shared, int form)
{
    const product_tile tile = find_tile(args);
    const uint64_t a = stack_at(&args->a, tile.matrix, tile.top, 0);
    const uint64_t b = stack_at(&args->b, tile.b_matrix, tile.left, 0);
    tile_sums sums, totals;
    tile_clear(&sums);
    tile_clear(&totals);
    int64_t k = tile.real ? next_step(args, tile, 0) : args->k;
    while (k < args->k) {
        const uint32_t terms = terms_from(args, k);
        const int64_t block = k >> GPU_FP8_SHIFT;
        fill_tile(form, &args->a, element_at(&args->a, a, 0, k), args->m - tile.top, terms, shared);
        fill_tile(form, &args->b, element_at(&args->b, b, 0, k), args->n - tile.left, terms,
                  shared + TILE_WORDS);
        tile_multiply(shared, shared + TILE_WORDS, &sums);
        k = next_step(args, tile, k + TILE_DEPTH);
        if (form == GPU_F8E4M3 && (k >= args->k || k >> GPU_FP8_SHIFT != block))
            promote(args, tile, block, &sums, &totals);
    }
    share_sums(form == GPU_F8E4M3 ? &totals : &sums, shared);
    write_sums(args, tile, shared);
}
GPU_FLOAT_ENTRIES(product, gpu_grouped_args, 2 * TILE_WORDS, 80)
GPU_ENTRY(product_e4m3_any, product, gpu_grouped_args, 2 * TILE_WORDS, 128, GPU_F8E4M3)
