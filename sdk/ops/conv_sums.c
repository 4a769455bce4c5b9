/* The references and tolerances of the convolutions. Decoding an element costs far more than
 * multiplying it, so the weight and one sample at a time are held as doubles, channels last. */
#include "activation.h"
#include "conv.h"

#include <stdlib.h>

enum { PARTS = 3 };

typedef struct workspace {
    const dp_conv_sums *sums;
    const dp_tensor *tensors[PARTS];
    double *values[PARTS];
    int64_t rows;    /* O/groups */
    int64_t columns; /* C/groups */
} workspace;

static int64_t row_size(const dp_tensor *tensor)
{
    return dp_count_axes(tensor, 1, tensor->rank);
}

static void load_row(const workspace *work, dp_conv_part part, int64_t row, double *values)
{
    const dp_tensor *tensor = work->tensors[part];
    const dp_tensor source = dp_view_at(tensor, row);
    const int64_t channels = tensor->shape[1];
    const int64_t places = gpu_conv_places(tensor);
    if (part == work->sums->result) {
        memset(values, 0, (size_t)row_size(tensor) * sizeof *values);
        return;
    }
    for (int64_t place = 0; channels > 0 && place < places; place++) {
        const int64_t first = dp_tensor_offset(&source, place);
        for (int64_t channel = 0; channel < channels; channel++) {
            const double value =
                dp_load(source.dtype, source.data, first + channel * source.strides[0]);
            *values++ = work->sums->bound ? fabs(value) : value;
        }
    }
}

static int64_t term_count(const workspace *work)
{
    const gpu_conv_shape *conv = &work->sums->conv;
    if (work->sums->result == DP_CONV_WEIGHT)
        return conv->features.shape[0] * gpu_conv_places(&conv->features);
    return gpu_conv_places(&conv->weight) *
           (work->sums->result == DP_CONV_IMAGE ? work->rows : work->columns);
}

static void store_row(const workspace *work, int64_t row, const double *values)
{
    const dp_conv_sums *sums = work->sums;
    const dp_tensor *tensor = work->tensors[sums->result];
    const int64_t channels = tensor->shape[1];
    const int64_t places = gpu_conv_places(tensor);
    const double error = dp_sum_error(term_count(work));
    for (int64_t channel = 0; channel < channels; channel++) {
        const double bias = dp_get_or(sums->bias, channel, 0);
        for (int64_t place = 0; place < places; place++) {
            const int64_t index = (row * channels + channel) * places + place;
            const double sum = values[place * channels + channel];
            const double residual = dp_get_or(sums->residual, index, 0);
            const double terms = sum + fabs(bias) + fabs(residual);
            dp_set(tensor, index,
                   sums->bound
                       ? terms * error + (sums->activation ? dp_activation_error(terms + 1) : 0)
                       : dp_activate(sums->activation, sum + bias + residual));
        }
    }
}

static void add_scaled(double *sums, const double *terms, double factor, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        sums[i] += terms[i] * factor;
}

/* All the terms that join one place of the image to one of the features. */
static void add_terms(const workspace *work, int64_t image_place, int64_t tap, int64_t place)
{
    const gpu_conv_shape *conv = &work->sums->conv;
    const int64_t columns = work->columns;
    const int64_t step = row_size(&conv->weight);
    double *image = work->values[DP_CONV_IMAGE] + image_place * conv->image.shape[1];
    double *weight = work->values[DP_CONV_WEIGHT] + tap * columns;
    double *feature = work->values[DP_CONV_FEATURES] + place * conv->features.shape[1];
    for (int64_t group = 0; group < conv->groups; group++, image += columns) {
        for (int64_t row = 0; row < work->rows; row++, weight += step, feature++) {
            double sum = 0;
            if (work->sums->result == DP_CONV_IMAGE) {
                add_scaled(image, weight, *feature, columns);
            } else if (work->sums->result == DP_CONV_WEIGHT) {
                add_scaled(weight, image, *feature, columns);
            } else {
                for (int64_t column = 0; column < columns; column++)
                    sum += image[column] * weight[column];
                *feature += sum;
            }
        }
    }
}

/* The place of the image that a tap of a window reads, or -1 for padding. */
static int64_t locate(const gpu_conv_shape *conv, int64_t place, int64_t tap)
{
    int64_t found = 0;
    int64_t pitch = 1;
    for (int32_t axis = GPU_WINDOW_AXES - 1; axis >= 0; axis--) {
        const int64_t windows = conv->features.shape[2 + axis];
        const int64_t taps = conv->weight.shape[2 + axis];
        const int64_t at = place % windows * conv->window.strides[axis] +
                           tap % taps * conv->window.dilations[axis] - conv->window.before[axis];
        if (at < 0 || at >= conv->image.shape[2 + axis])
            return -1;
        found += at * pitch;
        pitch *= conv->image.shape[2 + axis];
        place /= windows;
        tap /= taps;
    }
    return found;
}

static void compute_sample(const workspace *work, int64_t sample)
{
    const gpu_conv_shape *conv = &work->sums->conv;
    const int64_t taps = dp_tensor_count(&conv->weight) > 0 ? gpu_conv_places(&conv->weight) : 0;
    load_row(work, DP_CONV_IMAGE, sample, work->values[DP_CONV_IMAGE]);
    load_row(work, DP_CONV_FEATURES, sample, work->values[DP_CONV_FEATURES]);
    for (int64_t tap = 0; tap < taps; tap++) {
        for (int64_t place = 0; place < gpu_conv_places(&conv->features); place++) {
            const int64_t image_place = locate(conv, place, tap);
            if (image_place >= 0)
                add_terms(work, image_place, tap, place);
        }
    }
    if (work->sums->result != DP_CONV_WEIGHT)
        store_row(work, sample, work->values[work->sums->result]);
}

static void compute(const workspace *work)
{
    const gpu_conv_shape *conv = &work->sums->conv;
    double *weights = work->values[DP_CONV_WEIGHT];
    for (int64_t row = 0; row < conv->weight.shape[0]; row++)
        load_row(work, DP_CONV_WEIGHT, row, weights + row * row_size(&conv->weight));
    for (int64_t sample = 0; sample < conv->image.shape[0]; sample++)
        compute_sample(work, sample);
    if (work->sums->result != DP_CONV_WEIGHT)
        return;
    for (int64_t row = 0; row < conv->weight.shape[0]; row++)
        store_row(work, row, weights + row * row_size(&conv->weight));
}

dp_status dp_conv_compute(const dp_conv_sums *sums)
{
    const gpu_conv_shape *conv = &sums->conv;
    workspace work = {.sums = sums,
                      .tensors = {&conv->image, &conv->weight, &conv->features},
                      .rows = conv->weight.shape[0] / conv->groups,
                      .columns = conv->weight.shape[1]};
    bool room = true;
    if (dp_tensor_count(work.tensors[sums->result]) == 0)
        return DP_OK;
    for (int part = 0; part < PARTS; part++) {
        const dp_tensor *tensor = work.tensors[part];
        const dp_tensor held =
            part == DP_CONV_WEIGHT ? *tensor : dp_view_range(tensor, 0, tensor->shape[0] > 0);
        work.values[part] = calloc((size_t)dp_tensor_count(&held) + 1, sizeof(double));
        room = room && work.values[part];
    }
    if (room)
        compute(&work);
    for (int part = 0; part < PARTS; part++)
        free(work.values[part]);
    return room ? DP_OK
                : dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for the weight and one sample");
}

uint64_t dp_conv_operations(const gpu_conv_shape *conv)
{
    return 2 * (uint64_t)dp_tensor_count(&conv->features) * (uint64_t)row_size(&conv->weight);
}
