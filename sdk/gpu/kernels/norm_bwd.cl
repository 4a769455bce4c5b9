/* The gradients of layer_norm and rms_norm, bound by memory. There are only as many blocks as run
 * at once. A team goes through many rows, fetching the next while it works on one, and each thread
 * keeps the same columns, whose sums for dweight and dbias stay in its registers. A second launch
 * adds up the blocks' sums. A row of several tiles is read twice: to measure, and to apply. */
#include "column.h"
#include "piece.h"

#define MOST_COLUMNS 32 /* of one thread */

/* A thread's columns: packs at `first`, `first + step` and so on, of which it
 * has those that are less than `left` beyond `first`. */
typedef struct columns {
    int form, is_wide;
    int64_t first;
    int32_t step, left;
    uint32_t team_size, tile, group;
} columns;

GPU_FUNCTION int column_count(columns own)
{
    return GPU_NORM_COLUMNS(own.form) * (own.is_wide ? 2 : 1);
}

GPU_FUNCTION columns join_columns(const gpu_norm_bwd_args *args, int form, int is_wide)
{
    columns own;
    own.form = form;
    own.is_wide = is_wide;
    own.team_size = 1u << args->space.team_shift;
    own.group = (uint32_t)block_index(&args->space) / args->tiles;
    own.tile = (uint32_t)block_index(&args->space) - own.group * args->tiles;
    own.step = own.team_size * width_of(form);
    own.first = (int64_t)own.tile * column_count(own) * GPU_BLOCK +
                (gpu_thread() & (own.team_size - 1)) * width_of(form);
    own.left = (int32_t)smaller(args->space.columns - own.first, column_count(own) * GPU_BLOCK);
    return own;
}

GPU_FUNCTION int pack_count(columns own)
{
    return column_count(own) / width_of(own.form);
}

/* A row in which the thread's packs have the columns of pack_column. A packed form moves the row's
 * start, which leaves small numbers. */
GPU_FUNCTION gpu_row own_row(const gpu_space *space, const gpu_operand *operand, columns own,
                             int64_t row)
{
    const int64_t bytes = own.form == GPU_ANY ? 0 : GPU_PACK_BYTES / width_of(own.form);
    return row_moved(row_of(space, operand, row), own.first * bytes);
}

GPU_FUNCTION int64_t pack_column(columns own, int pack)
{
    return (own.form == GPU_ANY ? own.first : 0) + (uint32_t)(pack * own.step);
}

/* A thread's weights lie in shared memory, in fours, to spare its registers. */
GPU_FUNCTION int weight_place(int index)
{
    return (index / 4 * GPU_BLOCK + gpu_thread()) * 4 + index % 4;
}

GPU_FUNCTION void keep_weights(const gpu_norm_bwd_args *args, columns own, GPU_SHARED float *kept)
{
    const int width = width_of(own.form);
    GPU_NO_UNROLL
    for (int pack = 0; pack < pack_count(own); pack++) {
        float weights[GPU_MAX_WIDTH];
        const int is_given = args->weight.address && pack * own.step < own.left;
        if (is_given)
            load_mixed(own.form, row_at(&args->space, &args->weight, 0),
                       own.first + pack * own.step, weights);
        GPU_UNROLL
        for (int i = 0; i < width; i++)
            kept[weight_place(pack * width + i)] = is_given ? weights[i] : 1.0f;
    }
}

/* A row as it comes from memory. rms_norm has a mean of 0. */
typedef struct fetched {
    gpu_words x[MOST_COLUMNS / 4], dout[MOST_COLUMNS / 4];
    float mean, variance;
} fetched;

GPU_FUNCTION void fetch_row(const gpu_norm_bwd_args *args, columns own, int64_t row, fetched *next)
{
    const gpu_space *space = &args->space;
    const gpu_row x = own_row(space, &args->x, own, row);
    const gpu_row dout = own_row(space, &args->dout, own, row);
    const int32_t left = row < space->rows ? own.left : 0;
    GPU_UNROLL
    for (int pack = 0; pack < pack_count(own); pack++) {
        const int64_t column = pack_column(own, pack);
        next->x[pack] = fetch_if(pack * own.step < left, own.form, x, column);
        next->dout[pack] = fetch_if(pack * own.step < left, own.form, dout, column);
    }
    next->mean = next->variance = 0.0f;
    if (args->mean.address && row < space->rows) {
        next->mean = GPU_AT(float, row_of(space, &args->mean, row).address);
        next->variance = GPU_AT(float, row_of(space, &args->variance, row).address);
    }
}

/* With g = dout·weight and d = x - mean: Σ g for layer_norm or Σ d² for rms_norm, and Σ g·d. */
typedef struct row_sums {
    float first, projection;
} row_sums;

GPU_FUNCTION row_sums measure_row(int is_centred, columns own, GPU_SHARED const float *kept,
                                  const float *d, const float *dout)
{
    row_sums sums = {0.0f, 0.0f};
    GPU_UNROLL
    for (int i = 0; i < column_count(own); i++) {
        const float g = dout[i] * kept[weight_place(i)];
        sums.first = is_centred ? sums.first + g : sums.first + d[i] * d[i];
        sums.projection += g * d[i];
    }
    return sums;
}

GPU_FUNCTION GPU_GLOBAL row_sums *tile_sums(const gpu_norm_bwd_args *args, int64_t row)
{
    return &GPU_AT(row_sums, args->row_sums) + row * args->tiles;
}

GPU_FUNCTION row_sums gather_tiles(const gpu_norm_bwd_args *args, int64_t row)
{
    row_sums sums = {0.0f, 0.0f};
    GPU_NO_UNROLL
    for (int32_t tile = gpu_thread(); tile < args->tiles; tile += GPU_BLOCK) {
        sums.first += tile_sums(args, row)[tile].first;
        sums.projection += tile_sums(args, row)[tile].projection;
    }
    return sums;
}

typedef struct column_sums {
    float weight[MOST_COLUMNS], bias[MOST_COLUMNS];
} column_sums;

GPU_FUNCTION void apply_row(const gpu_norm_bwd_args *args, columns own,
                            GPU_SHARED const float *kept, int64_t row, const float *d,
                            const float *dout, float variance, row_sums sums, column_sums *totals)
{
    const int width = width_of(own.form);
    const gpu_row target = own_row(&args->space, &args->dx, own, row);
    const float average = sums.first * args->share;
    const float scale = gpu_rsqrt((args->mean.address ? variance : average) + args->eps);
    const float shift = args->mean.address ? -average * scale : 0.0f;
    const float slope = -sums.projection * scale * args->share * scale * scale;
    /* A row of one is its own mean, and 1/√eps would magnify what rounding leaves of the rest. */
    const int is_lone = own.form == GPU_ANY && args->mean.address && args->space.columns == 1;
    GPU_UNROLL
    for (int pack = 0; pack < pack_count(own); pack++) {
        float dx[GPU_MAX_WIDTH];
        GPU_UNROLL
        for (int i = pack * width; i < (pack + 1) * width; i++) {
            const float scaled = dout[i] * scale;
            dx[i % width] =
                is_lone ? d[i] * slope : scaled * kept[weight_place(i)] + (d[i] * slope + shift);
            totals->weight[i] += scaled * d[i];
            totals->bias[i] += dout[i];
        }
        if (pack * own.step < own.left)
            store(own.form, target, pack_column(own, pack), dx);
    }
}

/* Adds the sums of the block's teams, and writes them as the block's row at `address`. */
GPU_FUNCTION void write_sums(const gpu_norm_bwd_args *args, columns own, GPU_SHARED float *shared,
                             uint64_t address, float *sums)
{
    const int width = width_of(own.form);
    if (!address)
        return;
    address += 4 * (own.group * args->space.columns + own.first);
    GPU_UNROLL
    for (int i = 0; i < column_count(own); i += GPU_MAX_WIDTH)
        column_reduce(TEAM_SUM, own.team_size, shared, sums + i, GPU_MAX_WIDTH);
    GPU_UNROLL
    for (int i = 0; i < column_count(own); i += width == 1 ? 1 : 4)
        if (gpu_thread() < own.team_size && i / width * own.step < own.left)
            write_pack(width == 1 ? GPU_ANY : GPU_F32, GPU_F32,
                       address + 4 * (i / width * own.step + i % width), sums + i);
}

GPU_FUNCTION void go_through_rows(const gpu_norm_bwd_args *args, GPU_SHARED float *shared, int form,
                                  int is_wide)
{
    const gpu_space *space = &args->space;
    const columns own = join_columns(args, form, is_wide);
    const uint32_t teams = GPU_BLOCK >> space->team_shift;
    const uint32_t team = gpu_thread() >> space->team_shift;
    GPU_SHARED float *kept = shared + GPU_TEAM_WORDS;
    column_sums totals;
    fetched next;
    fetch_row(args, own, own.group * teams + team, &next);
    keep_weights(args, own, kept);
    GPU_UNROLL
    for (int i = 0; i < column_count(own); i++)
        totals.weight[i] = totals.bias[i] = 0.0f;
    GPU_NO_UNROLL
    for (int64_t top = own.group * teams; top < space->rows; top += args->groups * teams) {
        const int64_t row = top + team;
        const float variance = next.variance;
        float d[MOST_COLUMNS], dout[MOST_COLUMNS];
        GPU_UNROLL
        for (int pack = 0; pack < pack_count(own); pack++) {
            unpack(form, next.x[pack], d + pack * width_of(form));
            unpack(form, next.dout[pack], dout + pack * width_of(form));
        }
        GPU_UNROLL
        for (int i = 0; i < column_count(own); i++)
            d[i] -= next.mean;
        fetch_row(args, own, row + args->groups * teams, &next);
        row_sums sums = args->phases == GPU_APPLY ? gather_tiles(args, row)
                        : args->mean.address      ? measure_row(1, own, kept, d, dout)
                                                  : measure_row(0, own, kept, d, dout);
        sums.first = team_reduce(TEAM_SUM, own.team_size, shared, sums.first);
        sums.projection = team_reduce(TEAM_SUM, own.team_size, shared, sums.projection);
        if (args->phases & GPU_APPLY && row < space->rows) {
            apply_row(args, own, kept, row, d, dout, variance, sums, &totals);
        } else if (args->phases == GPU_MEASURE && gpu_thread() == 0) {
            tile_sums(args, row)[own.tile].first = sums.first;
            tile_sums(args, row)[own.tile].projection = sums.projection;
        }
    }
    gpu_barrier(); /* the weights' memory is used again */
    write_sums(args, own, kept, args->weight_sums, totals.weight);
    write_sums(args, own, kept, args->bias_sums, totals.bias);
}

GPU_FUNCTION void norm_bwd(const gpu_norm_bwd_args *args, GPU_SHARED float *shared, int form)
{
    go_through_rows(args, shared, form, 0);
}
GPU_ENTRIES(norm_bwd, gpu_norm_bwd_args, GPU_TEAM_WORDS + MOST_COLUMNS / 2 * GPU_BLOCK, 128)

GPU_FUNCTION void wide_norm_bwd(const gpu_norm_bwd_args *args, GPU_SHARED float *shared, int form)
{
    go_through_rows(args, shared, form, 1);
}
GPU_FLOAT_ENTRIES(wide_norm_bwd, gpu_norm_bwd_args, GPU_TEAM_WORDS + MOST_COLUMNS * GPU_BLOCK, 255)

/* Even blocks are for the first output, and odd ones for the second. */
GPU_FUNCTION void sum_columns(const gpu_sum_columns_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_space *space = &args->space;
    const gpu_operand *out = &args->outs[block_index(space) % 2];
    const uint64_t sums = args->sums[block_index(space) % 2];
    const int64_t column =
        block_index(space) / 2 * GPU_SUM_COLUMNS + gpu_thread() % GPU_SUM_COLUMNS;
    const int is_wanted = out->address && column < space->columns;
    const int64_t groups = is_wanted ? args->groups : 0;
    float sum = 0.0f;
    GPU_UNROLL_SOME
    for (int64_t group = gpu_thread() / GPU_SUM_COLUMNS; group < groups;
         group += GPU_BLOCK / GPU_SUM_COLUMNS)
        sum += GPU_AT(float, sums + 4 * (group * space->columns + column));
    column_reduce(TEAM_SUM, GPU_SUM_COLUMNS, shared, &sum, 1);
    if (is_wanted && gpu_thread() < GPU_SUM_COLUMNS)
        store(GPU_ANY, row_at(space, out, 0), column, &sum);
}
GPU_ANY_ENTRY(sum_columns, gpu_sum_columns_args, GPU_BLOCK, 64)
