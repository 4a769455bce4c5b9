/* Chooses a convolution's kernel and the directions in which it reads. Where results are too few
 * for the device, a first launch sums parts of the terms, and a second adds those in order. */
#include "conv_launch.h"
#include "stack.h"

enum {
    LAST = GPU_CONV_DIGITS - 1,
    FEWEST_TILED_COLUMNS = 8,
    TILES_PER_UNIT = 3,
    WAVES = 4,         /* of blocks that a split aims at, so that the last one matters little */
    FEWEST_STEPS = 4,  /* of a tiled part */
    FEWEST_TERMS = 32, /* of a thread of the direct kernel, for which a team or a split pays */
    MOST_PARTS = 1024,
    DENSE_TEAM_SHIFT = 5
};

static uint64_t distance(uint64_t stride, int64_t length)
{
    if (length == 1)
        return UINT64_MAX;
    return stride < -stride ? stride : -stride;
}

static uint64_t in_image(const gpu_conv_digit *digit)
{
    return distance(digit->image_stride, digit->length);
}

static uint64_t in_own(const gpu_conv_digit *digit)
{
    return distance(digit->own_stride, digit->length);
}

/* The digit that moves least in the image becomes the last, and those of length 1 the first. */
static void arrange(gpu_conv_index *index)
{
    index->count = 1;
    for (int i = 0; i < GPU_CONV_DIGITS; i++) {
        gpu_conv_digit digit = index->digits[i];
        int place = i;
        digit.by_length = gpu_divider_of(digit.length);
        index->count *= digit.length;
        for (; place > 0 && in_image(&index->digits[place - 1]) < in_image(&digit); place--)
            index->digits[place] = index->digits[place - 1];
        index->digits[place] = digit;
    }
}

static void bind(gpu_plan *plan, gpu_conv_operand *operand)
{
    if (operand->dtype)
        gpu_bind_address(plan, &operand->address, operand->source)->offset =
            (int64_t)operand->address;
}

static dp_status launch(gpu_plan *plan, const gpu_conv_args *sums, const dp_tensor *space,
                        const char *kernel, int64_t threads)
{
    gpu_conv_args *args = GPU_BEGIN(plan, conv, space, 0);
    const gpu_space begun = args->space;
    *args = *sums;
    args->space = begun;
    args->space.team_shift = sums->space.team_shift;
    args->by_columns = gpu_divider_of(args->columns);
    bind(plan, &args->image);
    bind(plan, &args->factor);
    bind(plan, &args->bias);
    bind(plan, &args->residual);
    bind(plan, &args->out);
    return gpu_end(plan, kernel, args->image.dtype,
                   gpu_divide_up(begun.columns * threads, GPU_BLOCK));
}

/* Cuts `length` into at most `wanted` parts of whole `units`, and returns their number. */
static int64_t cut(gpu_conv_args *sums, int64_t wanted, int64_t unit)
{
    if (wanted <= 1) {
        sums->part_length = sums->length;
        return 1;
    }
    sums->part_length = gpu_divide_up(sums->length, wanted * unit) * unit;
    return gpu_divide_up(sums->length, sums->part_length);
}

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t choose_tiles(const gpu_plan *plan, gpu_conv_args *sums)
{
    const int64_t wave = (int64_t)gpu_device_of(plan)->compute_units * TILES_PER_UNIT;
    const int64_t tiles = sums->groups * gpu_divide_up(sums->rows.count, GPU_TILE) *
                          gpu_divide_up(sums->columns, GPU_TILE);
    const gpu_conv_digit *row = &sums->rows.digits[LAST], *term = &sums->terms.digits[LAST];
    sums->image_along_terms = in_image(term) < in_image(row);
    sums->factor_along_terms = in_own(term) < distance(sums->factor.stride, sums->columns);
    sums->out_along_rows = in_own(row) < distance(sums->out.stride, sums->columns);
    sums->length = sums->terms.count;
    const int64_t most = sums->length / GPU_CONV_STEP / FEWEST_STEPS;
    return cut(sums, tiles < wave ? least(WAVES * wave / tiles, most) : 1, GPU_CONV_STEP);
}

static dp_status launch_tiled(gpu_plan *plan, const gpu_conv_args *sums, int64_t parts)
{
    return launch(plan, sums,
                  GPU_SPACE(parts, sums->groups, gpu_divide_up(sums->rows.count, GPU_TILE),
                            gpu_divide_up(sums->columns, GPU_TILE)),
                  "conv_tiled/conv_tiled", GPU_BLOCK);
}

static int64_t channel_shares(const gpu_conv_args *sums)
{
    return gpu_divide_up(sums->groups * sums->columns, GPU_CONV_CHANNELS);
}

/* A team pays where it reads neighbouring elements, or where even parts leave the device idle. */
static int64_t choose_teams(const gpu_plan *plan, gpu_conv_args *sums)
{
    const gpu_conv_digit *term = &sums->terms.digits[LAST];
    const int is_dense = in_image(term) <= GPU_PACK_BYTES && in_own(term) <= GPU_PACK_BYTES;
    const int64_t teams = sums->rows.count * channel_shares(sums);
    const int64_t full = 2 * gpu_full_threads(plan);
    const int64_t most = sums->terms.count / FEWEST_TERMS;
    uint32_t shift = 0;
    sums->out_along_rows =
        in_image(&sums->rows.digits[LAST]) <= distance(sums->image.stride, sums->groups);
    sums->length = sums->terms.count ? sums->terms.count / term->length : 0;
    const int64_t lines = least(sums->length, MOST_PARTS);
    while (2 << shift <= least(least(term->length / 2, most), GPU_BLOCK) &&
           ((is_dense && shift < DENSE_TEAM_SHIFT) || teams * lines << shift < full))
        shift++;
    sums->space.team_shift = shift;
    const int64_t wanted = teams << shift < full ? WAVES * full / (teams << shift) : 1;
    return cut(sums, least(wanted, least(lines, most >> shift)), 1);
}

static dp_status launch_direct(gpu_plan *plan, const gpu_conv_args *sums, int64_t parts)
{
    const int64_t rows = sums->rows.count, shares = channel_shares(sums);
    return launch(plan, sums,
                  sums->out_along_rows ? GPU_SPACE(parts, shares, rows)
                                       : GPU_SPACE(parts, rows, shares),
                  "conv_direct/conv_direct", INT64_C(1) << sums->space.team_shift);
}

/* Makes `sums` write each part to scratch memory, and returns the sums that add those up. */
static gpu_conv_args divert(gpu_plan *plan, gpu_conv_args *sums, int64_t parts)
{
    const int64_t channels = sums->groups * sums->columns;
    const uint64_t bytes = (uint64_t)(channels * sums->rows.count) * sizeof(float);
    const gpu_conv_operand scratch = {
        .stride = sizeof(float) * (uint64_t)(sums->out_along_rows ? sums->rows.count : 1),
        .dtype = GPU_F32,
        .source = GPU_SCRATCH};
    gpu_conv_args total = {.image = scratch,
                           .bias = sums->bias,
                           .residual = sums->residual,
                           .out = sums->out,
                           .rows = sums->rows,
                           .terms.digits = {{1}, {1}, {1}, {parts, .image_stride = bytes}},
                           .limits = {1, 1, 1},
                           .groups = channels,
                           .columns = 1,
                           .activation = sums->activation};
    uint64_t stride = sizeof(float) * (uint64_t)(sums->out_along_rows ? 1 : channels);
    for (int i = LAST; i >= 0; i--) {
        gpu_conv_digit *digit = &total.rows.digits[i];
        memset(digit->steps, 0, sizeof digit->steps);
        digit->image_stride = sums->rows.digits[i].own_stride = stride;
        stride *= (uint64_t)digit->length;
    }
    sums->out = scratch;
    sums->part_stride = bytes;
    sums->bias.dtype = sums->residual.dtype = 0;
    sums->activation = GPU_IDENTITY;
    if (plan->scratch_bytes < bytes * (uint64_t)parts)
        plan->scratch_bytes = bytes * (uint64_t)parts;
    return total;
}

dp_status gpu_add_conv_sums(gpu_plan *plan, gpu_conv_args sums)
{
    arrange(&sums.rows);
    arrange(&sums.terms);
    if (sums.rows.count == 0 || sums.columns == 0 || sums.groups == 0)
        return DP_OK;
    const int is_tiled = sums.columns >= FEWEST_TILED_COLUMNS && sums.terms.count > 0;
    const int64_t parts = is_tiled ? choose_tiles(plan, &sums) : choose_teams(plan, &sums);
    gpu_conv_args total = parts > 1 ? divert(plan, &sums, parts) : sums;
    const dp_status status =
        is_tiled ? launch_tiled(plan, &sums, parts) : launch_direct(plan, &sums, parts);
    if (status != DP_OK || parts == 1)
        return status;
    arrange(&total.terms);
    return launch_direct(plan, &total, choose_teams(plan, &total)); /* one line is one part */
}
