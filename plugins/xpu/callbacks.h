/* Level Zero runs no host functions. A thread of the stream's waits for a signal, calls the
 * function, and then gives the signal that the stream waits for. */
#ifndef XPU_CALLBACKS_H
#define XPU_CALLBACKS_H

#include <devplug/plugin.h>

typedef struct xpu_callbacks xpu_callbacks;

dp_status xpu_stream_callback(void *context, void *stream, void (*function)(void *), void *user);

/* Fails, once, if a callback was left out. Both ignore NULL. */
dp_status xpu_callbacks_collect(xpu_callbacks *callbacks);
/* Waits for the thread. */
void xpu_callbacks_destroy(xpu_callbacks *callbacks);

#endif
