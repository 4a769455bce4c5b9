/* Runtime cases: where allocations lie, their reuse, and running out of memory. */
#include "runtime_session.h"

#include <inttypes.h>

/* The large ones each take an `alloc` of their own, and reach into its last page. */
static const uint64_t SIZES[] = {1,
                                 255,
                                 4097,
                                 DP_MIB(2) - 1024,
                                 DP_MIB(1),
                                 DP_MIB(4) - 512,
                                 100003,
                                 DP_MIB(2) - 512,
                                 DP_MIB(3) + 1,
                                 DP_MIB(2) - 768};

enum { BLOCKS = DP_COUNT_OF(SIZES), MOST_FILLING_BLOCKS = 64 };

typedef struct block {
    uint8_t *memory;
    uint64_t bytes;
} block;

static bool allocate_blocks(dp_session *session, block *blocks)
{
    for (size_t i = 0; i < BLOCKS; i++) {
        blocks[i].bytes = dp_session_fit(session, SIZES[i]);
        if (!dp_session_buffer(session, DP_ON_DEVICE, blocks[i].bytes, &blocks[i].memory))
            return false;
    }
    return true;
}

static bool alignment(dp_session *session)
{
    const uint64_t wanted = dp_session_property(session, DP_PROPERTY_ALIGNMENT);
    block blocks[BLOCKS];
    if (!allocate_blocks(session, blocks))
        return false;
    for (size_t i = 0; i < BLOCKS; i++)
        if (((uintptr_t)blocks[i].memory & (wanted - 1)) != 0)
            return dp_session_fail(session, "the block at %p is not aligned to %" PRIu64 " bytes",
                                   (void *)blocks[i].memory, wanted);
    return true;
}

static bool addresses_apart(dp_session *session, const block *blocks)
{
    const uint64_t padding = dp_session_property(session, DP_PROPERTY_TAIL_PADDING);
    for (size_t i = 0; i < BLOCKS; i++)
        for (size_t j = 0; j < BLOCKS; j++)
            if (i != j && (uintptr_t)blocks[j].memory - (uintptr_t)blocks[i].memory <
                              blocks[i].bytes + padding)
                return dp_session_fail(
                    session, "allocations overlap: %p lies within the %" PRIu64 " bytes at %p",
                    (void *)blocks[j].memory, blocks[i].bytes, (void *)blocks[i].memory);
    return true;
}

static bool holds(dp_session *session, const block *one, const uint8_t *image, uint8_t *room,
                  const char *complaint)
{
    /* Odd sizes are the business of the copy cases. */
    const uint64_t bytes = one->bytes / 256 * 256;
    return dp_session_ok(session, dp_copy_to_host(session->first, room, one->memory, bytes)) &&
           dp_session_ok(session, dp_stream_synchronize(session->first)) &&
           (memcmp(room, image, bytes) == 0 ||
            dp_session_fail(session, "%s: the %" PRIu64 " bytes at %p", complaint, one->bytes,
                            (void *)one->memory));
}

/* Addresses that differ may still be the same memory. */
static bool no_overlap(dp_session *session)
{
    block blocks[BLOCKS];
    uint8_t *images[BLOCKS];
    uint8_t *room = NULL;
    if (!allocate_blocks(session, blocks) || !addresses_apart(session, blocks) ||
        !dp_session_buffer(session, DP_PAGEABLE, DP_MIB(4), &room))
        return false;
    for (size_t i = 0; i < BLOCKS; i++) {
        if (!dp_session_buffer(session, DP_PAGEABLE, blocks[i].bytes, &images[i]))
            return false;
        dp_session_randomise(session, images[i], blocks[i].bytes);
        if (!dp_session_ok(session, dp_copy_to_device(session->first, blocks[i].memory, images[i],
                                                      blocks[i].bytes)) ||
            !holds(session, &blocks[i], images[i], room, "a block did not keep what was written"))
            return false;
    }
    for (size_t i = 0; i < BLOCKS; i++)
        if (!holds(session, &blocks[i], images[i], room,
                   "allocations overlap, for writing to others changed one"))
            return false;
    return true;
}

/* Leaves the second stream to read a freed block, behind a hold. */
static bool free_while_read(dp_session *session, uint64_t bytes)
{
    void *memory = NULL;
    const bool good = dp_session_ok(session, dp_memory_alloc(session->first, bytes, &memory)) &&
                      dp_session_ok(session, dp_copy_to_device(session->first, memory,
                                                               session->sent, DP_SESSION_BYTES)) &&
                      dp_session_ok(session, dp_stream_synchronize(session->first)) &&
                      dp_session_ok(session, dp_memory_record_use(session->second, memory)) &&
                      dp_session_hold(session, session->second) &&
                      dp_session_ok(session, dp_copy_to_host(session->second, session->received,
                                                             memory, DP_SESSION_BYTES));
    return dp_session_also(session, good, dp_memory_free(session->first, memory));
}

static bool reuse_across_streams(dp_session *session)
{
    const uint64_t bytes = dp_session_fit(session, DP_MIB(4));
    uint8_t *next = NULL;
    return free_while_read(session, bytes) &&
           dp_session_buffer(session, DP_ON_DEVICE, bytes, &next) &&
           dp_session_ok(session,
                         dp_copy_on_device(session->first, next, session->far, DP_SESSION_BYTES)) &&
           dp_session_release(session) &&
           dp_session_ok(session, dp_stream_synchronize(session->first)) &&
           dp_session_ok(session, dp_stream_synchronize(session->second)) &&
           dp_session_arrived(session, "event_query let a block be reused while a stream read it");
}

/* Asks for up to `count` blocks, and gives them back at once without having touched them. */
static bool exhaust(dp_session *session, uint64_t bytes, uint64_t count, bool *out_refused)
{
    void *blocks[MOST_FILLING_BLOCKS] = {0};
    dp_status status = DP_OK;
    for (uint64_t i = 0; i < count && status == DP_OK; i++)
        status = dp_memory_alloc(session->first, bytes, &blocks[i]);
    *out_refused = status != DP_OK;
    bool good = status == DP_OK || status == DP_ERROR_OUT_OF_MEMORY ||
                dp_session_fail(session,
                                "alloc must fail with DP_ERROR_OUT_OF_MEMORY, so that the cache is "
                                "freed, but %" PRIu64 " bytes gave the status \"%s\": %s",
                                bytes, dp_status_name(status), dp_last_error());
    for (uint64_t i = 0; i < count; i++)
        good = dp_session_also(session, good, dp_memory_free(session->first, blocks[i]));
    return dp_session_also(session, good, dp_memory_trim(session->device));
}

static bool still_works(dp_session *session)
{
    uint8_t *fresh = NULL;
    return (dp_session_buffer(session, DP_ON_DEVICE, dp_session_fit(session, DP_MIB(4)), &fresh) &&
            dp_session_send(session, session->first) &&
            dp_session_receive(session, session->first) &&
            dp_session_ok(session, dp_stream_synchronize(session->first)) &&
            dp_session_arrived(session, "the device stopped working")) ||
           dp_session_fail(session, "after running out of memory: %s", session->report.text);
}

/* One request that is too large takes nothing from anybody. A card is filled only if its largest
 * allocation leaves no other way, and the host's memory never. */
static bool out_of_memory(dp_session *session)
{
    const uint64_t impossible = UINT64_C(1) << 56;
    const uint64_t largest = dp_session_property(session, DP_PROPERTY_MAX_ALLOCATION);
    const uint64_t memory = dp_session_property(session, DP_PROPERTY_HOST_ADDRESSABLE)
                                ? 0
                                : dp_session_property(session, DP_PROPERTY_MEMORY_BYTES);
    const uint64_t usable = largest - largest / 8;
    const uint64_t bytes = usable < 2 * memory ? usable : 2 * memory;
    bool refused = false;
    if (bytes > 0 && memory / bytes < MOST_FILLING_BLOCKS &&
        !exhaust(session, bytes, memory / bytes + 1, &refused))
        return false;
    if (!refused && usable < impossible)
        return dp_session_skip(session,
                               "memory cannot safely be exhausted with allocations of at most "
                               "%" PRIu64 " bytes",
                               largest);
    if (!refused && !exhaust(session, impossible, 1, &refused))
        return false;
    return refused ? still_works(session)
                   : dp_session_fail(session, "alloc granted %" PRIu64 " bytes", impossible);
}

const dp_runtime_case dp_memory_cases[] = {
    {"runtime/memory/alignment", alignment},
    {"runtime/memory/no_overlap", no_overlap},
    {"runtime/memory/reuse_across_streams", reuse_across_streams},
    {"runtime/memory/out_of_memory", out_of_memory},
    {0},
};
