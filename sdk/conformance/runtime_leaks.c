/* Runtime cases: memory that does not come back.
 *
 * Other processes take and free memory meanwhile, so a loss alone proves nothing. Blocks of two
 * sizes take turns, and a leak is a loss that follows their sizes, round after round. No block is
 * touched, so a host that overcommits spends nothing on them. */
#include "runtime_session.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct gauge {
    bool of_process; /* the process's address space stands in for the device's free memory */
    int noticed;     /* rounds in which it fell when the block was allocated */
    int lost;        /* rounds after which it stayed down by the block's size */
} gauge;

static bool available(dp_session *session, uint64_t *out_bytes)
{
    dp_memory_stats stats = {.size = sizeof stats};
    const dp_status status = dp_memory_get_stats(session->device, &stats);
    *out_bytes = stats.available_bytes;
    return dp_session_ok(session, status);
}

static bool choose_gauge(dp_session *session, gauge *out_gauge)
{
    uint64_t bytes = 0;
    const bool good = available(session, &bytes);
    *out_gauge = (gauge){.of_process = bytes == UINT64_MAX ||
                                       dp_session_property(session, DP_PROPERTY_HOST_ADDRESSABLE)};
    return good;
}

/* 0 where the system does not say. */
static int64_t address_space(void)
{
    char line[128];
    FILE *file = fopen("/proc/self/statm", "re");
    if (!file)
        return 0;
    const int64_t pages = fgets(line, sizeof line, file) ? strtoll(line, NULL, 10) : 0;
    fclose(file);
    return pages * sysconf(_SC_PAGESIZE);
}

static bool read_gauge(dp_session *session, const gauge *meter, int64_t *out_level)
{
    uint64_t bytes = 0;
    const bool good = meter->of_process || available(session, &bytes);
    *out_level = meter->of_process ? -address_space() : (int64_t)bytes;
    return good;
}

static bool trim(dp_session *session)
{
    return dp_session_ok(session, dp_memory_trim(session->device));
}

static bool reopen(dp_session *session)
{
    return dp_session_close(session, true) && dp_session_open(session);
}

static bool run_round(dp_session *session, gauge *meter, int round, bool (*give_back)(dp_session *))
{
    const int64_t bytes = (int64_t)dp_session_fit(session, DP_MIB(160)) / (1 + round % 2);
    int64_t before = 0;
    int64_t during = 0;
    int64_t after = 0;
    void *block = NULL;
    bool good = read_gauge(session, meter, &before) &&
                dp_session_ok(session, dp_memory_alloc(session->first, (uint64_t)bytes, &block)) &&
                read_gauge(session, meter, &during);
    good = dp_session_also(session, good, dp_memory_free(session->first, block)) &&
           give_back(session) && read_gauge(session, meter, &after);
    meter->noticed += before - during > bytes / 2;
    meter->lost += llabs(before - after - bytes) < bytes / 4;
    return good;
}

static bool watch(dp_session *session, gauge *meter, int rounds, bool (*give_back)(dp_session *),
                  const char *complaint)
{
    for (int round = 0; round < rounds; round++)
        if (!run_round(session, meter, round, give_back))
            return false;
    if (meter->lost >= rounds - rounds / 4)
        return dp_session_fail(session, "a leak: %s; in %d of %d rounds %s by the block's size",
                               complaint, meter->lost, rounds,
                               meter->of_process ? "the process grew" : "available memory fell");
    return meter->noticed > 0 ||
           dp_session_skip(session, "allocations show neither in memory_available nor in the size "
                                    "of the process");
}

/* Takes twice the device's memory in all, a sixteenth at a time. */
static bool cycle_capacity(dp_session *session, uint64_t memory, uint64_t bytes)
{
    for (uint64_t taken = 0; taken < 2 * memory; taken += bytes) {
        void *block = NULL;
        const dp_status status = dp_memory_alloc(session->first, bytes, &block);
        if (status == DP_ERROR_OUT_OF_MEMORY && taken == 0)
            return dp_session_skip(session, "the device is nearly full: %s", dp_last_error());
        if (status == DP_ERROR_OUT_OF_MEMORY)
            return dp_session_fail(session,
                                   "a leak: free does not give memory back; none was left after "
                                   "%" PRIu64 " bytes were allocated and freed",
                                   taken);
        if (!dp_session_ok(session, status) ||
            !dp_session_ok(session, dp_memory_free(session->first, block)) || !trim(session))
            return false;
    }
    return true;
}

static bool free_gives_back(dp_session *session)
{
    enum { ROUNDS = 12, MOST_CYCLES = 1024 };
    const uint64_t memory = dp_session_property(session, DP_PROPERTY_MEMORY_BYTES);
    const uint64_t share = dp_session_fit(session, memory);
    gauge meter;
    if (!choose_gauge(session, &meter))
        return false;
    if (meter.of_process && !dp_session_property(session, DP_PROPERTY_HOST_ADDRESSABLE) &&
        share > 0 && 2 * memory / share <= MOST_CYCLES)
        return cycle_capacity(session, memory, share);
    return watch(session, &meter, ROUNDS, trim, "free does not give memory back");
}

/* Few rounds, because opening a real card is slow. */
static bool close_gives_back(dp_session *session)
{
    gauge meter;
    return choose_gauge(session, &meter) &&
           watch(session, &meter, 3, reopen, "closing the device does not give memory back");
}

const dp_runtime_case dp_leak_cases[] = {
    {"runtime/leaks/free_gives_back", free_gives_back},
    {"runtime/leaks/close_gives_back", close_gives_back},
    {0},
};
