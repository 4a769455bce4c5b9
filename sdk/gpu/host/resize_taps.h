/* Which places of x make one of interpolate's result, along one axis, and with what weights. */
#ifndef GPU_RESIZE_TAPS_H
#define GPU_RESIZE_TAPS_H

#include <devplug/numeric.h>

#include <math.h>
#include <stdbool.h>

typedef struct gpu_resize_side {
    int64_t input, output;
    int taps; /* 1 for the nearest modes, 2 for linear and 4 for cubic */
    /* Place o lies at (o + before) * step - after, each operation rounded. */
    float before, step, after;
} gpu_resize_side;

/* Of a checked call's attributes from `mode` on. */
static inline gpu_resize_side gpu_resize_side_of(const dp_value *mode, const dp_tensor *x,
                                                 const dp_tensor *out, int32_t axis)
{
    static const gpu_resize_side modes[] = {{.taps = 1},
                                            {.taps = 1, .before = 0.5F},
                                            {.taps = 2, .before = 0.5F, .after = 0.5F},
                                            {.taps = 4, .before = 0.5F, .after = 0.5F}};
    enum { ALIGN_CORNERS = 1, SCALE_W = 4 };
    gpu_resize_side along = modes[mode->as.integer];
    along.input = x->shape[axis];
    along.output = out->shape[axis];
    const bool is_kept = along.taps == 2 && along.input == along.output;
    const double scale = is_kept ? 0 : mode[SCALE_W - (x->rank - 1 - axis)].as.real;
    along.step = scale != 0 ? (float)(1 / scale) : (float)along.input / (float)along.output;
    if (mode[ALIGN_CORNERS].as.integer) {
        along.before = along.after = 0;
        along.step = along.output > 1 ? (float)(along.input - 1) / (float)(along.output - 1) : 0;
    }
    return along;
}

/* Keys' kernel with a = -3/4. */
static inline double gpu_cubic_weight(double distance)
{
    return distance <= 1 ? (1.25 * distance - 2.25) * distance * distance + 1
                         : -0.75 * (distance - 1) * (distance - 2) * (distance - 2);
}

typedef struct gpu_resize_taps {
    int64_t places[4];
    double weights[4];
} gpu_resize_taps;

static inline gpu_resize_taps gpu_resize_taps_at(const gpu_resize_side *axis, int64_t place)
{
    const volatile float unfused = ((float)place + axis->before) * axis->step;
    const float shifted = unfused - axis->after;
    const float source = axis->taps == 2 && shifted < 0 ? 0 : shifted;
    const int64_t last = axis->input - 1;
    const int64_t base = source < 0 ? -1 : dp_clamp_int(dp_truncate(source), 0, last);
    const double t = fmin((double)source - (double)base, 1);
    if (axis->taps < 4)
        return (gpu_resize_taps){{base, base + (base < last)}, {axis->taps == 1 ? 1 : 1 - t, t}};
    gpu_resize_taps cubic;
    for (int i = 0; i < 4; i++) {
        cubic.places[i] = dp_clamp_int(base - 1 + i, 0, last);
        cubic.weights[i] = gpu_cubic_weight(fabs(t + 1 - i));
    }
    return cubic;
}

#endif
