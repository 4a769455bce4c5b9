#include "faults.h"

#include "device.h"

#include <stdio.h>
#include <stdlib.h>

struct dpi_epoch {
    _Atomic int references;
    pthread_mutex_t lock;
    volatile uint64_t *word; /* NULL once the epoch is over */
    const char *device_id;   /* valid as long as `word` */
    dp_status status;
    uint32_t failed_call;
    char message[512];
};

static dpi_epoch *epoch_create(volatile uint64_t *word, const char *device_id)
{
    dpi_epoch *epoch = calloc(1, sizeof *epoch);
    if (epoch) {
        epoch->references = 1;
        pthread_mutex_init(&epoch->lock, NULL);
        epoch->word = word;
        epoch->device_id = device_id;
    }
    return epoch;
}

static void epoch_drop(dpi_epoch *epoch)
{
    if (--epoch->references == 0) {
        pthread_mutex_destroy(&epoch->lock);
        free(epoch);
    }
}

static const char *fault_text(uint32_t fault)
{
    switch (fault) {
    case DP_FAULT_INDEX:
        return "an index is out of range";
    case DP_FAULT_LENGTH:
        return "the lengths disagree with each other or with the tensors' shapes";
    default:
        return "the kernel met bad data";
    }
}

/* Locks the epoch, and takes in what a kernel has reported. */
static void epoch_enter(dpi_epoch *epoch)
{
    pthread_mutex_lock(&epoch->lock);
    const uint64_t report = epoch->word ? __atomic_load_n(epoch->word, __ATOMIC_ACQUIRE) : 0;
    if (report == 0 || epoch->status != DP_OK)
        return;
    const dp_op_def *def = dp_op_definition(report >> 8 & 0xffffff);
    epoch->status = DP_ERROR_BAD_DATA;
    epoch->failed_call = (uint32_t)(report >> 32);
    snprintf(epoch->message, sizeof epoch->message, "%s: %s: %s", epoch->device_id,
             def ? def->name : "a kernel", fault_text(report & 0xff));
}

static void epoch_leave(dpi_epoch *epoch)
{
    pthread_mutex_unlock(&epoch->lock);
}

static dp_status epoch_check(dpi_epoch *epoch, uint32_t last_call)
{
    epoch_enter(epoch);
    const dp_status status = epoch->failed_call <= last_call ? epoch->status : DP_OK;
    if (status != DP_OK)
        dpi_error_set("%s", epoch->message);
    epoch_leave(epoch);
    return status;
}

static bool epoch_ended_well(dpi_epoch *epoch)
{
    epoch_enter(epoch);
    const bool well = !epoch->word && epoch->status == DP_OK;
    epoch_leave(epoch);
    return well;
}

static void epoch_end(dpi_epoch *epoch)
{
    epoch_enter(epoch);
    epoch->word = NULL;
    epoch_leave(epoch);
    epoch_drop(epoch);
}

static void history_clear(dpi_history *history)
{
    while (history->count > 0)
        epoch_drop(history->items[--history->count].epoch);
}

void dpi_history_release(dpi_history *history)
{
    history_clear(history);
    free(history->items);
}

static dp_status history_add(dpi_history *history, struct dpi_sighting sighting)
{
    for (struct dpi_sighting *item = history->items; item < history->items + history->count;
         item++) {
        if (item->epoch != sighting.epoch)
            continue;
        if (item->last_call < sighting.last_call)
            item->last_call = sighting.last_call;
        return DP_OK;
    }
    if (history->count == history->capacity) {
        const uint32_t capacity = 2 * history->capacity + 4;
        struct dpi_sighting *items = realloc(history->items, capacity * sizeof *items);
        if (!items)
            return dpi_no_host_memory();
        history->items = items;
        history->capacity = capacity;
    }
    sighting.epoch->references++;
    history->items[history->count++] = sighting;
    return DP_OK;
}

static dp_status history_merge(dpi_history *history, const dpi_history *source, uint32_t since)
{
    dp_status status = DP_OK;
    for (uint32_t i = 0; status == DP_OK && i < source->count; i++) {
        struct dpi_sighting sighting = source->items[i];
        sighting.since = since;
        status = history_add(history, sighting);
    }
    return status;
}

/* Keeps the history of a stream that only ever waits from growing. */
static void history_prune(dpi_history *history)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < history->count; i++) {
        if (epoch_ended_well(history->items[i].epoch))
            epoch_drop(history->items[i].epoch);
        else
            history->items[kept++] = history->items[i];
    }
    history->count = kept;
}

dp_status dpi_history_check(const dpi_history *history)
{
    dp_status status = DP_OK;
    for (uint32_t i = 0; status == DP_OK && i < history->count; i++)
        status = epoch_check(history->items[i].epoch, history->items[i].last_call);
    return status;
}

dp_status dpi_faults_init(dpi_faults *faults, dp_device *device)
{
    const dp_status status = dpi_status_word_take(device, &faults->word);
    if (status != DP_OK)
        return status;
    faults->epoch = epoch_create(faults->word, device->id);
    return faults->epoch ? DP_OK : dpi_no_host_memory();
}

void dpi_faults_release(dpi_faults *faults, dp_device *device)
{
    if (faults->epoch)
        epoch_end(faults->epoch);
    if (faults->word)
        dpi_status_word_return(device, faults->word);
    dpi_history_release(&faults->inherited);
}

void dpi_faults_post(dpi_faults *faults, dp_status status)
{
    dpi_epoch *epoch = faults->epoch;
    dpi_faults_ticket(faults, 0);
    epoch_enter(epoch);
    if (epoch->status == DP_OK) {
        epoch->status = status;
        epoch->failed_call = faults->last_call;
        snprintf(epoch->message, sizeof epoch->message, "%s", dp_last_error());
    }
    epoch_leave(epoch);
}

static dp_status first_error(const dpi_faults *faults)
{
    for (uint32_t i = 0; i < faults->inherited.count; i++) {
        const struct dpi_sighting *item = &faults->inherited.items[i];
        const dp_status inherited = epoch_check(item->epoch, item->last_call);
        if (inherited == DP_OK)
            continue;
        dpi_error_prefix("in work that the stream waited for");
        const dp_status earlier = epoch_check(faults->epoch, item->since);
        return earlier != DP_OK ? earlier : inherited;
    }
    return epoch_check(faults->epoch, UINT32_MAX);
}

dp_status dpi_faults_collect(dpi_faults *faults)
{
    const dp_status status = first_error(faults);
    dpi_epoch *epoch = faults->epoch;
    /* An epoch without an error goes on, so a loop that records and synchronises calls no malloc.
     * Long before the numbers run out, it ends anyway. */
    if (status != DP_OK || faults->last_call > UINT32_MAX / 2) {
        dpi_epoch *next = epoch_create(faults->word, epoch->device_id);
        if (!next)
            return status;
        epoch_end(epoch);
        faults->epoch = next;
        faults->last_call = 0;
        *faults->word = 0;
    }
    history_clear(&faults->inherited);
    return status;
}

dp_status dpi_faults_snapshot(const dpi_faults *faults, dpi_history *history)
{
    history_clear(history);
    const dp_status status = history_merge(history, &faults->inherited, 0);
    if (status != DP_OK || faults->last_call == 0)
        return status;
    return history_add(history, (struct dpi_sighting){faults->epoch, faults->last_call, 0});
}

dp_status dpi_faults_inherit(dpi_faults *faults, const dpi_history *history)
{
    history_prune(&faults->inherited);
    return history_merge(&faults->inherited, history, faults->last_call);
}
