/* moe_route and its gradient. A token's logits stay in the cache, and k is small, so each expert is
 * found by one more pass over them. */
#include "by_number.h"
#include "kernels/kernels.h"
#include "pool.h"
#include "vector/greatest.h"
#include "vector/weights.h"

/* In floats. Arrays are whole cache lines, which threads then do not share. */
enum { LINE = 16 };

typedef struct {
    const dp_call *call;
    const dp_tensor *logits, *experts;
    int64_t count, k; /* of all experts, and of a token's */
    bool renormalize;
    float *memory;
} router;

/* A thread's arrays. */
typedef struct {
    float *logits, *spare; /* for every expert */
    float *chosen;         /* for the k */
} arrays;

enum { ARRAYS = 3 };

static arrays read_logits(const router *job, int64_t token, int thread)
{
    const int64_t room = cpu_round_up(job->count, LINE);
    float *own = job->memory + thread * room * ARRAYS;
    const cpu_row target = cpu_float_row(own), source = cpu_row_at(job->logits, token);
    PER_ISA(cpu_convert_row)(&target, &source, job->count);
    return (arrays){own, own + room, own + 2 * room};
}

/* Integers in the order of `topk`: NaN is the greatest and the zeros are equal. INT32_MIN is left
 * for places that cannot be chosen. */
static void make_keys(float *keys, const float *logits, int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES) {
        const vfloat logit = load_dense(DP_F32, logits, i, count - i);
        const vint magnitude = (vint)vabs(logit), negative = (vint)logit >> 31;
        const vint key =
            vselect_int(visnan(logit), (vint){0} + INT32_MAX, (magnitude ^ negative) - negative);
        vstore(keys + i, vfirst((vfloat)key, count - i, -0.0F));
    }
}

/* Strikes out the first of the greatest keys, and returns its place. */
static int64_t take_best(float *keys, int64_t count)
{
    const vint none = (vint){0} + INT32_MIN;
    vint best = none, places = {0};
    for (int64_t i = 0; i < count; i += LANES) {
        const vint key = (vint)vload(keys + i);
        places = vselect_int(key > best, (vint){0} + (int32_t)i, places);
        best = vgreater(best, key);
    }
    const int32_t place =
        -vgreatest(vselect_int(best == vgreatest(best), -(places + vlanes()), none))[0];
    /* A store of one element would stall the next pass's load of its vector. */
    float *holder = keys + (place - place % LANES);
    vstore(holder, vselect(vlanes() == place % LANES, (vfloat)none, vload(holder)));
    return place;
}

/* Replaces logits by exp(logit - largest), and returns the sum. */
static float exponentiate(float *logits, int64_t count, float largest)
{
    return (float)row_weight(DP_F32, cpu_float_row(logits), count, largest, logits);
}

/* Leaves the numerators of the weights in `chosen`, and unless they are renormalised in `logits`
 * too. Returns the denominator. */
static float weigh(const router *job, arrays own, float largest)
{
    const float of_chosen = exponentiate(own.chosen, job->k, largest);
    return job->renormalize ? of_chosen : exponentiate(own.logits, job->count, largest);
}

static void route_token(const void *data, int64_t token, int thread)
{
    const router *job = data;
    const arrays own = read_logits(job, token, thread);
    make_keys(own.spare, own.logits, job->count);
    for (int64_t i = 0; i < job->k; i++) {
        const int64_t expert = take_best(own.spare, job->count);
        *(int32_t *)cpu_element(job->experts, token, i) = (int32_t)expert;
        own.chosen[i] = own.logits[expert];
    }
    const float sum = weigh(job, own, own.chosen[0]);
    const cpu_row weights = cpu_row_at(dp_call_tensor(job->call, DP_MOE_ROUTE_WEIGHTS), token);
    for (int64_t i = 0; i < job->k; i += LANES)
        store(0, weights, i, job->k, vload(own.chosen + i) / sum);
}

static bool read_chosen(const router *job, arrays own, int64_t token)
{
    for (int64_t i = 0; i < job->k; i++) {
        const int64_t expert = cpu_index_in(job->experts, token, i);
        if (expert < 0 || expert >= job->count) {
            dp_call_fault(job->call, DP_FAULT_INDEX);
            return false;
        }
        own.chosen[i] = own.logits[expert];
    }
    return true;
}

/* Leaves the gradients in `spare`. Each term of the softmax loses weight·mean, and each choice
 * gains weight·dweight. */
static void find_gradients(const router *job, arrays own, int64_t token, float sum)
{
    const dp_tensor *dweights = dp_call_tensor(job->call, DP_MOE_ROUTE_BWD_DWEIGHTS);
    double total = 0;
    for (int64_t i = 0; i < job->k; i++) {
        own.chosen[i] /= sum;
        total += (double)own.chosen[i] * *(const float *)cpu_element(dweights, token, i);
    }
    const float mean = (float)total, factor = -mean / sum;
    for (int64_t i = 0; i < job->count; i += LANES)
        vstore(own.spare + i, job->renormalize ? vsplat(0) : vload(own.logits + i) * factor);
    for (int64_t i = 0; i < job->k; i++) {
        const float dweight = *(const float *)cpu_element(dweights, token, i);
        own.spare[cpu_index_in(job->experts, token, i)] +=
            own.chosen[i] * (job->renormalize ? dweight - mean : dweight);
    }
}

static void differentiate_token(const void *data, int64_t token, int thread)
{
    const router *job = data;
    const arrays own = read_logits(job, token, thread);
    if (!read_chosen(job, own, token))
        return;
    const float largest =
        row_largest(DP_F32, cpu_float_row(job->renormalize ? own.chosen : own.logits),
                    job->renormalize ? job->k : job->count);
    find_gradients(job, own, token, weigh(job, own, largest));
    const dp_tensor *dlogits = dp_call_tensor(job->call, DP_MOE_ROUTE_BWD_DLOGITS);
    const cpu_row target = cpu_row_at(dlogits, token), source = cpu_float_row(own.spare);
    PER_ISA(cpu_convert_row)(&target, &source, job->count);
}

static dp_status walk_tokens(cpu_number_function *function, router job)
{
    job.count = job.logits->shape[1];
    job.k = job.experts->shape[1];
    const int64_t floats = cpu_round_up(job.count, LINE) * ARRAYS * cpu_pool_threads();
    void *memory = NULL;
    const dp_status status = dp_call_scratch(job.call, (uint64_t)floats * sizeof(float), &memory);
    if (status != DP_OK)
        return status;
    job.memory = memory;
    cpu_walk_numbers(function, &job, job.logits->shape[0], 4 * job.count + 64 * job.k);
    return DP_OK;
}

static dp_status run_route(const dp_call *call)
{
    return walk_tokens(route_token,
                       (router){call, call->args[DP_MOE_ROUTE_LOGITS].as.tensor,
                                call->args[DP_MOE_ROUTE_EXPERTS].as.tensor,
                                .renormalize = call->args[DP_MOE_ROUTE_RENORMALIZE].as.integer});
}

static dp_status run_backward(const dp_call *call)
{
    return walk_tokens(
        differentiate_token,
        (router){call, call->args[DP_MOE_ROUTE_BWD_LOGITS].as.tensor,
                 call->args[DP_MOE_ROUTE_BWD_EXPERTS].as.tensor,
                 .renormalize = call->args[DP_MOE_ROUTE_BWD_RENORMALIZE].as.integer});
}

const dp_kernel PER_ISA(cpu_moe_route_kernels)[] = {
    DP_KERNEL(MOE_ROUTE, .dtypes = cpu_float_dtypes, .run = run_route),
    DP_KERNEL(MOE_ROUTE_BWD, .dtypes = cpu_float_dtypes, .run = run_backward),
    {0},
};
