/* The visitors that copy. */
#include "lookup.h"

#include <devplug/numeric.h>

enum { LONG_RUN = 64 }; /* the fewest bytes that are left to memcpy */

typedef struct {
    char *const *starts;
    int64_t step;
} side;

INLINE void copy_items(int64_t width, side to, side from, int64_t count, int64_t length)
{
    for (int64_t i = 0; length == 1 && i < count; i++)
        memcpy(to.starts[i], from.starts[i], (size_t)width);
    for (int64_t i = 0; length > 1 && i < count; i++) {
        char *target = to.starts[i];
        const char *source = from.starts[i];
        for (int64_t item = 0; item < length; item++)
            memcpy(target + item * to.step, source + item * from.step, (size_t)width);
    }
}

static void copy_runs(const cpu_runs *runs, side to, side from)
{
    enum { WIDEST = 16, AHEAD = 4 };
    int64_t width = runs->lookup->width, length = runs->lookup->run.length;
    if (to.step == width && from.step == width) {
        const int64_t bytes = width * length;
        if (bytes >= LONG_RUN) {
            for (int64_t i = 0; i < runs->count; i++) {
                __builtin_prefetch(runs->tables[cpu_min(i + AHEAD, runs->count - 1)]);
                memcpy(to.starts[i], from.starts[i], (size_t)bytes);
            }
            return;
        }
        to.step = from.step = width = cpu_min(bytes & -bytes, WIDEST);
        length = bytes / width;
    }
    switch (width) {
    case 1:
        copy_items(1, to, from, runs->count, length);
        break;
    case 2:
        copy_items(2, to, from, runs->count, length);
        break;
    case 4:
        copy_items(4, to, from, runs->count, length);
        break;
    case 8:
        copy_items(8, to, from, runs->count, length);
        break;
    default:
        copy_items(WIDEST, to, from, runs->count, length);
    }
}

static void read_runs(const cpu_runs *runs)
{
    const cpu_lookup_axis *run = &runs->lookup->run;
    copy_runs(runs, (side){runs->values, run->values}, (side){runs->tables, run->table});
}

static void write_runs(const cpu_runs *runs)
{
    const cpu_lookup_axis *run = &runs->lookup->run;
    copy_runs(runs, (side){runs->tables, run->table}, (side){runs->values, run->values});
}

INLINE void read_element(int width, const void *how, char *table, char *value)
{
    (void)how;
    memcpy(value, table, (size_t)width);
}

INLINE void write_element(int width, const void *how, char *table, char *value)
{
    (void)how;
    memcpy(table, value, (size_t)width);
}

/* Reads as much of a line without gaps as has indices that need no care, and returns how much. A
 * group is loaded before any of it is stored. Meanwhile the next row of the table is asked for in
 * order, which is quicker than index by index. */
INLINE int64_t read_groups(int64_t width, dp_dtype dtype, const cpu_line *line, const char *next)
{
    enum { GROUP = 8 };
    const cpu_lookup *lookup = line->lookup;
    const int64_t length = lookup->axes[lookup->rank - 1].length;
    const uint64_t limit = (uint64_t)lookup->key[0].length;
    const cpu_line own = *line;
    int64_t done = 0;
    for (; done + GROUP <= length; done += GROUP) {
        uint64_t held[GROUP] = {0};
        __builtin_prefetch(next + done * width);
        UNROLLED
        for (int64_t i = 0; i < GROUP; i++) {
            const int64_t index = dp_load_int(dtype, own.indices, done + i);
            if (__builtin_expect((uint64_t)index >= limit, 0))
                return done;
            memcpy(&held[i], own.table + index * width, (size_t)width);
        }
        UNROLLED
        for (int64_t i = 0; i < GROUP; i++)
            memcpy(own.values + (done + i) * width, &held[i], (size_t)width);
    }
    return done;
}

INLINE void read_line_as(int64_t width, const cpu_line *line)
{
    const cpu_lookup *lookup = line->lookup;
    const cpu_lookup_axis step = lookup->axes[lookup->rank - 1];
    const char *next = line->table + (lookup->rank > 1 ? lookup->axes[lookup->rank - 2].table : 0);
    int64_t done = 0;
    if (step.table == 0 && step.values == width && lookup->key[0].stride == width &&
        step.indices == dp_dtype_bytes(lookup->index_dtype))
        done = lookup->index_dtype == DP_I64 ? read_groups(width, DP_I64, line, next)
                                             : read_groups(width, DP_I32, line, next);
    cpu_each_element(line, done, read_element, (int)width, NULL);
}

INLINE void copy_line_as(int64_t width, bool reads, const cpu_line *line)
{
    if (reads)
        read_line_as(width, line);
    else
        cpu_each_element(line, 0, write_element, (int)width, NULL);
}

INLINE void copy_line(bool reads, const cpu_line *line)
{
    const int64_t width = line->lookup->width;
    if (width == 1)
        copy_line_as(1, reads, line);
    else if (width == 2)
        copy_line_as(2, reads, line);
    else if (width == 4)
        copy_line_as(4, reads, line);
    else
        copy_line_as(8, reads, line);
}

static void read_line(const cpu_line *line)
{
    copy_line(true, line);
}

static void write_line(const cpu_line *line)
{
    copy_line(false, line);
}

const cpu_visitor cpu_reader = {read_runs, read_line};
const cpu_visitor cpu_writer = {write_runs, write_line};
