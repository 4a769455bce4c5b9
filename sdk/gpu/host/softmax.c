/* softmax, log_softmax and their gradients. */
#include "operators.h"
#include "pieces.h"
#include "view.h"

enum {
    CACHED_ROW_BYTES = 32 << 10, /* one such row for every running block fits the cache */
    LAG_PER_UNIT = 2,            /* turns that pass while a block measures its share */
    STRIP_SHIFT = 3,             /* a strip is a cache line wide, or more */
    PLACES_PER_THREAD = 8,       /* of a short axis, which the strip's width is chosen for */
    BLOCKS_PER_UNIT = 6,         /* wanted of the kernels for columns */
    LEAST_SHARE = 16             /* places for each thread, if a long axis is cut */
};

/* The operands, with the axis last. A gradient has dout as x, and the forward result as y. */
typedef struct operands {
    int inputs, logarithm;
    dp_tensor x, y, out;
} operands;

_Static_assert((int)DP_SOFTMAX_X == 0 && (int)DP_SOFTMAX_AXIS == 1 && (int)DP_SOFTMAX_OUT == 2 &&
                   (int)DP_SOFTMAX_BWD_AXIS == 2 && (int)DP_SOFTMAX_BWD_DX == 3,
               "the inputs come first, then the axis, then the result");

static gpu_softmax_args *begin(gpu_plan *plan, const operands *of)
{
    gpu_softmax_args *args = GPU_BEGIN(plan, softmax, &of->x, of->x.rank - 1);
    args->logarithm = of->logarithm;
    gpu_bind_view(plan, &args->x, 0, &of->x);
    gpu_bind_view(plan, &args->y, 1, of->inputs == 2 ? &of->y : NULL);
    gpu_bind_view(plan, &args->out, (uint32_t)of->inputs + 1, &of->out);
    return args;
}

static dp_status plan_clearing(gpu_plan *plan, int64_t words, uint64_t *out_offset)
{
    const dp_tensor partial = gpu_reserve_tensor(plan, DP_I64, 1, &words);
    gpu_softmax_args *args = GPU_BEGIN(plan, softmax, &partial, 0);
    *out_offset = (uintptr_t)partial.data;
    gpu_bind_address(plan, &args->partial, GPU_SCRATCH)->offset = (int64_t)*out_offset;
    return gpu_end(plan, "softmax_rows/clear_turns", GPU_ANY, gpu_divide_up(words, GPU_BLOCK));
}

/* Whether rows are cut into shares must be known before the form is, since it takes a launch. */
static int is_cut(const operands *of, int64_t length)
{
    return length * of->inputs * dp_dtype_bytes(of->x.dtype) > CACHED_ROW_BYTES;
}

static dp_status plan_rows(gpu_plan *plan, const operands *of)
{
    static const char *const kernels[2][2] = {
        {"softmax_rows/softmax_short", "softmax_rows/softmax_long"},
        {"softmax_rows/gradient_short", "softmax_rows/gradient_long"}};
    const int64_t length = of->x.shape[of->x.rank - 1];
    const int64_t rows = dp_tensor_count(&of->x) / length;
    const int64_t shortest_piece = (int64_t)GPU_PIECE_PACKS(GPU_ANY, 1) * GPU_BLOCK;
    const int64_t pieces = gpu_divide_up(length, shortest_piece);
    const int64_t most_shares = !is_cut(of, length) ? 1 : pieces < GPU_BLOCK ? pieces : GPU_BLOCK;
    uint64_t partial = 0;
    const dp_status status =
        most_shares > 1 ? plan_clearing(plan, 1 + rows * most_shares, &partial) : DP_OK;
    if (status != DP_OK)
        return status;

    gpu_softmax_args *args = begin(plan, of);
    const uint32_t form = gpu_piece_form(plan, of->x.dtype);
    const int64_t piece = gpu_choose_piece(plan, form, of->inputs);
    if (length <= piece)
        return gpu_end(plan, kernels[of->inputs - 1][0], form,
                       gpu_divide_up(rows, GPU_BLOCK >> args->space.team_shift));
    args->shares = gpu_cut(length, piece, most_shares);
    const int64_t shares = rows * args->shares.count;
    if (args->shares.count > 1) {
        args->lag = args->shares.count + (int64_t)LAG_PER_UNIT * gpu_device_of(plan)->compute_units;
        args->lag = args->lag < shares ? args->lag : shares;
        gpu_bind_address(plan, &args->partial, GPU_SCRATCH)->offset = (int64_t)partial;
    }
    return gpu_end(plan, kernels[of->inputs - 1][1], form, shares + args->lag);
}

/* The strip's width: a cache line at least, and more where the axis is short. */
static uint32_t strip_shift(uint32_t form, int64_t length, int64_t packs)
{
    const uint32_t least = STRIP_SHIFT + (form == GPU_ANY ? 2 : 0);
    const uint32_t rest =
        gpu_team_shift(GPU_BLOCK) - gpu_team_shift(gpu_divide_up(length, PLACES_PER_THREAD));
    const uint32_t shift = rest > least ? rest : least;
    return shift < gpu_team_shift(packs) ? shift : gpu_team_shift(packs);
}

/* Plans one launch, and leaves in *phases what remains. */
static dp_status plan_columns_phase(gpu_plan *plan, const operands *of, int32_t *phases)
{
    const int32_t axis = of->x.rank - 1;
    operands rest = *of;
    rest.x.rank = rest.y.rank = rest.out.rank = axis;
    gpu_softmax_args *args = begin(plan, &rest);
    args->length = of->x.shape[axis];
    args->x_step = gpu_byte_stride(&of->x, axis);
    args->y_step = gpu_byte_stride(&of->y, axis);
    args->out_step = gpu_byte_stride(&of->out, axis);
    gpu_merge_all_axes(plan);
    const uint32_t form =
        gpu_form(plan, of->x.dtype, (uint64_t)(args->x_step | args->y_step | args->out_step));
    const int64_t packs = dp_tensor_count(&rest.x) / gpu_width(form);
    const uint32_t shift = args->space.team_shift = strip_shift(form, args->length, packs);
    const int64_t strips = gpu_divide_up(packs, 1 << shift);
    const int64_t units = gpu_device_of(plan)->compute_units;
    args->shares = gpu_cut(args->length, (int64_t)LEAST_SHARE * (GPU_BLOCK >> shift),
                           strips >= 2 * units ? 1 : BLOCKS_PER_UNIT * units / strips);
    args->last_block = strips * args->shares.count - 1;
    args->phases = args->shares.count > 1 && *phases & GPU_MEASURE ? GPU_MEASURE : *phases;
    *phases &= ~args->phases;
    if (args->phases == GPU_MEASURE) /* the call's only scratch memory */
        gpu_reserve(plan, (uint64_t)((args->last_block + 1) * 8 * gpu_width(form)) << shift);
    if (args->shares.count > 1)
        gpu_bind_address(plan, &args->partial, GPU_SCRATCH);
    return gpu_end(plan,
                   of->inputs == 1 ? "softmax_columns/softmax_columns"
                                   : "softmax_columns/gradient_columns",
                   form, args->last_block + 1);
}

/* Whether neighbours in memory lie along the last of the other axes. */
static int suits_columns(const dp_tensor *x)
{
    int32_t axis = x->rank - 2;
    while (axis >= 0 && x->shape[axis] == 1)
        axis--;
    return axis >= 0 && x->strides[axis] == 1 && x->strides[x->rank - 1] != 1;
}

static dp_status plan_softmax(gpu_plan *plan, int inputs, int logarithm)
{
    const dp_tensor *x = gpu_tensor(plan, 0);
    const int64_t given = plan->call->args[inputs].as.integer;
    const int32_t axis = (int32_t)(given < 0 ? given + x->rank : given);
    const operands of = {inputs, logarithm, gpu_view_axis_last(x, axis),
                         gpu_view_axis_last(gpu_tensor(plan, (uint32_t)inputs - 1), axis),
                         gpu_view_axis_last(gpu_tensor(plan, (uint32_t)inputs + 1), axis)};
    if (!suits_columns(&of.x))
        return plan_rows(plan, &of);
    dp_status status = DP_OK;
    for (int32_t phases = GPU_MEASURE | GPU_APPLY; phases && status == DP_OK;)
        status = plan_columns_phase(plan, &of, &phases);
    return status;
}

dp_status gpu_plan_softmax(gpu_plan *plan)
{
    return plan_softmax(plan, 1, 0);
}

dp_status gpu_plan_log_softmax(gpu_plan *plan)
{
    return plan_softmax(plan, 1, 1);
}

dp_status gpu_plan_softmax_bwd(gpu_plan *plan)
{
    return plan_softmax(plan, 2, 0);
}

dp_status gpu_plan_log_softmax_bwd(gpu_plan *plan)
{
    return plan_softmax(plan, 2, 1);
}
