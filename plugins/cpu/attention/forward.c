/* attention and attention_varlen. A task takes a block of one key head's rows through the keys with
 * a running softmax. It packs KEYS keys and values at a time, and uses them for strips of rows
 * whose logits stay in the cache. The multipliers bound that. A few rows read keys and values where
 * they lie, which memory bounds. */
#include "attention/tiles.h"
#include "vector/functions.h"

#include <float.h>
#include <math.h>

enum { BLOCK = 512, STRIP = 64, KEYS = 256, FEW = 4 };

typedef struct {
    cpu_attention of;
    int64_t rows; /* of one key head, in all sequences */
    int64_t block_rows, blocks;
    char *scratch;
    int64_t thread_bytes;
} forward_job;

typedef struct {
    cpu_matrix queries, logits, weights, sums;
    char *keys, *values; /* NULL for a few rows */
    float *largest;
    vfloat *totals;
} workspace;

static workspace lay_out(const cpu_attention *of, int64_t rows, cpu_carver *carver)
{
    const dp_dtype left = of->multiply_pairs && rows > FEW ? DP_BF16 : DP_F32;
    workspace space = {0};
    space.queries = cpu_carver_matrix(carver, left, rows, of->depth);
    space.sums = cpu_carver_matrix(carver, DP_F32, rows, of->width);
    space.logits = cpu_carver_matrix(carver, DP_F32, STRIP, KEYS);
    space.weights = left == DP_F32 ? space.logits : cpu_carver_matrix(carver, left, STRIP, KEYS);
    space.largest = cpu_carver_take(carver, rows * (int64_t)sizeof(float));
    space.totals = cpu_carver_take(carver, rows * (int64_t)sizeof(vfloat));
    if (rows > FEW) {
        space.keys = cpu_carver_panels(carver, KEYS, of->depth);
        space.values = cpu_carver_panels(carver, KEYS, of->width);
    }
    return space;
}

static void scale_sums(const workspace *space, int64_t row, float factor)
{
    float *sums = cpu_floats_at(&space->sums, row);
    for (int64_t i = 0; i < space->sums.columns; i += LANES)
        vstore(sums + i, vload(sums + i) * factor);
}

/* Turns a row's logits into weights, with zeros up to `padded`, and shrinks what it has summed. */
INLINE void weigh(dp_dtype dtype, const workspace *space, int64_t row, float scale, int64_t visible,
                  int64_t padded)
{
    float *logits = cpu_floats_at(&space->logits, row % STRIP);
    const cpu_row weights = cpu_matrix_row(&space->weights, row % STRIP);
    const float before = space->largest[row];
    vfloat peaks = vsplat(before), total = vsplat(0);
    for (int64_t i = 0; i < padded; i += LANES) {
        const vfloat logit = vfirst(vload(logits + i) * scale, visible - i, -INFINITY);
        vstore(logits + i, logit);
        peaks = vmax(logit, peaks);
    }
    const float largest = space->largest[row] = vlargest(peaks);
    for (int64_t i = 0; i < padded; i += LANES) {
        const vfloat weight = vexp(vload(logits + i) - largest);
        store_dense(dtype, weights, i, LANES, weight);
        total += weight;
    }
    if (largest > before) {
        const vfloat shrink = vexp(vsplat(before - largest));
        space->totals[row] *= shrink;
        scale_sums(space, row, shrink[0]);
    }
    space->totals[row] += total;
}

/* The rows from `strip` on of the block that starts at `first`, with the keys from `key` on. */
static void attend_strip(const cpu_head *head, const workspace *space, int64_t first, int64_t strip,
                         int64_t key, const cpu_right keys_and_values[2])
{
    const cpu_matrix queries = cpu_matrix_block(space->queries, strip, STRIP, 0, INT64_MAX);
    const int64_t keys = cpu_head_visible(head, first + strip + queries.rows - 1, key, KEYS);
    if (keys == 0)
        return;
    const int64_t padded = cpu_round_up(keys, PAIR_DEPTH);
    const cpu_matrix logits = cpu_matrix_block(space->logits, 0, queries.rows, 0, keys);
    PER_ISA(cpu_multiply_tile)(head->of, queries, &keys_and_values[0], logits, false);
    for (int64_t row = strip; row < strip + queries.rows; row++) {
        const int64_t visible = cpu_head_visible(head, first + row, key, keys);
        const float scale = PER_ISA(cpu_mask_logits)(head, first + row, key, visible,
                                                     cpu_floats_at(&logits, row - strip));
        if (space->weights.dtype == DP_BF16)
            weigh(DP_BF16, space, row, scale, visible, padded);
        else
            weigh(DP_F32, space, row, scale, visible, padded);
    }
    const cpu_matrix weights = cpu_matrix_block(space->weights, 0, queries.rows, 0, keys);
    const cpu_matrix sums = cpu_matrix_block(space->sums, strip, STRIP, 0, INT64_MAX);
    PER_ISA(cpu_multiply_tile)(head->of, weights, &keys_and_values[1], sums, true);
}

static void finish_row(const cpu_head *head, const workspace *space, int64_t first, int64_t row)
{
    const cpu_attention *of = head->of;
    const float total = vsum(space->totals[row]);
    const cpu_row out = cpu_head_row(head, &of->out, first + row);
    const cpu_row sums = cpu_matrix_row(&space->sums, row);
    scale_sums(space, row, total == 0 ? 0 : 1 / total);
    PER_ISA(cpu_convert_row)(&out, &sums, of->width);
    if (of->lse.data)
        *(float *)cpu_head_row(head, &of->lse, first + row).data =
            space->largest[row] + logf(total);
}

static void attend_block(const cpu_head *head, int64_t first, int64_t rows, char *scratch)
{
    const cpu_attention *of = head->of;
    const workspace space = lay_out(of, rows, &(cpu_carver){.base = (uintptr_t)scratch});
    const int64_t end = cpu_head_visible(head, first + rows - 1, 0, head->keys);
    PER_ISA(cpu_stage_queries)(head, &of->q, first, &space.queries);
    memset(space.sums.data, 0, (size_t)(rows * space.sums.row_stride) * sizeof(float));
    /* Finite, so that a first round of nothing but -inf gives weights of 0 and not NaN. */
    for (int64_t row = 0; row < rows; row++) {
        space.largest[row] = -FLT_MAX;
        space.totals[row] = vsplat(0);
    }
    for (int64_t key = 0; key < end; key += KEYS) {
        const int64_t count = cpu_min(KEYS, end - key);
        const cpu_matrix keys = cpu_matrix_transposed(cpu_head_keys(head, &of->k, key, count));
        const cpu_right keys_and_values[] = {
            PER_ISA(cpu_pack_right)(space.keys, keys),
            PER_ISA(cpu_pack_right)(space.values, cpu_head_keys(head, &of->v, key, count))};
        for (int64_t strip = 0; strip < rows; strip += STRIP)
            attend_strip(head, &space, first, strip, key, keys_and_values);
    }
    for (int64_t row = 0; row < rows; row++)
        finish_row(head, &space, first, row);
}

static int64_t sequence_of(const cpu_attention *of, int64_t token)
{
    int64_t low = 0, high = of->sequences;
    while (high - low > 1) {
        const int64_t middle = (low + high) / 2;
        *(cpu_queries_before(of, middle) <= token ? &low : &high) = middle;
    }
    return low;
}

/* Late rows see the most keys, so they go first. A block may span sequences. */
static void forward_task(const void *data, int64_t task, int thread)
{
    const forward_job *job = data;
    const cpu_attention *of = &job->of;
    int64_t row = (job->blocks - 1 - task % job->blocks) * job->block_rows;
    const int64_t end = cpu_min(row + job->block_rows, job->rows);
    while (row < end) {
        const int64_t sequence = sequence_of(of, row / of->group);
        const cpu_head head = cpu_head_at(of, sequence, task / job->blocks);
        const int64_t first = row - cpu_queries_before(of, sequence) * of->group;
        const int64_t rows = cpu_min(end - row, head.queries * of->group - first);
        attend_block(&head, first, rows, job->scratch + thread * job->thread_bytes);
        row += rows;
    }
}

/* Blocks shrink until every thread has several, but not so far that packing outweighs them. */
static void cut_into_blocks(forward_job *job)
{
    const cpu_attention *of = &job->of;
    const int64_t least = cpu_min(STRIP, cpu_divide_up(job->rows, of->sequences));
    const int64_t wanted = cpu_pool_threads() > 1 ? 4 * cpu_pool_threads() : 1;
    job->block_rows = BLOCK;
    while (job->block_rows > least &&
           cpu_divide_up(job->rows, job->block_rows) * of->heads < wanted)
        job->block_rows = cpu_max(job->block_rows / 2, least);
    job->blocks = cpu_divide_up(job->rows, job->block_rows);
}

dp_status PER_ISA(cpu_attention_forward)(const dp_call *call)
{
    forward_job job;
    if (!cpu_read_attention(call, &job.of))
        return DP_OK;
    job.rows = cpu_queries_before(&job.of, job.of.sequences) * job.of.group;
    if (job.rows == 0)
        return DP_OK;
    cut_into_blocks(&job);
    /* Fewer rows never need more: a few keep their queries in f32, but have no panels. */
    cpu_carver carver = {0};
    lay_out(&job.of, job.block_rows, &carver);
    job.thread_bytes = carver.used;
    void *scratch = NULL;
    const dp_status status =
        dp_call_scratch(call, (uint64_t)(cpu_pool_threads() * job.thread_bytes), &scratch);
    job.scratch = scratch;
    if (status == DP_OK)
        cpu_attention_run(&job.of, forward_task, &job, job.blocks * job.of.heads);
    return status;
}
