/* An event may not be reset or destroyed while queued work names it, so sdk/gpu keeps the events.
 * The native event of a mark is an xpu_signal. */
#ifndef XPU_EVENT_H
#define XPU_EVENT_H

#include <host/events.h>

extern const gpu_event_calls xpu_event_calls;

#endif
