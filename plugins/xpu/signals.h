/* A pool of Level Zero's events, called signals here to tell them from devplug's. */
#ifndef XPU_SIGNALS_H
#define XPU_SIGNALS_H

#include <pthread.h>
#include <stdbool.h>

#include "driver.h"

typedef struct xpu_signal {
    struct xpu_signal *next_free;
    ze_event_handle_t handle;
    uint64_t *ticks;  /* in host memory, for the GPU to write its clock to */
    double queued_at; /* by the host's clock, in seconds */
    bool used;        /* it needs a reset before its next use */
} xpu_signal;

typedef struct xpu_signals {
    ze_context_handle_t context;
    ze_device_handle_t device;
    pthread_mutex_t lock;
    struct signal_block *blocks;
    xpu_signal *free;
} xpu_signals;

#define XPU_SIGNALS_INIT(context, device)                                                          \
    ((xpu_signals){context, device, PTHREAD_MUTEX_INITIALIZER, NULL, NULL})

/* Any thread may take a signal, and give it back once no queued work names it. */
ze_result_t xpu_signals_take(xpu_signals *pool, xpu_signal **out_signal);
void xpu_signals_give(xpu_signals *pool, xpu_signal *signal);
void xpu_signals_release(xpu_signals *pool);

/* Makes it unsignalled, for a new use. */
ze_result_t xpu_signal_clear(xpu_signal *signal);

#endif
