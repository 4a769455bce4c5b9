#include "validate.h"

#include "core/stream.h"
#include "layers.h"

#include <stdlib.h>

/* A freed block is held back for this many allocations, so that a stale address shows as freed
 * rather than as the next tenant's. */
enum { QUARANTINE = 16 };

/* Recursive, because the host's log handler may answer a misuse with exit. */
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static dpi_ledger *ledgers;

static void forget_parent(void)
{
    lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    ledgers = NULL;
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(NULL, NULL, forget_parent);
}

/* After the program's own exit handlers, which may release what it holds. */
__attribute__((destructor)) static void report_at_exit(void)
{
    pthread_mutex_lock(&lock);
    for (const dpi_ledger *ledger = ledgers; ledger; ledger = ledger->next) {
        dpi_log_at_exit();
        dpi_misuse_report_leaks(ledger, "at exit");
    }
    pthread_mutex_unlock(&lock);
}

static dp_status attach(dp_device *device, void **out_state)
{
    const char *setting = secure_getenv("DEVPLUG_VALIDATE");
    if (!setting || !*setting || strcmp(setting, "0") == 0)
        return DP_OK;
    if (strcmp(setting, "1") != 0)
        return dpi_invalid("DEVPLUG_VALIDATE is \"%.40s\"; it takes 1 or 0", setting);
    dpi_ledger *ledger = calloc(1, sizeof *ledger);
    if (!ledger)
        return dpi_no_host_memory();
    ledger->device = device;
    device->allocator.quarantine = QUARANTINE;
    pthread_mutex_lock(&lock);
    ledger->next = ledgers;
    *out_state = ledgers = ledger;
    pthread_mutex_unlock(&lock);
    return DP_OK;
}

static void detach(dpi_ledger *ledger)
{
    dpi_misuse_report_leaks(ledger, "when the device closed");
    dpi_regions_clear(&ledger->regions, 0, UINTPTR_MAX);
    dpi_ledger **link = &ledgers;
    while (*link != ledger)
        link = &(*link)->next;
    *link = ledger->next;
    free(ledger);
}

static dp_status note_allocation(dpi_ledger *ledger, uint32_t stream, const dpi_notice *notice)
{
    const uintptr_t begin = (uintptr_t)notice->memory;
    dpi_region *region =
        dpi_regions_add(&ledger->regions, begin, begin + notice->bytes, DPI_ALLOCATED);
    if (!region)
        return dpi_no_host_memory();
    region->serial = ++ledger->allocations;
    region->owner = stream;
    /* The block may be one that the stream's earlier work still uses. */
    dpi_work work;
    dpi_work_init(&work, "its allocation", "");
    dpi_work_add_bytes(&work, "", notice->memory, notice->bytes, DPI_WRITES);
    const dp_status status =
        dpi_region_touch(region, dpi_order_now(stream), work.name, work.accesses);
    if (status != DP_OK)
        dpi_regions_clear(&ledger->regions, begin, begin + notice->bytes);
    return status;
}

static dp_status note_release(dpi_ledger *ledger, uint32_t stream, const void *memory,
                              dpi_region_kind kind, const char *call)
{
    dpi_region *region = NULL;
    dp_status status = dpi_misuse_find_block(ledgers, ledger, call, memory, kind, &region);
    /* A host's allocator may be stream-ordered, and a lost device runs nothing. */
    if (status == DP_OK && kind != DPI_REGISTERED && ledger->device->health == DPI_DEVICE_WORKING)
        status = dpi_misuse_check_free(ledger, call, region, stream);
    if (status == DP_OK && kind == DPI_ALLOCATED)
        region->kind = DPI_FREED;
    else if (status == DP_OK)
        dpi_regions_clear(&ledger->regions, region->begin, region->end);
    return status;
}

static dp_status note_memory(dpi_ledger *ledger, uint32_t stream, const dpi_notice *notice)
{
    const void *memory = notice->memory;
    const uintptr_t begin = (uintptr_t)memory;
    const uintptr_t end = begin + notice->bytes;
    dpi_region *region = NULL;
    dp_status status = DP_OK;
    switch (notice->what) {
    case DPI_MEMORY_ALLOCATED:
        return note_allocation(ledger, stream, notice);
    case DPI_MEMORY_SHARED:
        status = dpi_misuse_find_block(ledgers, ledger, "dp_memory_record_use", memory,
                                       DPI_ALLOCATED, &region);
        return status == DP_OK ? dpi_region_share(region, stream) : status;
    case DPI_MEMORY_FREEING:
        return note_release(ledger, stream, memory, DPI_ALLOCATED, "dp_memory_free");
    case DPI_MEMORY_UNPINNING:
        return note_release(ledger, 0, memory, DPI_PINNED, "dp_pinned_free");
    case DPI_MEMORY_UNREGISTERING:
        return note_release(ledger, 0, memory, DPI_REGISTERED, "dp_memory_unregister");
    case DPI_MEMORY_RETURNED:
        dpi_regions_clear(&ledger->regions, begin, end);
        return DP_OK;
    case DPI_MEMORY_REGISTERING:
        status = dpi_misuse_check_registration(ledger, memory, notice->bytes);
        if (status == DP_OK && !dpi_regions_add(&ledger->regions, begin, end, DPI_REGISTERED))
            status = dpi_no_host_memory();
        return status;
    default:
        return dpi_regions_add(&ledger->regions, begin, end, DPI_PINNED) ? DP_OK
                                                                         : dpi_no_host_memory();
    }
}

static dp_status note_event(dpi_ledger *ledger, uint32_t stream, dpi_happening what, void **state)
{
    dpi_clock *clock = *state;
    if (what == DPI_EVENT_OPENED) {
        *state = calloc(1, sizeof *clock);
        ledger->events += *state && !stream;
        return *state ? DP_OK : dpi_no_host_memory();
    }
    /* The event may be that of a device which was opened while the layer was off. */
    if (!clock)
        return DP_OK;
    if (what == DPI_EVENT_RECORDED)
        return dpi_order_record(stream, clock);
    if (what == DPI_EVENT_AWAITED)
        return dpi_order_await(stream, clock);
    if (what == DPI_EVENT_FINISHED) {
        dpi_order_finish_event(clock);
        return DP_OK;
    }
    ledger->events -= !stream;
    free(clock->moments);
    free(clock);
    return DP_OK;
}

static dp_status note_stream(dpi_ledger *ledger, uint32_t stream, dpi_happening what, void **state)
{
    if (what == DPI_STREAM_OPENED) {
        *state = (void *)(uintptr_t)dpi_order_add_stream();
        ledger->streams += *state != NULL;
        return *state ? DP_OK : dpi_no_host_memory();
    }
    if (stream && what == DPI_STREAM_FINISHED) {
        dpi_order_finish_stream(stream);
    } else if (stream && what == DPI_STREAM_CLOSING) {
        dpi_order_remove_stream(stream);
        ledger->streams--;
    }
    return DP_OK;
}

/* 0 for none, and for a stream of a device that was opened while the layer was off. */
static uint32_t number_of(const dp_stream *stream, int position)
{
    return stream ? (uint32_t)(uintptr_t)stream->layer_states[position] : 0;
}

static dp_status note(const dpi_notice *notice, int position)
{
    dpi_ledger *ledger = notice->device->layer_states[position];
    dp_stream *handle = notice->stream;
    const uint32_t stream = number_of(handle, position);
    const uint32_t leader = number_of(notice->leader, position);
    if (stream && handle->shared_with_host)
        dpi_order_trust(stream);
    if (notice->what == DPI_DEVICE_CLOSING) {
        detach(ledger);
        return DP_OK;
    }
    if (notice->what == DPI_STREAM_FOLLOWS)
        return leader ? dpi_order_follow(stream, leader) : DP_OK;
    if (notice->what <= DPI_STREAM_CLOSING && handle)
        return note_stream(ledger, stream, notice->what, &handle->layer_states[position]);
    if (notice->what <= DPI_EVENT_CLOSING)
        return note_event(ledger, stream, notice->what, &notice->event_states[position]);
    if (notice->what <= DPI_MEMORY_UNREGISTERING)
        return note_memory(ledger, stream, notice);
    /* The parts of an operator use scratch memory, which a host's allocator does not register. */
    if (notice->what == DPI_WORK_BEGINS && !notice->work->nested)
        return dpi_misuse_check_work(ledgers, ledger, stream, notice->work);
    return DP_OK;
}

static dp_status notice_locked(const dpi_notice *notice, int position)
{
    pthread_mutex_lock(&lock);
    const dp_status status = note(notice, position);
    pthread_mutex_unlock(&lock);
    return status;
}

const dpi_layer dpi_validate_layer = {attach, notice_locked};
