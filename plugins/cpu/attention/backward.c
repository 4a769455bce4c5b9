/* attention_bwd and attention_varlen_bwd. A task takes the rows of one key head through the keys, a
 * tile of ROWS by KEYS at a time, with five products on each; the multipliers bound it. It sums dq
 * for one block of rows, and dk and dv for all keys. If there are too few heads for the threads,
 * each is cut into parts that take turns at its blocks, and whose dk and dv are added in order. */
#include "attention/tiles.h"
#include "vector/functions.h"

#include <math.h>

enum { ROWS = 192, KEYS = 128 };

typedef struct {
    cpu_attention of;
    int64_t parts;
    /* A workspace for each thread, or if heads are cut for each task. */
    char *scratch;
    int64_t workspace_bytes;
} backward_job;

typedef struct {
    cpu_matrix q, dout, dq, dk, dv;
    cpu_matrix logits, products; /* q kᵀ and dout vᵀ */
    cpu_matrix p, ds;            /* in f32 these take the place of those */
    cpu_matrix turned;           /* either, transposed, in bf16 */
    char *q_panels, *dout_panels, *key_panels;
    float *lse, *delta;
} workspace;

static workspace lay_out(const cpu_attention *of, cpu_carver *carver)
{
    const dp_dtype left = of->multiply_pairs ? DP_BF16 : DP_F32;
    workspace space = {0};
    space.q = cpu_carver_matrix(carver, left, ROWS, of->depth);
    space.dout = cpu_carver_matrix(carver, left, ROWS, of->width);
    space.dq = cpu_carver_matrix(carver, DP_F32, ROWS, of->depth);
    space.p = space.logits = cpu_carver_matrix(carver, DP_F32, ROWS, KEYS);
    space.ds = space.products = cpu_carver_matrix(carver, DP_F32, ROWS, KEYS);
    if (left == DP_BF16) {
        space.p = cpu_carver_matrix(carver, left, ROWS, KEYS);
        space.ds = cpu_carver_matrix(carver, left, ROWS, KEYS);
        space.turned = cpu_carver_matrix(carver, left, KEYS, ROWS);
    }
    space.q_panels = cpu_carver_panels(carver, ROWS, of->depth);
    space.dout_panels = cpu_carver_panels(carver, ROWS, of->width);
    space.key_panels = cpu_carver_panels(carver, KEYS, cpu_max(of->depth, of->width));
    space.lse = cpu_carver_take(carver, ROWS * sizeof(float));
    space.delta = cpu_carver_take(carver, ROWS * sizeof(float));
    space.dk = cpu_carver_matrix(carver, DP_F32, of->most_keys, of->depth);
    space.dv = cpu_carver_matrix(carver, DP_F32, of->most_keys, of->width);
    return space;
}

static workspace workspace_at(const backward_job *job, int64_t index)
{
    cpu_carver carver = {.base = (uintptr_t)(job->scratch + index * job->workspace_bytes)};
    return lay_out(&job->of, &carver);
}

static void clear_rows(const cpu_matrix *matrix, int64_t rows)
{
    memset(matrix->data, 0, (size_t)(rows * matrix->row_stride) * sizeof(float));
}

/* An lse of -inf becomes +inf, which makes every probability 0. */
static void begin_row(const cpu_head *head, const workspace *space, int64_t first, int64_t row)
{
    const cpu_attention *of = head->of;
    const cpu_row out = cpu_head_row(head, &of->out, first + row);
    const cpu_row dout = cpu_matrix_row(&space->dout, row);
    const float lse = *(const float *)cpu_head_row(head, &of->lse, first + row).data;
    vfloat sum = vsplat(0);
    for (int64_t i = 0; i < of->width; i += LANES)
        sum = vfma(load(0, out, i, of->width), load(0, dout, i, of->width), sum);
    space->delta[row] = vsum(sum);
    space->lse[row] = lse == -INFINITY ? INFINITY : lse;
}

/* Makes a row of p and of ds, with zeros up to `padded`. */
INLINE void differentiate(dp_dtype dtype, const workspace *space, int64_t row, float due,
                          float scale, int64_t visible, int64_t padded)
{
    const float *logits = cpu_floats_at(&space->logits, row);
    const float *products = cpu_floats_at(&space->products, row);
    const cpu_row p = cpu_matrix_row(&space->p, row), ds = cpu_matrix_row(&space->ds, row);
    const float lse = space->lse[row], delta = space->delta[row];
    for (int64_t i = 0; i < padded; i += LANES) {
        const vfloat weight = vexp(vload(logits + i) * due - lse);
        const vfloat slope = weight * (vload(products + i) - delta) * scale;
        store_dense(dtype, p, i, LANES, vfirst(weight, visible - i, 0));
        store_dense(dtype, ds, i, LANES, vfirst(slope, visible - i, 0));
    }
}

INLINE vuint load_bits(const cpu_matrix *matrix, int64_t row, int64_t column)
{
    if (row >= matrix->rows)
        return (vuint){0};
    return (vuint)load_dense(DP_BF16, matrix->data, row * matrix->row_stride + column, LANES);
}

/* A tile's transpose as a left operand. In bf16 that is a copy, since pairs must be neighbours. */
static cpu_matrix turn(const workspace *space, const cpu_matrix tile)
{
    if (tile.dtype == DP_F32)
        return cpu_matrix_transposed(tile);
    const cpu_matrix turned = cpu_matrix_block(space->turned, 0, tile.columns, 0, tile.rows);
    for (int64_t row = 0; row < cpu_round_up(tile.rows, PAIR_DEPTH); row += 2 * LANES) {
        for (int64_t key = 0; key < tile.columns; key += LANES) {
            vfloat square[LANES];
            UNROLLED
            for (int64_t lane = 0; lane < LANES; lane++)
                square[lane] = (vfloat)(load_bits(&tile, row + 2 * lane, key) >> 16 |
                                        load_bits(&tile, row + 2 * lane + 1, key));
            vtranspose(square);
            UNROLLED
            for (int64_t lane = 0; lane < LANES; lane++)
                vstore((uint16_t *)turned.data + (key + lane) * turned.row_stride + row,
                       square[lane]);
        }
    }
    return turned;
}

static void multiply_by_keys(const cpu_head *head, const workspace *space, cpu_matrix a,
                             cpu_matrix b, cpu_matrix c, bool accumulate)
{
    const cpu_right packed = PER_ISA(cpu_pack_right)(space->key_panels, b);
    PER_ISA(cpu_multiply_tile)(head->of, a, &packed, c, accumulate);
}

/* The block of rows that starts at `first`, with `count` keys from `key` on. */
static void add_tile(const cpu_head *head, const workspace *space, int64_t first, int64_t key,
                     int64_t count, const cpu_right *q, const cpu_right *dout)
{
    const cpu_attention *of = head->of;
    const int64_t rows = q->matrix.rows, padded = cpu_round_up(count, PAIR_DEPTH);
    const cpu_matrix keys = cpu_head_keys(head, &of->k, key, count);
    multiply_by_keys(head, space, q->matrix, cpu_matrix_transposed(keys),
                     cpu_matrix_block(space->logits, 0, rows, 0, count), false);
    multiply_by_keys(head, space, dout->matrix,
                     cpu_matrix_transposed(cpu_head_keys(head, &of->v, key, count)),
                     cpu_matrix_block(space->products, 0, rows, 0, count), false);
    for (int64_t row = 0; row < rows; row++) {
        const int64_t visible = cpu_head_visible(head, first + row, key, count);
        const float due = PER_ISA(cpu_mask_logits)(head, first + row, key, visible,
                                                   cpu_floats_at(&space->logits, row));
        if (space->p.dtype == DP_BF16)
            differentiate(DP_BF16, space, row, due, of->scale, visible, padded);
        else
            differentiate(DP_F32, space, row, due, of->scale, visible, padded);
    }
    const cpu_matrix p = cpu_matrix_block(space->p, 0, rows, 0, count);
    const cpu_matrix ds = cpu_matrix_block(space->ds, 0, rows, 0, count);
    const cpu_matrix dk = cpu_matrix_block(space->dk, key, count, 0, of->depth);
    const cpu_matrix dv = cpu_matrix_block(space->dv, key, count, 0, of->width);
    PER_ISA(cpu_multiply_tile)(of, turn(space, p), dout, dv, true);
    PER_ISA(cpu_multiply_tile)(of, turn(space, ds), q, dk, true);
    multiply_by_keys(head, space, ds, keys, space->dq, true);
}

static cpu_right stage(const cpu_head *head, const dp_tensor *tensor, int64_t first, int64_t rows,
                       cpu_matrix staged, char *panels)
{
    staged.rows = rows;
    PER_ISA(cpu_stage_queries)(head, tensor, first, &staged);
    return PER_ISA(cpu_pack_right)(panels, staged);
}

static void add_block(const cpu_head *head, const workspace *space, int64_t first, int64_t rows)
{
    const cpu_attention *of = head->of;
    const int64_t end = cpu_head_visible(head, first + rows - 1, 0, head->keys);
    const cpu_right q = stage(head, &of->q, first, rows, space->q, space->q_panels);
    const cpu_right dout = stage(head, &of->dout, first, rows, space->dout, space->dout_panels);
    for (int64_t row = 0; row < rows; row++)
        begin_row(head, space, first, row);
    clear_rows(&space->dq, rows);
    for (int64_t key = 0; key < end; key += KEYS)
        add_tile(head, space, first, key, cpu_min(KEYS, end - key), &q, &dout);
    for (int64_t row = 0; row < rows; row++) {
        const cpu_row target = cpu_head_row(head, &of->dq, first + row);
        const cpu_row sums = cpu_matrix_row(&space->dq, row);
        PER_ISA(cpu_convert_row)(&target, &sums, of->depth);
    }
}

/* Adds the same rows of the next workspaces to `sums`, and writes them. */
static void write_keys(const backward_job *job, cpu_matrix target, const cpu_matrix *sums,
                       int64_t first)
{
    const int64_t apart = job->workspace_bytes / (int64_t)sizeof(float);
    for (int64_t key = 0; key < target.rows; key++) {
        float *total = cpu_floats_at(sums, first + key);
        for (int64_t part = 1; part < job->parts; part++)
            for (int64_t i = 0; i < target.columns; i += LANES)
                vstore(total + i, vload(total + i) + vload(total + part * apart + i));
        const cpu_row row = cpu_matrix_row(&target, key), source = cpu_float_row(total);
        PER_ISA(cpu_convert_row)(&row, &source, target.columns);
    }
}

static cpu_head head_of(const backward_job *job, int64_t task)
{
    const int64_t index = task / job->parts;
    return cpu_head_at(&job->of, index / job->of.heads, index % job->of.heads);
}

/* Writes the task's share of its head's dk and dv. */
static void finish_task(const void *data, int64_t task, int thread)
{
    const backward_job *job = data;
    const cpu_head head = head_of(job, task);
    const int64_t part = task % job->parts;
    const workspace space = workspace_at(job, job->parts > 1 ? task - part : thread);
    const int64_t first = cpu_share(head.keys, job->parts, part);
    const int64_t count = cpu_share(head.keys, job->parts, part + 1) - first;
    write_keys(job, cpu_head_keys(&head, &job->of.dk, first, count), &space.dk, first);
    write_keys(job, cpu_head_keys(&head, &job->of.dv, first, count), &space.dv, first);
}

static void backward_task(const void *data, int64_t task, int thread)
{
    const backward_job *job = data;
    const cpu_head head = head_of(job, task);
    const workspace space = workspace_at(job, job->parts > 1 ? task : thread);
    const int64_t rows = head.queries * job->of.group;
    clear_rows(&space.dk, head.keys);
    clear_rows(&space.dv, head.keys);
    for (int64_t first = task % job->parts * ROWS; first < rows; first += job->parts * ROWS)
        add_block(&head, &space, first, cpu_min(ROWS, rows - first));
    if (job->parts == 1)
        finish_task(job, task, thread);
}

static int64_t count_parts(const cpu_attention *of)
{
    const int64_t sequences = cpu_max(of->query_sums ? of->sequences - 2 : of->sequences, 1);
    const int64_t rows = cpu_queries_before(of, of->sequences) * of->group;
    const int64_t wanted = cpu_divide_up(cpu_pool_threads(), sequences * cpu_max(of->heads, 1));
    return cpu_max(1, cpu_min(wanted, rows / sequences / ROWS));
}

dp_status PER_ISA(cpu_attention_backward)(const dp_call *call)
{
    backward_job job;
    if (!cpu_read_attention(call, &job.of))
        return DP_OK;
    cpu_carver carver = {0};
    lay_out(&job.of, &carver);
    job.workspace_bytes = carver.used;
    job.parts = count_parts(&job.of);
    const int64_t tasks = job.of.sequences * job.of.heads * job.parts;
    const int64_t workspaces = job.parts > 1 ? tasks : cpu_pool_threads();
    void *scratch = NULL;
    const dp_status status = dp_call_scratch(call, (uint64_t)(workspaces * carver.used), &scratch);
    if (status != DP_OK)
        return status;
    job.scratch = scratch;
    cpu_attention_run(&job.of, backward_task, &job, tasks);
    if (job.parts > 1)
        cpu_attention_run(&job.of, finish_task, &job, tasks);
    return DP_OK;
}
