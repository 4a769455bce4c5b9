/* The visitors that copy. */
#include "lookup.h"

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

INLINE void copy_line(const cpu_line *line, cpu_element_function *function)
{
    const int64_t width = line->lookup->width;
    if (width == 1)
        cpu_each_element(line, function, 1, NULL);
    else if (width == 2)
        cpu_each_element(line, function, 2, NULL);
    else if (width == 4)
        cpu_each_element(line, function, 4, NULL);
    else
        cpu_each_element(line, function, 8, NULL);
}

static void read_line(const cpu_line *line)
{
    copy_line(line, read_element);
}

static void write_line(const cpu_line *line)
{
    copy_line(line, write_element);
}

const cpu_visitor cpu_reader = {read_runs, read_line};
const cpu_visitor cpu_writer = {write_runs, write_line};
