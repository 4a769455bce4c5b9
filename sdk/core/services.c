/* The table of services that plugins, and the built-in operators, are handed. */
#include "call.h"
#include "util.h"

/* A kernel that calls its own operator with its own arguments would otherwise overflow the stack.
 */
enum { MAX_NESTING = 12 };

static dp_status check_frame(const dpi_frame *frame, const char *service)
{
    int depth = 1;
    for (const dpi_frame *outer = frame->parent; outer; outer = outer->parent)
        depth++;
    if (frame->mode == DPI_PURE)
        return dpi_error(DP_ERROR_PLUGIN, "%s is for run, pack and compose only", service);
    if (depth > MAX_NESTING)
        return dpi_error(DP_ERROR_PLUGIN, "operators are nested more than %d deep", MAX_NESTING);
    return DP_OK;
}

static dp_status scratch(const dp_call *call, uint64_t bytes, void **out_memory)
{
    dpi_frame *frame = (dpi_frame *)call;
    dp_status status = check_frame(frame, "dp_call_scratch");
    if (status == DP_OK && frame->mode == DPI_LIVE) {
        status = dpi_scratch_take(frame->stream, bytes, out_memory);
    } else if (status == DP_OK) {
        /* An odd multiple of an alignment. A route may count on no more than the device's, and a
         * plan that is to be found again needs the one that blocks really have. */
        const uint64_t alignment =
            frame->stream ? frame->device->allocator.unit : frame->device->properties.alignment;
        *out_memory = (void *)(frame->made_up + alignment);
        frame->made_up += dpi_round_up(bytes, 2 * alignment);
    }
    return dpi_error_lend(status);
}

static dp_status call_op(const dp_call *call, dp_op op, const dp_value *args, uint32_t count)
{
    dpi_frame *frame = (dpi_frame *)call;
    dp_status status = check_frame(frame, "dp_call_op");
    if (status != DP_OK)
        return dpi_error_lend(status);
    if (!frame->stream)
        return dpi_error_lend(dpi_route_rehearse(frame, op, args, count));
    dpi_arguments arguments;
    status = dpi_call_read(frame->device, op, args, count, &arguments);
    if (status == DP_OK)
        status = frame->mode == DPI_DRY ? dpi_call_prepare(frame->stream, &arguments, frame)
                                        : dpi_call(frame->stream, &arguments, frame);
    return dpi_error_lend(status);
}

static const dp_host services = {.size = sizeof services,
                                 .abi_major = DP_ABI_MAJOR,
                                 .abi_minor = DP_ABI_MINOR,
                                 .fail = dpi_error_from_plugin,
                                 .log = dpi_log,
                                 .set_property = dpi_properties_set,
                                 .scratch = scratch,
                                 .call_op = call_op};

const dp_host *dp_plugin_host = &services;
