#include "regions.h"

#include "core/arguments.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>

/* Beyond this many unfinished touches of one region the oldest are dropped, and races with them go
 * unseen. */
enum { MAX_TOUCHES = 64 };

static int compare(const void *first, const void *second)
{
    const dpi_region *a = first;
    const dpi_region *b = second;
    return a->end <= b->begin ? -1 : a->begin >= b->end;
}

dpi_region *dpi_regions_find(const dpi_regions *regions, uintptr_t begin, uintptr_t end)
{
    dpi_region **found = tfind(&(dpi_region){.begin = begin, .end = end}, regions, compare);
    return found ? *found : NULL;
}

void dpi_regions_clear(dpi_regions *regions, uintptr_t begin, uintptr_t end)
{
    for (dpi_region *region; (region = dpi_regions_find(regions, begin, end));) {
        tdelete(region, regions, compare);
        free(region->sharers);
        free(region->touches);
        free(region);
    }
}

dpi_region *dpi_regions_add(dpi_regions *regions, uintptr_t begin, uintptr_t end,
                            dpi_region_kind kind)
{
    dpi_regions_clear(regions, begin, end);
    dpi_region *region = malloc(sizeof *region);
    if (!region)
        return NULL;
    *region = (dpi_region){.begin = begin, .end = end, .kind = kind};
    if (tsearch(region, regions, compare))
        return region;
    free(region);
    return NULL;
}

typedef struct visitor {
    void (*visit)(const dpi_region *, void *);
    void *user;
} visitor;

static void visit_node(const void *node, VISIT when, void *closure)
{
    const visitor *guest = closure;
    if (when == postorder || when == leaf)
        guest->visit(*(const dpi_region *const *)node, guest->user);
}

void dpi_regions_visit(dpi_regions regions, void (*visit)(const dpi_region *, void *), void *user)
{
    twalk_r(regions, visit_node, &(visitor){visit, user});
}

static bool is_repeated_by(const dpi_touch *touch, dpi_moment moment, const dpi_access *access)
{
    const dp_tensor *a = &touch->view;
    const dp_tensor *b = &access->view;
    const size_t axes = (size_t)a->rank * sizeof *a->shape;
    return touch->moment.stream == moment.stream && touch->mode == access->mode &&
           a->data == b->data && a->dtype == b->dtype && a->rank == b->rank &&
           memcmp(a->shape, b->shape, axes) == 0 && memcmp(a->strides, b->strides, axes) == 0;
}

dp_status dpi_region_touch(dpi_region *region, dpi_moment moment, const char *work,
                           const dpi_access *access)
{
    uint32_t kept = 0;
    for (uint32_t i = region->touch_count == MAX_TOUCHES; i < region->touch_count; i++) {
        const dpi_touch *touch = &region->touches[i];
        if (!dpi_order_is_finished(touch->moment) && !is_repeated_by(touch, moment, access))
            region->touches[kept++] = *touch;
    }
    region->touch_count = kept;
    dpi_touch *touches = realloc(region->touches, (kept + 1) * sizeof *touches);
    if (!touches)
        return dpi_no_host_memory();
    region->touches = touches;
    dpi_touch *touch = &touches[region->touch_count++];
    *touch = (dpi_touch){.moment = moment, .mode = access->mode, .view = access->view};
    snprintf(touch->work, sizeof touch->work, "%s", work);
    return DP_OK;
}

dp_status dpi_region_share(dpi_region *region, uint32_t stream)
{
    for (uint32_t i = 0; i < region->sharer_count; i++)
        if (region->sharers[i] == stream)
            return DP_OK;
    uint32_t *sharers = realloc(region->sharers, (region->sharer_count + 1) * sizeof *sharers);
    if (!sharers)
        return dpi_no_host_memory();
    region->sharers = sharers;
    sharers[region->sharer_count++] = stream;
    return DP_OK;
}

const dpi_touch *dpi_region_race(const dpi_region *region, uint32_t stream,
                                 const dpi_access *access)
{
    for (uint32_t i = region->touch_count; access->mode != DPI_MAY_TOUCH && i-- > 0;) {
        const dpi_touch *touch = &region->touches[i];
        if (touch->mode == DPI_MAY_TOUCH ||
            (touch->mode == DPI_READS && access->mode == DPI_READS) ||
            dpi_order_follows(stream, touch->moment))
            continue;
        if (touch->view.layout || access->view.layout ||
            dpi_tensors_overlap(&touch->view, &access->view))
            return touch;
    }
    return NULL;
}

const dpi_touch *dpi_region_straggler(const dpi_region *region, uint32_t stream)
{
    for (uint32_t i = region->touch_count; i-- > 0;) {
        const dpi_moment moment = region->touches[i].moment;
        bool covered = dpi_order_is_finished(moment) ||
                       (stream && dpi_order_follows(stream, moment)) ||
                       (region->owner && dpi_order_follows(region->owner, moment));
        for (uint32_t sharer = 0; sharer < region->sharer_count; sharer++)
            covered |= dpi_order_follows(region->sharers[sharer], moment);
        if (!covered)
            return &region->touches[i];
    }
    return NULL;
}
