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

/* The first pass: the mean of x for layer_norm, and of its squares otherwise. */
GPU_FUNCTION float first_moment(const gpu_norm_args *args, GPU_SHARED float *shared, int form,
                                int kind, gpu_team team, gpu_group x)
{
    float sum = 0.0f;
    for (int64_t start = team.first; start < team.end; start = next_group(team, start)) {
        float part = 0.0f;
        load_input(args, form, kind, team, start, x);
        GPU_UNROLL
        for (int pack = 0; pack < GPU_GROUP; pack++) {
            GPU_UNROLL
            for (int i = 0; i < width_of(form); i++)
                part += kind == NORM_LAYER ? x[pack][i] : x[pack][i] * x[pack][i];
        }
        sum += part;
    }
    return team_reduce(TEAM_SUM, team.size, shared, sum) * args->share;
}

/* The mean is `centre + correction`, which is more exact than one f32. */
typedef struct norm_moments {
    float centre, correction, variance;
} norm_moments;

/* Deviations from a first estimate of the mean do not cancel, and their mean corrects it. */
GPU_FUNCTION norm_moments centred_moments(const gpu_norm_args *args, GPU_SHARED float *shared,
                                          int form, gpu_team team, gpu_group x, float centre)
{
    float sum = 0.0f;
    float squares = 0.0f;
    for (int64_t start = team.first; start < team.end; start = next_group(team, start)) {
        float part = 0.0f;
        if (has_many_groups(team))
            load_input(args, form, NORM_LAYER, team, start, x);
        GPU_UNROLL
        for (int pack = 0; pack < GPU_GROUP; pack++) {
            if (!has_pack(team, start, pack))
                continue;
            GPU_UNROLL
            for (int i = 0; i < width_of(form); i++) {
                sum += x[pack][i] - centre;
                part += (x[pack][i] - centre) * (x[pack][i] - centre);
            }
        }
        squares += part;
    }
    const float correction = team_reduce(TEAM_SUM, team.size, shared, sum) * args->share;
    const float variance =
        team_reduce(TEAM_SUM, team.size, shared, squares) * args->share - correction * correction;
    const norm_moments moments = {centre, correction, variance < 0.0f ? 0.0f : variance};
    return moments;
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
                             gpu_group x, norm_moments moments)
{
    const gpu_row out = row_of(&args->space, &args->out, team.row);
    const float scale = gpu_rsqrt(moments.variance + args->eps);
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
                values[i] = (x[pack][i] - moments.centre - moments.correction) * scale;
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
    const norm_moments moments = {0.0f, 0.0f, first_moment(args, shared, form, kind, team, x)};
    write_rows(args, form, kind, team, x, moments);
}

GPU_FUNCTION void rms_norm(const gpu_norm_args *args, GPU_SHARED float *shared, int form)
{
    normalise_rms(args, shared, form, NORM_RMS);
}
GPU_ENTRIES(rms_norm, gpu_norm_args, GPU_TEAM_WORDS)

GPU_FUNCTION void add_rms_norm(const gpu_norm_args *args, GPU_SHARED float *shared, int form)
{
    normalise_rms(args, shared, form, NORM_ADD_RMS);
}
GPU_ENTRIES(add_rms_norm, gpu_norm_args, GPU_TEAM_WORDS)

GPU_FUNCTION void layer_norm(const gpu_norm_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_space *space = &args->space;
    const gpu_team team = join_team(space, form);
    gpu_group x;
    const float centre = first_moment(args, shared, form, NORM_LAYER, team, x);
    const norm_moments moments = centred_moments(args, shared, form, team, x, centre);
    write_rows(args, form, NORM_LAYER, team, x, moments);
    /* Deviations from an infinite mean are NaN, but the mean itself is not. */
    const float mean =
        moments.correction == moments.correction ? centre + moments.correction : centre;
    if (team.leads && args->mean.address)
        write_for_row(space, &args->mean, team.row, mean);
    if (team.leads && args->variance.address)
        write_for_row(space, &args->variance, team.row, moments.variance);
}
GPU_ENTRIES(layer_norm, gpu_norm_args, GPU_TEAM_WORDS)
