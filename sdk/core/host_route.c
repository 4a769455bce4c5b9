/* The `host` route: a call that its device cannot run is copied to the host and back. */
#include "call.h"
#include "fallback.h"
#include "util.h"

enum { BEST_HOST, REFERENCE };

/* The call as the host sees it. Each copy has its tensor's strides. */
typedef struct mirror {
    dpi_arguments arguments;
    dp_tensor tensors[DP_MAX_ARGS];
    void *buffers[DP_MAX_ARGS];
    dp_stream *host;
    uint64_t copied_bytes;
} mirror;

static dp_host_call describe(const dpi_arguments *arguments, const char *why)
{
    return (dp_host_call){
        .name = arguments->op->def.name, .dtype = dpi_arguments_dtype(arguments), .reason = why};
}

dp_status dpi_host_route_check(dp_stream *stream, const dpi_arguments *arguments, const char *why)
{
    const dp_host_call call = describe(arguments, why);
    return dpi_fallback_check(stream, &call);
}

static dp_status account(dp_device *device, const mirror *copy, double seconds, const char *why)
{
    dp_host_call call = describe(&copy->arguments, why);
    call.copied_bytes = copy->copied_bytes;
    call.seconds = seconds;
    return dpi_fallback_account(device, copy->arguments.op->def.number, &call,
                                copy->host->device->id);
}

/* Takes over the reference to `device`. */
static dp_status stream_on(dp_device *device, dp_stream **out_stream)
{
    const dp_status status = device ? dpi_stream_create_private(device, out_stream) : DP_OK;
    dp_device_close(device);
    return status;
}

/* A host that is lost, or lacks the operator too, is passed over for `ref`, so data is copied only
 * once. */
static dp_status choose_host(dp_stream *stream, dpi_arguments *arguments, dp_stream **out_host)
{
    dp_stream **hosts = stream->host_streams;
    dp_device *device = NULL;
    dp_status status = DP_OK;
    if (!stream->looked_for_host && !stream->device->is_host) {
        status = dpi_device_open_host(&device);
        if (status == DP_OK)
            status = stream_on(device, &hosts[BEST_HOST]);
        stream->looked_for_host = status == DP_OK;
    }
    if (status == DP_OK && hosts[BEST_HOST] &&
        hosts[BEST_HOST]->device->health == DPI_DEVICE_WORKING) {
        dpi_plan *plan = NULL;
        *out_host = hosts[BEST_HOST];
        dpi_stream_lock(*out_host);
        status = dpi_plan_get(*out_host, arguments, NULL, &plan);
        dpi_stream_unlock(*out_host);
        if (status != DP_OK || plan->choice.method != DPI_HOST)
            return status;
    }
    if (status == DP_OK && !hosts[REFERENCE]) {
        status = dp_device_open("ref", &device);
        if (status == DP_OK)
            status = stream_on(device, &hosts[REFERENCE]);
    }
    *out_host = hosts[REFERENCE];
    return status;
}

/* A copy is aligned as its original is, so the host's plan for the one holds for the other. */
static dp_status fetch(dp_stream *stream, mirror *copy, uint32_t index, dpi_span span)
{
    const dp_tensor *tensor = dpi_argument_tensor(&copy->arguments, index);
    const uint64_t bytes = (uint64_t)(span.end - span.begin);
    if (bytes == 0)
        return DP_OK;
    const dp_status status = dp_memory_alloc(copy->host, bytes + 256, &copy->buffers[index]);
    if (status != DP_OK)
        return status;
    const char *first = (const char *)tensor->data + span.begin;
    char *target = copy->buffers[index];
    target += ((uintptr_t)first - (uintptr_t)target) % 256;
    copy->tensors[index] = *tensor;
    copy->tensors[index].data = target - span.begin;
    copy->arguments.values[index] = dp_tensor_value(&copy->tensors[index]);
    if (copy->arguments.op->outputs >> index & 1)
        return DP_OK;
    copy->copied_bytes += bytes;
    return dpi_stream_copy(stream, target, first, bytes, DP_COPY_TO_HOST);
}

/* Merges the axes that make up a stretch without gaps. Returns its length, and leaves in `starts`
 * a view of each stretch's first element. */
static int64_t split_into_runs(dp_tensor *starts)
{
    const int64_t width = dp_dtype_bytes(starts->dtype);
    int64_t run = 1;
    for (int32_t axis = 0; axis < starts->rank; axis++) {
        const int64_t stride = starts->strides[axis];
        if (starts->shape[axis] == 1 || (stride != run && stride != -run))
            continue;
        if (stride < 0)
            starts->data = (char *)starts->data + stride * (starts->shape[axis] - 1) * width;
        run *= starts->shape[axis];
        starts->shape[axis] = 1;
        axis = -1;
    }
    return run;
}

/* Run by run, because the gaps may belong to tensors that other streams are writing. */
static dp_status write_back(dp_stream *stream, const dp_tensor *tensor, const dp_tensor *copy)
{
    const int64_t width = dp_dtype_bytes(tensor->dtype);
    dp_tensor starts = *tensor;
    const uint64_t run_bytes = (uint64_t)(split_into_runs(&starts) * width);
    const int64_t run_count = dp_tensor_count(&starts);
    dp_status status = DP_OK;
    for (int64_t run = 0; status == DP_OK && run < run_count; run++) {
        int64_t offset = (char *)starts.data - (char *)tensor->data;
        int64_t rest = run;
        for (int32_t axis = starts.rank; axis-- > 0; rest /= starts.shape[axis])
            offset += rest % starts.shape[axis] * starts.strides[axis] * width;
        status = dpi_stream_copy(stream, (char *)tensor->data + offset,
                                 (const char *)copy->data + offset, run_bytes, DP_COPY_TO_DEVICE);
    }
    return status;
}

/* Bad data is an error on the caller's stream, as it would be from a kernel of its own. */
static dp_status compute(dp_stream *stream, mirror *copy)
{
    dpi_stream_lock(copy->host);
    dp_status status = dpi_call(copy->host, &copy->arguments, NULL);
    dpi_stream_unlock(copy->host);
    if (status == DP_OK)
        status = dp_stream_synchronize(copy->host);
    if (status != DP_OK)
        dpi_error_prefix("%s, on the host route", stream->device->id);
    if (status != DP_ERROR_BAD_DATA)
        return status;
    dpi_faults_post(&stream->faults, status);
    return DP_OK;
}

static dp_status first_failure(dp_status first, dp_status second)
{
    return first != DP_OK ? first : second;
}

static dp_status round_trip(dp_stream *stream, const dpi_arguments *arguments, const dpi_plan *plan)
{
    mirror copy = {.arguments = *arguments};
    dp_status status = dpi_host_route_check(stream, arguments, plan->why);
    if (status == DP_OK)
        status = choose_host(stream, &copy.arguments, &copy.host);
    if (status == DP_OK)
        status = dpi_stream_drain(stream);
    if (status != DP_OK)
        return status;
    const double start = dpi_seconds();

    const uint32_t copied = stream->device->properties.host_addressable ? 0 : arguments->tensors;
    DPI_FOR_EACH_BIT (i, copied)
        if (status == DP_OK)
            status = fetch(stream, &copy, i, plan->spans[i]);
    status = first_failure(status, dpi_stream_drain(stream));
    if (status == DP_OK)
        status = compute(stream, &copy);
    DPI_FOR_EACH_BIT (i, copied & dpi_arguments_written(arguments))
        if (status == DP_OK && copy.buffers[i]) {
            status = write_back(stream, dpi_argument_tensor(arguments, i), &copy.tensors[i]);
            copy.copied_bytes += dp_tensor_bytes(&copy.tensors[i]);
        }
    if (copied)
        status = first_failure(status, dpi_stream_drain(stream));
    DPI_FOR_EACH_BIT (i, copied)
        status = first_failure(status, dp_memory_free(copy.host, copy.buffers[i]));
    return status == DP_OK ? account(stream->device, &copy, dpi_seconds() - start, plan->why)
                           : status;
}

/* The host's loss is not this device's, and a kernel that passed the status on would make it so. */
dp_status dpi_host_route(dp_stream *stream, const dpi_arguments *arguments, const dpi_plan *plan)
{
    const dp_status status = round_trip(stream, arguments, plan);
    const bool works = stream->device->health == DPI_DEVICE_WORKING;
    return status == DP_ERROR_DEVICE_LOST && works ? DP_ERROR_DEVICE : status;
}
