#include "stretch.h"
#include "execute.h"

#include <inttypes.h>

enum { WINDOWS = 32 };

typedef struct stretch {
    dp_stream *stream;
    const dp_case *test;
    dp_report *report;
    int64_t period; /* how many of the small case's rows repeat: all but the last */
    dp_operands call;
    dp_operands sample; /* the small case's outputs: poison at first, later a window's rows */
    void *blocks[DP_MAX_ARGS];
} stretch;

/* The size of a row of an argument that is stretched, or 0. */
static uint64_t row_bytes(const stretch *big, uint32_t index)
{
    const dp_tensor *small = &big->test->call.tensors[index];
    const bool stretched =
        dp_operands_has(&big->call, index) && small->rank > 0 && small->shape[0] == big->period + 1;
    return stretched ? dp_tensor_bytes(small) / (uint64_t)small->shape[0] : 0;
}

/* Asks first, because a host that overcommits grants the memory and then kills the process. */
static bool has_room(const stretch *big, dp_outcome *outcome)
{
    dp_device *device = dp_stream_device(big->stream);
    dp_memory_stats stats = {.size = sizeof stats};
    uint64_t needed = 0;
    for (uint32_t i = 0; i < big->call.count; i++)
        needed += dp_operands_has(&big->call, i) ? dp_tensor_bytes(&big->call.tensors[i]) : 0;
    if (!dp_report_status(big->report, dp_memory_trim(device)) ||
        !dp_report_status(big->report, dp_memory_get_stats(device, &stats)))
        return false;
    if (needed + needed / 8 <= stats.available_bytes)
        return true;
    outcome->verdict = DP_SKIPPED;
    return dp_report_fail(big->report,
                          "needs %" PRIu64 " MiB, and the device has %" PRIu64 " MiB free",
                          needed >> 20, stats.available_bytes >> 20);
}

static dp_status upload_repeated(const stretch *big, uint32_t index, const char *small)
{
    char *target = big->blocks[index];
    const uint64_t row = row_bytes(big, index);
    const uint64_t repeated = row * (uint64_t)big->period;
    const uint64_t body = row * (uint64_t)(big->test->rows - 1);
    if (row == 0)
        return dp_copy_to_device(big->stream, target, small,
                                 dp_tensor_bytes(&big->call.tensors[index]));
    dp_status status = dp_copy_to_device(big->stream, target, small, repeated);
    for (uint64_t done = repeated; status == DP_OK && done < body; done *= 2)
        status = dp_copy_on_device(big->stream, target + done, target,
                                   done < body - done ? done : body - done);
    return status == DP_OK ? dp_copy_to_device(big->stream, target + body, small + repeated, row)
                           : status;
}

static bool upload(stretch *big, uint32_t index, const dp_operands *inputs, dp_outcome *outcome)
{
    dp_tensor *sample = &big->sample.tensors[index];
    if (dp_case_writes(big->test, index)) {
        if (!dp_data_allocate(sample, big->report))
            return false;
        memset(sample->data, DP_POISON_SECOND, dp_tensor_bytes(sample));
    }
    const dp_status status = dp_memory_alloc(
        big->stream, dp_tensor_bytes(&big->call.tensors[index]), &big->blocks[index]);
    if (status == DP_ERROR_OUT_OF_MEMORY)
        outcome->verdict = DP_SKIPPED;
    big->call.tensors[index].data = big->blocks[index];
    const void *small =
        dp_case_reads(big->test, index) ? inputs->tensors[index].data : sample->data;
    return dp_report_status(big->report, status) &&
           dp_report_status(big->report, upload_repeated(big, index, small));
}

/* One period of rows from `first` on, and then the last row. */
static dp_status download_window(const stretch *big, uint32_t index, int64_t first)
{
    const char *source = big->blocks[index];
    char *target = big->sample.tensors[index].data;
    const uint64_t row = row_bytes(big, index);
    const uint64_t repeated = row * (uint64_t)big->period;
    if (row == 0)
        return dp_copy_to_host(big->stream, target, source,
                               dp_tensor_bytes(&big->sample.tensors[index]));
    const dp_status status =
        dp_copy_to_host(big->stream, target, source + row * (uint64_t)first, repeated);
    return status == DP_OK ? dp_copy_to_host(big->stream, target + repeated,
                                             source + row * (uint64_t)(big->test->rows - 1), row)
                           : status;
}

static bool check_window(const stretch *big, const dp_expected *expected, int64_t first,
                         dp_outcome *outcome)
{
    for (uint32_t i = 0; i < big->call.count; i++)
        if (dp_case_writes(big->test, i) &&
            !dp_report_status(big->report, download_window(big, i, first)))
            return false;
    if (!dp_report_status(big->report, dp_stream_synchronize(big->stream)))
        return false;
    return dp_expected_check(expected, big->test, &big->sample, outcome) ||
           dp_report_fail(big->report,
                          "among the %" PRId64 " rows from %" PRId64
                          " on, followed by the last: %s",
                          big->period, first, big->report->text);
}

bool dp_stretch_run(dp_stream *stream, const dp_case *test, const dp_expected *expected,
                    dp_outcome *outcome)
{
    stretch big = {.stream = stream,
                   .test = test,
                   .report = &outcome->report,
                   .period = test->call.tensors[0].shape[0] - 1};
    if (big.period < 1 || test->rows <= big.period)
        return dp_report_fail(big.report, "@rows needs a first argument of 2 to %" PRId64 " rows",
                              test->rows);
    dp_operands_copy(&big.call, &test->call);
    dp_operands_copy(&big.sample, &test->call);
    for (uint32_t i = 0; i < big.call.count; i++)
        if (row_bytes(&big, i) > 0)
            big.call.tensors[i].shape[0] = test->rows;

    bool good = dp_execute_route(stream, test, &big.call, outcome) && has_room(&big, outcome);
    for (uint32_t i = 0; i < big.call.count; i++)
        good =
            good && (!dp_operands_has(&big.call, i) || upload(&big, i, &expected->inputs, outcome));
    good = good && dp_report_status(big.report, dp_op_call(stream, test->def->number, big.call.args,
                                                           big.call.count));
    const int64_t last_period = (test->rows - 1) / big.period - 1;
    for (int64_t window = 0; window <= WINDOWS; window++)
        good = good &&
               check_window(&big, expected, last_period * window / WINDOWS * big.period, outcome);

    good = dp_execute_release(stream, big.blocks, big.call.count, good, big.report);
    dp_data_free(&big.sample);
    return good;
}
