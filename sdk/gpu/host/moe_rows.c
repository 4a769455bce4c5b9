/* moe_permute, moe_unpermute and their gradients. */
#include "operators.h"
#include "stack.h"

#include <kernels/moe_args.h>

enum {
    SEGMENT_THREADS = 32, /* at most; few, so that little of a row's last segment is idle */
    CLEARED_ROWS = 16,    /* the most that one team looks at for padding */
    DOT_ITEMS = 32        /* of a thread, if the choices fill the device */
};

/* The arguments that a launch moves rows between, and how. */
typedef struct movement {
    uint32_t tokens, routed, rows;
    int64_t width; /* the elements of an item */
    int64_t items;
    uint32_t form;
} movement;

static int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static movement find_movement(const gpu_plan *plan, uint32_t tokens, uint32_t routed, uint32_t rows)
{
    const dp_tensor *matrix = gpu_tensor(plan, tokens);
    const int64_t width = GPU_PACK_BYTES / dp_dtype_bytes(matrix->dtype);
    if (!gpu_has_items(matrix, width) || !gpu_has_items(gpu_tensor(plan, routed), width))
        return (movement){tokens, routed, rows, 1, matrix->shape[1], GPU_ANY};
    return (movement){
        tokens, routed, rows, width, matrix->shape[1] / width, gpu_dtype(matrix->dtype)};
}

static gpu_moe_args *begin_movement(gpu_plan *plan, movement move, const dp_tensor *like)
{
    gpu_moe_args *args = GPU_BEGIN(plan, moe, like, 1);
    args->token_count = gpu_tensor(plan, move.rows)->shape[0];
    args->k = gpu_tensor(plan, move.rows)->shape[1];
    args->row_count = gpu_tensor(plan, move.routed)->shape[0];
    args->items = move.items;
    gpu_bind_stack(plan, &args->tokens, move.tokens);
    gpu_bind_stack(plan, &args->routed, move.routed);
    gpu_bind_stack(plan, &args->rows, move.rows);
    args->tokens.column_stride *= move.width;
    args->routed.column_stride *= move.width;
    return args;
}

/* A row without items still has a segment, whose team checks the choices. */
static gpu_moe_args *begin_segments(gpu_plan *plan, movement move, int64_t rows, int64_t packs)
{
    const int64_t threads = larger(gpu_divide_up(move.items, move.form == GPU_ANY ? 1 : packs), 1);
    const uint32_t shift = gpu_team_shift(threads < SEGMENT_THREADS ? threads : SEGMENT_THREADS);
    gpu_moe_args *args =
        begin_movement(plan, move, GPU_SPACE(rows, gpu_divide_up(threads, 1 << shift)));
    args->space.team_shift = shift;
    return args;
}

static gpu_moe_args *begin_spread(gpu_plan *plan, movement move)
{
    const int64_t least = gpu_divide_up(gpu_tensor(plan, move.routed)->shape[0], CLEARED_ROWS);
    return begin_segments(plan, move, larger(gpu_tensor(plan, move.rows)->shape[0], least),
                          GPU_SPREAD_PACKS);
}

static gpu_moe_args *begin_sums(gpu_plan *plan, movement move)
{
    return begin_segments(plan, move, gpu_tensor(plan, move.rows)->shape[0], GPU_GATHER_PACKS);
}

/* A team for each element of the space. */
static dp_status end_movement(gpu_plan *plan, const char *kernel, uint32_t form)
{
    const gpu_space *space = gpu_current(plan)->space;
    return gpu_end(plan, kernel, form,
                   gpu_divide_up(space->rows * space->columns, GPU_BLOCK >> space->team_shift));
}

/* `sizes` has the fields that are not addresses, and the table's offset in scratch memory. */
static dp_status add_order_pass(gpu_plan *plan, const gpu_order_args *sizes, const char *kernel,
                                int64_t blocks)
{
    gpu_order_args *args = GPU_BEGIN(plan, order, gpu_tensor(plan, DP_MOE_PERMUTE_EXPERTS), 1);
    args->expert_count = sizes->expert_count;
    args->row_count = sizes->row_count;
    args->chunks = sizes->chunks;
    args->rounds = sizes->rounds;
    gpu_bind_address(plan, &args->table, GPU_SCRATCH)->offset = (int64_t)sizes->table;
    gpu_bind_stack(plan, &args->experts, DP_MOE_PERMUTE_EXPERTS);
    gpu_bind_stack(plan, &args->weights, DP_MOE_PERMUTE_WEIGHTS);
    gpu_bind_stack(plan, &args->rows, DP_MOE_PERMUTE_ROWS);
    gpu_bind_stack(plan, &args->group, DP_MOE_PERMUTE_GROUP);
    gpu_bind_stack(plan, &args->scale, DP_MOE_PERMUTE_SCALE);
    gpu_bind_stack(plan, &args->counts, DP_MOE_PERMUTE_COUNTS);
    return gpu_end(plan, kernel, GPU_ANY, blocks);
}

/* Adds the launches that write all of moe_permute's outputs but `out`. */
static dp_status add_order(gpu_plan *plan)
{
    const int64_t experts = plan->call->args[DP_MOE_PERMUTE_NUM_EXPERTS].as.integer;
    const int64_t choices = dp_tensor_count(gpu_tensor(plan, DP_MOE_PERMUTE_EXPERTS));
    gpu_order_args sizes = {.expert_count = experts,
                            .row_count = gpu_tensor(plan, DP_MOE_PERMUTE_GROUP)->shape[0],
                            .rounds = larger(gpu_divide_up(experts, GPU_BLOCK), 1)};
    sizes.chunks = gpu_divide_up(choices, sizes.rounds * GPU_BLOCK);
    sizes.table = gpu_reserve(plan, (uint64_t)((sizes.chunks + 1) * experts) * sizeof(int32_t));
    const int64_t threads = larger(experts * GPU_MOE_TEAM, sizes.row_count);
    dp_status status = add_order_pass(plan, &sizes, "moe_order/count_chunks", sizes.chunks);
    if (status == DP_OK)
        status =
            add_order_pass(plan, &sizes, "moe_order/sum_chunks", gpu_divide_up(threads, GPU_BLOCK));
    if (status == DP_OK)
        status = add_order_pass(plan, &sizes, "moe_order/place_chunks", sizes.chunks);
    return status;
}

dp_status gpu_plan_moe_permute(gpu_plan *plan)
{
    const movement move =
        find_movement(plan, DP_MOE_PERMUTE_X, DP_MOE_PERMUTE_OUT, DP_MOE_PERMUTE_ROWS);
    const dp_status status = add_order(plan);
    if (status != DP_OK)
        return status;
    gpu_bind_stack(plan, &begin_spread(plan, move)->marks, DP_MOE_PERMUTE_GROUP);
    return end_movement(plan, "moe_spread/copy_rows", move.form == GPU_ANY ? GPU_ANY : GPU_F32);
}

dp_status gpu_plan_moe_unpermute(gpu_plan *plan)
{
    const movement move =
        find_movement(plan, DP_MOE_UNPERMUTE_OUT, DP_MOE_UNPERMUTE_X, DP_MOE_UNPERMUTE_ROWS);
    gpu_bind_stack(plan, &begin_sums(plan, move)->weights, DP_MOE_UNPERMUTE_WEIGHTS);
    return end_movement(plan, "moe_gather/sum_rows", move.form);
}

dp_status gpu_plan_moe_permute_bwd(gpu_plan *plan)
{
    const movement move = find_movement(plan, DP_MOE_PERMUTE_BWD_DX, DP_MOE_PERMUTE_BWD_DOUT,
                                        DP_MOE_PERMUTE_BWD_ROWS);
    gpu_moe_args *args = begin_sums(plan, move);
    gpu_bind_stack(plan, &args->dscale, DP_MOE_PERMUTE_BWD_DSCALE);
    gpu_bind_stack(plan, &args->dweights, DP_MOE_PERMUTE_BWD_DWEIGHTS);
    return end_movement(plan, "moe_gather/sum_rows", move.form);
}

/* Adds the launches that check `rows` and mark the rows that it names. */
static dp_status add_marks(gpu_plan *plan, movement move, const dp_tensor *marks)
{
    gpu_bind_stack_view(plan, &begin_movement(plan, move, marks)->marks, GPU_SCRATCH, marks);
    const dp_status status = end_movement(plan, "moe_spread/clear_marks", GPU_ANY);
    if (status != DP_OK)
        return status;
    gpu_moe_args *args = begin_movement(plan, move, gpu_tensor(plan, move.rows));
    gpu_bind_stack_view(plan, &args->marks, GPU_SCRATCH, marks);
    return end_movement(plan, "moe_spread/mark_rows", GPU_ANY);
}

static dp_status add_dots(gpu_plan *plan)
{
    const movement move = find_movement(plan, DP_MOE_UNPERMUTE_BWD_DOUT, DP_MOE_UNPERMUTE_BWD_X,
                                        DP_MOE_UNPERMUTE_BWD_ROWS);
    const dp_tensor *rows = gpu_tensor(plan, move.rows);
    gpu_moe_args *args = begin_movement(plan, move, rows);
    const int fills_device = dp_tensor_count(rows) * SEGMENT_THREADS >= gpu_full_threads(plan);
    args->space.team_shift =
        gpu_team_shift(gpu_divide_up(move.items, fills_device ? DOT_ITEMS : GPU_GROUP));
    gpu_bind_stack(plan, &args->dweights, DP_MOE_UNPERMUTE_BWD_DWEIGHTS);
    return end_movement(plan, "moe_gather/dot_rows", move.form);
}

dp_status gpu_plan_moe_unpermute_bwd(gpu_plan *plan)
{
    const movement move = find_movement(plan, DP_MOE_UNPERMUTE_BWD_DOUT, DP_MOE_UNPERMUTE_BWD_DX,
                                        DP_MOE_UNPERMUTE_BWD_ROWS);
    const dp_tensor marks =
        gpu_reserve_tensor(plan, DP_I32, 1, gpu_tensor(plan, move.routed)->shape);
    dp_status status = add_marks(plan, move, &marks);
    if (status == DP_OK && gpu_tensor(plan, DP_MOE_UNPERMUTE_BWD_DWEIGHTS))
        status = add_dots(plan);
    if (status != DP_OK)
        return status;
    gpu_moe_args *args = begin_spread(plan, move);
    gpu_bind_stack(plan, &args->weights, DP_MOE_UNPERMUTE_BWD_WEIGHTS);
    gpu_bind_stack_view(plan, &args->marks, GPU_SCRATCH, &marks);
    return end_movement(plan, "moe_spread/weigh_rows", move.form);
}
