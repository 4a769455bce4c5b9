/* interpolate as weighted gathers, one axis at a time, and pad as copies between views. */
#include "../../gpu/host/pad_pieces.h"
#include "../../gpu/host/resize_taps.h"
#include "planes.h"

typedef struct taps {
    int count;
    dp_value places[4];
    dp_value weights[4];
} taps;

/* Keys' kernel at the distances t and 1 + t, where `rest` is 1 - t. */
static void cubic_weights(dp_composer *steps, dp_value t, dp_value rest, dp_value *near,
                          dp_value *far)
{
    const dp_value slope = DO(ADD, DO(MULTIPLY, t, dp_float(1.25)), dp_float(-2.25));
    *near = DO(ADD, DO(MULTIPLY, slope, DO(MULTIPLY, t, t)), dp_float(1));
    *far = DO(MULTIPLY, DO(MULTIPLY, t, dp_float(-0.75)), DO(MULTIPLY, rest, rest));
}

static taps taps_of(dp_composer *steps, gpu_resize_side axis)
{
    const dp_value last = dp_int(axis.input - 1);
    const dp_value source = dp_compose_as(steps, dp_compose_count(steps, axis.output), DP_F32);
    DO(ADD, source, dp_float(axis.before), source);
    DO(MULTIPLY, source, dp_float(axis.step), source);
    DO(ADD, source, dp_float(-axis.after), source);
    if (axis.taps == 2)
        DO(MAXIMUM, source, dp_float(0), source);
    const dp_value base = DO(MINIMUM, dp_compose_as(steps, DO(FLOOR, source), DP_I64), last);
    taps found = {.count = axis.taps, .places = {base}};
    if (axis.taps == 1)
        return found;
    for (int i = 0; i < axis.taps; i++)
        found.places[i] = DO(CLIP, DO(ADD, base, dp_int(i - (axis.taps == 4))), dp_int(0), last);
    const dp_value t =
        DO(MINIMUM, DO(SUBTRACT, source, dp_compose_as(steps, base, DP_F32)), dp_float(1));
    const dp_value rest = DO(SUBTRACT, dp_float(1), t);
    found.weights[0] = rest;
    found.weights[1] = t;
    if (axis.taps == 4) {
        cubic_weights(steps, t, rest, &found.weights[1], &found.weights[0]);
        cubic_weights(steps, rest, t, &found.weights[2], &found.weights[3]);
    }
    return found;
}

static dp_value weighted_tap(dp_composer *steps, dp_value x, const taps *along, int tap,
                             int32_t axis)
{
    const dp_value taken = DO(INDEX_SELECT, x, along->places[tap], dp_int(axis));
    if (along->count > 1)
        DO(MULTIPLY, taken, dp_along(steps, along->weights[tap], axis, dp_of(x).rank), taken);
    return taken;
}

static dp_value resample(dp_composer *steps, dp_value x, const taps *along, int32_t axis)
{
    const dp_value sum = weighted_tap(steps, x, along, 0, axis);
    const dp_composer_mark mark = dp_compose_mark(steps);
    for (int tap = 1; tap < along->count; tap++) {
        DO(ADD, sum, weighted_tap(steps, x, along, tap, axis), sum);
        steps->used = mark;
    }
    return sum;
}

dp_status dp_compose_interpolate(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_tensor *x = call->args[DP_INTERPOLATE_X].as.tensor;
    const dp_tensor *out = call->args[DP_INTERPOLATE_OUT].as.tensor;
    const int32_t rank = x->rank;
    taps along[DP_MAX_RANK];
    for (int32_t axis = 2; axis < rank; axis++)
        along[axis] =
            taps_of(steps, gpu_resize_side_of(&call->args[DP_INTERPOLATE_MODE], x, out, axis));
    FOR_EACH_PLANE_BAND (x, out) {
        dp_value planes = dp_compose_as(steps, PLANES(DP_INTERPOLATE_X), DP_F32);
        for (int32_t axis = 2; axis < rank; axis++)
            planes = resample(steps, planes, &along[axis], axis);
        dp_compose_put(steps, planes, PLANES(DP_INTERPOLATE_OUT));
    }
    return steps->status;
}

static dp_value source_of(dp_composer *steps, dp_value x, int32_t axis, gpu_pad_piece piece)
{
    dp_tensor view = dp_of(dp_slice(steps, x, axis, piece.source, piece.count));
    view.strides[axis] *= piece.step;
    return dp_compose_keep(steps, view);
}

/* Fills `out` from `x`, which are views that already match along the axes before `axis`. */
// NOLINTNEXTLINE(misc-no-recursion): one level for each axis
static void pad_from(dp_composer *steps, dp_value x, dp_value out, int32_t axis)
{
    const dp_value *args = steps->call->args;
    const dp_composer_mark mark = dp_compose_mark(steps);
    gpu_pad_piece pieces[GPU_PAD_PIECES];
    if (axis == args[DP_PAD_X].as.tensor->rank) {
        DO(COPY, x, out);
        return;
    }
    gpu_pad_pieces(args, axis, pieces);
    for (int i = 0; i < GPU_PAD_PIECES; i++) {
        if (pieces[i].count == 0)
            continue;
        const dp_value target = dp_slice(steps, out, axis, pieces[i].target, pieces[i].count);
        const dp_tensor part = dp_of(target);
        if (i != GPU_PAD_KEPT && args[DP_PAD_MODE].as.integer == DP_PAD_CONSTANT)
            DO(FULL, args[DP_PAD_VALUE], dp_ints(part.shape, (uint32_t)part.rank),
               dp_dtype_value(part.dtype), target);
        else
            pad_from(steps, source_of(steps, x, axis, pieces[i]), target, axis + 1);
        steps->used = mark;
    }
}

dp_status dp_compose_pad(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    pad_from(steps, call->args[DP_PAD_X], call->args[DP_PAD_OUT], 0);
    return steps->status;
}
