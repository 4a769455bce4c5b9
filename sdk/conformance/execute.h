/* Running one call on a device, with its tensors laid out between guard bands. */
#ifndef DP_CONFORMANCE_EXECUTE_H
#define DP_CONFORMANCE_EXECUTE_H

#include "data.h"
#include "suite.h"

/* What fills outputs, guard bands and gaps. The first is NaN in every float, so that reading it
 * shows; the second tells an element that was not written from one that should be NaN or -1. */
enum { DP_POISON_FIRST = 0xff, DP_POISON_SECOND = 0x5a };

typedef struct dp_execution {
    dp_stream *stream;
    const dp_case *test;
    const dp_operands *inputs;
    dp_variant variant;
    uint64_t seed;
    int poison;
    bool replayed; /* the call is captured in a graph, and that is replayed */
} dp_execution;

/* Runs the call and makes `out_results` a copy of the inputs' call in which just the tensors that
 * were written have data; free it whether or not this succeeds. False if the call fails, faults
 * other than as the case says, or changes a byte that is not its own, and if it is skipped. */
bool dp_execute(const dp_execution *how, dp_operands *out_results, dp_outcome *outcome);

/* The call as dp_execute lays it out, before any packing. Its addresses are made up: they have the
 * right alignment, and are equal only where tensors alias. */
void dp_execute_layout(const dp_case *test, dp_variant variant, uint64_t seed,
                       dp_operands *out_call);

/* Notes the route of the call and its deviations. False, with the outcome skipped, if the route is
 * `host` or the case needs what a deviation gives up. */
bool dp_execute_route(dp_stream *stream, const dp_case *test, const dp_operands *call,
                      dp_outcome *outcome);

/* Waits for the stream and frees `count` blocks, any of which may be NULL. Returns `succeeded`,
 * unless that was true and this fails. */
bool dp_execute_release(dp_stream *stream, void *const *blocks, uint32_t count, bool succeeded,
                        dp_report *report);

#endif
