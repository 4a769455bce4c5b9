/* moe_route and its gradient. A team within a sub-group takes a token, and reads its logits from
 * the cache once for each choice. */
#include "keys.h"
#include "matrices.h"
#include "team.h"

#include "moe_args.h"

#define LAST_EXPERT 0x7fffffffu

/* Greater for an expert that is chosen earlier, and neither 0 nor all ones. */
GPU_FUNCTION uint64_t merit_of(float logit, int64_t expert)
{
    return key_of(order_of(GPU_F32), gpu_bits_from_float(logit)) << 32 |
           (LAST_EXPERT - (uint32_t)expert);
}

GPU_FUNCTION int32_t expert_of(uint64_t merit)
{
    return (int32_t)(LAST_EXPERT - (uint32_t)merit);
}

/* The team's greatest merit below `bound`. */
GPU_FUNCTION uint64_t next_merit(const gpu_route_args *args, gpu_team team, uint64_t bound)
{
    uint64_t best = 0;
    for (int64_t expert = team.first; expert < team.end; expert += team.step) {
        const uint64_t merit = merit_of(float_at(&args->logits, team.row, expert), expert);
        best = merit < bound && merit > best ? merit : best;
    }
    for (uint32_t step = 1; step < team.size; step *= 2) {
        const uint64_t low = gpu_shuffle_xor((uint32_t)best, step);
        const uint64_t other = (uint64_t)gpu_shuffle_xor((uint32_t)(best >> 32), step) << 32 | low;
        best = other > best ? other : best;
    }
    return best;
}

GPU_FUNCTION void route(const gpu_route_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_team team = join_team(&args->space, form);
    uint64_t merit = ~(uint64_t)0;
    float largest = 0.0f, sum = 0.0f;
    for (int32_t choice = 0; choice < args->k; choice++) {
        merit = next_merit(args, team, merit);
        if (team.end > 0 && choice == 0)
            largest = float_at(&args->logits, team.row, expert_of(merit));
        if (team.end > 0 && (choice & (team.step - 1)) == team.first)
            GPU_AT(int32_t, matrix_at(&args->experts, team.row, choice)) = expert_of(merit);
    }
    for (int64_t expert = team.first; expert < team.end; expert += team.step) {
        const float logit = float_at(&args->logits, team.row, expert);
        if (!args->renormalize || merit_of(logit, expert) >= merit)
            sum += gpu_exp(logit - largest);
    }
    sum = combine_lanes(TEAM_SUM, team.size, sum);
    /* A thread reads back only the experts that it wrote. */
    for (int64_t choice = team.first; choice < smaller(args->k, team.end); choice += team.step) {
        const int32_t expert = GPU_AT(int32_t, matrix_at(&args->experts, team.row, choice));
        GPU_AT(float, matrix_at(&args->weights, team.row, choice)) =
            gpu_exp(float_at(&args->logits, team.row, expert) - largest) / sum;
    }
}
GPU_ANY_ENTRY(route, gpu_route_args, 1, 40)

GPU_FUNCTION float chosen_logit(const gpu_route_args *args, int64_t token, int64_t choice)
{
    const int64_t expert = index_at(&args->experts, token, choice);
    if (expert >= 0 && expert < args->space.columns)
        return float_at(&args->logits, token, expert);
    report_fault(&args->space, GPU_FAULT_INDEX);
    return 0.0f;
}

/* One of the logits that the softmax is over. */
GPU_FUNCTION float softmax_logit(const gpu_route_args *args, int64_t token, int64_t place)
{
    return args->renormalize ? chosen_logit(args, token, place)
                             : float_at(&args->logits, token, place);
}

typedef struct route_norm {
    float largest, sum;
    float mean; /* the sum of weight times dweight */
} route_norm;

GPU_FUNCTION route_norm find_norm(const gpu_route_args *args, gpu_team team)
{
    const int64_t choices = smaller(args->k, team.end);
    const int64_t count = args->renormalize ? choices : team.end;
    route_norm norm = {-GPU_INFINITY, 0.0f, 0.0f};
    for (int64_t i = team.first; i < count; i += team.step)
        norm.largest = gpu_max(norm.largest, softmax_logit(args, team.row, i));
    norm.largest = combine_lanes(TEAM_MAX, team.size, norm.largest);
    for (int64_t i = team.first; i < count; i += team.step)
        norm.sum += gpu_exp(softmax_logit(args, team.row, i) - norm.largest);
    norm.sum = combine_lanes(TEAM_SUM, team.size, norm.sum);
    for (int64_t i = team.first; i < choices; i += team.step)
        norm.mean += gpu_exp(chosen_logit(args, team.row, i) - norm.largest) / norm.sum *
                     GPU_AT(float, matrix_at(&args->weights, team.row, i));
    norm.mean = combine_lanes(TEAM_SUM, team.size, norm.mean);
    return norm;
}

GPU_FUNCTION float logit_gradient(const gpu_route_args *args, route_norm norm, int64_t token,
                                  int64_t expert)
{
    float own = 0.0f, times = 0.0f;
    for (int32_t choice = 0; choice < args->k; choice++) {
        if (index_at(&args->experts, token, choice) != expert)
            continue;
        own += GPU_AT(float, matrix_at(&args->weights, token, choice));
        times += 1.0f;
    }
    times = args->renormalize ? times : 1.0f;
    if (times == 0.0f)
        return 0.0f;
    const float weight = gpu_exp(float_at(&args->logits, token, expert) - norm.largest) / norm.sum;
    return weight * (own - times * norm.mean);
}

GPU_FUNCTION void route_bwd(const gpu_route_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_team team = join_team(&args->space, form);
    const route_norm norm = find_norm(args, team);
    for (int64_t expert = team.first; expert < team.end; expert += team.step)
        write_float(args->dlogits.first.dtype, matrix_at(&args->dlogits, team.row, expert),
                    logit_gradient(args, norm, team.row, expert));
}
GPU_ANY_ENTRY(route_bwd, gpu_route_args, 1, 48)
