/* A case starts at its smallest size and grows by what the last time predicts, so that a slow
 * device never meets a call that it would take long over. */
#include "bench_measure.h"

#include "bench_data.h"
#include "text.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    MOST_GROWTH = 16, /* in one step, since a prediction holds only so far */
    MOST_SETS = 1024,
    SHAPES_SHOWN = 2
};

typedef struct search {
    bench_timer *timer;
    const bench_subject *subject;
    uint64_t memory_bytes; /* falls when the device runs out after all */
    bench_result *result;
} search;

static bool fits(const search *self, const bench_case *sized)
{
    return sized->footprint <= self->memory_bytes &&
           sized->largest_tensor <= self->timer->largest_block;
}

static double growth(const bench_case *from, const bench_case *to)
{
    return fmax((double)(to->cost.bytes + 1) / (double)(from->cost.bytes + 1),
                (double)(to->cost.operations + 1) / (double)(from->cost.operations + 1));
}

/* The halvings of the next size to try; those of the last one if it is the largest. */
static int next_halvings(const search *self)
{
    const bench_case *last = &self->result->sized;
    int halvings = last->halvings;
    bench_case larger;
    dp_report unread;
    while (halvings > 0 && bench_case_read(self->subject, halvings - 1, &larger, &unread)) {
        const double factor = growth(last, &larger);
        if (!fits(self, &larger) || self->result->seconds * factor > self->timer->call_seconds ||
            (factor > MOST_GROWTH && halvings < last->halvings))
            break;
        halvings--;
    }
    return halvings;
}

/* Enough for the caches to have forgotten a set when its turn comes again. */
static size_t count_sets(const search *self)
{
    const bench_case *sized = &self->result->sized;
    const double cold = (double)self->timer->cold_bytes;
    const double wanted = ceil(cold / (double)(sized->cost.bytes + 1));
    const double room = fmin(2 * cold, (double)self->memory_bytes) / (double)(sized->footprint + 1);
    return (size_t)fmax(1, fmin(MOST_SETS, fmin(wanted, room)));
}

static bool time_sets(const search *self, size_t count, bench_timing *method)
{
    bench_timer *timer = self->timer;
    bench_result *result = self->result;
    bench_data data;
    const bool timed =
        bench_data_create(timer, &result->sized, count, &data) &&
        bench_check(timer, dp_op_route(timer->device, data.op, data.sets->call.args,
                                       data.sets->call.count, &result->route, NULL)) &&
        method(timer, bench_data_work(&data), &result->seconds);
    return bench_data_release(&data, timed);
}

static bool grow_and_time(const search *self, int halvings)
{
    bench_case *sized = &self->result->sized;
    for (;;) {
        if (!bench_case_read(self->subject, halvings, sized, &self->timer->failure))
            return false;
        /* A host that overcommits would grant the memory, and then kill the process. */
        if (sized->footprint > self->timer->available_bytes)
            return dp_report_fail(&self->timer->failure,
                                  "even its smallest size needs %" PRIu64 " bytes, of %" PRIu64,
                                  sized->footprint, self->timer->available_bytes);
        if (halvings == 0)
            break;
        if (!time_sets(self, 1, bench_estimate))
            return false;
        halvings = next_halvings(self);
        if (halvings == sized->halvings)
            break;
    }
    return time_sets(self, count_sets(self), bench_median);
}

bool bench_measure(bench_timer *timer, const bench_subject *subject, bench_result *out_result)
{
    search self = {timer, subject, timer->memory_bytes, out_result};
    const bench_case *sized = &out_result->sized;
    const int smallest = bench_subject_halvings(subject);
    for (;;) {
        timer->out_of_memory = false;
        if (grow_and_time(&self, smallest))
            return true;
        const size_t sets = count_sets(&self);
        if (!timer->out_of_memory || (sized->halvings == smallest && sets == 1))
            return false;
        self.memory_bytes = sets * sized->footprint / 2;
    }
}

char *bench_result_shapes(const bench_result *self)
{
    const dp_case *test = &self->sized.test;
    char *text = text_format("%s", "");
    int shown = 0;
    for (uint32_t i = 0; i < test->call.count && shown < SHAPES_SHOWN; i++) {
        if (!dp_case_reads(test, i))
            continue;
        const dp_tensor *tensor = &test->call.tensors[i];
        text_append(&text, shown++ ? ", " : "", "%s", tensor->rank ? "" : "scalar");
        for (int32_t axis = 0; axis < tensor->rank; axis++)
            text_append(&text, axis ? "x" : "", "%" PRId64, tensor->shape[axis]);
    }
    return text;
}
