/* A device's pinned host memory: what callers hold, and the streams' status words. */
#ifndef DP_CORE_PINNED_H
#define DP_CORE_PINNED_H

#include "error.h"
#include "table.h"

#include <pthread.h>

typedef struct dpi_pinned {
    pthread_mutex_t lock;
    dpi_table blocks;
    struct dpi_word_page *pages;
} dpi_pinned;

void dpi_pinned_init(dpi_pinned *pinned);
void dpi_pinned_release(dp_device *device);

/* Words come from shared pages that stay until the device closes, because drivers pin slowly and
 * stall every stream to unpin. A word starts as 0. */
dp_status dpi_status_word_take(dp_device *device, volatile uint64_t **out_word);
void dpi_status_word_return(dp_device *device, volatile uint64_t *word);

#endif
