/* Wrong versions of the plugin's runtime functions. */
#include "discrete.h"
#include "faults.h"

static dp_plugin sound;

/* Takes for granted that all streams share one queue. */
static dp_status skip_wait(void *context, void *stream, void *event)
{
    (void)context, (void)stream, (void)event;
    return DP_OK;
}

/* Takes the driver's success for the answer. */
static dp_status query_by_status(void *context, void *event, int32_t *out_done)
{
    const dp_status status = sound.event_query(context, event, out_done);
    *out_done = status == DP_OK;
    return status;
}

static dp_status poll_once(void *context, void *event)
{
    int32_t done = 0;
    return sound.event_query(context, event, &done);
}

/* Submits the work, as a driver's flush does, and does not wait for it. */
static dp_status flush_only(void *context, void *stream)
{
    (void)context;
    queue_flush(stream);
    return DP_OK;
}

static dp_status elapsed_milliseconds(void *context, void *start, void *end, double *out_seconds)
{
    const dp_status status = sound.event_elapsed(context, start, end, out_seconds);
    *out_seconds *= 1000;
    return status;
}

/* Gives downloads to a copy engine of their own, which does not wait for the stream. */
static dp_status copy_on_two_engines(void *context, void *stream, void *target, const void *source,
                                     uint64_t bytes, uint32_t direction)
{
    return sound.copy(context, direction == DP_COPY_TO_HOST ? NULL : stream, target, source, bytes,
                      direction);
}

static dp_status call_at_once(void *context, void *stream, void (*function)(void *), void *user)
{
    (void)context, (void)stream;
    function(user);
    return DP_OK;
}

/* The next three have a copy engine that moves 16-bit words. */

static dp_status copy_rounding_down(void *context, void *stream, void *target, const void *source,
                                    uint64_t bytes, uint32_t direction)
{
    return bytes < 2 ? DP_OK
                     : sound.copy(context, stream, target, source, bytes / 2 * 2, direction);
}

static dp_status copy_rounding_up(void *context, void *stream, void *target, const void *source,
                                  uint64_t bytes, uint32_t direction)
{
    return sound.copy(context, stream, target, source, (bytes + 1) / 2 * 2, direction);
}

static dp_status copy_from_word(void *context, void *stream, void *target, const void *source,
                                uint64_t bytes, uint32_t direction)
{
    const char *word = (const char *)source - (uintptr_t)source % 2;
    return sound.copy(context, stream, target, word, bytes, direction);
}

/* Leaves the memory to be released when the device closes. */
static dp_status free_nothing(void *context, void *memory)
{
    (void)context, (void)memory;
    return DP_OK;
}

/* Gives every error of the driver the same status. */
static dp_status alloc_with_one_status(void *context, uint64_t bytes, void **out_memory)
{
    if (sound.alloc(context, bytes, out_memory) != DP_OK)
        return dp_fail(DP_ERROR_DEVICE, "the driver cannot allocate");
    return DP_OK;
}

/* Counts a block's pages as the number of its last one, so the next block starts a page early. All
 * blocks come from one heap of the driver's. */
static dp_status alloc_a_page_short(void *context, uint64_t bytes, void **out_memory)
{
    enum { PAGE = 4096, HEAP_BYTES = 1 << 30 };
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    card *owner = context;
    pthread_mutex_lock(&lock);
    dp_status status = owner->heap ? DP_OK : sound.alloc(context, HEAP_BYTES, &owner->heap);
    if (status == DP_OK && bytes > HEAP_BYTES - owner->heap_used)
        status = dp_fail(DP_ERROR_OUT_OF_MEMORY, "DISCRETE_ERROR_FULL");
    if (status == DP_OK) {
        *out_memory = (char *)owner->heap + owner->heap_used;
        owner->heap_used += (bytes - 1) / PAGE * PAGE;
    }
    pthread_mutex_unlock(&lock);
    return status;
}

void add_runtime_fault(dp_plugin *plugin)
{
    sound = *plugin;
    switch (chosen_fault()) {
    case FAULT_NO_WAIT:
        plugin->stream_wait = skip_wait;
        break;
    case FAULT_LYING_QUERY:
        plugin->event_query = query_by_status;
        break;
    case FAULT_EARLY_EVENT_SYNCHRONIZE:
        plugin->event_synchronize = poll_once;
        break;
    case FAULT_EARLY_STREAM_SYNCHRONIZE:
        plugin->stream_synchronize = flush_only;
        break;
    case FAULT_MILLISECONDS:
        plugin->event_elapsed = elapsed_milliseconds;
        break;
    case FAULT_OUT_OF_ORDER:
        plugin->copy = copy_on_two_engines;
        break;
    case FAULT_EAGER_CALLBACK:
        plugin->stream_callback = call_at_once;
        break;
    case FAULT_SHORT_COPY:
        plugin->copy = copy_rounding_down;
        break;
    case FAULT_LONG_COPY:
        plugin->copy = copy_rounding_up;
        break;
    case FAULT_ODD_OFFSET:
        plugin->copy = copy_from_word;
        break;
    case FAULT_OVERLAP:
        plugin->alloc = alloc_a_page_short;
        plugin->free = free_nothing;
        break;
    case FAULT_LEAK:
        plugin->free = free_nothing;
        break;
    case FAULT_WRONG_STATUS:
        plugin->alloc = alloc_with_one_status;
        break;
    default:
        break;
    }
}
