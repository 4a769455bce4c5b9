/* Small helpers that several parts of the core need. */
#ifndef DP_CORE_UTIL_H
#define DP_CORE_UTIL_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

/* Visits the number of each bit that is set in a 32-bit mask, from the lowest. */
#define DPI_FOR_EACH_BIT(bit, mask)                                                                \
    for (uint32_t bit##_left = (mask), bit;                                                        \
         bit##_left && ((bit) = (uint32_t)__builtin_ctz(bit##_left), 1);                           \
         bit##_left &= bit##_left - 1)

static inline uint64_t dpi_round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit * unit;
}

static inline uint64_t dpi_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t dpi_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline double dpi_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* On CLOCK_MONOTONIC. Thirty years stand in for anything longer. */
static inline struct timespec dpi_deadline(double seconds)
{
    const double end = dpi_seconds() + (seconds < 1e9 ? seconds : 1e9);
    return (struct timespec){(time_t)end, (long)((end - (double)(time_t)end) * 1e9)};
}

static inline void dpi_nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
}

/* For a loop that polls: spins while an answer is likely, then sleeps. Yielding instead would cost
 * a whole time slice whenever anything else wants the core. */
static inline void dpi_bide(double waited_seconds)
{
    if (waited_seconds > 10e-3)
        dpi_nap();
    else if (waited_seconds > 150e-6)
        nanosleep(&(struct timespec){.tv_nsec = 10000}, NULL);
}

static inline void dpi_copy_sized_by(void *target, uint32_t target_size, const void *source,
                                     size_t unit)
{
    uint32_t source_size;
    memcpy(&source_size, source, sizeof source_size);
    memset(target, 0, target_size);
    memcpy(target, source, dpi_min(target_size, source_size) / unit * unit);
    memcpy(target, &target_size, sizeof target_size);
}

/* Copies a struct that starts with its size into one that may be longer or shorter. The rest of
 * `target` becomes 0, and so does a member that either size cuts: half a pointer would be called.
 */
#define dpi_copy_sized(target, target_size, source)                                                \
    dpi_copy_sized_by(target, target_size, source, __alignof__(*(target)))

/* Element `index` of an array of structs that start with their size. */
static inline const void *dpi_sized_at(const void *array, uint32_t index)
{
    return (const char *)array + (size_t)index * *(const uint32_t *)array;
}

#endif
