/* sort and topk. A row is sorted by radix, a byte at a time; a few of its best are found with a
 * heap. Threads take whole rows, or share each if the rows are too few. */
#include "kernels/kernels.h"
#include "pool.h"
#include "reduce/lines.h"
#include "views.h"

#include <devplug/numeric.h>

enum { DIGITS = 256, LONGEST_INSERTED = 32, SCREENED = 16 };

/* A heap is used for the best of at least this many times as many. */
enum { HEAP_SHARE = 24, SMALL_HEAP = 16, SMALL_HEAP_SHARE = 4 };

/* Each operator has its axis, its direction and its two outputs in this order. */
enum { AXIS, DESCENDING, OUT, INDICES };

typedef struct {
    dp_tensor x, out, indices; /* with the sorted axis last; `indices` may have no data */
    int64_t rows, length, kept;
    int64_t flip; /* xor-ed to a key, so that the first in order is the least */
    bool uses_heap;
    int64_t parts, tasks;
    char *memory; /* `bytes` for each thread, or for the one row that they share */
    int64_t bytes;
} sorter;

typedef struct {
    int64_t key, place;
} candidate;

/* One row in the making. An entry is 32 bits of a key above a place. */
typedef struct {
    const sorter *job;
    cpu_row x, out, indices;
    uint64_t *entries, *spare;
    uint32_t (*counts)[DIGITS]; /* for each part */
    int64_t byte;
} row_job;

typedef void row_step(const row_job *row, int64_t part, int64_t begin, int64_t end);

typedef struct {
    const row_job *row;
    row_step *step;
    int64_t length;
} shared_step;

static void take_part(const void *data, int64_t part, int thread)
{
    (void)thread;
    const shared_step *shared = data;
    const int64_t parts = shared->row->job->parts;
    shared->step(shared->row, part, cpu_share(shared->length, parts, part),
                 cpu_share(shared->length, parts, part + 1));
}

static void in_parts(const row_job *row, row_step *step, int64_t length)
{
    if (row->job->parts == 1)
        step(row, 0, 0, length);
    else
        cpu_pool_run(take_part, &(shared_step){row, step, length}, row->job->parts);
}

/* Added to a key, it makes the bytes of the element's width order it without a sign. */
static uint64_t bias_of(dp_dtype dtype)
{
    return dtype == DP_U8 || dtype == DP_BOOL ? 0 : (uint64_t)cpu_nan_key(dtype) + 1;
}

/* The upper words of 64-bit keys wait in `spare`, by place. */
static void read_keys(const row_job *row, int64_t part, int64_t begin, int64_t end)
{
    (void)part;
    const uint64_t bias = bias_of(row->x.dtype), flip = (uint64_t)row->job->flip;
    uint64_t *target = row->byte ? row->spare : row->entries;
    int64_t keys[CPU_CHUNK];
    for (int64_t first = begin; first < end; first += CPU_CHUNK) {
        const int64_t count = cpu_min(CPU_CHUNK, end - first), shift = 8 * row->byte;
        PER_ISA(cpu_widen)(cpu_row_from(row->x, first), count, true, keys);
        for (int64_t i = 0; i < count; i++)
            target[first + i] =
                (((uint64_t)keys[i] + bias) ^ flip) >> shift << 32 | (uint64_t)(first + i);
    }
}

static void take_upper_words(const row_job *row, int64_t part, int64_t begin, int64_t end)
{
    (void)part;
    for (int64_t i = begin; i < end; i++)
        row->entries[i] = row->spare[(uint32_t)row->entries[i]];
}

static void count_digits(const row_job *row, int64_t part, int64_t begin, int64_t end)
{
    const uint8_t *digits = (const uint8_t *)row->entries + 4 + row->byte % 4;
    uint32_t *counts = memset(row->counts[part], 0, sizeof row->counts[part]);
    for (int64_t i = begin; i < end; i++)
        counts[digits[8 * i]]++;
}

static void move_entries(const row_job *row, int64_t part, int64_t begin, int64_t end)
{
    const uint64_t *entries = row->entries;
    const int64_t shift = 32 + row->byte % 4 * 8;
    uint64_t *spare = row->spare;
    uint32_t *next = row->counts[part];
    for (int64_t i = begin; i < end; i++)
        spare[next[(uint8_t)(entries[i] >> shift)]++] = entries[i];
}

/* As in the upper bytes of small integers. */
static bool has_one_digit(const row_job *row)
{
    const uint8_t digit = (uint8_t)(row->entries[0] >> (32 + row->byte % 4 * 8));
    int64_t count = 0;
    for (int64_t part = 0; part < row->job->parts; part++)
        count += row->counts[part][digit];
    return count == row->job->length;
}

static void sort_by_byte(row_job *row)
{
    const int64_t parts = row->job->parts;
    uint32_t start = 0;
    in_parts(row, count_digits, row->job->length);
    if (has_one_digit(row))
        return;
    for (int digit = 0; digit < DIGITS; digit++) {
        for (int64_t part = 0; part < parts; part++) {
            const uint32_t count = row->counts[part][digit];
            row->counts[part][digit] = start;
            start += count;
        }
    }
    in_parts(row, move_entries, row->job->length);
    uint64_t *sorted = row->spare;
    row->spare = row->entries;
    row->entries = sorted;
}

static void sort_by_insertion(uint64_t *entries, int64_t length)
{
    for (int64_t sorted = 1; sorted < length; sorted++) {
        const uint64_t entry = entries[sorted];
        int64_t i = sorted;
        for (; i > 0 && entries[i - 1] >> 32 > entry >> 32; i--)
            entries[i] = entries[i - 1];
        entries[i] = entry;
    }
}

/* An element is read again only where an entry does not tell its bits. */
static void write_results(const row_job *given, int64_t part, int64_t begin, int64_t end)
{
    (void)part;
    const row_job row = *given;
    const int64_t bytes = dp_dtype_bytes(row.x.dtype), nan = cpu_nan_key(row.x.dtype);
    const uint64_t bias = bias_of(row.x.dtype), flip = (uint64_t)row.job->flip;
    const bool is_float = dp_dtype_is_float(row.x.dtype);
    const bool has_keys = bytes < 8 && !row.job->uses_heap;
    for (int64_t i = begin; i < end; i++) {
        const int64_t place = (uint32_t)row.entries[i];
        const int64_t key = (int64_t)((uint32_t)(row.entries[i] >> 32 ^ flip) - bias);
        char *target = row.out.data + i * row.out.stride * bytes;
        if (has_keys && !(is_float && (key == 0 || key == nan)))
            cpu_put_bits(target, bytes, cpu_bits_of_key(is_float, nan, key));
        else
            memcpy(target, row.x.data + place * row.x.stride * bytes, (size_t)bytes);
        if (row.indices.data)
            ((int64_t *)row.indices.data)[i * row.indices.stride] = place;
    }
}

static void sort_row(row_job *row)
{
    const int64_t length = row->job->length;
    for (row->byte = 0; row->byte < dp_dtype_bytes(row->x.dtype); row->byte++) {
        if (row->byte % 4 == 0)
            in_parts(row, read_keys, length);
        if (row->byte == 4)
            in_parts(row, take_upper_words, length);
        if (length > LONGEST_INSERTED)
            sort_by_byte(row);
        else if (row->byte % 4 == 0)
            sort_by_insertion(row->entries, length);
    }
}

static bool comes_later(candidate a, candidate b)
{
    return (a.key > b.key) | ((a.key == b.key) & (a.place > b.place));
}

/* The heap has the last of the best on top. Puts `next` in its stead. */
static void replace_top(candidate *heap, int64_t size, candidate next)
{
    int64_t i = 0;
    for (int64_t child = 1; child < size; i = child, child = 2 * i + 1) {
        child += child + 1 < size && comes_later(heap[child + 1], heap[child]);
        if (!comes_later(heap[child], next))
            break;
        heap[i] = heap[child];
    }
    heap[i] = next;
}

/* Each part has a heap in `spare`. Runs of keys that hold nothing better are passed over. */
static void fill_heap(const row_job *row, int64_t part, int64_t begin, int64_t end)
{
    const int64_t kept = row->job->kept, flip = row->job->flip;
    candidate *heap = (candidate *)row->spare + part * kept;
    int64_t keys[CPU_CHUNK];
    for (int64_t i = 0; i < kept; i++)
        heap[i] = (candidate){INT64_MAX, INT64_MAX};
    for (int64_t first = begin; first < end; first += CPU_CHUNK) {
        const int64_t count = cpu_min(CPU_CHUNK, end - first);
        PER_ISA(cpu_widen)(cpu_row_from(row->x, first), count, true, keys);
        for (int64_t run = 0; run < count; run += SCREENED) {
            int64_t least = INT64_MAX;
            for (int i = 0; i < SCREENED; i++)
                least = cpu_min(least, keys[run + i] ^ flip);
            const candidate best = {least, first + run};
            for (int64_t i = run; comes_later(*heap, best) && i < cpu_min(run + SCREENED, count);
                 i++)
                if (comes_later(*heap, (candidate){keys[i] ^ flip, first + i}))
                    replace_top(heap, kept, (candidate){keys[i] ^ flip, first + i});
        }
    }
}

static void select_row(const row_job *row)
{
    const int64_t kept = row->job->kept;
    candidate *heap = (candidate *)row->spare;
    in_parts(row, fill_heap, row->job->length);
    for (int64_t i = kept; i < row->job->parts * kept; i++)
        if (comes_later(*heap, heap[i]))
            replace_top(heap, kept, heap[i]);
    for (int64_t size = kept; size-- > 0;) {
        row->entries[size] = (uint64_t)heap->place;
        replace_top(heap, size, heap[size]);
    }
}

static cpu_row row_of(const dp_tensor *tensor, int64_t row)
{
    const int32_t last = tensor->rank - 1;
    if (!tensor->data)
        return (cpu_row){0};
    const int64_t offset = dp_tensor_offset(tensor, row * tensor->shape[last]);
    return (cpu_row){(char *)tensor->data + offset * dp_dtype_bytes(tensor->dtype),
                     tensor->strides[last], tensor->dtype, false};
}

static void take_rows(const void *data, int64_t task, int thread)
{
    const sorter *job = data;
    const int64_t end = cpu_share(job->rows, job->tasks, task + 1);
    for (int64_t index = cpu_share(job->rows, job->tasks, task); index < end; index++) {
        row_job row = {.job = job,
                       .x = row_of(&job->x, index),
                       .out = row_of(&job->out, index),
                       .indices = row_of(&job->indices, index),
                       .counts = (void *)(job->memory + thread * job->bytes)};
        row.entries = (uint64_t *)(row.counts + job->parts);
        row.spare = row.entries + (job->uses_heap ? job->kept : job->length);
        if (job->uses_heap)
            select_row(&row);
        else
            sort_row(&row);
        if (job->uses_heap)
            write_results(&row, 0, 0, job->kept);
        else
            in_parts(&row, write_results, job->kept);
    }
}

static uint32_t axis_argument(const dp_call *call)
{
    return call->op == DP_OP_SORT ? DP_SORT_AXIS : DP_TOPK_AXIS;
}

static dp_tensor view_of(const dp_call *call, uint32_t index)
{
    const dp_tensor *tensor = dp_call_tensor(call, index);
    return tensor ? cpu_view_axis_last(tensor, cpu_axis(call, axis_argument(call), tensor))
                  : (dp_tensor){0};
}

static dp_status run_sort(const dp_call *call)
{
    const uint32_t first = axis_argument(call);
    const int threads = cpu_pool_threads();
    sorter job = {.x = view_of(call, 0),
                  .out = view_of(call, first + OUT),
                  .indices = view_of(call, first + INDICES),
                  .flip = call->args[first + DESCENDING].as.integer ? -1 : 0};
    job.length = job.x.shape[job.x.rank - 1];
    if (job.length == 0 || dp_tensor_count(&job.out) == 0)
        return DP_OK;
    job.kept = job.out.shape[job.x.rank - 1];
    job.rows = dp_tensor_count(&job.x) / job.length;
    job.uses_heap =
        job.kept * (job.kept <= SMALL_HEAP ? SMALL_HEAP_SHARE : HEAP_SHARE) <= job.length;
    job.parts = job.rows < threads ? cpu_max(1, cpu_min(threads, job.length / CPU_LINE_GRAIN)) : 1;
    job.parts = job.parts > job.rows ? job.parts : 1;
    job.tasks = job.parts > 1 ? 1
                              : cpu_min(job.rows, cpu_pool_split(job.rows * job.length,
                                                                 job.uses_heap ? 16384 : 2048));
    const int64_t words = job.uses_heap ? (1 + 2 * job.parts) * job.kept : 2 * job.length;
    job.bytes = cpu_round_up(job.parts * DIGITS * 4 + words * 8, 64);
    void *memory;
    const dp_status status =
        dp_call_scratch(call, (uint64_t)(job.bytes * (job.tasks > 1 ? threads : 1)), &memory);
    if (status != DP_OK)
        return status;
    job.memory = memory;
    if (job.tasks > 1)
        cpu_pool_run(take_rows, &job, job.tasks);
    else
        take_rows(&job, 0, 0);
    return DP_OK;
}

static const char *accepts_sort(const dp_call *call)
{
    const dp_tensor x = view_of(call, 0);
    return x.shape[x.rank - 1] > UINT32_MAX ? "places along the axis do not fit 32 bits" : NULL;
}

const dp_kernel PER_ISA(cpu_sort_kernels)[] = {
    DP_KERNEL(SORT, .dtypes = cpu_ordered_dtypes, .accepts = accepts_sort, .run = run_sort),
    DP_KERNEL(TOPK, .dtypes = cpu_ordered_dtypes, .accepts = accepts_sort, .run = run_sort),
    {0},
};
