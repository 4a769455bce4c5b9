/* attention, attention_varlen and their gradients. Packed lengths are on the device, so tiles and
 * splits are chosen from the shapes alone. */
#include "operators.h"
#include "sweep_operands.h"

#include <math.h>

enum {
    LARGEST_COUNT = 1 << 29, /* leaves the kernels' 32-bit counters room to step past an end */
    FEW_LINES = 32,          /* for each sequence, on average, up to which small tiles pay */
    FEW_BLOCKS_PER_UNIT = 3, /* that fit at once with small tiles; with large ones 1 does */
    SPLIT_LINES = 256,       /* the least that a split meets */
    MOST_SPLITS = 64
};

typedef struct attention {
    gpu_heads q, k, v, mask, out, lse, dout, delta;
    gpu_sweep_args sizes; /* what all its sweeps have in common */
    uint32_t query_sums;  /* an argument, followed by the sums of keys; 0 unless packed */
} attention;

/* How one sweep is cut into blocks. */
typedef struct sweep_grid {
    int64_t places, chunks, splits;
} sweep_grid;

static const gpu_heads none;

/* The first three arguments have every size: they are q, k and v, or dout, q and k. */
const char *gpu_accepts_attention(const dp_call *call)
{
    for (uint32_t index = 0; index < 3; index++) {
        const dp_tensor *tensor = dp_call_tensor(call, index);
        const int64_t *last = &tensor->shape[tensor->rank - 3];
        if (tensor->shape[0] > LARGEST_COUNT || last[2] > LARGEST_COUNT ||
            (double)last[0] * (double)last[1] > LARGEST_COUNT)
            return "a batch has more than 2^29 heads of tokens, or an axis is longer than that";
    }
    return NULL;
}

static int32_t bound_of(const dp_value *bound, int32_t tokens)
{
    return bound->kind != DP_VALUE_NONE && bound->as.integer < tokens ? (int32_t)bound->as.integer
                                                                      : tokens;
}

/* q, k and v are neighbours among the arguments, as are out and lse, and causal, scale and the
 * packed forms' two bounds. */
static attention read_attention(const gpu_plan *plan, uint32_t q, uint32_t query_sums,
                                uint32_t causal, uint32_t out)
{
    const dp_value *scale = &plan->call->args[causal + 1];
    attention of = {.q = gpu_heads_of(plan, q),
                    .k = gpu_heads_of(plan, q + 1),
                    .v = gpu_heads_of(plan, q + 2),
                    .out = gpu_heads_of(plan, out),
                    .lse = gpu_heads_of_transposed(plan, out + 1, 3),
                    .query_sums = query_sums};
    const int64_t *queries = of.q.view.shape, *keys = of.k.view.shape;
    const int64_t sequences = query_sums ? gpu_tensor(plan, query_sums)->shape[0] - 1 : queries[0];
    of.sizes = (gpu_sweep_args){.batches = (int32_t)queries[0],
                                .sequences = (int32_t)sequences,
                                .queries = (int32_t)queries[1],
                                .keys = (int32_t)keys[1],
                                .heads = (int32_t)keys[2],
                                .group = (int32_t)(keys[2] ? queries[2] / keys[2] : 0),
                                .depth = (int32_t)gpu_padded_columns(&of.k),
                                .width = (int32_t)gpu_padded_columns(&of.v),
                                .causal = (int32_t)plan->call->args[causal].as.integer,
                                .scale = (float)(scale->kind == DP_VALUE_NONE
                                                     ? 1 / sqrt(fmax((double)queries[3], 1))
                                                     : scale->as.real)};
    of.sizes.by_group = gpu_divider_of(of.sizes.group);
    if (query_sums) {
        of.sizes.most_queries = bound_of(scale + 1, of.sizes.queries);
        of.sizes.most_keys = bound_of(scale + 2, of.sizes.keys);
    }
    return of;
}

static dp_status pad_inputs(gpu_plan *plan, attention *of)
{
    gpu_heads *const inputs[] = {&of->q, &of->k, &of->v, &of->dout};
    dp_status status = DP_OK;
    for (size_t i = 0; i < DP_COUNT_OF(inputs) && status == DP_OK; i++)
        status = gpu_pad_heads(plan, inputs[i]);
    return status;
}

static int64_t lines_of(const attention *of, int of_keys)
{
    return of_keys ? of->sizes.keys : (int64_t)of->sizes.queries * of->sizes.group;
}

/* A grid that would not fill the device once is split until it about fills it twice. */
static sweep_grid cut_sweep(const gpu_plan *plan, const attention *of, int by_key, int64_t own,
                            int64_t columns)
{
    const int64_t lines = lines_of(of, by_key), tile = SWEEP_SIDE * own;
    sweep_grid grid = {.places = of->query_sums ? lines / tile + of->sizes.sequences + 1
                                                : gpu_divide_up(lines, tile) * of->sizes.batches,
                       .chunks = columns > 0 ? gpu_divide_up(columns, SWEEP_COLUMNS) : 1,
                       .splits = 1};
    const int64_t blocks = grid.places * grid.chunks * of->sizes.heads;
    const int64_t room = (int64_t)gpu_device_of(plan)->compute_units *
                         (own == SWEEP_OWN_FEW ? FEW_BLOCKS_PER_UNIT : 1);
    while (columns > 0 && blocks < room && grid.splits < MOST_SPLITS &&
           (grid.splits + 1) * blocks <= 2 * room &&
           (grid.splits + 1) * SPLIT_LINES <= lines_of(of, !by_key))
        grid.splits++;
    return grid;
}

static gpu_sweep_args *begin_sweep(gpu_plan *plan, const attention *of, const sweep_grid *grid)
{
    gpu_sweep_args *args = GPU_BEGIN(plan, sweep, &of->q.view, 3);
    const gpu_space space = args->space;
    *args = of->sizes;
    args->space = space;
    args->places = grid->places;
    args->chunks = (int32_t)grid->chunks;
    args->splits = (int32_t)grid->splits;
    gpu_bind_heads(plan, &args->q, &of->q);
    gpu_bind_heads(plan, &args->k, &of->k);
    gpu_bind_heads(plan, &args->v, &of->v);
    gpu_bind_heads(plan, &args->mask, &of->mask);
    gpu_bind_heads(plan, &args->dout, &of->dout);
    gpu_bind_heads(plan, &args->lse, &of->lse);
    gpu_bind_heads(plan, &args->delta, &of->delta);
    if (of->query_sums) {
        gpu_bind_table(plan, &args->query_sums, of->query_sums);
        gpu_bind_table(plan, &args->key_sums, of->query_sums + 1);
    }
    return args;
}

static dp_status end_sweep(gpu_plan *plan, const gpu_sweep_args *args, const char *kernel)
{
    return gpu_end(plan, kernel, args->q.dtype,
                   args->places * args->heads * args->chunks * args->splits);
}

static dp_status plan_forward(gpu_plan *plan, attention *of)
{
    dp_status status = pad_inputs(plan, of);
    if (status != DP_OK)
        return status;
    const int few = lines_of(of, 0) * of->sizes.batches <= (int64_t)FEW_LINES * of->sizes.sequences;
    const sweep_grid grid =
        cut_sweep(plan, of, 0, few ? SWEEP_OWN_FEW : SWEEP_OWN, of->sizes.width);
    const gpu_heads parts = gpu_place_result(plan, &of->out, grid.splits);
    const gpu_heads statistics =
        parts.source == GPU_SCRATCH ? gpu_reserve_heads(plan, &of->out, grid.splits, 2) : none;
    gpu_sweep_args *args = begin_sweep(plan, of, &grid);
    gpu_bind_heads(plan, &args->results[0], &parts);
    gpu_bind_heads(plan, &args->statistics, &statistics);
    status = end_sweep(plan, args, few ? "attention/attend_few" : "attention/attend_many");
    return status == DP_OK ? gpu_join_result(plan, &of->out, &parts, &statistics, &of->lse)
                           : status;
}

/* delta = Σ dout·out for each query. */
static dp_status plan_delta(gpu_plan *plan, attention *of)
{
    of->delta = gpu_reserve_heads(plan, &of->out, 1, 1);
    gpu_map_args *args = GPU_BEGIN(plan, map, &of->out.view, 3);
    gpu_bind_heads(plan, &args->x, &of->dout);
    gpu_bind_heads(plan, &args->y, &of->out);
    gpu_bind_rows_view(plan, &args->out, GPU_SCRATCH, &of->delta.view);
    return gpu_end_teams(plan, "attention_bwd/sum_products", of->out.view.dtype, 0, 2);
}

/* dk and dv are the arguments from `first` on. */
static dp_status plan_gradients(gpu_plan *plan, const attention *of, const gpu_heads *dq_sums,
                                uint32_t first)
{
    const int64_t columns = of->sizes.width > of->sizes.depth ? of->sizes.width : of->sizes.depth;
    const sweep_grid grid = cut_sweep(plan, of, 1, SWEEP_OWN, columns);
    gpu_sweep_args *args = begin_sweep(plan, of, &grid);
    gpu_heads results[2], parts[2];
    gpu_bind_heads(plan, &args->dq, dq_sums);
    for (uint32_t i = 0; i < 2; i++) {
        results[i] = gpu_heads_of(plan, first + i);
        parts[i] = gpu_place_result(plan, &results[i], grid.splits);
        gpu_bind_heads(plan, &args->results[i], &parts[i]);
    }
    dp_status status = end_sweep(plan, args, "attention_bwd/sweep_keys");
    for (uint32_t i = 0; i < 2 && status == DP_OK; i++)
        status = gpu_join_result(plan, &results[i], &parts[i], &none, &none);
    return status;
}

static dp_status plan_backward(gpu_plan *plan, attention *of, uint32_t dout, uint32_t dq)
{
    const gpu_heads result = gpu_heads_of(plan, dq);
    gpu_heads sums;
    of->dout = gpu_heads_of(plan, dout);
    dp_status status = plan_delta(plan, of);
    if (status == DP_OK)
        status = pad_inputs(plan, of);
    if (status == DP_OK)
        status = gpu_start_sums(plan, &result, &sums);
    if (status == DP_OK)
        status = plan_gradients(plan, of, &sums, dq + 1);
    return status == DP_OK ? gpu_join_result(plan, &result, &sums, &none, &none) : status;
}

dp_status gpu_plan_attention(gpu_plan *plan)
{
    attention of = read_attention(plan, DP_ATTENTION_Q, 0, DP_ATTENTION_CAUSAL, DP_ATTENTION_OUT);
    of.mask = gpu_heads_of_transposed(plan, DP_ATTENTION_MASK, 4);
    return plan_forward(plan, &of);
}

dp_status gpu_plan_attention_varlen(gpu_plan *plan)
{
    attention of = read_attention(plan, DP_ATTENTION_VARLEN_Q, DP_ATTENTION_VARLEN_CU_SEQLENS_Q,
                                  DP_ATTENTION_VARLEN_CAUSAL, DP_ATTENTION_VARLEN_OUT);
    return plan_forward(plan, &of);
}

dp_status gpu_plan_attention_bwd(gpu_plan *plan)
{
    attention of =
        read_attention(plan, DP_ATTENTION_BWD_Q, 0, DP_ATTENTION_BWD_CAUSAL, DP_ATTENTION_BWD_OUT);
    of.mask = gpu_heads_of_transposed(plan, DP_ATTENTION_BWD_MASK, 4);
    return plan_backward(plan, &of, DP_ATTENTION_BWD_DOUT, DP_ATTENTION_BWD_DQ);
}

dp_status gpu_plan_attention_varlen_bwd(gpu_plan *plan)
{
    attention of =
        read_attention(plan, DP_ATTENTION_VARLEN_BWD_Q, DP_ATTENTION_VARLEN_BWD_CU_SEQLENS_Q,
                       DP_ATTENTION_VARLEN_BWD_CAUSAL, DP_ATTENTION_VARLEN_BWD_OUT);
    return plan_backward(plan, &of, DP_ATTENTION_VARLEN_BWD_DOUT, DP_ATTENTION_VARLEN_BWD_DQ);
}
