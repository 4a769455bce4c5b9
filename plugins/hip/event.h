/* HIP leaves it undefined to record an event that is still pending, so sdk/gpu keeps the events. */
#ifndef HIP_EVENT_H
#define HIP_EVENT_H

#include <host/events.h>

extern const gpu_event_calls hip_event_calls;

#endif
