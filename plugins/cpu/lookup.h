/* Walks the elements that a gather or a scatter moves between a table and its values, at any
 * strides and on all threads. A run is the elements that one index moves together. */
#ifndef CPU_LOOKUP_H
#define CPU_LOOKUP_H

#include "rows.h"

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

typedef void cpu_runs_function(const cpu_runs *runs);

/* On the calling thread, in row-major order. */
void cpu_lookup_walk(const cpu_lookup *lookup, cpu_runs_function *function, void *user);

/* On all threads. */
void cpu_lookup_gather(const cpu_lookup *lookup, cpu_runs_function *function, void *user);

/* On all threads, such that one thread meets all values of an element of the table, in order. */
void cpu_lookup_scatter(const cpu_lookup *lookup, cpu_runs_function *function, void *user);

/* Copy runs from the table, and to it. */
cpu_runs_function cpu_read_runs, cpu_write_runs;

#endif
