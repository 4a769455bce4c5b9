/* Indices become addresses in batches, so that the loops that move data have no checks in them and
 * keep many reads in flight. */
#include "lookup.h"
#include "pool.h"

enum { BATCH = 256 };
/* In bytes: the least that is worth a task, what finding a run costs, and the least part of a run
 * that a task is given. */
enum { GRAIN = 128 << 10, RUN_COST = 16, LEAST_PART = 1024 };

typedef struct {
    const cpu_lookup *lookup;
    const cpu_visitor *visitor;
    void *user;
    uint64_t first_owned, owned; /* the first indices whose runs are taken */
    int64_t count;
    char *tables[BATCH], *values[BATCH];
} batch;

INLINE uint64_t read_index(dp_dtype dtype, const char *at, int64_t wrap)
{
    const int64_t index = dtype == DP_I64 ? *(const int64_t *)at : *(const int32_t *)at;
    return (uint64_t)(index + (index >> 63 & wrap));
}

/* `count` steps along the last axis from `at`, whose fields are offsets. */
INLINE void add_runs(dp_dtype dtype, int keys, batch *runs, cpu_lookup_axis at, int64_t count)
{
    const cpu_lookup *lookup = runs->lookup;
    const cpu_lookup_axis step = lookup->axes[lookup->rank - 1];
    const uint64_t skipped = (uint64_t)lookup->skipped, first = runs->first_owned;
    const uint64_t owned = runs->owned;
    const int64_t wraps = -(int64_t)lookup->from_end;
    int64_t taken = runs->count;
    bool any_bad = false;
    for (int64_t i = 0; i < count; i++) {
        uint64_t offset = (uint64_t)(at.table + i * step.table);
        bool wanted = true;
        for (int key = 0; key < keys; key++) {
            const cpu_key axis = lookup->key[key];
            const uint64_t index = read_index(
                dtype, lookup->indices + at.indices + i * step.indices + key * lookup->key_step,
                axis.length & wraps);
            const bool bad = index >= (uint64_t)axis.length;
            any_bad |= bad;
            wanted &= key == 0 ? (index - first < owned) & (index != skipped) : !bad;
            offset += index * (uint64_t)axis.stride;
        }
        runs->tables[taken] = (char *)((uintptr_t)lookup->table + offset);
        runs->values[taken] = lookup->values + at.values + i * step.values;
        taken += wanted;
    }
    runs->count = taken;
    if (any_bad)
        dp_call_fault(lookup->call, DP_FAULT_INDEX);
}

static void flush(batch *runs)
{
    runs->visitor->runs(
        &(cpu_runs){runs->lookup, runs->user, runs->count, runs->tables, runs->values});
    runs->count = 0;
}

static void advance(cpu_lookup_axis *at, const cpu_lookup_axis *axis, int64_t steps)
{
    at->table += steps * axis->table;
    at->indices += steps * axis->indices;
    at->values += steps * axis->values;
}

static void walk_last_axis(batch *runs, cpu_lookup_axis at)
{
    const cpu_lookup *lookup = runs->lookup;
    const cpu_lookup_axis *axis = &lookup->axes[lookup->rank - 1];
    for (int64_t left = axis->length; left > 0;) {
        const int64_t count = cpu_min(left, BATCH - runs->count);
        if (lookup->keys != 1)
            add_runs(lookup->index_dtype, lookup->keys, runs, at, count);
        else if (lookup->index_dtype == DP_I64)
            add_runs(DP_I64, 1, runs, at, count);
        else
            add_runs(DP_I32, 1, runs, at, count);
        if (runs->count > BATCH / 2)
            flush(runs);
        advance(&at, axis, count);
        left -= count;
    }
}

static void walk(batch *runs)
{
    const cpu_lookup *lookup = runs->lookup;
    int64_t position[DP_MAX_RANK + 1] = {0};
    cpu_lookup_axis at = {0};
    if (cpu_lookup_runs(lookup) == 0 || lookup->run.length == 0)
        return;
    const bool in_lines = runs->visitor->line && lookup->keys == 1 && lookup->run.length == 1 &&
                          lookup->skipped < 0 && runs->owned == (uint64_t)lookup->key[0].length;
    for (int axis = 0; axis >= 0;) {
        if (in_lines)
            runs->visitor->line(&(cpu_line){lookup, runs->user, lookup->table + at.table,
                                            lookup->values + at.values,
                                            lookup->indices + at.indices});
        else
            walk_last_axis(runs, at);
        for (axis = lookup->rank - 2; axis >= 0; axis--) {
            advance(&at, &lookup->axes[axis], 1);
            if (++position[axis] < lookup->axes[axis].length)
                break;
            advance(&at, &lookup->axes[axis], -position[axis]);
            position[axis] = 0;
        }
    }
    flush(runs);
}

static void walk_owned(const cpu_lookup *lookup, const cpu_visitor *visitor, void *user,
                       int64_t begin, int64_t end)
{
    batch runs;
    runs.lookup = lookup;
    runs.visitor = visitor;
    runs.user = user;
    runs.first_owned = (uint64_t)begin;
    runs.owned = (uint64_t)(end - begin);
    runs.count = 0;
    walk(&runs);
}

void cpu_lookup_walk(const cpu_lookup *lookup, const cpu_visitor *visitor, void *user)
{
    walk_owned(lookup, visitor, user, 0, lookup->key[0].length);
}

/* What tasks divide among them, if not an axis. */
enum { CUT_RUN = -1, CUT_TABLE = -2 };

typedef struct {
    const cpu_lookup *lookup;
    const cpu_visitor *visitor;
    void *user;
    int cut;
    int64_t tasks;
} shared_walk;

static void walk_task(const void *data, int64_t task, int thread)
{
    (void)thread;
    const shared_walk *job = data;
    cpu_lookup part = *job->lookup;
    if (job->cut == CUT_TABLE) {
        walk_owned(&part, job->visitor, job->user, cpu_share(part.key[0].length, job->tasks, task),
                   cpu_share(part.key[0].length, job->tasks, task + 1));
        return;
    }
    cpu_lookup_axis *axis = job->cut == CUT_RUN ? &part.run : &part.axes[job->cut];
    const int64_t begin = cpu_share(axis->length, job->tasks, task);
    axis->length = cpu_share(axis->length, job->tasks, task + 1) - begin;
    part.table = (char *)((uintptr_t)part.table + (uintptr_t)(begin * axis->table));
    part.indices += begin * axis->indices;
    part.values += begin * axis->values;
    cpu_lookup_walk(&part, job->visitor, job->user);
}

/* Cuts the first axis that is long enough, or else the longest. A scatter may cut only those that
 * move through the table. Without one, each task reads all indices and takes its own. */
static void share_out(shared_walk *job, bool scatters)
{
    const cpu_lookup *lookup = job->lookup;
    const int64_t run_bytes = lookup->run.length * lookup->width;
    const int64_t wanted = cpu_pool_split(cpu_lookup_runs(lookup) * (run_bytes + RUN_COST), GRAIN);
    const int64_t enough = cpu_min(wanted, cpu_pool_threads());
    job->tasks = 1;
    for (int axis = 0; axis <= lookup->rank && job->tasks < wanted; axis++) {
        const bool is_run = axis == lookup->rank;
        const int64_t parts = is_run ? run_bytes / LEAST_PART : lookup->axes[axis].length;
        if (parts > job->tasks && (is_run || !scatters || lookup->axes[axis].table != 0)) {
            job->cut = is_run ? CUT_RUN : axis;
            job->tasks = cpu_min(parts, is_run ? enough : wanted);
        }
    }
    if (scatters && job->tasks < enough) {
        job->cut = CUT_TABLE;
        job->tasks = enough;
    }
    cpu_pool_run(walk_task, job, job->tasks);
}

void cpu_lookup_gather(const cpu_lookup *lookup)
{
    share_out(&(shared_walk){.lookup = lookup, .visitor = &cpu_reader}, false);
}

void cpu_lookup_scatter(const cpu_lookup *lookup, const cpu_visitor *visitor, void *user)
{
    share_out(&(shared_walk){.lookup = lookup, .visitor = visitor, .user = user}, true);
}
