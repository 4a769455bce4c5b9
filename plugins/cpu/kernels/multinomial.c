/* multinomial. A thread copies a row into doubles, and sums the integer weights of each group of
 * them. A Fenwick tree over the groups then finds and removes each draw in logarithmic time. */
#include "kernels/kernels.h"
#include "pool.h"
#include "vector/convert.h"

#include <devplug/philox.h>

enum { GROUP = 16, GRAIN = 16384, DRAW_COST = 64 };

typedef struct {
    const dp_call *call;
    const dp_tensor *x, *out;
    int64_t count, groups, samples, rows, tasks;
    char *scratch;
    int64_t bytes_per_thread;
} draw_job;

typedef struct {
    double *weights;   /* padded with 0 to whole groups */
    uint64_t *tree;    /* from index 1 */
    double factors[2]; /* two, because their product may be beyond a double */
    uint64_t total;
} urn;

INLINE wide_integers wholes_at(const urn *self, int64_t index)
{
    const wide_reals weights = (wide_reals)vload(self->weights + index);
    const wide_integers wholes =
        __builtin_convertvector(weights * self->factors[0] * self->factors[1], wide_integers);
    return wholes - ((wholes == 0) & (weights > 0));
}

/* NaN if some weight is no finite number from 0 up. */
static double largest_weight(const double *weights, int64_t count)
{
    wide_integers largest = {0}, valid = ~largest;
    for (int64_t i = 0; i < count; i += WIDE_LANES) {
        const wide_reals some = (wide_reals)vload(weights + i);
        valid &= (some >= 0) & (some < HUGE_VAL);
        largest = wide_select((wide_integers)some > largest, (wide_integers)some, largest);
    }
    double result = 0;
    for (int lane = 0; lane < WIDE_LANES; lane++) {
        if (!valid[lane])
            return NAN;
        result = fmax(result, ((wide_reals)largest)[lane]);
    }
    return result;
}

/* False if nothing can be drawn. */
static bool scale_weights(const draw_job *job, urn *self)
{
    const double largest = largest_weight(self->weights, job->groups * GROUP);
    if (!(largest > 0))
        return false;
    const int exponent = dp_weight_bits(job->count) - 1 - ilogb(largest);
    self->factors[0] = ldexp(1, exponent / 2);
    self->factors[1] = ldexp(1, exponent - exponent / 2);
    urn local = *self;
    local.total = 0;
    for (int64_t group = 0; group < job->groups; group++) {
        wide_integers sums = {0};
        UNROLLED
        for (int64_t i = 0; i < GROUP; i += WIDE_LANES)
            sums += wholes_at(&local, group * GROUP + i);
        UNROLLED
        for (int lane = 0; lane < WIDE_LANES; lane++)
            local.total += (uint64_t)sums[lane];
        local.tree[group + 1] = local.total;
    }
    local.tree[0] = 0;
    for (int64_t node = job->groups; node > 0; node--)
        local.tree[node] -= local.tree[node & (node - 1)];
    *self = local;
    return true;
}

/* The first index whose running sum exceeds `target`. No branch depends on the data. */
static int64_t find(const draw_job *job, const urn *self, uint64_t target, uint64_t *out_whole)
{
    int64_t group = 0, passed = 0;
    for (int64_t step = INT64_C(1) << (63 - __builtin_clzll((uint64_t)job->groups)); step > 0;
         step /= 2) {
        const uint64_t sum = self->tree[cpu_min(group + step, job->groups)];
        const int64_t taken = -(int64_t)((group + step <= job->groups) & (sum <= target));
        target -= sum & (uint64_t)taken;
        group += step & taken;
    }
    uint64_t wholes[GROUP], sum = 0;
    UNROLLED
    for (int64_t i = 0; i < GROUP; i += WIDE_LANES)
        vstore(wholes + i, (vfloat)wholes_at(self, group * GROUP + i));
    UNROLLED
    for (int i = 0; i < GROUP - 1; i++) {
        sum += wholes[i];
        passed += sum <= target;
    }
    *out_whole = wholes[passed];
    return group * GROUP + passed;
}

static void take_out(const draw_job *job, urn *self, int64_t index, uint64_t whole)
{
    self->weights[index] = 0;
    self->total -= whole;
    for (int64_t node = index / GROUP + 1; node <= job->groups; node += node & -node)
        self->tree[node] -= whole;
}

static bool draw_row(const draw_job *job, urn *self, int64_t row)
{
    const dp_value *args = job->call->args;
    const int32_t last = job->x->rank - 1;
    const int64_t start = dp_tensor_offset(job->x, row * job->count);
    const cpu_row x = {(char *)job->x->data + start * dp_dtype_bytes(job->x->dtype),
                       job->x->strides[last], job->x->dtype, false};
    int64_t *out = (int64_t *)job->out->data + dp_tensor_offset(job->out, row * job->samples);
    memset(self->weights + (job->groups - 1) * GROUP, 0, GROUP * sizeof(double));
    PER_ISA(cpu_cast_row)(&(cpu_row){(char *)self->weights, 1, DP_F64, false}, &x, job->count);
    self->total = 0;
    for (int64_t sample = 0; sample < job->samples; sample++) {
        if (self->total >> (dp_weight_bits(job->count) - DP_WEIGHT_SLACK_BITS) == 0 &&
            !scale_weights(job, self))
            return false;
        const uint64_t random =
            dp_philox_long_word((uint64_t)args[DP_MULTINOMIAL_SEED].as.integer,
                                (uint64_t)args[DP_MULTINOMIAL_OFFSET].as.integer,
                                (uint64_t)(row * job->samples + sample));
        uint64_t whole;
        const int64_t index =
            find(job, self, (uint64_t)((unsigned __int128)random * self->total >> 64), &whole);
        out[sample * job->out->strides[last]] = index;
        if (!args[DP_MULTINOMIAL_REPLACEMENT].as.integer)
            take_out(job, self, index, whole);
    }
    return true;
}

static void draw_task(const void *data, int64_t task, int thread)
{
    const draw_job *job = data;
    const int64_t slot = job->tasks < cpu_pool_threads() ? task : thread;
    double *weights = (double *)(job->scratch + slot * job->bytes_per_thread);
    urn state = {.weights = weights, .tree = (uint64_t *)(weights + job->groups * GROUP)};
    const int64_t end = cpu_share(job->rows, job->tasks, task + 1);
    for (int64_t row = cpu_share(job->rows, job->tasks, task); row < end; row++)
        if (!draw_row(job, &state, row))
            dp_call_fault(job->call, DP_FAULT_WEIGHT);
}

static dp_status run_multinomial(const dp_call *call)
{
    draw_job job = {call, call->args[DP_MULTINOMIAL_X].as.tensor,
                    dp_call_tensor(call, DP_MULTINOMIAL_OUT),
                    .samples = call->args[DP_MULTINOMIAL_NUM_SAMPLES].as.integer};
    job.count = job.x->shape[job.x->rank - 1];
    job.groups = cpu_divide_up(job.count, GROUP);
    job.rows = dp_tensor_count(job.x) / job.count;
    job.tasks =
        cpu_min(job.rows, cpu_pool_split(job.rows * (job.count + job.samples * DRAW_COST), GRAIN));
    job.bytes_per_thread = cpu_round_up((job.groups * (GROUP + 1) + 1) * 8, 64);
    void *scratch;
    const dp_status status = dp_call_scratch(
        call, (uint64_t)(job.bytes_per_thread * cpu_min(job.tasks, cpu_pool_threads())), &scratch);
    if (status != DP_OK)
        return status;
    job.scratch = scratch;
    cpu_pool_run(draw_task, &job, job.tasks);
    return DP_OK;
}

const dp_kernel PER_ISA(cpu_multinomial_kernels)[] = {
    DP_KERNEL(MULTINOMIAL, .dtypes = cpu_all_dtypes, .run = run_multinomial),
    {0},
};
