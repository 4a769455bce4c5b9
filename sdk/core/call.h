/* Runs a call by its plan. */
#ifndef DP_CORE_CALL_H
#define DP_CORE_CALL_H

#include "stream.h"

/* dpi_arguments_read on a working device, with the device and the operator named in a failure. */
dp_status dpi_call_read(const dp_device *device, dp_op op, const dp_value *args, uint32_t count,
                        dpi_arguments *out_arguments);

/* The same with dpi_arguments_check, for callers that use no plan. */
dp_status dpi_call_read_checked(const dp_device *device, dp_op op, const dp_value *args,
                                uint32_t count, dpi_arguments *out_arguments);

/* Plans and runs on the locked stream. `parent` is the operator that makes the call, or NULL. */
dp_status dpi_call(dp_stream *stream, dpi_arguments *arguments, const dpi_frame *parent);

/* Plans a call and its parts on the locked stream. */
dp_status dpi_call_prepare(dp_stream *stream, dpi_arguments *arguments, const dpi_frame *parent);

/* Lets the frame's callback queue work on the locked stream. A fault is reported under the name of
 * the operator that the program called. */
static inline void dpi_frame_go_live(dpi_frame *frame, dp_stream *stream)
{
    frame->mode = DPI_LIVE;
    frame->stream = stream;
    frame->call.stream = stream->handle;
    frame->call.status = stream->faults.word;
    const dpi_frame *outermost = frame;
    while (outermost->parent)
        outermost = outermost->parent;
    frame->call.ticket = dpi_faults_ticket(&stream->faults, outermost->call.op);
}

/* host_route.c. Fails if the fallback setting, or a capture by the driver, forbids the route. */
dp_status dpi_host_route_check(dp_stream *stream, const dpi_arguments *arguments, const char *why);
/* Obeys the fallback setting, and returns once the outputs are on the device. */
dp_status dpi_host_route(dp_stream *stream, const dpi_arguments *arguments, const dpi_plan *plan);

#endif
