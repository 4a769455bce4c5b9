/* The memory of one device as the validation layer knows it, and the unfinished work on each piece.
 * The layer's lock guards all of this. */
#ifndef DP_LAYERS_REGIONS_H
#define DP_LAYERS_REGIONS_H

#include "core/layer.h"
#include "order.h"

typedef enum dpi_region_kind {
    DPI_ALLOCATED,
    DPI_FREED, /* until its addresses are given out again, or go back to the driver */
    DPI_PINNED,
    DPI_REGISTERED
} dpi_region_kind;

typedef struct dpi_touch {
    dpi_moment moment;
    dpi_access_mode mode;
    dp_tensor view;
    char work[40];
} dpi_touch;

typedef struct dpi_region {
    uintptr_t begin, end;
    dpi_region_kind kind;
    uint64_t serial;   /* counts the device's allocations, from 1 */
    uint32_t owner;    /* the stream that allocated it */
    uint32_t *sharers; /* the streams named to dp_memory_record_use */
    uint32_t sharer_count;
    dpi_touch *touches; /* oldest first */
    uint32_t touch_count;
} dpi_region;

/* A search tree of regions that do not overlap; NULL is empty. */
typedef void *dpi_regions;

/* Some region that meets the range, or NULL. */
dpi_region *dpi_regions_find(const dpi_regions *regions, uintptr_t begin, uintptr_t end);
/* Replaces whatever met the range. NULL without memory. */
dpi_region *dpi_regions_add(dpi_regions *regions, uintptr_t begin, uintptr_t end,
                            dpi_region_kind kind);
void dpi_regions_clear(dpi_regions *regions, uintptr_t begin, uintptr_t end);
/* In the order of their addresses. */
void dpi_regions_visit(dpi_regions regions, void (*visit)(const dpi_region *, void *), void *user);

dp_status dpi_region_touch(dpi_region *region, dpi_moment moment, const char *work,
                           const dpi_access *access);
dp_status dpi_region_share(dpi_region *region, uint32_t stream);

/* Earlier work that `access` on `stream` would race with, or NULL. */
const dpi_touch *dpi_region_race(const dpi_region *region, uint32_t stream,
                                 const dpi_access *access);
/* Work that could still run once the region is freed on `stream`, or at once for 0; or NULL. */
const dpi_touch *dpi_region_straggler(const dpi_region *region, uint32_t stream);

#endif
