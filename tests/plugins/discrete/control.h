/* What tests can see of the discrete plugin, and do to it. They find `discrete_control` with dlsym.
 *
 * The environment shapes the card when it is opened:
 *   DISCRETE_SEED        seeds the delays of its streams
 *   DISCRETE_MEMORY      its bytes of memory
 *   DISCRETE_MAX_ALLOC   its largest allocation
 *   DISCRETE_OPS         the operators that have kernels, separated by commas; all if unset
 *   DISCRETE_TRAITS      any of: f32-only, contiguous-only, old-layer-norm (it knows no `mean`),
 *                        misaligned (alloc ignores the alignment), no-streams, no-events,
 *                        no-callbacks, no-pinned, no-peers, no-available, no-scalars,
 *                        primitives (it has no other kernels), few-dtypes (only f32, i64
 *                        and bool, where docs/operators.md asks for no more), rough-divide
 *                        (its f32 quotients are one place too near 0), graphs, modules and
 *                        collectives (it has that extension), lazy (streams have no threads, and
 *                        run only as far as the host waits, or one job for each poll), forgetful
 *                        (it never runs the first callback)
 *   DISCRETE_DLPACK      the DLPack device type that it claims
 *   DISCRETE_FAULT       one mistake to make, by its name in faults.c
 *   DISCRETE_DEVIATIONS  what every kernel declares, such as flushed-denormals; separated by commas
 *   DISCRETE_JOURNAL     if set, prints a line to stderr for each kernel, copy, allocation, record
 *                        of a timed event, and each time that the host waits or polls
 */
#ifndef DISCRETE_CONTROL_H
#define DISCRETE_CONTROL_H

#include <devplug/types.h>

enum { DISCRETE_ALIGNMENT = 512, DISCRETE_TAIL_PADDING = 32, DISCRETE_PACKED = 7 };

typedef struct discrete_controls {
    _Atomic int open_devices, live_blocks, live_pinned, live_streams, live_events, live_plans;
    _Atomic int plans_made, peer_copies, last_priority, live_graphs, graph_launches;
    void *_Atomic last_scratch;
    _Atomic dp_status fail_next_copy;  /* returned once, by the next copy on any stream */
    _Atomic dp_status fail_next_sync;  /* likewise, by the next synchronisation */
    _Atomic dp_status fail_next_graph; /* and by the end of the next recording */
    _Atomic int fail_silently;         /* those failures set no message */
    _Atomic uint64_t capture;          /* what every stream says it is capturing */
    /* Set before the plugin starts. Every function that can fail asks it first, with a name such as
     * "dp_plugin.alloc", and fails with its answer. */
    dp_status (*gate)(const char *function);
    _Atomic int halted; /* queued copies and kernels do nothing, as on a card that is lost */
} discrete_controls;

#endif
