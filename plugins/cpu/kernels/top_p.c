/* top_p_sampling, without sorting. The bits of a probability are its key. A histogram of the keys'
 * first digit says in which bin the running weight reaches a goal, and only that bin's keys are
 * looked at again, digit by digit. One search finds the end of the nucleus, and one the token. */
#include "by_number.h"
#include "kernels/kernels.h"
#include "pool.h"
#include "vector/access.h"

#include <math.h>

enum { KEY_BITS = 30, ONE = 0x3f800000, LEAST_DIGIT = 4, MOST_DIGIT = 11, ROW_COST = 1024 };
enum { ALL_LANES = (1 << LANES) - 1 };

typedef struct {
    int64_t weight, count;
} tally;

typedef struct {
    const int32_t *keys;
    int64_t length;
    int32_t *chosen; /* room for `length` keys */
    int weight_bits, shift;
    tally total, bins[1 << MOST_DIGIT]; /* by key >> shift */
} token_row;

/* The token that is `rank`th among those with this key, and the running tally up to it. */
typedef struct {
    int32_t key;
    int64_t rank;
    tally running;
} place;

/* Of a key above 0. A subnormal number weighs 1, whatever its leading bit is taken to be. */
INLINE int64_t weight_of(int32_t key, int weight_bits)
{
    const uint64_t mantissa = (uint64_t)((key & 0x7fffff) | 0x800000) << 39;
    return (int64_t)((mantissa - 1) >> cpu_min(127 + 62 - weight_bits - (key >> 23), 63)) + 1;
}

INLINE void add_keys(tally *bin, int32_t key, int64_t count, int weight_bits)
{
    bin->weight += count * weight_of(key, weight_bits);
    bin->count += count;
}

/* About as many bins as keys. */
static int digit_for(int64_t count)
{
    return (int)cpu_min(cpu_max(63 - __builtin_clzll((uint64_t)count), LEAST_DIGIT), MOST_DIGIT);
}

INLINE vint load_keys(const int32_t *keys, int64_t index, int64_t length)
{
    return (vint)load_dense(DP_F32, keys, index, length - index);
}

/* Counts the keys from `least` up, which is above 0. False if some key is no probability. */
static bool fill_bins(token_row *row, int32_t least)
{
    const int shift = row->shift, weight_bits = row->weight_bits;
    const int32_t *keys = row->keys;
    const int64_t length = row->length;
    vint bad = {0};
    memset(row->bins, 0, sizeof(tally) << (KEY_BITS - shift));
    for (int64_t i = 0; i < length; i += LANES) {
        const vint some = load_keys(keys, i, length);
        __builtin_prefetch(cpu_moved(keys + i, 4096), 0, 2);
        bad |= ((vuint)some > ONE) & (some != INT32_MIN);
        uint32_t lanes = vbits((some >= least) & (some <= ONE));
        if (lanes == ALL_LANES && vbits(some == keys[i]) == ALL_LANES) {
            add_keys(&row->bins[keys[i] >> shift], keys[i], LANES, weight_bits);
            continue;
        }
        for (; lanes; lanes &= lanes - 1) {
            const int32_t key = keys[i + __builtin_ctz(lanes)];
            add_keys(&row->bins[key >> shift], key, 1, weight_bits);
        }
    }
    row->total = (tally){0};
    for (int32_t bin = 0; bin <= ONE >> shift; bin++) {
        row->total.weight += row->bins[bin].weight;
        row->total.count += row->bins[bin].count;
    }
    return vbits(bad) == 0;
}

/* Adds up the bins from the top, short of the one that reaches either part of the goal. */
static int32_t choose_bin(const tally *bins, int digit, tally goal, tally *running)
{
    for (int32_t bin = (1 << digit) - 1;; bin--) {
        const tally next = {running->weight + bins[bin].weight, running->count + bins[bin].count};
        if (next.weight >= goal.weight || next.count >= goal.count)
            return bin;
        *running = next;
    }
}

/* Copies the keys above 0 that start with `prefix`, and returns how many. It works in place. */
static int64_t keep_keys(int32_t *target, const int32_t *keys, int64_t length, int32_t prefix,
                         int shift)
{
    int64_t count = 0;
    for (int64_t i = 0; i < length; i += LANES) {
        const vint some = load_keys(keys, i, length);
        uint32_t lanes = vbits((some >> shift == prefix) & (some != 0));
        if (lanes == ALL_LANES) {
            vstore(target + count, (vfloat)some);
            count += LANES;
            continue;
        }
        for (; lanes; lanes &= lanes - 1)
            target[count++] = keys[i + __builtin_ctz(lanes)];
    }
    return count;
}

/* How many bits there are below those that all keys share. */
static int differing_bits(const int32_t *keys, int64_t count)
{
    int32_t differences = 0;
#pragma omp simd reduction(| : differences)
    for (int64_t i = 0; i < count; i++)
        differences |= keys[i] ^ keys[0];
    return differences ? 32 - __builtin_clz((uint32_t)differences) : 0;
}

/* The first token at which the running tally reaches either part of the goal. */
static place find(const token_row *row, tally goal)
{
    tally running = {0}, bins[1 << MOST_DIGIT];
    int32_t prefix = choose_bin(row->bins, KEY_BITS - row->shift, goal, &running);
    const int32_t *keys = row->keys;
    int64_t count = row->length;
    for (int shift = row->shift; shift > 0; keys = row->chosen) {
        count = keep_keys(row->chosen, keys, count, prefix, shift);
        shift = differing_bits(row->chosen, count);
        prefix = row->chosen[0] >> shift;
        if (shift == 0)
            break;
        const int digit = (int)cpu_min(digit_for(count), shift);
        shift -= digit;
        prefix <<= digit;
        memset(bins, 0, sizeof(tally) << digit);
        for (int64_t i = 0; i < count; i++)
            add_keys(&bins[(row->chosen[i] >> shift) - prefix], row->chosen[i], 1,
                     row->weight_bits);
        prefix += choose_bin(bins, digit, goal, &running);
    }
    const int64_t weight = weight_of(prefix, row->weight_bits);
    const int64_t rank =
        cpu_min((goal.weight - running.weight - 1) / weight + 1, goal.count - running.count);
    return (place){prefix, rank, {running.weight + rank * weight, running.count + rank}};
}

static int64_t index_of(const token_row *row, place token)
{
    for (int64_t i = 0;; i += LANES) {
        const vint some = load_keys(row->keys, i, row->length);
        for (uint32_t lanes = vbits(some == token.key); lanes; lanes &= lanes - 1)
            if (--token.rank == 0)
                return i + __builtin_ctz(lanes);
    }
}

/* If the row adds up to 1, the tokens below (1 - p) / length cannot be needed to reach p. They are
 * counted only if the others fall short. */
static bool count_enough(token_row *row, float p, tally goal)
{
    const int32_t least = (int32_t)cpu_max(((vint)vsplat((1 - p) / (float)row->length))[0], 1);
    if (!fill_bins(row, least))
        return false;
    if (least > 1 && row->total.weight < goal.weight && row->total.count < goal.count)
        fill_bins(row, 1);
    return row->total.count > 0;
}

/* -1 for bad data. */
static int64_t draw(token_row *row, float p, float u, int64_t top_k)
{
    if (!(p >= 0 && u >= 0 && u <= 1))
        return -1;
    p = fminf(p, (float)row->length);
    tally goal = {cpu_max((int64_t)ceil(ldexp(p, row->weight_bits)), 1),
                  top_k > 0 ? top_k : row->length};
    if (!count_enough(row, p, goal))
        return -1;
    goal.count = cpu_min(goal.count, row->total.count);
    const int64_t total = find(row, goal).running.weight;
    const int64_t target = (int64_t)((__int128)total * (int64_t)(u * 0x1p31) >> 31);
    goal.weight = cpu_min(target + 1, total);
    return index_of(row, find(row, goal));
}

typedef struct {
    const dp_call *call;
    const dp_tensor *probs, *ids;
    bool in_place, few_rows;
    int32_t *scratch;
    int64_t slot_words;
} draw_job;

static float number_at(const dp_call *call, uint32_t index, int64_t row)
{
    return *(const float *)cpu_element(call->args[index].as.tensor, row, 0);
}

static void draw_row(const void *data, int64_t number, int thread)
{
    const draw_job *job = data;
    const dp_call *call = job->call;
    cpu_row probs = cpu_row_at(job->probs, number);
    token_row row;
    row.length = job->probs->shape[1];
    row.chosen = job->scratch + (job->few_rows ? number : thread) * job->slot_words;
    row.weight_bits = __builtin_clzll(2 * (uint64_t)row.length - 1) - 1;
    row.shift = KEY_BITS - digit_for(row.length);
    if (!job->in_place) {
        const cpu_row copy = {(char *)(row.chosen + row.length), 1, DP_F32, false};
        PER_ISA(cpu_convert_row)(&copy, &probs, row.length);
        probs = copy;
    }
    row.keys = (const int32_t *)probs.data;
    const int64_t id = draw(&row, number_at(call, DP_TOP_P_SAMPLING_P, number),
                            number_at(call, DP_TOP_P_SAMPLING_U, number),
                            call->args[DP_TOP_P_SAMPLING_TOP_K].as.integer);
    if (id < 0)
        dp_call_fault(call, DP_FAULT_WEIGHT);
    else
        *(int64_t *)cpu_element(job->ids, number, 0) = id;
}

static dp_status run(const dp_call *call)
{
    const dp_tensor *probs = call->args[DP_TOP_P_SAMPLING_PROBS].as.tensor;
    const int64_t rows = probs->shape[0], length = probs->shape[1];
    draw_job job = {call, probs, dp_call_tensor(call, DP_TOP_P_SAMPLING_IDS),
                    .in_place = probs->dtype == DP_F32 && probs->strides[1] == 1,
                    .few_rows = rows < cpu_pool_threads()};
    job.slot_words = cpu_round_up(job.in_place ? length : 2 * length, CPU_CACHE_LINE / 4);
    void *scratch = NULL;
    const int64_t words = job.slot_words * cpu_min(rows, cpu_pool_threads());
    const dp_status status = dp_call_scratch(call, (uint64_t)words * 4, &scratch);
    if (status != DP_OK)
        return status;
    job.scratch = scratch;
    cpu_walk_numbers(draw_row, &job, rows, length + ROW_COST);
    return DP_OK;
}

const dp_kernel PER_ISA(cpu_top_p_kernels)[] = {
    DP_KERNEL(TOP_P_SAMPLING, .dtypes = cpu_float_dtypes, .run = run),
    {0},
};
