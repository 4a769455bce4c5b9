#include "measure.h"

#include <math.h>

/* Pass i runs between events i and i + 1. */
static bool time_once(layer *of, dp_event *const *events, double *fastest)
{
    dp_stream *stream = of->stream;
    if (!ok(dp_event_record(events[FORWARD], stream)) || !layer_forward(of) ||
        !ok(dp_event_record(events[BACKWARD], stream)) || !layer_backward(of) ||
        !ok(dp_event_record(events[PASS_COUNT], stream)) || !ok(dp_stream_synchronize(stream)))
        return false;
    for (int pass = 0; pass < PASS_COUNT; pass++) {
        double seconds;
        if (!ok(dp_event_elapsed(events[pass], events[pass + 1], &seconds)))
            return false;
        fastest[pass] = fmin(fastest[pass], seconds);
    }
    return true;
}

bool measure_time(layer *of, int64_t repeats, double out_seconds[PASS_COUNT])
{
    dp_device *device = dp_stream_device(of->stream);
    dp_event *events[PASS_COUNT + 1] = {0};
    bool good = true;
    out_seconds[FORWARD] = out_seconds[BACKWARD] = INFINITY;
    for (size_t i = 0; good && i < DP_COUNT_OF(events); i++)
        good = ok(dp_event_create(device, DP_EVENT_TIMED, &events[i]));
    for (int64_t run = 0; good && run < repeats; run++)
        good = time_once(of, events, out_seconds);
    for (size_t i = 0; i < DP_COUNT_OF(events); i++)
        dp_event_destroy(events[i]);
    return good;
}

/* The gradients of the weights have gigabytes, so they are compared on the device, in pieces. */
enum { PIECE = 1 << 22 };

typedef struct comparison {
    dp_stream *stream;
    dp_tensor room; /* f32 [PIECE] */
    dp_tensor sum;  /* f32, of rank 0 */
} comparison;

static dp_tensor piece_of(const dp_tensor *tensor, int64_t first, int64_t count)
{
    return dp_tensor_make((char *)tensor->data + first * dp_dtype_bytes(tensor->dtype),
                          tensor->dtype, 1, &count);
}

/* `values` may be the room itself. */
static bool add_squares(const comparison *self, const dp_tensor *values, double *total)
{
    const dp_tensor squared = piece_of(&self->room, 0, values->shape[0]);
    float sum = 0;
    const bool good = ok(dp_op_multiply(self->stream, values, values, &squared)) &&
                      ok(dp_op_sum(self->stream, &squared, &self->sum)) &&
                      ok(dp_copy_to_host(self->stream, &sum, self->sum.data, sizeof sum)) &&
                      ok(dp_stream_synchronize(self->stream));
    *total += sum;
    return good;
}

static bool compare(const comparison *self, const dp_tensor *actual, const dp_tensor *wanted,
                    squares *out_error)
{
    *out_error = (squares){0};
    for (int64_t first = 0, left = dp_tensor_count(wanted); left > 0;
         first += PIECE, left -= PIECE) {
        const int64_t count = left < PIECE ? left : PIECE;
        const dp_tensor x = piece_of(actual, first, count);
        const dp_tensor y = piece_of(wanted, first, count);
        const dp_tensor difference = piece_of(&self->room, 0, count);
        if (!ok(dp_op_cast(self->stream, &x, DP_F32, &difference)) ||
            !ok(dp_op_subtract(self->stream, &difference, &y, &difference)) ||
            !add_squares(self, &difference, &out_error->noise) ||
            !add_squares(self, &y, &out_error->signal))
            return false;
    }
    return true;
}

bool measure_errors(const layer *actual, const layer *wanted, squares out_errors[RESULT_COUNT])
{
    arena memory = {.stream = actual->stream};
    comparison self = {.stream = memory.stream};
    self.room = arena_tensor(&memory, DP_F32, SHAPE(PIECE));
    self.sum = arena_tensor(&memory, DP_F32, 0, NULL);
    bool good = !memory.failed;
    for (int i = 0; good && i < RESULT_COUNT; i++)
        good = compare(&self, &actual->results[i], &wanted->results[i], &out_errors[i]);
    return arena_release(&memory) && good;
}
