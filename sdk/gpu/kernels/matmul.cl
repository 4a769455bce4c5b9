/* Matrix products with bias and activation, summed in f32, or for i8 in i32. */
#include "functions.h"
#include "team.h"
#include "tile_memory.h"

/* Each weight is read once, so it should not push the left side out of the caches. */
GPU_FUNCTION gpu_words fetch_weights(int wanted, int form, gpu_row row, int64_t column)
{
    if (wanted && form != GPU_ANY)
        return gpu_read_once(address_of(form, row, column));
    return fetch_if(wanted, form, row, column);
}

GPU_FUNCTION float group_dot(int form, gpu_group x, const gpu_words *packs, float sum)
{
    GPU_UNROLL
    for (int pack = 0; pack < GPU_GROUP; pack++) {
        float weights[GPU_MAX_WIDTH];
        unpack(form, packs[pack], weights);
        GPU_UNROLL
        for (int i = 0; i < width_of(form); i++)
            sum += x[pack][i] * weights[i];
    }
    return sum;
}

GPU_FUNCTION void write_thin_result(const gpu_thin_matmul_args *args, int64_t row, int m, float sum)
{
    const gpu_space *space = &args->space;
    if (args->bias.address)
        sum += read_for_row(space, &args->bias, row);
    write_float(args->out.dtype, row_of(space, &args->out, row).address + m * args->out_stride,
                activated(GPU_ANY, (int)args->activation, sum));
}

/* For at most `most_rows` rows of a, where reading b from memory is the whole cost. A team takes
 * one column of b, with GPU_GROUP packs in flight for each thread; a comes from the cache. */
GPU_FUNCTION void thin_matmul(const gpu_thin_matmul_args *args, GPU_SHARED float *shared, int form,
                              int most_rows)
{
    const gpu_space *space = &args->space;
    const gpu_team team = join_team(space, form);
    const gpu_row a = row_of(space, &args->a, team.row);
    const gpu_row b = row_of(space, &args->b, team.row);
    float sums[GPU_THIN_ROWS] = {0.0f};
    GPU_NO_UNROLL
    for (int64_t start = team.first; start < team.end; start = next_group(team, start)) {
        gpu_words weights[GPU_GROUP];
        GPU_UNROLL
        for (int pack = 0; pack < GPU_GROUP; pack++)
            weights[pack] =
                fetch_weights(has_pack(team, start, pack), form, b, start + pack * team.step);
        GPU_UNROLL
        for (int m = 0; m < most_rows; m++) {
            gpu_group x;
            if (m > 0 && m >= args->m)
                continue;
            load_group(form, row_moved(a, m * args->a_stride), team, start, x);
            sums[m] = group_dot(form, x, weights, sums[m]);
        }
    }
    GPU_UNROLL
    for (int m = 0; m < most_rows; m++)
        sums[m] = team_reduce(TEAM_SUM, team.size, shared, sums[m]);
    GPU_UNROLL
    for (int m = 0; m < most_rows; m++)
        if (team.leads && m < args->m)
            write_thin_result(args, team.row, m, sums[m]);
}

GPU_FUNCTION void matmul_one_row(const gpu_thin_matmul_args *args, GPU_SHARED float *shared,
                                 int form)
{
    thin_matmul(args, shared, form, 1);
}
GPU_ENTRIES(matmul_one_row, gpu_thin_matmul_args, GPU_TEAM_WORDS, 64)

GPU_FUNCTION void matmul_few_rows(const gpu_thin_matmul_args *args, GPU_SHARED float *shared,
                                  int form)
{
    thin_matmul(args, shared, form, GPU_THIN_ROWS);
}
GPU_ENTRIES(matmul_few_rows, gpu_thin_matmul_args, GPU_TEAM_WORDS, 80)

/* `bias` is 0 if there is none. */
GPU_FUNCTION int32_t finished_integer(uint32_t sum, uint32_t bias_dtype, uint64_t bias,
                                      int64_t activation)
{
    if (bias)
        sum += bias_dtype == GPU_I8 ? GPU_AT(int8_t, bias) : GPU_AT(int32_t, bias);
    if (activation != GPU_IDENTITY && (int32_t)sum < 0)
        return 0;
    return activation == GPU_RELU6 && sum > 6 ? 6 : (int32_t)sum;
}

/* For the sums of a vendor's library. A thread has GPU_GROUP of them, a block apart. */
GPU_FUNCTION void finish_integers(const gpu_map_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_space *space = &args->space;
    const int64_t first = block_index(space) * GPU_GROUP * GPU_BLOCK + gpu_thread();
    uint64_t targets[GPU_GROUP];
    int32_t results[GPU_GROUP];
    GPU_UNROLL
    for (int i = 0; i < GPU_GROUP; i++) {
        int64_t row, column;
        targets[i] = 0;
        if (!locate_element(space, first + i * GPU_BLOCK, &row, &column))
            continue;
        targets[i] = address_of(form, row_of(space, &args->out, row), column);
        results[i] = finished_integer(GPU_AT(uint32_t, targets[i]), args->y.dtype,
                                      address_of(form, row_at(space, &args->y, 0), column),
                                      args->activation);
    }
    GPU_UNROLL
    for (int i = 0; i < GPU_GROUP; i++)
        if (targets[i])
            GPU_AT(int32_t, targets[i]) = results[i];
}
GPU_ANY_ENTRY(finish_integers, gpu_map_args, 1, 64)

/* Moves one step's sums of i8 products, which f32 holds exactly, into totals that wrap round. */
GPU_FUNCTION void carry(tile_sums *sums, uint32_t *totals)
{
    GPU_UNROLL
    for (int i = 0; i < TILE_PART * TILE_PART; i++)
        totals[i] += (uint32_t)(int32_t)sums->at[i / TILE_PART][i % TILE_PART];
    tile_clear(sums);
}

GPU_FUNCTION void write_integer_tile(const gpu_tiled_matmul_args *args, int64_t batch, int64_t top,
                                     int64_t left, const uint32_t *totals)
{
    const uint64_t bias = row_of(&args->space, &args->bias.first, batch).address;
    const uint64_t out = row_of(&args->space, &args->out.first, batch).address;
    GPU_UNROLL
    for (int i = 0; i < TILE_PART * TILE_PART; i++) {
        const int64_t row = top + tile_row() + i / TILE_PART;
        const int64_t column = left + tile_column() + i % TILE_PART;
        if (row < args->m && column < args->n)
            GPU_AT(int32_t, element_at(&args->out, out, row, column)) =
                finished_integer(totals[i], args->bias.first.dtype,
                                 element_at(&args->bias, bias, 0, column), args->activation);
    }
}

/* Results go through shared memory, so that the activation's code exists once, in a loop. */
GPU_FUNCTION void write_tile(const gpu_tiled_matmul_args *args, GPU_SHARED float *shared,
                             int64_t batch, int64_t top, int64_t left, tile_sums *sums)
{
    const uint64_t bias = row_of(&args->space, &args->bias.first, batch).address;
    const uint64_t out = row_of(&args->space, &args->out.first, batch).address;
    share_sums(sums, shared);
    GPU_NO_UNROLL
    for (uint32_t i = gpu_thread(); i < GPU_TILE * GPU_TILE; i += GPU_BLOCK) {
        const int64_t row = top + i / GPU_TILE;
        const int64_t column = left + i % GPU_TILE;
        float sum = shared[i / GPU_TILE * TILE_PITCH + i % GPU_TILE];
        if (row >= args->m || column >= args->n)
            continue;
        if (args->bias.first.address)
            sum += read_float(args->bias.first.dtype, element_at(&args->bias, bias, row, column));
        write_float(args->out.first.dtype, element_at(&args->out, out, row, column),
                    activated(GPU_ANY, (int)args->activation, sum));
    }
}

/* Any shape and strides: here the form gives only the dtype. Shared memory's bandwidth bounds it.
 */
GPU_FUNCTION void matmul_tiled(const gpu_tiled_matmul_args *args, GPU_SHARED float *shared,
                               int form)
{
    const gpu_space *space = &args->space;
    const int64_t down = (args->m + GPU_TILE - 1) / GPU_TILE;
    const int64_t across = (args->n + GPU_TILE - 1) / GPU_TILE;
    const int64_t top = block_index(space) % down * GPU_TILE;
    const int64_t left = block_index(space) / down % across * GPU_TILE;
    const int64_t batch = block_index(space) / down / across;
    const uint64_t a = row_of(space, &args->a.first, batch).address;
    const uint64_t b = row_of(space, &args->b.first, batch).address;
    tile_sums sums;
    uint32_t totals[TILE_PART * TILE_PART] = {0};
    tile_clear(&sums);
    for (int64_t k = 0; k < args->k; k += TILE_DEPTH) {
        const uint32_t terms = (uint32_t)low_bits(args->k - k);
        fill_tile(form, &args->a, element_at(&args->a, a, top, k), args->m - top, terms, shared);
        fill_tile(form, &args->b, element_at(&args->b, b, left, k), args->n - left, terms,
                  shared + TILE_WORDS);
        tile_multiply(shared, shared + TILE_WORDS, &sums);
        if (form == GPU_I8)
            carry(&sums, totals);
    }
    if (form == GPU_I8)
        write_integer_tile(args, batch, top, left, totals);
    else
        write_tile(args, shared, batch, top, left, &sums);
}
GPU_FLOAT_ENTRIES(matmul_tiled, gpu_tiled_matmul_args, 2 * TILE_WORDS, 80)
GPU_ENTRY(matmul_bytes_any, matmul_tiled, gpu_tiled_matmul_args, 2 * TILE_WORDS, 128, GPU_I8)
