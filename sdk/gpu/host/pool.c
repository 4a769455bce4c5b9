/* The eight operators of pooling. */
#include "bundles.h"
#include "operators.h"
#include "pool_window.h"

enum { NONE = DP_MAX_ARGS - 1, NEIGHBOURS_SHIFT = 4, LANES_SHIFT = 5, SMALL_PLANE = 144 };

/* Where an operator has its arguments. NONE is one that no call of these has. */
typedef struct pool_roles {
    dp_op op;
    uint32_t x, out, indices, dout, dx;
    uint32_t kernel; /* the first of the attributes */
    int is_max;
} pool_roles;

#define FORWARD(OP, indices, kernel, is_max)                                                       \
    {                                                                                              \
        DP_OP_##OP, DP_##OP##_X, DP_##OP##_OUT, indices, NONE, NONE, kernel, is_max                \
    }
#define BACKWARD(OP, x, kernel, is_max)                                                            \
    {                                                                                              \
        DP_OP_##OP, x, NONE, NONE, DP_##OP##_DOUT, DP_##OP##_DX, kernel, is_max                    \
    }

static const pool_roles all_roles[] = {
    FORWARD(MAX_POOL2D, DP_MAX_POOL2D_INDICES, DP_MAX_POOL2D_KERNEL, 1),
    FORWARD(AVG_POOL2D, NONE, DP_AVG_POOL2D_KERNEL, 0),
    FORWARD(ADAPTIVE_MAX_POOL2D, DP_ADAPTIVE_MAX_POOL2D_INDICES, NONE, 1),
    FORWARD(ADAPTIVE_AVG_POOL2D, NONE, NONE, 0),
    BACKWARD(MAX_POOL2D_BWD, DP_MAX_POOL2D_BWD_X, DP_MAX_POOL2D_BWD_KERNEL, 1),
    BACKWARD(AVG_POOL2D_BWD, NONE, DP_AVG_POOL2D_BWD_KERNEL, 0),
    BACKWARD(ADAPTIVE_MAX_POOL2D_BWD, DP_ADAPTIVE_MAX_POOL2D_BWD_X, NONE, 1),
    BACKWARD(ADAPTIVE_AVG_POOL2D_BWD, NONE, NONE, 0),
};

/* One spatial axis. Adaptive windows that differ from each other have no stride. */
typedef struct side {
    int64_t input, output;
    int64_t span; /* of the longest window */
    int64_t stride, dilation, before, after;
} side;

typedef struct pooling {
    const pool_roles *roles;
    const dp_tensor *image, *pooled;
    side sides[2];
    int counts_padding;
    int64_t divisor;
} pooling;

static gpu_pool_window read_windows(const dp_call *call, const pooling *job)
{
    const int64_t *size = job->image->shape + 2, *pooled = job->pooled->shape + 2;
    if (job->roles->kernel == NONE)
        return gpu_pool_adaptive(size, pooled);
    const dp_value *kernel = &call->args[job->roles->kernel];
    return job->roles->is_max ? gpu_pool_of_max(kernel, size, pooled)
                              : gpu_pool_of_average(kernel, size, pooled);
}

static side side_of(const gpu_pool_side *axis)
{
    side of = {.input = axis->input,
               .output = axis->output,
               .dilation = 1,
               .before = axis->before,
               .after = axis->after};
    if (!axis->kernel) {
        of.stride = of.input % of.output ? 0 : of.input / of.output;
        of.span = of.stride ? of.stride : of.input / of.output + 2;
        return of;
    }
    of.span = gpu_pool_extent(axis);
    of.stride = of.output > 1 ? axis->stride : of.span;
    of.dilation = of.span > 1 ? axis->dilation : 1;
    return of;
}

static pooling read_pooling(const dp_call *call)
{
    const pool_roles *roles = all_roles;
    while (roles->op != call->op)
        roles++;
    pooling job = {.roles = roles,
                   .image = call->args[roles->dx != NONE ? roles->dx : roles->x].as.tensor,
                   .pooled = call->args[roles->dx != NONE ? roles->dout : roles->out].as.tensor};
    const gpu_pool_window windows = read_windows(call, &job);
    job.sides[0] = side_of(&windows.axes[0]);
    job.sides[1] = side_of(&windows.axes[1]);
    job.counts_padding = windows.counts_padding;
    job.divisor = windows.divisor;
    return job;
}

const char *gpu_accepts_pooling(const dp_call *call)
{
    const pooling job = read_pooling(call);
    for (const side *of = job.sides; of < job.sides + 2; of++)
        if (of->input + of->span > GPU_LONGEST_SIDE || of->output > GPU_LONGEST_SIDE)
            return "a side of the image and a window's exceed 2^29 together";
    const int has_places = job.roles->dx != NONE ? job.roles->is_max
                                                 : job.roles->indices != NONE &&
                                                       dp_call_tensor(call, job.roles->indices);
    return has_places && job.sides[0].input * job.sides[1].input > UINT32_MAX
               ? "places in a plane do not fit 32 bits"
               : NULL;
}

/* From an axis of `from` places to one of `to`, in either direction. */
static gpu_reach adaptive_reach(int64_t from, int64_t to)
{
    return (gpu_reach){.scale = (uint32_t)to,
                       .high = (uint32_t)(to + from - 1),
                       .length = (int32_t)to,
                       .step = 1,
                       .by = gpu_divider_of(from)};
}

static gpu_pool_axis describe_axis(const side *of, int counts_padding)
{
    gpu_pool_axis axis = {.window = adaptive_reach(of->output, of->input),
                          .users = adaptive_reach(of->input, of->output),
                          .counted_from = (int32_t)(counts_padding ? -of->before : 0),
                          .counted_end = (int32_t)(of->input + (counts_padding ? of->after : 0))};
    if (!of->stride)
        return axis;
    const int64_t back = of->span / of->stride, high = of->before + (back + 1) * of->stride;
    axis.window = (gpu_reach){(uint32_t)of->stride, 0,
                              (uint32_t)of->span,   (int32_t)of->before,
                              (int32_t)of->input,   (int32_t)of->dilation,
                              gpu_divider_of(1)};
    axis.users = (gpu_reach){
        1, (uint32_t)(high - of->span), (uint32_t)high, (int32_t)back, (int32_t)of->output,
        1, gpu_divider_of(of->stride)};
    return axis;
}

/* The places that every window of the axis counts, or 0 if they differ. */
static int64_t common_count(const side *of, const gpu_pool_axis *axis)
{
    const int64_t end = (of->output - 1) * of->stride - of->before + of->span;
    return of->stride && -of->before >= axis->counted_from && end <= axis->counted_end ? of->span
                                                                                       : 0;
}

static int exceeds_tile(const side *of, uint32_t shift)
{
    return gpu_divide_up(of->span, of->dilation) > GPU_POOL_TILE << shift;
}

static gpu_pool_args *begin(gpu_plan *plan, const pooling *job, const gpu_images *images,
                            int is_backward)
{
    gpu_pool_args *args = gpu_begin_pixels(
        plan, GPU_ARGS_BYTES(gpu_pool_args), images, is_backward ? job->image : job->pooled,
        is_backward || !(exceeds_tile(&job->sides[0], 0) || exceeds_tile(&job->sides[1], 0)));
    args->down = describe_axis(&job->sides[0], job->counts_padding);
    args->across = describe_axis(&job->sides[1], job->counts_padding);
    args->divisor = (float)(job->divisor ? job->divisor
                                         : common_count(&job->sides[0], &args->down) *
                                               common_count(&job->sides[1], &args->across));
    args->pitch = (uint32_t)job->sides[1].input;
    gpu_bind_image(plan, &args->image, images, is_backward ? job->roles->dx : job->roles->x);
    return args;
}

/* A crew grows until the device is busy or each member has one tile. In planes it first covers the
 * gap between neighbouring windows. */
static dp_status end_forward(gpu_plan *plan, const pooling *job, const gpu_bundles *bundles,
                             const char *kernel)
{
    gpu_pool_args *args = (gpu_pool_args *)gpu_current(plan)->space;
    gpu_space *space = &args->pixels.space;
    const side *down = &job->sides[0], *across = &job->sides[1];
    const uint32_t inner = gpu_team_shift(space->shape[GPU_INNER_BUNDLES]);
    args->gap_shift = inner < NEIGHBOURS_SHIFT ? inner : NEIGHBOURS_SHIFT;
    uint32_t rows = 0, columns = 0;
    while (!bundles->are_inner && columns < LANES_SHIFT && exceeds_tile(across, columns) &&
           across->input / across->output > GPU_POOL_TILE << columns)
        columns++;
    while (rows + columns + args->gap_shift < gpu_team_shift(GPU_BLOCK) &&
           space->rows << (rows + columns) < gpu_full_threads(plan) / 2 &&
           (exceeds_tile(down, rows) || exceeds_tile(across, columns))) {
        if (exceeds_tile(down, rows) && (rows <= columns || !exceeds_tile(across, columns)))
            rows++;
        else
            columns++;
    }
    args->column_shift = columns;
    args->down_step = (down->dilation << rows) * args->image.strides[GPU_ROWS];
    args->across_step = (across->dilation << columns) * args->image.strides[GPU_COLUMNS];
    space->team_shift = rows + columns;
    return gpu_end_bundles(plan, kernel, bundles,
                           gpu_divide_up(space->rows, GPU_BLOCK >> space->team_shift));
}

static int is_whole(const side *of)
{
    return of->output == 1 && of->span == of->input && of->before == 0 && of->dilation == 1;
}

/* Whole planes go to the reductions, unless they are small and in packs: a crew is then quicker. */
static int suits_reduction(const pooling *job, const gpu_bundles *bundles)
{
    return is_whole(&job->sides[0]) && is_whole(&job->sides[1]) && !job->divisor &&
           !(bundles->are_packs && job->sides[0].input * job->sides[1].input <= SMALL_PLANE);
}

static dp_status add_reduction(gpu_plan *plan, const pooling *job)
{
    gpu_lines lines = {*job->image, *job->pooled, job->roles->x, job->roles->out, 0};
    lines.out.strides[2] = lines.out.strides[3] = 0;
    gpu_arrange_lines(&lines, 1 << 2 | 1 << 3, 0);
    return gpu_add_reduction(plan, job->roles->is_max ? DP_OP_MAX : DP_OP_MEAN, lines);
}

dp_status gpu_plan_pooling(gpu_plan *plan)
{
    const pooling job = read_pooling(plan->call);
    const pool_roles *roles = job.roles;
    const int has_indices = roles->indices != NONE && gpu_tensor(plan, roles->indices);
    const uint32_t sources[] = {roles->x, roles->out, roles->indices};
    const gpu_images images = gpu_choose_images(plan, sources, has_indices ? 3 : 2);
    if (!has_indices && suits_reduction(&job, &images.bundles))
        return add_reduction(plan, &job);
    gpu_pool_args *args = begin(plan, &job, &images, 0);
    gpu_bind_image(plan, &args->pooled, &images, roles->out);
    if (has_indices)
        gpu_bind_image(plan, &args->indices, &images, roles->indices);
    return end_forward(plan, &job, &images.bundles,
                       has_indices     ? "pool/argmax"
                       : roles->is_max ? "pool/maximum"
                                       : "pool/average");
}

/* Packs lie in the order of the threads that write them. A channel's stride is its share of one. */
static void bind_winners(gpu_plan *plan, gpu_pool_args *args, const pooling *job,
                         const gpu_images *images)
{
    const gpu_bundles *bundles = &images->bundles;
    const int64_t count = gpu_divide_up(images->channels, bundles->width);
    const int64_t pixels = job->sides[0].output * job->sides[1].output;
    int64_t *strides = args->winners.strides;
    gpu_bind_address(plan, &args->winners.address, GPU_SCRATCH);
    strides[GPU_IMAGES] = count * pixels * GPU_PACK_BYTES;
    strides[GPU_CHANNELS] = (bundles->are_inner ? 1 : pixels) * GPU_PACK_BYTES / bundles->width;
    strides[GPU_COLUMNS] = (bundles->are_inner ? count : 1) * GPU_PACK_BYTES;
    strides[GPU_ROWS] = job->sides[1].output * strides[GPU_COLUMNS];
    if (bundles->width > GPU_BUNDLE)
        args->pitch = (uint32_t)job->sides[1].span;
}

/* The maximum's first launch finds the winners again. A pack has 16 bits for each of eight, which
 * must tell the places of one window apart. */
dp_status gpu_plan_pooling_bwd(gpu_plan *plan)
{
    const pooling job = read_pooling(plan->call);
    const pool_roles *roles = job.roles;
    const uint32_t sources[] = {roles->dx, roles->dout, roles->x};
    gpu_images images = gpu_choose_images(plan, sources, roles->is_max ? 3 : 2);
    if (roles->is_max) {
        if (images.bundles.width > GPU_BUNDLE && job.sides[0].span * job.sides[1].span > UINT16_MAX)
            gpu_part_bundles(&images.bundles);
        gpu_pool_args *first = begin(plan, &job, &images, 0);
        bind_winners(plan, first, &job, &images);
        gpu_reserve(plan, (uint64_t)(images.images * first->winners.strides[GPU_IMAGES]));
        const dp_status status = end_forward(plan, &job, &images.bundles, "pool/argmax");
        if (status != DP_OK)
            return status;
    }
    gpu_pool_args *args = begin(plan, &job, &images, 1);
    gpu_bind_image(plan, &args->pooled, &images, roles->dout);
    if (roles->is_max)
        bind_winners(plan, args, &job, &images);
    return gpu_end_bundles(plan, roles->is_max ? "pool_bwd/maximum" : "pool_bwd/average",
                           &images.bundles, gpu_divide_up(args->pixels.space.rows, GPU_BLOCK));
}
