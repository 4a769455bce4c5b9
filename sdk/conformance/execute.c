#include "execute.h"

#include <devplug/graph.h>
#include <devplug/plugin.h>

#include <inttypes.h>
#include <stdlib.h>

/* A multiple of every alignment that a kernel may ask about. */
enum { GUARD_BYTES = 4096 };

/* One argument's memory. An output that aliases an input has none of its own. */
typedef struct region {
    uint64_t bytes;
    int64_t origin; /* where the element whose indices are all 0 lies */
    char *sent;     /* the host's image of it before the call, followed by room for `received` */
    char *received;
} region;

typedef struct staging {
    const dp_execution *how;
    dp_report *report;
    dp_operands call; /* with device addresses */
    region regions[DP_MAX_ARGS];
    void *blocks[2 * DP_MAX_ARGS]; /* each region's on the device, then each packed constant's */
} staging;

static dp_tensor view_in(const staging *stage, uint32_t index, char *image)
{
    dp_tensor view = stage->call.tensors[index];
    view.data = image + stage->regions[index].origin;
    return view;
}

/* Sets the tensor's strides. The region that it gives has no images yet. */
static region plan_region(const dp_case *test, dp_variant variant, uint64_t seed, uint32_t index,
                          dp_tensor *tensor)
{
    const int64_t lead =
        dp_variant_place(test, variant, seed, index, tensor) * dp_dtype_bytes(tensor->dtype);
    int64_t begin;
    int64_t end;
    dp_tensor_span(tensor, &begin, &end);
    const int64_t origin = GUARD_BYTES + lead - begin;
    return (region){.bytes = (uint64_t)(origin + end + GUARD_BYTES), .origin = origin};
}

void dp_execute_layout(const dp_case *test, dp_variant variant, uint64_t seed,
                       dp_operands *out_call)
{
    dp_operands_copy(out_call, &test->call);
    for (uint32_t i = 0; i < out_call->count; i++) {
        dp_tensor *tensor = &out_call->tensors[i];
        const uint32_t owner = dp_variant_owner(test, variant, i);
        if (owner != i) {
            *tensor = out_call->tensors[owner];
        } else if (dp_operands_has(out_call, i) && dp_tensor_count(tensor) > 0) {
            const region place = plan_region(test, variant, seed, i, tensor);
            const uintptr_t address = ((uintptr_t)(i + 1) << 40) + (uintptr_t)place.origin;
            memcpy((void *)&tensor->data, &address, sizeof address);
        }
    }
}

static bool upload(staging *stage, uint32_t index)
{
    const dp_execution *how = stage->how;
    dp_tensor *tensor = &stage->call.tensors[index];
    region *place = &stage->regions[index];
    *place = plan_region(how->test, how->variant, how->seed, index, tensor);
    place->sent = malloc(2 * place->bytes);
    if (!place->sent)
        return dp_report_fail(stage->report, "no host memory for %" PRIu64 " bytes",
                              2 * place->bytes);
    place->received = place->sent + place->bytes;
    memset(place->sent, how->poison, place->bytes);
    if (dp_case_reads(how->test, index)) {
        const dp_tensor view = view_in(stage, index, place->sent);
        dp_data_scatter(&view, how->inputs->tensors[index].data);
    }
    if (!dp_report_status(stage->report,
                          dp_memory_alloc(how->stream, place->bytes, &stage->blocks[index])))
        return false;
    /* An empty tensor has the address that allocating it would give. */
    tensor->data =
        dp_tensor_count(tensor) > 0 ? (char *)stage->blocks[index] + place->origin : NULL;
    return dp_report_status(stage->report, dp_copy_to_device(how->stream, stage->blocks[index],
                                                             place->sent, place->bytes));
}

static bool upload_all(staging *stage)
{
    for (uint32_t i = 0; i < stage->call.count; i++) {
        const uint32_t owner = dp_variant_owner(stage->how->test, stage->how->variant, i);
        if (owner != i)
            stage->call.tensors[i] = stage->call.tensors[owner];
        else if (dp_operands_has(&stage->call, i) && !upload(stage, i))
            return false;
    }
    return true;
}

static bool pack_constants(staging *stage, dp_operands *call)
{
    const dp_execution *how = stage->how;
    for (uint32_t i = 0; how->variant == DP_VARIANT_PACKED && i < call->count; i++) {
        dp_tensor packed;
        if (!how->test->recipes[i].constant)
            continue;
        if (!dp_report_status(stage->report, dp_tensor_pack(how->stream, how->test->def->number,
                                                            call->args, call->count, i, &packed)))
            return false;
        if (packed.data != call->tensors[i].data)
            stage->blocks[DP_MAX_ARGS + i] = packed.data;
        call->tensors[i] = packed;
    }
    return true;
}

bool dp_execute_route(dp_stream *stream, const dp_case *test, const dp_operands *call,
                      dp_outcome *outcome)
{
    dp_device *device = dp_stream_device(stream);
    const char *reason = "";
    if (!dp_report_status(&outcome->report, dp_op_deviations(device, test->def->number, call->args,
                                                             call->count, &outcome->deviations)) ||
        !dp_report_status(&outcome->report, dp_op_route(device, test->def->number, call->args,
                                                        call->count, &outcome->route, &reason)))
        return false;
    dp_report_set(&outcome->report, "takes the %s route: %s", dp_route_name(outcome->route),
                  reason);
    if (outcome->route == DP_ROUTE_HOST)
        outcome->deviations = 0; /* they are the host's */
    else if (test->fault && outcome->deviations & DP_DEVIATION_UNCHECKED_INDICES)
        dp_report_set(&outcome->report, "the kernel declares %s, and the case has a bad %s",
                      dp_deviation_name(DP_DEVIATION_UNCHECKED_INDICES), test->fault);
    else
        return true;
    outcome->verdict = DP_SKIPPED;
    return false;
}

static dp_status queue_call(const dp_execution *how, const dp_operands *call)
{
    return dp_op_call(how->stream, how->test->def->number, call->args, call->count);
}

static bool replay_call(const dp_execution *how, const dp_operands *call, dp_report *report)
{
    dp_graph *graph = NULL;
    if (!dp_report_status(report, dp_graph_begin(how->stream)))
        return false;
    bool good = dp_report_status(report, queue_call(how, call));
    const dp_status ended = dp_graph_end(how->stream, 0, &graph);
    good = good && dp_report_status(report, ended) &&
           dp_report_status(report, dp_graph_replay(how->stream, graph));
    const dp_status destroyed = dp_graph_destroy(graph);
    return good && dp_report_status(report, destroyed);
}

static bool call_and_wait(const staging *stage, const dp_operands *call, dp_route route)
{
    const dp_case *test = stage->how->test;
    if (stage->how->replayed ? !replay_call(stage->how, call, stage->report)
                             : !dp_report_status(stage->report, queue_call(stage->how, call)))
        return false;
    const dp_status status = dp_stream_synchronize(stage->how->stream);
    if (!test->fault || (status != DP_OK && status != DP_ERROR_BAD_DATA))
        return dp_report_status(stage->report, status);
    if (status == DP_OK)
        return dp_report_fail(stage->report, "the bad %s was not reported", test->fault);
    /* No primitive has lengths, so a composition reports a bad one through an index. */
    const bool as_index = route == DP_ROUTE_COMPOSED && (test->fault_code == DP_FAULT_LENGTH ||
                                                         test->fault_code == DP_FAULT_GROUPING);
    return strstr(dp_last_error(), dp_fault_text(test->fault_code)) ||
           (as_index && strstr(dp_last_error(), dp_fault_text(DP_FAULT_INDEX))) ||
           dp_report_fail(stage->report, "a bad %s was reported as \"%s\"", test->fault,
                          dp_last_error());
}

static bool download_all(const staging *stage)
{
    dp_stream *stream = stage->how->stream;
    for (uint32_t i = 0; i < stage->call.count; i++) {
        const region *place = &stage->regions[i];
        if (place->sent &&
            !dp_report_status(stage->report, dp_copy_to_host(stream, place->received,
                                                             stage->blocks[i], place->bytes)))
            return false;
    }
    return dp_report_status(stage->report, dp_stream_synchronize(stream));
}

/* Also enters the results into the images that were sent, which must then equal those received. */
static bool collect(const staging *stage, dp_operands *results)
{
    for (uint32_t i = 0; i < results->count; i++) {
        if (!dp_case_writes(stage->how->test, i))
            continue;
        if (!dp_data_allocate(&results->tensors[i], stage->report))
            return false;
        const uint32_t owner = dp_variant_owner(stage->how->test, stage->how->variant, i);
        const dp_tensor received = view_in(stage, owner, stage->regions[owner].received);
        const dp_tensor sent = view_in(stage, owner, stage->regions[owner].sent);
        dp_data_gather(&received, results->tensors[i].data);
        dp_data_scatter(&sent, results->tensors[i].data);
    }
    return true;
}

static bool is_intact(const staging *stage, uint32_t index)
{
    const region *place = &stage->regions[index];
    if (!place->sent || memcmp(place->sent, place->received, place->bytes) == 0)
        return true;
    int64_t byte = 0;
    int64_t begin;
    int64_t end;
    while (place->sent[byte] == place->received[byte])
        byte++;
    byte -= place->origin;
    dp_tensor_span(&stage->call.tensors[index], &begin, &end);
    const char *inside =
        dp_case_writes(stage->how->test, index) ? "between the elements of" : "into the input";
    const char *outside = byte < begin ? "before the start of" : "past the end of";
    return dp_report_fail(stage->report, "wrote %s %s, at byte %" PRId64 " from its address",
                          byte >= begin && byte < end ? inside : outside,
                          dp_case_arg_name(stage->how->test, index), byte);
}

bool dp_execute_release(dp_stream *stream, void *const *blocks, uint32_t count, bool succeeded,
                        dp_report *report)
{
    dp_status status = dp_stream_synchronize(stream);
    succeeded = succeeded && dp_report_status(report, status);
    for (uint32_t i = 0; i < count; i++) {
        status = dp_memory_free(stream, blocks[i]);
        succeeded = succeeded && dp_report_status(report, status);
    }
    return succeeded;
}

bool dp_execute(const dp_execution *how, dp_operands *out_results, dp_outcome *outcome)
{
    staging stage = {.how = how, .report = &outcome->report};
    dp_operands call;
    dp_operands_copy(out_results, how->inputs);
    for (uint32_t i = 0; i < out_results->count; i++)
        out_results->tensors[i].data = NULL;
    dp_operands_copy(&stage.call, out_results);

    bool good = upload_all(&stage);
    dp_operands_copy(&call, &stage.call);
    good = good && pack_constants(&stage, &call) &&
           dp_execute_route(how->stream, how->test, &call, outcome) &&
           call_and_wait(&stage, &call, outcome->route) && download_all(&stage) &&
           collect(&stage, out_results);
    for (uint32_t i = 0; i < call.count; i++)
        good = good && is_intact(&stage, i);

    good = dp_execute_release(how->stream, stage.blocks, DP_COUNT_OF(stage.blocks), good,
                              stage.report);
    for (uint32_t i = 0; i < DP_MAX_ARGS; i++)
        free(stage.regions[i].sent);
    return good;
}
