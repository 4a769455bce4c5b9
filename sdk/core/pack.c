/* dp_tensor_pack: a constant in the form that a plugin's kernel reads best. */
#include "builtins.h"
#include "call.h"

#include <inttypes.h>

typedef struct packing {
    const dp_kernel *kernel;
    dp_tensor tensor;
    uint64_t bytes; /* 0: the constant stays as it is */
} packing;

static dp_status check_offer(const dp_device *device, const dp_tensor *source, const packing *offer)
{
    const dp_tensor *tensor = &offer->tensor;
    const dpi_span span = dpi_span_of(tensor);
    const bool same =
        tensor->dtype == source->dtype && tensor->rank == source->rank &&
        memcmp(tensor->shape, source->shape, (size_t)source->rank * sizeof *source->shape) == 0;
    if (same && span.begin == 0 && (uint64_t)span.end <= offer->bytes &&
        (tensor->layout == 0 || offer->kernel->pack))
        return DP_OK;
    return dpi_error(
        DP_ERROR_PLUGIN,
        "%s: %s: pack_size changed the dtype or shape, gave strides beyond its %" PRIu64
        " bytes, or gave a layout without a pack function",
        device->id, offer->kernel->op, offer->bytes);
}

/* A packed tensor cannot take the host route, so an offer stands only if the call then stays on
 * the device. */
static dp_status stays_on_device(dp_device *device, const dpi_arguments *arguments, uint32_t index,
                                 const dp_tensor *packed, bool *out_stays)
{
    dpi_arguments replaced = *arguments;
    replaced.values[index] = dp_tensor_value(packed);
    dpi_choice choice;
    dpi_text why;
    const dp_status status = dpi_route_choose(device, &replaced, NULL, &choice, &why);
    *out_stays = status == DP_OK && choice.method != DPI_HOST;
    dpi_choice_release(device, &choice);
    return status == DP_ERROR_UNSUPPORTED ? DP_OK : status;
}

static dp_status find_packing(dp_device *device, dpi_arguments *arguments, uint32_t index,
                              packing *out_packing)
{
    const dp_tensor *source = dpi_argument_tensor(arguments, index);
    const dp_kernel *kernel;
    uint32_t cursor = 0;
    while ((kernel = dpi_kernel_next(device, arguments->op, &cursor))) {
        if (!kernel->pack_size || dpi_kernel_mismatch(kernel, arguments))
            continue;
        const dpi_frame frame = dpi_frame_make(device, arguments, kernel, NULL);
        packing offer = {kernel, dp_tensor_make(NULL, source->dtype, source->rank, source->shape),
                         0};
        offer.bytes = kernel->pack_size(&frame.call, index, &offer.tensor);
        if (offer.bytes == 0)
            continue;
        bool stays = false;
        dp_status status = check_offer(device, source, &offer);
        if (status == DP_OK)
            status = stays_on_device(device, arguments, index, &offer.tensor, &stays);
        if (stays)
            *out_packing = offer;
        if (status != DP_OK || stays)
            return status;
    }
    return DP_OK;
}

static dp_status fill(dp_stream *stream, dpi_arguments *arguments, uint32_t index,
                      const packing *chosen)
{
    const uint32_t scratch_count = stream->scratch.count;
    dpi_frame frame = dpi_frame_make(stream->device, arguments, chosen->kernel, NULL);
    dpi_frame_go_live(&frame, stream);
    const dp_value copy[] = {arguments->values[index], dp_tensor_value(&chosen->tensor)};
    const dp_status status =
        chosen->tensor.layout != 0
            ? chosen->kernel->pack(&frame.call, index, &chosen->tensor)
            : dp_call_op(&frame.call, dp_builtins.relayout, copy, DP_COUNT_OF(copy));
    dpi_plugin_result(stream->device, status, "packing a tensor");
    dpi_scratch_unwind(stream, scratch_count);
    return status;
}

static dp_status fill_watched(dp_stream *stream, dpi_arguments *arguments, uint32_t index,
                              const packing *chosen)
{
    dpi_work work;
    dpi_work_init(&work, "dp_tensor_pack", dp_route_name(DP_ROUTE_NATIVE));
    work.accesses[work.access_count++] =
        (dpi_access){arguments->op->def.args[index].name, *dpi_argument_tensor(arguments, index),
                     DPI_READS, false};
    dpi_work_add_bytes(&work, "packed", chosen->tensor.data, chosen->bytes, DPI_WRITES);
    dpi_stream_lock(stream);
    dp_status status = dpi_work_begin(stream, &work);
    if (status == DP_OK) {
        status = fill(stream, arguments, index, chosen);
        dpi_work_end(stream, &work);
    }
    dpi_stream_unlock(stream);
    return status;
}

static dp_status check_constant(const dp_device *device, const dpi_arguments *arguments,
                                uint32_t index)
{
    const dp_op_def *def = &arguments->op->def;
    const uint32_t inputs = arguments->tensors & ~dpi_arguments_written(arguments);
    if (index >= def->arg_count || !(inputs >> index & 1))
        return dpi_invalid("%s: %s: argument %u is no input tensor of this call, so it cannot be "
                           "packed",
                           device->id, def->name, index);
    const dp_tensor *source = dpi_argument_tensor(arguments, index);
    if (!source->data && dp_tensor_count(source) > 0)
        return dpi_invalid("%s: %s: %s has no memory: its data is NULL", device->id, def->name,
                           def->args[index].name);
    return DP_OK;
}

dp_status dp_tensor_pack(dp_stream *stream, dp_op op, const dp_value *args, uint32_t count,
                         uint32_t index, dp_tensor *out_packed)
{
    if (!stream || !out_packed)
        return dpi_null_argument();
    dpi_arguments arguments;
    dp_status status = dpi_call_read_checked(stream->device, op, args, count, &arguments);
    if (status == DP_OK)
        status = dpi_stream_check_plain(stream, "pack a tensor");
    if (status == DP_OK)
        status = check_constant(stream->device, &arguments, index);
    if (status != DP_OK)
        return status;

    packing chosen = {.tensor = *dpi_argument_tensor(&arguments, index)};
    if (chosen.tensor.layout == 0 && dp_tensor_count(&chosen.tensor) > 0)
        status = find_packing(stream->device, &arguments, index, &chosen);
    if (status == DP_OK && chosen.bytes > 0) {
        status = dp_memory_alloc(stream, chosen.bytes, &chosen.tensor.data);
        if (status == DP_OK)
            status = fill_watched(stream, &arguments, index, &chosen);
        if (status != DP_OK && dp_memory_free(stream, chosen.tensor.data) != DP_OK)
            dpi_log(DP_LOG_ERROR, "%s", dp_last_error());
    }
    if (status == DP_OK)
        *out_packed = chosen.tensor;
    return status;
}
