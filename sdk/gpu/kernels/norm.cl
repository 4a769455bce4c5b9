/* layer_norm and the rms norms, bound by memory. A team takes a row. One that fits a group is read
 * once and stays in registers; a longer one is read again for each pass. Nothing is written before
 * the last pass, so an output may be an input. */
#include "team.h"

enum { NORM_RMS, NORM_ADD_RMS, NORM_LAYER };

GPU_FUNCTION void load_input(const gpu_norm_args *args, int form, int kind, gpu_team team,
                             int64_t start, gpu_group x)
{
    gpu_group residual;
    load_group(form, row_of(&args->space, &args->x, team.row), team, start, x);
    if (kind != NORM_ADD_RMS)
        return;
    load_group(form, row_of(&args->space, &args->residual, team.row), team, start, residual);
    GPU_UNROLL
    for (int pack = 0; pack < GPU_GROUP; pack++) {
        GPU_UNROLL
        for (int i = 0; i < width_of(form); i++)
            x[pack][i] += residual[pack][i];
    }
}

GPU_FUNCTION float pack_sum(int form, const float *x)
{
    float sum = x[0];
    GPU_UNROLL
    for (int i = 1; i < width_of(form); i++)
        sum += x[i];
    return sum;
}

GPU_FUNCTION float pack_squares(int form, const float *x, float mean)
{
    float sum = 0.0f;
    GPU_UNROLL
    for (int i = 0; i < width_of(form); i++)
        sum += (x[i] - mean) * (x[i] - mean);
    return sum;
}

/* The first pass: the mean of x for layer_norm, and of its squares otherwise. */
GPU_FUNCTION float first_moment(const gpu_norm_args *args, GPU_SHARED float *shared, int form,
                                int kind, gpu_team team, gpu_group x)
{
    float sum = 0.0f;
    for (int64_t start = team.first; start < team.end; start = next_group(team, start)) {
        float part = 0.0f;
        load_input(args, form, kind, team, start, x);
        GPU_UNROLL
        for (int pack = 0; pack < GPU_GROUP; pack++)
            part +=
                kind == NORM_LAYER ? pack_sum(form, x[pack]) : pack_squares(form, x[pack], 0.0f);
        sum += part;
    }
    return team_reduce(TEAM_SUM, team.size, shared, sum) / args->count;
}

/* A pass of its own, because the mean of squares less the square of the mean would cancel. */
GPU_FUNCTION float variance_about(const gpu_norm_args *args, GPU_SHARED float *shared, int form,
                                  gpu_team team, gpu_group x, float mean)
{
    float squares = 0.0f;
    for (int64_t start = team.first; start < team.end; start = next_group(team, start)) {
        if (has_many_groups(team))
            load_input(args, form, NORM_LAYER, team, start, x);
        GPU_UNROLL
        for (int pack = 0; pack < GPU_GROUP; pack++)
            if (has_pack(team, start, pack))
                squares += pack_squares(form, x[pack], mean);
    }
    return team_reduce(TEAM_SUM, team.size, shared, squares) / args->count;
}

GPU_FUNCTION void apply_weights(const gpu_norm_args *args, int form, int kind, int64_t column,
                                float *x)
{
    const gpu_row weights = row_at(&args->space, &args->weight, 0);
    float weight[GPU_MAX_WIDTH];
    if (args->weight.address) {
        if (kind == NORM_LAYER)
            load_mixed(form, weights, column, weight);
        else
            load(form, weights, column, weight);
        GPU_UNROLL
        for (int i = 0; i < width_of(form); i++)
            x[i] *= weight[i];
    }
    if (kind == NORM_LAYER)
        add_optional(form, row_at(&args->space, &args->bias, 0), column, x);
}

GPU_FUNCTION void write_rows(const gpu_norm_args *args, int form, int kind, gpu_team team,
                             gpu_group x, float mean, float variance)
{
    const gpu_row out = row_of(&args->space, &args->out, team.row);
    const float scale = gpu_rsqrt(variance + args->eps);
    for (int64_t start = team.first; start < team.end; start = next_group(team, start)) {
        if (has_many_groups(team))
            load_input(args, form, kind, team, start, x);
        GPU_UNROLL
        for (int pack = 0; pack < GPU_GROUP; pack++) {
            const int64_t column = start + pack * team.step;
            float values[GPU_MAX_WIDTH];
            if (!has_pack(team, start, pack))
                continue;
            if (kind == NORM_ADD_RMS)
                store(form, row_of(&args->space, &args->sum, team.row), column, x[pack]);
            GPU_UNROLL
            for (int i = 0; i < width_of(form); i++)
                values[i] = (x[pack][i] - mean) * scale;
            apply_weights(args, form, kind, column, values);
            store(form, out, column, values);
        }
    }
}

GPU_FUNCTION void normalise_rms(const gpu_norm_args *args, GPU_SHARED float *shared, int form,
                                int kind)
{
    const gpu_team team = join_team(&args->space, form);
    gpu_group x;
    const float squares = first_moment(args, shared, form, kind, team, x);
    write_rows(args, form, kind, team, x, 0.0f, squares);
}

GPU_FUNCTION void rms_norm(const gpu_norm_args *args, GPU_SHARED float *shared, int form)
{
    normalise_rms(args, shared, form, NORM_RMS);
}
GPU_ENTRIES(rms_norm, gpu_norm_args, GPU_TEAM_WORDS, 64)

GPU_FUNCTION void add_rms_norm(const gpu_norm_args *args, GPU_SHARED float *shared, int form)
{
    normalise_rms(args, shared, form, NORM_ADD_RMS);
}
GPU_ENTRIES(add_rms_norm, gpu_norm_args, GPU_TEAM_WORDS, 80)

/* What a thread of few_rms_norm reads for one pack. */
typedef struct few_pack {
    gpu_words x, residual, weight;
} few_pack;

/* The space has one axis of rows, or none. */
GPU_FUNCTION gpu_row own_row(const gpu_norm_args *args, const gpu_operand *operand)
{
    return row_at(&args->space, operand, gpu_block() * operand->strides[0]);
}

GPU_FUNCTION uint32_t own_column(int form, int pack)
{
    return (pack * GPU_BLOCK + gpu_thread()) * width_of(form);
}

GPU_FUNCTION few_pack fetch_few(const gpu_norm_args *args, int form, uint32_t column)
{
    const int inside = column < (uint32_t)args->space.columns;
    const few_pack pack = {
        fetch_if(inside, form, own_row(args, &args->x), column),
        fetch_if(inside && args->residual.address, form, own_row(args, &args->residual), column),
        fetch_if(inside && args->weight.address, form, row_at(&args->space, &args->weight, 0),
                 column)};
    return pack;
}

/* Both rms norms with a block for each of a few rows, as in decoding. Those cost only their waits
 * for memory and one thread's chain of instructions, so all reads start together. */
GPU_FUNCTION void few_rms_norm(const gpu_norm_args *args, GPU_SHARED float *shared, int form)
{
    const uint32_t end = (uint32_t)args->space.columns;
    few_pack packs[GPU_GROUP];
    gpu_group x;
    float squares = 0.0f, other[GPU_MAX_WIDTH];
    GPU_UNROLL
    for (int pack = 0; pack < GPU_GROUP; pack++)
        packs[pack] = fetch_few(args, form, own_column(form, pack));
    GPU_UNROLL
    for (int pack = 0; pack < GPU_GROUP; pack++) {
        if (pack == GPU_GROUP / 2 && own_column(form, pack) >= end)
            break;
        unpack(form, packs[pack].x, x[pack]);
        unpack(form, packs[pack].residual, other);
        GPU_UNROLL
        for (int i = 0; i < width_of(form); i++)
            x[pack][i] = args->residual.address ? x[pack][i] + other[i] : x[pack][i];
        squares += pack_squares(form, x[pack], 0.0f);
    }
    const float scale =
        gpu_rsqrt(team_reduce(TEAM_SUM, GPU_BLOCK, shared, squares) / args->count + args->eps);
    GPU_UNROLL
    for (int pack = 0; pack < GPU_GROUP; pack++) {
        if (own_column(form, pack) >= end)
            return;
        if (args->residual.address)
            store(form, own_row(args, &args->sum), own_column(form, pack), x[pack]);
        unpack(form, packs[pack].weight, other);
        GPU_UNROLL
        for (int i = 0; i < width_of(form); i++)
            x[pack][i] = x[pack][i] * scale * (args->weight.address ? other[i] : 1.0f);
        store(form, own_row(args, &args->out), own_column(form, pack), x[pack]);
    }
}
GPU_FLOAT_ENTRIES(few_rms_norm, gpu_norm_args, GPU_TEAM_WORDS, 80)

GPU_FUNCTION void write_moments(const gpu_norm_args *args, gpu_team team, float mean,
                                float variance)
{
    if (args->mean.address && team.leads)
        GPU_AT(float, row_of(&args->space, &args->mean, team.row).address) = mean;
    if (args->variance.address && team.leads)
        GPU_AT(float, row_of(&args->space, &args->variance, team.row).address) = variance;
}

GPU_FUNCTION void layer_norm(const gpu_norm_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_team team = join_team(&args->space, form);
    gpu_group x;
    const float mean = first_moment(args, shared, form, NORM_LAYER, team, x);
    const float variance = variance_about(args, shared, form, team, x, mean);
    write_rows(args, form, NORM_LAYER, team, x, mean, variance);
    write_moments(args, team, mean, variance);
}
GPU_ENTRIES(layer_norm, gpu_norm_args, GPU_TEAM_WORDS, 80)

/* `is_usual` is a constant: whether weight and bias are both there, in the dtype of x. */
GPU_FUNCTION void write_short_row(const gpu_norm_args *args, int form, gpu_team team,
                                  float x[GPU_HELD_PACKS][GPU_MAX_WIDTH], float scale, int is_usual)
{
    const gpu_row out = row_of(&args->space, &args->out, team.row);
    GPU_UNROLL
    for (int pack = 0; pack < GPU_HELD_PACKS; pack++) {
        const uint32_t column = team.first + pack * team.step;
        float weight[GPU_MAX_WIDTH], bias[GPU_MAX_WIDTH];
        if (column >= (uint32_t)team.end)
            return;
        if (is_usual) {
            load(form, row_at(&args->space, &args->weight, 0), column, weight);
            load(form, row_at(&args->space, &args->bias, 0), column, bias);
        }
        GPU_UNROLL
        for (int i = 0; i < width_of(form); i++)
            x[pack][i] = is_usual ? x[pack][i] * scale * weight[i] + bias[i] : x[pack][i] * scale;
        if (!is_usual)
            apply_weights(args, form, NORM_LAYER, column, x[pack]);
        store(form, out, column, x[pack]);
    }
}

/* For rows of at most GPU_HELD_PACKS packs a thread. On short rows the loops and 64-bit columns of
 * the kernel above take longer than memory does. */
GPU_FUNCTION void short_layer_norm(const gpu_norm_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_team team = join_team(&args->space, form);
    const gpu_row source = row_of(&args->space, &args->x, team.row);
    const uint32_t end = (uint32_t)team.end;
    uint32_t columns[GPU_HELD_PACKS];
    gpu_words packs[GPU_HELD_PACKS];
    float x[GPU_HELD_PACKS][GPU_MAX_WIDTH];
    float sum = 0.0f;
    GPU_UNROLL
    for (int pack = 0; pack < GPU_HELD_PACKS; pack++) {
        columns[pack] = team.first + pack * team.step;
        packs[pack] = fetch_if(columns[pack] < end, form, source, columns[pack]);
    }
    /* Instructions nearly bound it, so a last pack that no thread has is skipped. */
    const int last = GPU_HELD_PACKS - 1, lacks_last = (uint32_t)(last * team.step) >= end;
    GPU_UNROLL
    for (int pack = 0; pack < GPU_HELD_PACKS; pack++) {
        if (pack == last && lacks_last)
            break;
        unpack(form, packs[pack], x[pack]);
        sum += pack_sum(form, x[pack]);
    }
    const float mean = team_reduce(TEAM_SUM, team.size, shared, sum) / args->count;

    float squares = 0.0f;
    GPU_UNROLL
    for (int pack = 0; pack < GPU_HELD_PACKS; pack++) {
        if (pack == last && lacks_last)
            break;
        GPU_UNROLL
        for (int i = 0; i < width_of(form); i++)
            x[pack][i] -= mean;
        squares += columns[pack] < end ? pack_squares(form, x[pack], 0.0f) : 0.0f;
    }
    const float variance = team_reduce(TEAM_SUM, team.size, shared, squares) / args->count;
    write_moments(args, team, mean, variance);

    const float scale = gpu_rsqrt(variance + args->eps);
    if (args->weight.dtype == (uint32_t)form && args->bias.dtype == (uint32_t)form)
        write_short_row(args, form, team, x, scale, 1);
    else
        write_short_row(args, form, team, x, scale, 0);
}
GPU_FLOAT_ENTRIES(short_layer_norm, gpu_norm_args, GPU_TEAM_WORDS, 64)
