/* softmax and argmax. A team takes a row, which stays in registers if it fits one group. */
#include "functions.h"
#include "team.h"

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
