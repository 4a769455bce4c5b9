/* DEVPLUG_TRACE: two timed markers round each piece of work, read once the device has passed them.
 * A stream's track is guarded by the stream's lock. */
#include "core/stream.h"
#include "core/util.h"
#include "layers.h"
#include "trace_file.h"

#include <stdlib.h>

/* Finished slices are written when this many have gathered, and at each synchronisation. */
enum { BATCH = 512 };

typedef struct slice {
    struct slice *next;
    struct slice *parent; /* while it is open */
    dpi_marker start, end;
    json_t *event; /* NULL if it could not be timed */
} slice;

typedef struct track {
    struct track *next;
    dp_stream *stream;
    int device_number, number;
    slice *first, *last; /* by their starts */
    slice *open;         /* the innermost that has not ended */
    slice *spare;
    uint32_t count;
    uint32_t untimed_depth; /* open work that has no slice */
    /* Each start is timed from the one before, since drivers give long intervals coarsely. */
    dpi_marker base;
    double base_seconds;
} track;

static pthread_mutex_t tracks_lock = PTHREAD_MUTEX_INITIALIZER;
static track *tracks;

static void forget_parent(void)
{
    pthread_mutex_init(&tracks_lock, NULL);
    tracks = NULL;
}

/* Tracing never changes what a call returns, so its own failures go to the log. */
static bool succeeded(dp_status status)
{
    if (status != DP_OK && status != DP_ERROR_DEVICE_LOST)
        dpi_log(DP_LOG_WARN, "DEVPLUG_TRACE: %s", dp_last_error());
    return status == DP_OK;
}

static void write_label(const char *kind, int device_number, int number, const char *label)
{
    dpi_trace_file_write(json_pack("[{ss ss si si s{so}}]", "name", kind, "ph", "M", "pid",
                                   device_number, "tid", number, "args", "name",
                                   dpi_trace_text(label)));
}

static void time_slice(track *own, slice *done, json_t *events)
{
    dp_device *device = own->stream->device;
    double gap = 0;
    double length = 0;
    if (!succeeded(dpi_marker_elapsed(device, &own->base, &done->start, &gap)) ||
        !succeeded(dpi_marker_elapsed(device, &done->start, &done->end, &length)))
        return;
    const dpi_marker earlier = own->base;
    own->base = done->start;
    done->start = earlier;
    own->base_seconds += gap;
    json_object_set_new(done->event, "ts", json_real(dpi_trace_file_time(own->base_seconds)));
    json_object_set_new(done->event, "dur", json_real(1e6 * length));
    json_array_append(events, done->event);
}

static void flush(track *own, bool wait)
{
    dp_device *device = own->stream->device;
    json_t *events = json_array();
    for (slice *oldest; (oldest = own->first);) {
        bool done = true;
        const bool timed = oldest->event && device->health == DPI_DEVICE_WORKING &&
                           succeeded(wait ? dpi_marker_wait(device, &oldest->end)
                                          : dpi_marker_query(device, &oldest->end, &done));
        if (timed && !done)
            break;
        if (timed)
            time_slice(own, oldest, events);
        json_decref(oldest->event);
        own->first = oldest->next;
        own->count--;
        oldest->next = own->spare;
        own->spare = oldest;
    }
    dpi_trace_file_write(events);
}

static bool is_captured(dp_stream *stream)
{
    uint64_t capture = 0;
    return !succeeded(dpi_stream_capture(stream, &capture)) || capture;
}

/* Work that is still running is left out: waiting for it could keep the program from ending. */
static void flush_at_exit(void)
{
    dpi_log_at_exit();
    pthread_mutex_lock(&tracks_lock);
    for (track *own = tracks; own; own = own->next) {
        if (pthread_mutex_trylock(&own->stream->lock) != 0)
            continue;
        if (own->first && !own->open && !is_captured(own->stream))
            flush(own, false);
        dpi_stream_unlock(own->stream);
    }
    pthread_mutex_unlock(&tracks_lock);
}

static void watch_process(void)
{
    pthread_atfork(NULL, NULL, forget_parent);
}

static dp_status attach(dp_device *device, void **out_state)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static _Atomic int device_count;
    const char *path = secure_getenv("DEVPLUG_TRACE");
    if (!path || !*path)
        return DP_OK;
    const dp_status status = dpi_trace_file_open(path);
    if (status != DP_OK)
        return status;
    pthread_once(&once, watch_process);
    /* Anew for each device, to run before the handlers of the driver that it has just started. */
    atexit(flush_at_exit);
    const int number = ++device_count;
    dpi_text label;
    dpi_text_clear(&label);
    dpi_text_add(&label, "%s (%s)", device->id, device->properties.name);
    write_label("process_name", number, 0, label.data);
    *out_state = (void *)(intptr_t)number;
    return DP_OK;
}

/* Waiting for the base marker ties the device's clock to the host's, so this is done while a new
 * stream is idle. A wrapped one may be captured by then, and gets its track at its first work. */
static track *open_track(dp_stream *stream, int position)
{
    static _Atomic int track_count;
    dp_device *device = stream->device;
    track *own = calloc(1, sizeof *own);
    if (!succeeded(own ? dpi_marker_create(device, true, &own->base) : dpi_no_host_memory())) {
        free(own);
        return NULL;
    }
    if (!succeeded(dpi_marker_record(stream, &own->base)) ||
        !succeeded(dpi_marker_wait(device, &own->base))) {
        dpi_marker_destroy(device, &own->base);
        free(own);
        return NULL;
    }
    own->base_seconds = dpi_seconds();
    own->stream = stream;
    own->device_number = (int)(intptr_t)device->layer_states[position];
    own->number = ++track_count;
    dpi_text label;
    dpi_text_clear(&label);
    dpi_text_add(&label, "stream %d", own->number);
    write_label("thread_name", own->device_number, own->number, label.data);
    pthread_mutex_lock(&tracks_lock);
    own->next = tracks;
    tracks = own;
    pthread_mutex_unlock(&tracks_lock);
    return own;
}

static void close_track(track *own)
{
    dp_device *device = own->stream->device;
    pthread_mutex_lock(&tracks_lock);
    track **link = &tracks;
    while (*link != own)
        link = &(*link)->next;
    *link = own->next;
    pthread_mutex_unlock(&tracks_lock);
    flush(own, true);
    for (slice *spare = own->spare, *next; spare; spare = next) {
        next = spare->next;
        dpi_marker_destroy(device, &spare->start);
        dpi_marker_destroy(device, &spare->end);
        free(spare);
    }
    dpi_marker_destroy(device, &own->base);
    free(own);
}

static slice *take_slice(track *own)
{
    dp_device *device = own->stream->device;
    slice *taken = own->spare;
    if (taken) {
        own->spare = taken->next;
        return taken;
    }
    taken = calloc(1, sizeof *taken);
    if (succeeded(taken ? dpi_marker_create(device, true, &taken->start) : dpi_no_host_memory())) {
        if (succeeded(dpi_marker_create(device, true, &taken->end)))
            return taken;
        dpi_marker_destroy(device, &taken->start);
    }
    free(taken);
    return NULL;
}

static json_t *describe(const track *own, const dpi_work *work)
{
    json_t *details = json_object();
    const bool is_copy = strcmp(work->category, "copy") == 0;
    if (is_copy)
        json_object_set_new(details, "bytes", json_integer(work->accesses[0].view.shape[0]));
    else if (strcmp(work->category, "kernel") != 0 && strcmp(work->category, "collective") != 0)
        json_object_set_new(details, "route", json_string(work->category));
    for (uint32_t i = 0; !is_copy && i < work->access_count; i++) {
        dpi_text shape;
        dpi_text_clear(&shape);
        dpi_text_add_shape(&shape, &work->accesses[i].view);
        if (work->accesses[i].mode != DPI_MAY_TOUCH)
            json_object_set_new(details, work->accesses[i].name, json_string(shape.data));
    }
    return json_pack("{so ss ss si si so}", "name", dpi_trace_text(work->name), "cat",
                     work->category, "ph", "X", "pid", own->device_number, "tid", own->number,
                     "args", details);
}

static void mark(track *own, slice *current, dpi_marker *marker)
{
    if (current->event && !succeeded(dpi_marker_record(own->stream, marker))) {
        json_decref(current->event);
        current->event = NULL;
    }
}

static void begin(track *own, const dpi_work *work, bool captured)
{
    slice *fresh = captured || own->untimed_depth ? NULL : take_slice(own);
    if (!fresh) {
        own->untimed_depth++;
        return;
    }
    fresh->next = NULL;
    fresh->parent = own->open;
    fresh->event = describe(own, work);
    *(own->first ? &own->last->next : &own->first) = fresh;
    own->last = own->open = fresh;
    own->count++;
    mark(own, fresh, &fresh->start);
}

static void end(track *own)
{
    slice *current = own->open;
    if (own->untimed_depth > 0 || !current) {
        own->untimed_depth -= own->untimed_depth > 0;
        return;
    }
    mark(own, current, &current->end);
    own->open = current->parent;
    if (!own->open && own->count >= BATCH)
        flush(own, false);
}

static void note(const dpi_notice *notice, int position)
{
    void **state = &notice->stream->layer_states[position];
    if (notice->what == DPI_STREAM_OPENED) {
        if (!notice->stream->shared_with_host)
            *state = open_track(notice->stream, position);
    } else if (notice->what == DPI_WORK_BEGINS) {
        const bool captured = is_captured(notice->stream);
        if (!*state && !captured && !notice->work->nested)
            *state = open_track(notice->stream, position);
        if (*state)
            begin(*state, notice->work, captured);
    } else if (*state && notice->what == DPI_WORK_ENDS) {
        end(*state);
    } else if (*state && notice->what == DPI_STREAM_FINISHED) {
        flush(*state, false);
    } else if (*state) {
        close_track(*state);
    }
}

static dp_status notice_work(const dpi_notice *notice, int position)
{
    if (notice->what >= DPI_WORK_BEGINS || notice->what == DPI_STREAM_OPENED ||
        notice->what == DPI_STREAM_FINISHED || notice->what == DPI_STREAM_CLOSING)
        note(notice, position);
    return DP_OK;
}

const dpi_layer dpi_trace_layer = {attach, notice_work};
