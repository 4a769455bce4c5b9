#include "validate.h"

#include "core/device.h"

#include "core/arguments.h"

#include <inttypes.h>

enum { LEAKS_NAMED = 5 };

/* Logged too, because a program under suspicion may not look at its statuses. */
static dp_status refuse(const dpi_ledger *own, const char *call, const char *misuse,
                        const dpi_text *details)
{
    dpi_error_set("%s: %s: validation: %s: %s", own->device->id, call, misuse, details->data);
    dpi_log(DP_LOG_ERROR, "%s", dp_last_error());
    return DP_ERROR_INVALID_ARGUMENT;
}

static void describe(dpi_text *text, const dpi_region *region)
{
    if (region->kind == DPI_PINNED || region->kind == DPI_REGISTERED)
        dpi_text_add(text, "%s memory", region->kind == DPI_PINNED ? "pinned" : "registered");
    else
        dpi_text_add(text, "allocation %" PRIu64, region->serial);
    dpi_text_add(text, " (%" PRIuPTR " bytes at 0x%" PRIxPTR ")", region->end - region->begin,
                 region->begin);
}

/* Devices may number their memory alike, so the caller's own comes first. */
static dpi_region *locate(dpi_ledger *all, dpi_ledger *own, uintptr_t begin, uintptr_t end,
                          const dpi_ledger **out_holder)
{
    dpi_region *region = dpi_regions_find(&own->regions, begin, end);
    *out_holder = own;
    for (const dpi_ledger *other = all; other && !region; other = other->next) {
        region = dpi_regions_find(&other->regions, begin, end);
        *out_holder = other;
    }
    return region;
}

static bool is_reachable(const dpi_ledger *own, const dpi_ledger *holder, const dpi_region *region,
                         bool on_host)
{
    if (on_host)
        return region->kind == DPI_PINNED || holder->device->properties.host_addressable;
    const bool is_hosts =
        region->kind == DPI_PINNED || (region->kind == DPI_REGISTERED && holder->device->is_host);
    return holder == own || (is_hosts && own->device->properties.host_addressable);
}

/* `text` names what is at fault. */
static dp_status check_region(const dpi_ledger *own, const dpi_ledger *holder, const char *call,
                              const dpi_region *region, bool on_host, dpi_text *text)
{
    dpi_text_add(text, " is in ");
    describe(text, region);
    if (region->kind == DPI_FREED) {
        dpi_text_add(text, ", which was freed");
        return refuse(own, call, "use after free", text);
    }
    if (is_reachable(own, holder, region, on_host))
        return DP_OK;
    dpi_text_add(text, " of %s%s", holder->device->id, on_host ? ", and must be host memory" : "");
    return refuse(own, call, "the wrong device's memory", text);
}

static dp_status refuse_race(const dpi_ledger *own, const char *call, uint32_t stream,
                             const dpi_access *access, const dpi_touch *earlier, dpi_text *text)
{
    dpi_text_add(text,
                 ", and is %s on stream %u, which has not waited for %s on stream %u; record "
                 "an event there and call dp_stream_wait",
                 access->mode == DPI_READS ? "read" : "written", stream, earlier->work,
                 earlier->moment.stream);
    return refuse(own, call, "missing stream wait", text);
}

/* The region that a range meets, or whose padding it starts in. Where the host's memory is let
 * through, some of that may start right after a region that has no padding. */
static dpi_region *locate_nearby(const dpi_ledger *own, uintptr_t begin, uintptr_t end)
{
    dpi_region *region = dpi_regions_find(&own->regions, begin, end);
    if (region)
        return region;
    region = dpi_regions_find(&own->regions, begin - 1, begin);
    if (!region || !own->device->properties.host_addressable)
        return region;
    const bool is_block = region->kind == DPI_ALLOCATED || region->kind == DPI_FREED;
    return is_block && (begin - region->begin) % own->device->allocator.unit ? region : NULL;
}

/* *out_region stays NULL for host memory that nobody has registered. */
static dp_status check_access(dpi_ledger *all, dpi_ledger *own, uint32_t stream, const char *call,
                              const dpi_access *access, dpi_region **out_region)
{
    const dpi_span span = dpi_span_of(&access->view);
    const uintptr_t address = (uintptr_t)access->view.data;
    const uintptr_t begin = address + (uintptr_t)span.begin;
    const uintptr_t end = address + (uintptr_t)span.end;
    if (span.end == 0)
        return DP_OK;
    const dpi_ledger *holder = NULL;
    dpi_region *region = locate(all, own, address, address + 1, &holder);
    if (!region && !access->on_host) {
        region = locate_nearby(own, begin, end);
        holder = own;
    }

    dpi_text text;
    dpi_text_clear(&text);
    dpi_text_add(&text, "%s at %p", access->name, access->view.data);
    if (!region && (access->on_host || own->device->properties.host_addressable))
        return DP_OK;
    if (!region) {
        dpi_text_add(&text,
                     " is in no allocation of this device: it is out of bounds, long freed or "
                     "the host's. Name the program's own device memory to dp_memory_register");
        return refuse(own, call, "unknown memory", &text);
    }
    const dp_status status = check_region(own, holder, call, region, access->on_host, &text);
    if (status != DP_OK)
        return status;
    /* A module is written for one device, which may well reach pinned memory. */
    if (region->kind == DPI_PINNED && !access->on_host && access->mode != DPI_MAY_TOUCH &&
        !own->device->properties.host_addressable) {
        dpi_text_add(&text, ", and must be device memory");
        return refuse(own, call, "the wrong device's memory", &text);
    }
    const bool inside = begin >= region->begin && end <= region->end;
    if (!inside && access->mode != DPI_MAY_TOUCH) {
        dpi_text_add(&text, ", but reaches from its byte %" PRIdPTR " up to %" PRIdPTR,
                     (intptr_t)(begin - region->begin), (intptr_t)(end - region->begin));
        return refuse(own, call, "out of bounds", &text);
    }
    const dpi_touch *earlier = dpi_region_race(region, stream, access);
    *out_region = region;
    return earlier ? refuse_race(own, call, stream, access, earlier, &text) : DP_OK;
}

dp_status dpi_misuse_check_work(dpi_ledger *all, dpi_ledger *own, uint32_t stream,
                                const dpi_work *work)
{
    dpi_region *regions[DP_MAX_ARGS] = {0};
    dp_status status = DP_OK;
    for (uint32_t i = 0; status == DP_OK && i < work->access_count; i++)
        status = check_access(all, own, stream, work->name, &work->accesses[i], &regions[i]);
    if (status != DP_OK)
        return status;
    const dpi_moment moment = dpi_order_advance(stream);
    for (uint32_t i = 0; status == DP_OK && i < work->access_count; i++)
        if (regions[i])
            status = dpi_region_touch(regions[i], moment, work->name, &work->accesses[i]);
    return status;
}

dp_status dpi_misuse_find_block(dpi_ledger *all, dpi_ledger *own, const char *call,
                                const void *memory, dpi_region_kind kind, dpi_region **out_region)
{
    const dpi_ledger *holder = NULL;
    dpi_region *region = locate(all, own, (uintptr_t)memory, (uintptr_t)memory + 1, &holder);
    dpi_text text;
    dpi_text_clear(&text);
    dpi_text_add(&text, "%p", memory);
    const dp_status status = region ? check_region(own, holder, call, region, false, &text) : DP_OK;
    if (status != DP_OK)
        return status;
    if (!region || holder != own || region->kind != kind || region->begin != (uintptr_t)memory) {
        dpi_text_add(&text, "%s is not from %s on this device", region ? ", and" : "",
                     kind == DPI_ALLOCATED ? "dp_memory_alloc"
                     : kind == DPI_PINNED  ? "dp_pinned_alloc"
                                           : "dp_memory_register");
        return refuse(own, call, "unknown memory", &text);
    }
    *out_region = region;
    return DP_OK;
}

dp_status dpi_misuse_check_free(const dpi_ledger *own, const char *call, const dpi_region *region,
                                uint32_t stream)
{
    const dpi_touch *touch = dpi_region_straggler(region, stream);
    if (!touch)
        return DP_OK;
    dpi_text text;
    dpi_text_clear(&text);
    describe(&text, region);
    dpi_text_add(&text, " may still be in use by %s on stream %u; %s", touch->work,
                 touch->moment.stream,
                 stream ? "wait for that stream, or name it to dp_memory_record_use"
                        : "synchronise that stream first");
    return refuse(own, call, "missing stream wait", &text);
}

dp_status dpi_misuse_check_registration(dpi_ledger *own, const void *memory, uint64_t bytes)
{
    const uintptr_t begin = (uintptr_t)memory;
    const dpi_region *known = dpi_regions_find(&own->regions, begin, begin + bytes);
    if (!known && begin + bytes > begin)
        return DP_OK;
    dpi_text text;
    dpi_text_clear(&text);
    dpi_text_add(&text, "the %" PRIu64 " bytes at %p %s", bytes, memory,
                 known ? "overlap " : "pass the last address");
    if (known)
        describe(&text, known);
    return refuse(own, "dp_memory_register", "out of bounds", &text);
}

typedef struct leaks {
    dpi_text names;
    uint64_t count, bytes;
} leaks;

static void count_leak(const dpi_region *region, void *user)
{
    leaks *found = user;
    if (region->kind != DPI_ALLOCATED && region->kind != DPI_PINNED)
        return;
    found->bytes += region->end - region->begin;
    if (++found->count > LEAKS_NAMED)
        return;
    dpi_text_separate(&found->names, ", ");
    describe(&found->names, region);
}

void dpi_misuse_report_leaks(const dpi_ledger *own, const char *when)
{
    leaks found = {.count = 0};
    dpi_regions_visit(own->regions, count_leak, &found);
    if (found.count > 0)
        dpi_log(DP_LOG_ERROR,
                "%s: validation: leak: %" PRIu64 " bytes in %" PRIu64 " block%s not freed %s: %s%s",
                own->device->id, found.bytes, found.count, found.count == 1 ? "" : "s", when,
                found.names.data, found.count > LEAKS_NAMED ? " and more" : "");
    if (own->streams > 0 || own->events > 0)
        dpi_log(DP_LOG_ERROR, "%s: validation: leak: not destroyed %s: %d stream%s and %d event%s",
                own->device->id, when, own->streams, own->streams == 1 ? "" : "s", own->events,
                own->events == 1 ? "" : "s");
}
