/* The convolutions as matrix products with a matrix of windows, which has a row for each channel
 * and tap, and a column for each place of the features. It is built for one piece of the features
 * at a time. Tensors are seen as [channels, N, D, H, W]. */
#include "../../gpu/host/conv_call.h"
#include "views.h"

enum { SAMPLES, PIECE_AXES = 1 + GPU_WINDOW_AXES };

typedef struct problem {
    gpu_conv_shape conv;
    int64_t taps;
    int64_t most[PIECE_AXES]; /* of a piece */
    dp_value image, features;
    dp_value bias, residual; /* of the result */
    int64_t activation;
} problem;

/* Some samples, and a box of their places. */
typedef struct piece {
    int64_t first[PIECE_AXES];
    int64_t count[PIECE_AXES];
} piece;

static dp_value channels_first(dp_composer *steps, const dp_tensor *tensor)
{
    return tensor ? dp_move_axis(steps, dp_compose_keep(steps, gpu_view_with_depth(tensor)), 1, 0)
                  : dp_none();
}

/* A quarter of the usual, since windows, products and their casts are held together. */
static int64_t most_rows(int64_t width)
{
    return dp_count_blocks(dp_compose_band(width), 4);
}

static problem describe(dp_composer *steps, gpu_conv_shape conv, dp_value bias)
{
    problem of = {.conv = conv,
                  .taps = gpu_conv_places(&conv.weight),
                  .image = channels_first(steps, &conv.image),
                  .features = channels_first(steps, &conv.features),
                  .bias = dp_along(steps, dp_compose_as(steps, bias, DP_F32), 0, 5)};
    int64_t width = conv.image.shape[1] * of.taps + conv.features.shape[1];
    for (int32_t axis = PIECE_AXES - 1; axis > SAMPLES; axis--) {
        of.most[axis] = most_rows(width);
        width *= conv.features.shape[1 + axis];
    }
    of.most[SAMPLES] = most_rows(width + dp_count_axes(&conv.image, 1, 5));
    return of;
}

static int64_t pieces_along(const problem *of, int32_t axis)
{
    return dp_count_blocks(of->conv.features.shape[1 + axis], of->most[axis]);
}

static int64_t count_boxes(const problem *of)
{
    return pieces_along(of, 1) * pieces_along(of, 2) * pieces_along(of, 3);
}

static piece piece_at(const problem *of, dp_band samples, int64_t box)
{
    piece part = {{samples.first}, {samples.count}};
    for (int32_t axis = PIECE_AXES - 1; axis > SAMPLES; axis--) {
        part.first[axis] = box % pieces_along(of, axis) * of->most[axis];
        part.count[axis] =
            dp_clamp_int(of->conv.features.shape[1 + axis] - part.first[axis], 0, of->most[axis]);
        box /= pieces_along(of, axis);
    }
    return part;
}

static dp_value cut(dp_composer *steps, dp_value value, const piece *part)
{
    for (int32_t axis = 0; axis < PIECE_AXES; axis++)
        value = dp_slice(steps, value, 1 + axis, part->first[axis], part->count[axis]);
    return value;
}

/* [groups, rows/groups, the rest] in f32, where the first `row_rank` axes make rows. */
static dp_value as_matrices(dp_composer *steps, const problem *of, dp_value value, int32_t row_rank)
{
    const dp_tensor tensor = dp_of(value);
    return dp_reshape(steps, dp_compose_as(steps, value, DP_F32),
                      SHAPE(of->conv.groups, dp_count_axes(&tensor, 0, row_rank) / of->conv.groups,
                            dp_count_axes(&tensor, row_rank, tensor.rank)));
}

#define WINDOWS_SHAPE(of, part)                                                                    \
    SHAPE((of)->conv.image.shape[1], (of)->taps, (part)->count[0], (part)->count[1],               \
          (part)->count[2], (part)->count[3])

/* The first window whose tap, at `shift` from its start, is not before `place`. */
static int64_t first_window(int64_t place, int64_t shift, int64_t stride)
{
    return place > shift ? dp_count_blocks(place - shift, stride) : 0;
}

/* Narrows the piece's samples of the image and its windows to the elements that a tap joins. False
 * if it meets only padding. */
static bool narrow_to_tap(dp_composer *steps, const problem *of, const piece *part, int64_t tap,
                          dp_value *image, dp_value *windows)
{
    const gpu_window *window = &of->conv.window;
    *windows = dp_pick(steps, dp_move_axis(steps, *windows, 1, 0), tap);
    for (int32_t own = GPU_WINDOW_AXES - 1; own >= 0; own--) {
        const int32_t axis = 2 + own;
        const int64_t taps = of->conv.weight.shape[axis];
        const int64_t stride = window->strides[own];
        const int64_t shift = part->first[1 + own] * stride + tap % taps * window->dilations[own] -
                              window->before[own];
        const int64_t begin = first_window(0, shift, stride);
        const int64_t end = dp_clamp_int(first_window(of->conv.image.shape[axis], shift, stride), 0,
                                         part->count[1 + own]);
        if (begin >= end)
            return false;
        dp_tensor view = dp_of(dp_slice(steps, *image, axis, begin * stride + shift, end - begin));
        view.strides[axis] *= end - begin > 1 ? stride : 1;
        *image = dp_compose_keep(steps, view);
        *windows = dp_slice(steps, *windows, axis, begin, end - begin);
        tap /= taps;
    }
    return true;
}

static dp_value gather_windows(dp_composer *steps, const problem *of, const piece *part)
{
    const dp_value windows = dp_compose_full(steps, dp_int(0), DP_F32, WINDOWS_SHAPE(of, part));
    FOR_EACH_BAND (tap, of->taps, 1) {
        dp_value source = dp_slice(steps, of->image, 1, part->first[SAMPLES], part->count[SAMPLES]);
        dp_value target = windows;
        if (narrow_to_tap(steps, of, part, tap.first, &source, &target))
            dp_compose_put(steps, source, target);
    }
    return as_matrices(steps, of, windows, 2);
}

static void scatter_windows(dp_composer *steps, const problem *of, const piece *part,
                            dp_value windows, dp_value sums)
{
    windows = dp_reshape(steps, windows, WINDOWS_SHAPE(of, part));
    FOR_EACH_BAND (tap, of->taps, 1) {
        dp_value source = windows;
        dp_value target = sums;
        if (narrow_to_tap(steps, of, part, tap.first, &target, &source))
            DO(ADD, target, source, target);
    }
}

static void finish(dp_composer *steps, const problem *of, dp_value sums, dp_value residual,
                   dp_value target)
{
    const dp_tensor out = dp_of(target);
    sums = dp_reshape(steps, sums, out.rank, out.shape);
    if (dp_given(of->bias))
        sums = DO(ADD, sums, of->bias);
    if (dp_given(residual))
        sums = DO(ADD, sums, dp_compose_as(steps, residual, DP_F32));
    dp_compose_put(steps, dp_compose_activate(steps, of->activation, sums), target);
}

static dp_value weight_matrices(dp_composer *steps, const problem *of)
{
    return as_matrices(steps, of, dp_compose_keep(steps, of->conv.weight), 1);
}

static dp_status compute_features(dp_composer *steps, const problem *of)
{
    const dp_value weight = weight_matrices(steps, of);
    FOR_EACH_BAND (samples, of->conv.features.shape[0], of->most[SAMPLES]) {
        FOR_EACH_BAND (box, count_boxes(of), 1) {
            const piece part = piece_at(of, samples, box.first);
            const dp_value sums = DO(MATMUL, weight, gather_windows(steps, of, &part));
            finish(steps, of, sums, cut(steps, of->residual, &part),
                   cut(steps, of->features, &part));
        }
    }
    return steps->status;
}

static dp_status compute_image(dp_composer *steps, const problem *of)
{
    const dp_value weight = dp_move_axis(steps, weight_matrices(steps, of), 1, 2);
    FOR_EACH_BAND (samples, of->conv.features.shape[0], of->most[SAMPLES]) {
        const dp_value target = dp_slice(steps, of->image, 1, samples.first, samples.count);
        const dp_tensor out = dp_of(target);
        const dp_value sums = dp_compose_full(steps, dp_int(0), DP_F32, out.rank, out.shape);
        FOR_EACH_BAND (box, count_boxes(of), 1) {
            const piece part = piece_at(of, samples, box.first);
            const dp_value features = as_matrices(steps, of, cut(steps, of->features, &part), 1);
            scatter_windows(steps, of, &part, DO(MATMUL, weight, features), sums);
        }
        finish(steps, of, sums, dp_none(), target);
    }
    return steps->status;
}

/* Either target may be left out. */
static dp_status compute_weight(dp_composer *steps, const problem *of, dp_value dweight,
                                dp_value dbias)
{
    const dp_tensor *weight = &of->conv.weight;
    const int64_t rows = weight->shape[0] / of->conv.groups;
    const int64_t columns = dp_given(dweight) ? weight->shape[1] * of->taps : 0;
    const dp_value sums =
        dp_compose_full(steps, dp_int(0), DP_F32, SHAPE(of->conv.groups, rows, columns));
    const dp_value totals = dp_compose_full(steps, dp_int(0), DP_F32, SHAPE(of->conv.groups, rows));
    FOR_EACH_BAND (samples, of->conv.features.shape[0], of->most[SAMPLES]) {
        FOR_EACH_BAND (box, count_boxes(of), 1) {
            const piece part = piece_at(of, samples, box.first);
            const dp_value features = as_matrices(steps, of, cut(steps, of->features, &part), 1);
            if (dp_given(dbias))
                DO(ADD, totals, DO(SUM, features, AXES(2)), totals);
            if (!dp_given(dweight))
                continue;
            const dp_value windows = dp_move_axis(steps, gather_windows(steps, of, &part), 1, 2);
            DO(ADD, sums, DO(MATMUL, features, windows), sums);
        }
    }
    dp_compose_put(steps, sums, dweight);
    return dp_compose_put(steps, totals, dbias);
}

dp_status dp_compose_conv2d(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const problem of = describe(steps, gpu_conv_shape_of_call(call), call->args[DP_CONV2D_BIAS]);
    return compute_features(steps, &of);
}

dp_status dp_compose_fused_conv2d_add_act(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    problem of =
        describe(steps, gpu_conv_shape_of_call(call), call->args[DP_FUSED_CONV2D_ADD_ACT_BIAS]);
    of.residual = channels_first(steps, dp_call_tensor(call, DP_FUSED_CONV2D_ADD_ACT_RESIDUAL));
    of.activation = call->args[DP_FUSED_CONV2D_ADD_ACT_ACTIVATION].as.integer;
    return compute_features(steps, &of);
}

dp_status dp_compose_conv2d_bwd(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value dweight = call->args[DP_CONV2D_BWD_DWEIGHT];
    const dp_value dbias = call->args[DP_CONV2D_BWD_DBIAS];
    problem of = describe(steps, gpu_conv_shape_of_call(call), dp_none());
    const dp_composer_mark mark = dp_compose_mark(steps);
    if (dp_given(dweight) || dp_given(dbias))
        compute_weight(steps, &of, dweight, dbias);
    steps->used = mark;
    of.image = channels_first(steps, dp_call_tensor(call, DP_CONV2D_BWD_DX));
    return dp_given(of.image) ? compute_image(steps, &of) : steps->status;
}

dp_status dp_compose_conv_transpose(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const problem of =
        describe(steps, gpu_conv_shape_of_call(call), call->args[DP_CONV_TRANSPOSE_BIAS]);
    return compute_image(steps, &of);
}
