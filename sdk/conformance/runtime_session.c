#include "runtime_session.h"

#include "random.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

/* After host memory, so that a copy which runs over is reported and does not break the heap. */
enum { SPARE_BYTES = 256 };
enum { BALLAST_COPIES = 8 };

static const double LONGEST_HOLD_SECONDS = 0.2;
/* Time for a call that should wait, and does not, to return. */
static const double LINGER_SECONDS = 0.03;

double dp_session_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void dp_session_sleep(double seconds)
{
    struct timespec left = {(time_t)seconds, (long)(seconds * 1e9) % 1000000000};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

void dp_session_randomise(dp_session *session, uint8_t *host, uint64_t bytes)
{
    uint64_t state = dp_random_bits(&session->random);
    uint64_t done = 0;
    for (; done + sizeof state <= bytes; done += sizeof state)
        memcpy(host + done, &(uint64_t){dp_random_bits(&state)}, sizeof state);
    for (; done < bytes; done++)
        host[done] = (uint8_t)dp_random_bits(&state);
}

uint64_t dp_session_property(const dp_session *session, const char *name)
{
    dp_value value;
    return dp_device_property(session->device, name, &value) == DP_OK ? (uint64_t)value.as.integer
                                                                      : 0;
}

uint64_t dp_session_fit(const dp_session *session, uint64_t bytes)
{
    const uint64_t memory = dp_session_property(session, DP_PROPERTY_MEMORY_BYTES);
    const uint64_t largest = dp_session_property(session, DP_PROPERTY_MAX_ALLOCATION);
    while (bytes > largest / 2 || (memory > 0 && bytes > memory / 16))
        bytes /= 2;
    return bytes;
}

bool dp_session_buffer(dp_session *session, dp_place place, uint64_t bytes, uint8_t **out_memory)
{
    void *memory = NULL;
    dp_status status = DP_OK;
    if (session->buffer_count == DP_SESSION_BUFFERS)
        return dp_session_fail(session, "the case needs too many buffers");
    if (place == DP_ON_DEVICE)
        status = dp_memory_alloc(session->first, bytes, &memory);
    else if (place == DP_PINNED)
        status = dp_pinned_alloc(session->device, bytes + SPARE_BYTES, &memory);
    else
        memory = malloc(bytes + SPARE_BYTES);
    if (!dp_session_ok(session, status))
        return false;
    if (!memory)
        return dp_session_fail(session, "no memory for %" PRIu64 " bytes", bytes);
    session->buffers[session->buffer_count].place = place;
    *out_memory = session->buffers[session->buffer_count++].memory = memory;
    return true;
}

bool dp_session_open(dp_session *session)
{
    if (!dp_session_ok(session, dp_device_open(session->device_name, &session->device)) ||
        !dp_session_ok(session, dp_stream_create(session->device, &session->first)) ||
        !dp_session_ok(session, dp_stream_create(session->device, &session->second)) ||
        !dp_session_ok(session, dp_event_create(session->device, 0, &session->event)) ||
        !dp_session_buffer(session, DP_PINNED, DP_SESSION_BYTES, &session->sent) ||
        !dp_session_buffer(session, DP_PINNED, DP_SESSION_BYTES, &session->received) ||
        !dp_session_buffer(session, DP_ON_DEVICE, DP_SESSION_BYTES, &session->near) ||
        !dp_session_buffer(session, DP_ON_DEVICE, DP_SESSION_BYTES, &session->far))
        return false;
    uint8_t *const targets[] = {session->near, session->far};
    for (size_t i = 0; i < DP_COUNT_OF(targets); i++) {
        dp_session_randomise(session, session->sent, DP_SESSION_BYTES);
        if (!dp_session_ok(session, dp_copy_to_device(session->first, targets[i], session->sent,
                                                      DP_SESSION_BYTES)) ||
            !dp_session_ok(session, dp_stream_synchronize(session->first)))
            return false;
    }
    dp_session_randomise(session, session->sent, DP_SESSION_BYTES);
    dp_session_randomise(session, session->received, DP_SESSION_BYTES);
    return true;
}

bool dp_session_free_buffers(dp_session *session, bool good)
{
    while (session->buffer_count > 0) {
        uint8_t *memory = session->buffers[--session->buffer_count].memory;
        const dp_place place = session->buffers[session->buffer_count].place;
        if (place == DP_ON_DEVICE)
            good = dp_session_also(session, good, dp_memory_free(session->first, memory));
        else if (place == DP_PINNED)
            good = dp_session_also(session, good, dp_pinned_free(session->device, memory));
        else
            free(memory);
    }
    return good;
}

bool dp_session_close(dp_session *session, bool good)
{
    dp_session_release(session);
    good = dp_session_also(session, good, dp_stream_destroy(session->second));
    if (session->first)
        good = dp_session_also(session, good, dp_stream_synchronize(session->first));
    good = dp_session_free_buffers(session, good);
    good = dp_session_also(session, good, dp_stream_destroy(session->first));
    dp_event_destroy(session->event);
    dp_device_close(session->device);
    session->first = session->second = NULL;
    session->event = NULL;
    session->device = NULL;
    return good;
}

static void hold_back(void *user)
{
    dp_session *session = user;
    /* On the thread that queued it, nobody could release it. */
    if (!pthread_equal(pthread_self(), session->holder)) {
        const double deadline = dp_session_seconds() + LONGEST_HOLD_SECONDS;
        while (!session->released && dp_session_seconds() < deadline)
            dp_session_sleep(0.001);
        dp_session_sleep(LINGER_SECONDS);
    }
    session->holding = false;
}

/* What delays a stream whose callbacks run at once. */
static bool queue_ballast(dp_session *session, dp_stream *stream)
{
    const uint64_t half = dp_session_fit(session, DP_MIB(8)) / 2;
    void *block = NULL;
    bool good = dp_session_ok(session, dp_memory_alloc(stream, 2 * half, &block));
    for (int i = 0; good && i < BALLAST_COPIES; i++)
        good = dp_session_ok(session, dp_copy_on_device(stream, (char *)block + half, block, half));
    return dp_session_also(session, good, dp_memory_free(stream, block));
}

bool dp_session_hold(dp_session *session, dp_stream *stream)
{
    session->holder = pthread_self();
    session->released = false;
    session->holding = true;
    return dp_session_ok(session, dp_stream_callback(stream, hold_back, session)) &&
           (session->holding || queue_ballast(session, stream));
}

bool dp_session_release(dp_session *session)
{
    session->released = true;
    return true;
}

bool dp_session_send(dp_session *session, dp_stream *stream)
{
    return dp_session_ok(session,
                         dp_copy_to_device(stream, session->near, session->sent, DP_SESSION_BYTES));
}

bool dp_session_receive(dp_session *session, dp_stream *stream)
{
    return dp_session_ok(
        session, dp_copy_to_host(stream, session->received, session->near, DP_SESSION_BYTES));
}

bool dp_session_arrived(dp_session *session, const char *complaint)
{
    if (session->holding)
        return dp_session_fail(session, "%s: an earlier callback had not finished", complaint);
    return memcmp(session->sent, session->received, DP_SESSION_BYTES) == 0 ||
           dp_session_fail(session, "%s, or a copy is wrong: the data did not arrive", complaint);
}
