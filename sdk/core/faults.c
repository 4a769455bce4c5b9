#include "faults.h"

#include "device.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct dpi_epoch_name {
    uint64_t stream;
    uint64_t serial;
} epoch_name;

struct dpi_epoch {
    _Atomic int references;
    epoch_name name;
    pthread_mutex_t lock;
    volatile uint64_t *word; /* NULL once the epoch is over */
    const char *device_id;   /* valid as long as `word` */
    dp_status status;
    uint32_t failed_call;
    uint32_t first_replay;
    char message[512];
};

static dpi_epoch *epoch_create(epoch_name name, volatile uint64_t *word, const char *device_id)
{
    dpi_epoch *epoch = calloc(1, sizeof *epoch);
    if (epoch) {
        epoch->references = 1;
        pthread_mutex_init(&epoch->lock, NULL);
        epoch->name = name;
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
    if (epoch->failed_call == DPI_REPLAYED_CALL)
        epoch->failed_call = epoch->first_replay;
    snprintf(epoch->message, sizeof epoch->message, "%s: %s: %s", epoch->device_id,
             def ? def->name : "a kernel", dp_fault_text(report & 0xff));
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

/* A fault, which the program may have dealt with, must not hide that a communicator is broken. */
dp_status dpi_history_check(const dpi_history *history)
{
    dp_status first = DP_OK;
    for (uint32_t i = history->count; i-- > 0;) {
        const dp_status status = epoch_check(history->items[i].epoch, history->items[i].last_call);
        if (status == DP_ERROR_COMMUNICATION)
            return status;
        if (status != DP_OK)
            first = status;
    }
    return first;
}

dp_status dpi_faults_init(dpi_faults *faults, dp_device *device)
{
    const dp_status status = dpi_status_word_take(device, &faults->word);
    if (status != DP_OK)
        return status;
    static _Atomic uint64_t stream_count;
    faults->epoch = epoch_create((epoch_name){++stream_count, 0}, faults->word, device->id);
    return faults->epoch ? DP_OK : dpi_no_host_memory();
}

void dpi_faults_release(dpi_faults *faults, dp_device *device)
{
    if (faults->epoch)
        epoch_end(faults->epoch);
    if (faults->word)
        dpi_status_word_return(device, faults->word);
    dpi_history_release(&faults->inherited);
    free(faults->reported);
}

void dpi_faults_note_replay(dpi_faults *faults)
{
    dpi_faults_ticket(faults, 0);
    epoch_enter(faults->epoch);
    if (faults->epoch->first_replay <= faults->last_finished)
        faults->epoch->first_replay = faults->last_call;
    epoch_leave(faults->epoch);
}

void dpi_faults_post(dpi_faults *faults, dp_status status)
{
    dpi_epoch *epoch = faults->epoch;
    dpi_faults_ticket(faults, 0);
    epoch_enter(epoch);
    if (epoch->status == DP_OK) {
        epoch->status = status;
        epoch->failed_call = faults->last_finished + 1;
        snprintf(epoch->message, sizeof epoch->message, "%s", dp_last_error());
    }
    epoch_leave(epoch);
}

static void settle(const dpi_promise *promise, dp_status status, const char *name,
                   const char *message)
{
    dpi_epoch *epoch = promise->epoch;
    epoch_enter(epoch);
    if (status != DP_OK && epoch->status == DP_OK && epoch->word) {
        epoch->status = status;
        epoch->failed_call = promise->call;
        snprintf(epoch->message, sizeof epoch->message, "%s: %s: %s", epoch->device_id, name,
                 message);
    }
    epoch_leave(epoch);
    epoch_drop(epoch);
}

dpi_promise dpi_faults_promise(dpi_faults *faults)
{
    dpi_faults_ticket(faults, 0);
    faults->epoch->references++;
    return (dpi_promise){settle, faults->epoch, faults->last_call};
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

static epoch_name *find_reported(const dpi_faults *faults, uint64_t stream)
{
    for (uint32_t i = 0; i < faults->reported_count; i++)
        if (faults->reported[i].stream == stream)
            return &faults->reported[i];
    return NULL;
}

/* Without memory, the worst that happens is that an error is returned twice. */
static void note_reported(dpi_faults *faults, epoch_name name)
{
    epoch_name *known = find_reported(faults, name.stream);
    if (known) {
        known->serial = known->serial > name.serial ? known->serial : name.serial;
        return;
    }
    known = realloc(faults->reported, (faults->reported_count + 1) * sizeof *known);
    if (known) {
        faults->reported = known;
        known[faults->reported_count++] = name;
    }
}

static bool is_news(const dpi_faults *faults, epoch_name name)
{
    const epoch_name *known = find_reported(faults, name.stream);
    return name.stream != faults->epoch->name.stream && (!known || known->serial < name.serial);
}

dp_status dpi_faults_collect(dpi_faults *faults)
{
    for (uint32_t i = 0; i < faults->inherited.count; i++) {
        const struct dpi_sighting *item = &faults->inherited.items[i];
        if (epoch_check(item->epoch, item->last_call) != DP_OK)
            note_reported(faults, item->epoch->name);
    }
    const dp_status status = first_error(faults);
    history_clear(&faults->inherited);
    /* An epoch without an error goes on, so a loop that records and synchronises calls no malloc.
     * Long before the numbers run out, it ends anyway. */
    if (status == DP_OK && faults->last_call < UINT32_MAX / 2)
        return DP_OK;
    dpi_epoch *epoch = faults->epoch;
    const epoch_name name = {epoch->name.stream, epoch->name.serial + 1};
    dpi_epoch *next = epoch_create(name, faults->word, epoch->device_id);
    if (next) {
        epoch_end(epoch);
        faults->epoch = next;
        faults->last_call = faults->last_finished = 0;
        *faults->word = 0;
    }
    return status;
}

dp_status dpi_faults_snapshot(dpi_faults *faults, dpi_history *history)
{
    dp_status status = DP_OK;
    history_clear(history);
    for (uint32_t i = 0; status == DP_OK && i < faults->inherited.count; i++)
        status = history_add(history, faults->inherited.items[i]);
    if (status != DP_OK)
        return status;
    /* Copies are not numbered, so the record takes a number to stand after them. */
    dpi_faults_ticket(faults, 0);
    return history_add(history, (struct dpi_sighting){faults->epoch, faults->last_call, 0});
}

dp_status dpi_faults_inherit(dpi_faults *faults, const dpi_history *history)
{
    dp_status status = DP_OK;
    history_prune(&faults->inherited);
    for (uint32_t i = 0; status == DP_OK && i < history->count; i++) {
        struct dpi_sighting sighting = history->items[i];
        sighting.since = faults->last_call;
        if (is_news(faults, sighting.epoch->name))
            status = history_add(&faults->inherited, sighting);
    }
    return status;
}
