/* softmax and argmax. A team takes a row, which stays in registers if it fits one group. */
#include "functions.h"
#include "team.h"

GPU_FUNCTION float group_max(int form, gpu_team team, int64_t start, gpu_group x, float most)
{
    GPU_UNROLL
    for (int pack = 0; pack < GPU_GROUP; pack++) {
        GPU_UNROLL
        for (int i = 0; i < width_of(form); i++)
            most = has_pack(team, start, pack) ? gpu_max(most, x[pack][i]) : most;
    }
    return most;
}

GPU_FUNCTION float group_weight(int form, gpu_team team, int64_t start, gpu_group x, float most)
{
    float sum = 0.0f;
    GPU_UNROLL
    for (int pack = 0; pack < GPU_GROUP; pack++) {
        GPU_UNROLL
        for (int i = 0; i < width_of(form); i++)
            sum += has_pack(team, start, pack) ? exponential(form, x[pack][i] - most) : 0.0f;
    }
    return sum;
}

GPU_FUNCTION void softmax(const gpu_map_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_space *space = &args->space;
    const gpu_team team = join_team(space, form);
    const gpu_row source = row_of(space, &args->x, team.row);
    const gpu_row target = row_of(space, &args->out, team.row);
    gpu_group x;
    float most = GPU_LOWEST;
    float sum = 0.0f;
    for (int64_t start = team.first; start < team.end; start = next_group(team, start)) {
        load_group(form, source, team, start, x);
        const float earlier = most;
        most = group_max(form, team, start, x, most);
        sum = sum * exponential(form, earlier - most) + group_weight(form, team, start, x, most);
    }
    const float row_most = team_reduce(TEAM_MAX, team.size, shared, most);
    sum *= exponential(form, most - row_most);
    const float share = 1.0f / team_reduce(TEAM_SUM, team.size, shared, sum);

    for (int64_t start = team.first; start < team.end; start = next_group(team, start)) {
        if (has_many_groups(team))
            load_group(form, source, team, start, x);
        GPU_UNROLL
        for (int pack = 0; pack < GPU_GROUP; pack++) {
            GPU_UNROLL
            for (int i = 0; i < width_of(form); i++)
                x[pack][i] = exponential(form, x[pack][i] - row_most) * share;
            if (has_pack(team, start, pack))
                store(form, target, start + pack * team.step, x[pack]);
        }
    }
}
GPU_ENTRIES(softmax, gpu_map_args, GPU_TEAM_WORDS, 64)

/* A positive integer that orders floats as argmax does: -0 equals 0, and NaN is the greatest. */
GPU_FUNCTION uint32_t rank_of(float value)
{
    const uint32_t bits = gpu_bits_from_float(value);
    const uint32_t magnitude = bits & 0x7fffffff;
    if (magnitude > 0x7f800000)
        return 0xffffffff;
    return bits == magnitude ? 0x80000000 + magnitude : 0x80000000 - magnitude;
}

GPU_FUNCTION void argmax(const gpu_map_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_space *space = &args->space;
    const gpu_team team = join_team(space, form);
    const gpu_row source = row_of(space, &args->x, team.row);
    uint32_t best = 0;
    int64_t best_column = 0;
    for (int64_t start = team.first; start < team.end; start = next_group(team, start)) {
        gpu_group x;
        int found = -1;
        load_group(form, source, team, start, x);
        GPU_UNROLL
        for (int pack = 0; pack < GPU_GROUP; pack++) {
            GPU_UNROLL
            for (int i = 0; i < width_of(form); i++) {
                if (has_pack(team, start, pack) && rank_of(x[pack][i]) > best) {
                    best = rank_of(x[pack][i]);
                    found = pack * team.step + i;
                }
            }
        }
        best_column = found < 0 ? best_column : start + found;
    }
    const int wins = best == team_reduce_integers(TEAM_MAX, team.size, shared, best);
    const int64_t first =
        -team_reduce_integers(TEAM_MAX, team.size, shared, wins ? -best_column : -space->columns);
    if (team.leads)
        GPU_AT(int64_t, row_of(space, &args->out, team.row).address) = first;
}
GPU_ENTRIES(argmax, gpu_map_args, GPU_TEAM_WORDS, 64)
