#include "call.h"

#include "util.h"

static dp_status name_failure(const dp_device *device, const dpi_op *op, dp_status status)
{
    if (status != DP_OK)
        dpi_error_prefix("%s%s%s", device->id, op ? ": " : "", op ? op->def.name : "");
    return status;
}

dp_status dpi_call_read(const dp_device *device, dp_op op, const dp_value *args, uint32_t count,
                        dpi_arguments *out_arguments)
{
    dp_status status = dpi_device_check(device);
    if (status != DP_OK)
        return status;
    status = dpi_arguments_read(op, args, count, out_arguments);
    return name_failure(device, out_arguments->op, status);
}

dp_status dpi_call_read_checked(const dp_device *device, dp_op op, const dp_value *args,
                                uint32_t count, dpi_arguments *out_arguments)
{
    const dp_status status = dpi_call_read(device, op, args, count, out_arguments);
    if (status != DP_OK)
        return status;
    return name_failure(device, out_arguments->op, dpi_arguments_check(out_arguments));
}

static dp_status run_on_device(dp_stream *stream, dpi_arguments *arguments,
                               const dpi_choice *choice, const dpi_frame *parent)
{
    const dp_op_def *def = &arguments->op->def;
    const uint32_t scratch_count = stream->scratch.count;
    dpi_frame frame = dpi_frame_make(stream->device, arguments, choice->kernel, parent);
    dpi_frame_go_live(&frame, stream);
    frame.call.plan = choice->plan;
    dp_status status = DP_OK;
    if (choice->scratch_bytes > 0)
        status = dp_call_scratch(&frame.call, choice->scratch_bytes, &frame.call.scratch);
    if (status == DP_OK)
        status = choice->method == DPI_KERNEL ? choice->kernel->run(&frame.call)
                 : choice->method == DPI_STAGED
                     ? dpi_staging_run(&frame, arguments, choice->staging)
                     : def->compose(&frame.call);
    dpi_plugin_result(stream->device, status, def->name);
    if (stream->scratch.count > scratch_count)
        dpi_scratch_unwind(stream, scratch_count);
    return status;
}

static inline dp_status run(dp_stream *stream, dpi_arguments *arguments, const dpi_plan *plan,
                            const dpi_frame *parent)
{
    if (plan->choice.method == DPI_HOST)
        return dpi_host_route(stream, arguments, plan);
    return run_on_device(stream, arguments, &plan->choice, parent);
}

/* Not inlined, to keep its large description off the stack of ordinary calls. */
__attribute__((noinline)) static dp_status run_watched(dp_stream *stream, dpi_arguments *arguments,
                                                       const dpi_plan *plan,
                                                       const dpi_frame *parent)
{
    const dp_op_def *def = &arguments->op->def;
    dpi_work work;
    dpi_work_init(&work, def->name, dp_route_name(dpi_method_route(plan->choice.method)));
    work.nested = parent != NULL;
    DPI_FOR_EACH_BIT (i, arguments->tensors)
        work.accesses[work.access_count++] =
            (dpi_access){def->args[i].name, *dpi_argument_tensor(arguments, i),
                         dpi_arguments_written(arguments) >> i & 1 ? DPI_WRITES : DPI_READS, false};
    dp_status status = dpi_work_begin(stream, &work);
    if (status == DP_OK) {
        status = run(stream, arguments, plan, parent);
        dpi_work_end(stream, &work);
    }
    return status;
}

dp_status dpi_call(dp_stream *stream, dpi_arguments *arguments, const dpi_frame *parent)
{
    dp_device *device = stream->device;
    dpi_plan *plan = NULL;
    dp_status status = dpi_plan_get(stream, arguments, parent, &plan);
    if (status == DP_OK)
        status = name_failure(device, arguments->op,
                              dpi_arguments_check_addresses(arguments, plan->spans));
    if (status != DP_OK)
        return status;

    const dpi_method method = plan->choice.method;
    plan->running++;
    if (method != DPI_NOTHING)
        status = stream->layers ? run_watched(stream, arguments, plan, parent)
                                : run(stream, arguments, plan, parent);
    plan->running--;
    /* The parts of a call are not calls of their own, but leaving the device always counts. */
    if (status == DP_OK && (!parent || method == DPI_HOST) && !stream->taped)
        atomic_fetch_add_explicit(&device->route_counts[dpi_method_route(method)], 1,
                                  memory_order_relaxed);
    return status;
}

/* Nothing is planned yet, since fusion may replace the call. */
__attribute__((noinline)) static dp_status record(dp_stream *stream, const dpi_arguments *arguments)
{
    dp_status status = dpi_arguments_check_whole(arguments);
    if (status == DP_OK)
        status = stream->recorder->call(stream->recorder, arguments);
    return name_failure(stream->device, arguments->op, status);
}

dp_status dp_op_call(dp_stream *stream, dp_op op, const dp_value *args, uint32_t count)
{
    if (!stream)
        return dpi_null_argument();
    dpi_arguments arguments;
    dp_status status = dpi_call_read(stream->device, op, args, count, &arguments);
    if (status != DP_OK)
        return status;
    dpi_stream_lock(stream);
    status = stream->recorder ? record(stream, &arguments) : dpi_call(stream, &arguments, NULL);
    dpi_stream_unlock(stream);
    return status;
}

dp_status dpi_call_prepare(dp_stream *stream, dpi_arguments *arguments, const dpi_frame *parent)
{
    dpi_plan *plan = NULL;
    const dp_status status = dpi_plan_get(stream, arguments, parent, &plan);
    if (status != DP_OK || dpi_method_route(plan->choice.method) != DP_ROUTE_COMPOSED)
        return status;
    dpi_frame dry = dpi_frame_make(stream->device, arguments, NULL, parent);
    dry.mode = DPI_DRY;
    dry.stream = stream;
    return plan->choice.method == DPI_STAGED
               ? dpi_staging_run(&dry, arguments, plan->choice.staging)
               : arguments->op->def.compose(&dry.call);
}

dp_status dp_op_prepare(dp_stream *stream, dp_op op, const dp_value *args, uint32_t count)
{
    if (!stream)
        return dpi_null_argument();
    dpi_arguments arguments;
    dp_status status = dpi_call_read(stream->device, op, args, count, &arguments);
    if (status != DP_OK)
        return status;
    dpi_stream_lock(stream);
    status = dpi_call_prepare(stream, &arguments, NULL);
    dpi_stream_unlock(stream);
    return status;
}

static dp_status ask(dp_device *device, dp_op op, const dp_value *args, uint32_t count,
                     dpi_choice *out_choice, dpi_text *why)
{
    dpi_arguments arguments;
    dp_status status = dpi_call_read_checked(device, op, args, count, &arguments);
    if (status == DP_OK)
        status = dpi_route_choose(device, &arguments, NULL, out_choice, why);
    if (status == DP_OK)
        dpi_choice_release(device, out_choice);
    return status;
}

dp_status dp_op_route(dp_device *device, dp_op op, const dp_value *args, uint32_t count,
                      dp_route *out_route, const char **out_reason)
{
    static _Thread_local dpi_text why;
    if (!device || !out_route)
        return dpi_null_argument();
    dpi_choice choice;
    const dp_status status = ask(device, op, args, count, &choice, &why);
    if (status != DP_OK)
        return status;
    *out_route = dpi_method_route(choice.method);
    if (out_reason)
        *out_reason = why.data;
    return DP_OK;
}

dp_status dp_op_deviations(dp_device *device, dp_op op, const dp_value *args, uint32_t count,
                           uint32_t *out_deviations)
{
    if (!device || !out_deviations)
        return dpi_null_argument();
    dpi_choice choice;
    dpi_text why;
    const dp_status status = ask(device, op, args, count, &choice, &why);
    if (status == DP_OK)
        *out_deviations = choice.deviations;
    return status;
}

const char *dp_route_name(dp_route route)
{
    static const char *const names[] = {"native", "composed", "host"};
    return route >= 0 && route <= DP_ROUTE_HOST ? names[route] : "unknown";
}

uint64_t dp_device_route_count(const dp_device *device, dp_route route)
{
    return device && route >= 0 && route <= DP_ROUTE_HOST ? device->route_counts[route] : 0;
}
