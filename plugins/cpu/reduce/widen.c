/* Elements as 64-bit words. The loops have fixed counts, for which the compiler uses vectors. */
#include "move.h"
#include "reduce/lines.h"

#include <devplug/numeric.h>

enum { GROUP = 64, AHEAD = 4096 /* bytes */ };

/* The bits of a float are read as the integer of its width. */
INLINE void widen_as(dp_dtype integer, const void *restrict source, int64_t groups,
                     int64_t *restrict words)
{
    const int64_t bytes = dp_dtype_bytes(integer);
    for (int64_t first = 0; first < groups * GROUP; first += GROUP) {
        for (int64_t line = 0; line < bytes; line++)
            __builtin_prefetch((const char *)source + (first + line * GROUP / bytes) * bytes +
                               AHEAD);
        /* Bytes go by way of a copy, which cannot be `words`. */
        uint8_t own[GROUP];
        if (bytes == 1)
            memcpy(own, (const char *)source + first, GROUP);
        for (int i = 0; integer == DP_BOOL && i < GROUP; i++)
            own[i] = own[i] != 0;
        for (int i = 0; i < GROUP; i++)
            words[first + i] = bytes > 1          ? dp_load_int(integer, source, first + i)
                               : integer == DP_I8 ? (int8_t)own[i]
                                                  : own[i];
    }
}

static void widen_groups(dp_dtype dtype, const void *source, int64_t groups, int64_t *words)
{
    const int64_t bytes = dp_dtype_bytes(dtype);
    if (bytes == 8)
        widen_as(DP_I64, source, groups, words);
    else if (bytes == 4)
        widen_as(DP_I32, source, groups, words);
    else if (bytes == 2)
        widen_as(DP_I16, source, groups, words);
    else if (dtype == DP_I8)
        widen_as(DP_I8, source, groups, words);
    else if (dtype == DP_U8)
        widen_as(DP_U8, source, groups, words);
    else
        widen_as(DP_BOOL, source, groups, words);
}

static void make_keys(dp_dtype dtype, int64_t groups, int64_t *words)
{
    const int64_t nan = cpu_nan_key(dtype);
    const int64_t infinity = nan & -(INT64_C(1) << dp_dtype_fraction_bits(dtype));
    for (int64_t *group = words; group < words + groups * GROUP; group += GROUP) {
        for (int i = 0; i < GROUP; i++) {
            const int64_t magnitude = group[i] & nan, sign = group[i] >> 63;
            const int64_t number = (magnitude ^ sign) - sign;
            group[i] = magnitude > infinity ? nan : number;
        }
    }
}

void PER_ISA(cpu_widen)(cpu_row row, int64_t count, bool as_keys, int64_t *restrict words)
{
    const int64_t groups = cpu_divide_up(count, GROUP), bytes = dp_dtype_bytes(row.dtype);
    _Alignas(int64_t) char copy[CPU_CHUNK * sizeof(int64_t)];
    if (row.stride != 1 || count % GROUP != 0) {
        cpu_copy_row(&(cpu_row){copy, 1, row.dtype, false}, &row, count);
        memset(copy + count * bytes, 0, (size_t)((groups * GROUP - count) * bytes));
        row.data = copy;
    }
    widen_groups(row.dtype, row.data, groups, words);
    if (as_keys && dp_dtype_is_float(row.dtype))
        make_keys(row.dtype, groups, words);
}
