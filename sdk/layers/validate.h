/* DEVPLUG_VALIDATE. validate.c keeps the books, and misuse.c judges by them. */
#ifndef DP_LAYERS_VALIDATE_H
#define DP_LAYERS_VALIDATE_H

#include "regions.h"

typedef struct dpi_ledger {
    struct dpi_ledger *next; /* of every device that is open */
    dp_device *device;
    dpi_regions regions;
    uint64_t allocations;
    int streams, events;
} dpi_ledger;

/* All run under the layer's lock. `all` is the first ledger, and a stream is its number. */

/* Finds the memory of each access, and refuses the work or notes it. */
dp_status dpi_misuse_check_work(dpi_ledger *all, dpi_ledger *own, uint32_t stream,
                                const dpi_work *work);

/* The live region of `kind` that starts at `memory`, for the function `call`. */
dp_status dpi_misuse_find_block(dpi_ledger *all, dpi_ledger *own, const char *call,
                                const void *memory, dpi_region_kind kind, dpi_region **out_region);

/* Refuses to free, on `stream` or at once for 0, what queued work may still use. */
dp_status dpi_misuse_check_free(const dpi_ledger *own, const char *call, const dpi_region *region,
                                uint32_t stream);

dp_status dpi_misuse_check_registration(dpi_ledger *own, const void *memory, uint64_t bytes);

/* `when` is "when the device closed" or the like. */
void dpi_misuse_report_leaks(const dpi_ledger *own, const char *when);

#endif
