/* Walks the elements that a gather or a scatter moves between a table and its values, at any
 * strides and on all threads. A run is the elements that one index moves together. */
#ifndef CPU_LOOKUP_H
#define CPU_LOOKUP_H

#include "rows.h"
#include "vector/vector.h"

/* Strides are in bytes. */
typedef struct {
    int64_t length;
    int64_t table, indices, values;
} cpu_lookup_axis;

typedef struct {
    int64_t length, stride; /* of an axis of the table; the stride is in bytes */
} cpu_key;

typedef struct {
    const dp_call *call;
    char *table, *values;
    const char *indices;
    int64_t width; /* of a value, in bytes */
    dp_dtype index_dtype;
    int keys; /* the indices of one run; with none, the walk is a copy */
    int64_t key_step;
    cpu_key key[DP_MAX_RANK];
    bool from_end;
    int64_t skipped; /* an index whose runs are left out, or -1 */
    int rank;
    cpu_lookup_axis axes[DP_MAX_RANK + 1];
    cpu_lookup_axis run; /* set by cpu_lookup_merge */
} cpu_lookup;

/* Each starts a lookup. `values` broadcasts to the shape of what is moved. */

/* The axes of `indices` take the place of `axis`. */
cpu_lookup cpu_lookup_slices(const dp_call *call, const dp_tensor *table, const dp_tensor *indices,
                             int32_t axis, const dp_tensor *values);
/* `indices` broadcasts with the table, except along `axis`. */
cpu_lookup cpu_lookup_along(const dp_call *call, const dp_tensor *table, const dp_tensor *indices,
                            int32_t axis, const dp_tensor *values);
/* Each row of `indices` names a place in the table's first axes. */
cpu_lookup cpu_lookup_leading(const dp_call *call, const dp_tensor *table, const dp_tensor *indices,
                              const dp_tensor *values);

/* Merges axes and takes the run out of them. Call it once, before what follows. */
void cpu_lookup_merge(cpu_lookup *lookup);

int64_t cpu_lookup_runs(const cpu_lookup *lookup);

/* Consecutive runs. Those with a bad or a skipped index are not among them. */
typedef struct {
    const cpu_lookup *lookup; /* whose `run` may be a part of the whole */
    void *user;
    int64_t count;
    char *const *tables, *const *values; /* where each starts */
} cpu_runs;

/* All of the last axis, where runs are single elements that have one index each. */
typedef struct {
    const cpu_lookup *lookup;
    void *user;
    char *table, *values;
    const char *indices;
} cpu_line;

/* What a walk does. `line` is optional, and quicker where it applies. */
typedef struct {
    void (*runs)(const cpu_runs *runs);
    void (*line)(const cpu_line *line);
} cpu_visitor;

/* On the calling thread, in row-major order. */
void cpu_lookup_walk(const cpu_lookup *lookup, const cpu_visitor *visitor, void *user);

/* On all threads, from the table to the values. */
void cpu_lookup_gather(const cpu_lookup *lookup);

/* On all threads, such that one thread meets all values of an element of the table, in order. */
void cpu_lookup_scatter(const cpu_lookup *lookup, const cpu_visitor *visitor, void *user);

/* These copy from the table, and to it. */
extern const cpu_visitor cpu_reader, cpu_writer;

/* `kind` is a constant that chooses a width or a dtype. */
typedef void cpu_element_function(int kind, const void *how, char *table, char *value);

INLINE void cpu_each_index(dp_dtype dtype, const cpu_line *line, int64_t first,
                           cpu_element_function *function, int kind, const void *how)
{
    const cpu_lookup *lookup = line->lookup;
    const cpu_lookup_axis step = lookup->axes[lookup->rank - 1];
    const cpu_key key = lookup->key[0];
    const char *at = line->indices + first * step.indices;
    char *table = line->table + first * step.table, *value = line->values + first * step.values;
#pragma GCC unroll 4
    for (int64_t i = first; i < step.length;
         i++, at += step.indices, table += step.table, value += step.values) {
        int64_t index = dtype == DP_I64 ? *(const int64_t *)at : *(const int32_t *)at;
        if (__builtin_expect((uint64_t)index >= (uint64_t)key.length, 0)) {
            if (index >= 0 || index < -key.length || !lookup->from_end) {
                dp_call_fault(lookup->call, DP_FAULT_INDEX);
                return;
            }
            index += key.length;
        }
        function(kind, how, table + index * key.stride, value);
    }
}

/* The body of a visitor's `line`, from element `first` on. */
INLINE void cpu_each_element(const cpu_line *line, int64_t first, cpu_element_function *function,
                             int kind, const void *how)
{
    if (line->lookup->index_dtype == DP_I64)
        cpu_each_index(DP_I64, line, first, function, kind, how);
    else
        cpu_each_index(DP_I32, line, first, function, kind, how);
}

#endif
