/* cpu_copy_tensor. Two axes are cut into tiles that fit the first cache: the target's fastest, and
 * either its next or, where that differs, the source's fastest. Such a tile is transposed in
 * registers into a buffer, so that both tensors are accessed in whole cache lines. */
#include "blocks.h"
#include "move.h"
#include "pool.h"
#include "vector/vector.h"

#include <stdlib.h>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

enum { TILE_BYTES = 16384, GRAIN_BYTES = 64 << 10, VECTOR_BYTES = 16, SHORT_RUN = 4 };

/* In bytes: the longest row that is not worth a call of memcpy. */
enum { SHORT_ROW = 512 };

typedef uint8_t piece __attribute__((vector_size(VECTOR_BYTES)));

typedef struct {
    int64_t length, target, source; /* the strides are in elements */
} copy_axis;

typedef struct {
    char *target, *source;
    dp_dtype dtype;
    int rank;
    bool transposes, streams;
    bool scatters; /* it reads runs in the source's order, and streams each to its place */
    copy_axis axes[DP_MAX_RANK]; /* at least two */
    int64_t tile[DP_MAX_RANK];   /* its length on each axis, which is 1 beyond the second */
    int64_t tiles, tasks;
} copy_job;

/* The low or high halves of a and b, element by element in turn. */
INLINE piece interleave(int64_t width, int64_t half, piece a, piece b)
{
    typedef uint16_t shorts __attribute__((vector_size(VECTOR_BYTES)));
    typedef uint32_t words __attribute__((vector_size(VECTOR_BYTES)));
    typedef uint64_t longs __attribute__((vector_size(VECTOR_BYTES)));
    if (width == 1)
        return half ? __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29,
                                              14, 30, 15, 31)
                    : __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22,
                                              7, 23);
    if (width == 2)
        return (
            piece)(half ? __builtin_shufflevector((shorts)a, (shorts)b, 4, 12, 5, 13, 6, 14, 7, 15)
                        : __builtin_shufflevector((shorts)a, (shorts)b, 0, 8, 1, 9, 2, 10, 3, 11));
    if (width == 4)
        return (piece)(half ? __builtin_shufflevector((words)a, (words)b, 2, 6, 3, 7)
                            : __builtin_shufflevector((words)a, (words)b, 0, 4, 1, 5));
    return (piece)(longs){((longs)a)[half], ((longs)b)[half]};
}

/* A square with sides of one vector. Pitches are in bytes. */
INLINE void transpose_square(int64_t width, char *target, int64_t target_pitch, const char *source,
                             int64_t source_pitch)
{
    const int64_t side = VECTOR_BYTES / width;
    piece rows[VECTOR_BYTES], mixed[VECTOR_BYTES];
    UNROLLED
    for (int64_t row = 0; row < side; row++)
        memcpy(&rows[row], source + row * source_pitch, VECTOR_BYTES);
    UNROLLED
    for (int round = 0; round < __builtin_ctzll((uint64_t)side); round++) {
        UNROLLED
        for (int64_t row = 0; row < side; row++)
            mixed[row] = interleave(width, row % 2, rows[row / 2], rows[row / 2 + side / 2]);
        UNROLLED
        for (int64_t row = 0; row < side; row++)
            rows[row] = mixed[row];
    }
    UNROLLED
    for (int64_t row = 0; row < side; row++)
        memcpy(target + row * target_pitch, &rows[row], VECTOR_BYTES);
}

/* The last square of a side overlaps the one before it, so no element is left over. */
INLINE void transpose_as(int64_t width, char *buffer, const char *source, int64_t source_pitch,
                         const int64_t size[2])
{
    const int64_t side = VECTOR_BYTES / width, columns = size[0], rows = size[1];
    for (int64_t i = 0; i < columns; i += side) {
        const int64_t column = cpu_min(i, columns - side);
        for (int64_t j = 0; j < rows; j += side) {
            const int64_t row = cpu_min(j, rows - side);
            transpose_square(width, buffer + (row * columns + column) * width, columns * width,
                             source + column * source_pitch + row * width, source_pitch);
        }
    }
}

static void transpose(int64_t width, char *buffer, const char *source, int64_t source_pitch,
                      const int64_t size[2])
{
    if (width == 1)
        transpose_as(1, buffer, source, source_pitch, size);
    else if (width == 2)
        transpose_as(2, buffer, source, source_pitch, size);
    else if (width == 4)
        transpose_as(4, buffer, source, source_pitch, size);
    else
        transpose_as(8, buffer, source, source_pitch, size);
}

bool cpu_stream_row(const cpu_row *target, const cpu_row *source, int64_t length)
{
#ifdef __x86_64__
    const int64_t width = dp_dtype_bytes(target->dtype), bytes = length * width;
    char line[CPU_CACHE_LINE];
    if (target->stride != 1 || (uint64_t)source->stride > 1 ||
        ((uintptr_t)target->data | (uintptr_t)bytes) % CPU_CACHE_LINE != 0)
        return false;
    if (source->stride == 0)
        cpu_copy_row(&(cpu_row){line, 1, target->dtype, false}, source, CPU_CACHE_LINE / width);
    __m128i *to = (__m128i *)target->data;
    const __m128i *from = (const __m128i *)(source->stride ? source->data : line);
    const int64_t step = 4 * source->stride;
    for (int64_t done = 0; done < bytes; done += CPU_CACHE_LINE, to += 4, from += step) {
        UNROLLED
        for (int part = 0; part < 4; part++)
            _mm_stream_si128(to + part, _mm_loadu_si128(from + part));
    }
    return true;
#else
    (void)target;
    (void)source;
    (void)length;
    return false;
#endif
}

/* The last move overlaps the one before it. */
INLINE void copy_short_rows(int64_t unit, char *target, int64_t target_pitch, const char *source,
                            int64_t source_pitch, int64_t bytes, int64_t rows)
{
    for (; rows > 0; rows--, target += target_pitch, source += source_pitch) {
        for (int64_t done = 0; done < bytes - unit; done += unit)
            memcpy(target + done, source + done, (size_t)unit);
        memcpy(target + bytes - unit, source + bytes - unit, (size_t)unit);
    }
}

/* Row by row, along the first of the two axes. */
static void copy_rows(const copy_job *job, char *target, char *source, copy_axis along,
                      copy_axis across)
{
    const int64_t width = dp_dtype_bytes(job->dtype);
    const int64_t bytes = along.length * width;
    if (along.target == 1 && along.source == 1 && bytes >= 4 && bytes <= SHORT_ROW &&
        target != source && !(job->streams && (job->transposes || job->scatters))) {
        const int64_t to = across.target * width, from = across.source * width;
        if (bytes >= CPU_CACHE_LINE)
            copy_short_rows(CPU_CACHE_LINE, target, to, source, from, bytes, across.length);
        else if (bytes >= VECTOR_BYTES)
            copy_short_rows(VECTOR_BYTES, target, to, source, from, bytes, across.length);
        else
            copy_short_rows(4, target, to, source, from, bytes, across.length);
        return;
    }
    for (int64_t row = 0; row < across.length; row++) {
        const cpu_row to = {target + row * across.target * width, along.target, job->dtype, false};
        const cpu_row from = {source + row * across.source * width, along.source, job->dtype,
                              false};
        if (!job->streams || !cpu_stream_row(&to, &from, along.length))
            cpu_copy_row(&to, &from, along.length);
    }
}

static void copy_tile(const copy_job *job, char *target, char *source, const int64_t size[2])
{
    _Alignas(CPU_CACHE_LINE) char buffer[TILE_BYTES];
    const int64_t width = dp_dtype_bytes(job->dtype);
    copy_axis first = job->axes[0], second = job->axes[1];
    first.length = size[0];
    second.length = size[1];
    const int64_t shorter = cpu_min(size[0], size[1]);
    if (job->transposes && second.source == 1 && shorter * width >= VECTOR_BYTES) {
        const bool dense = first.target == 1 && second.target == size[0];
        transpose(width, dense ? target : buffer, source, first.source * width, size);
        first.source = 1;
        second.source = size[0];
        if (!dense)
            copy_rows(job, target, buffer, first, second);
    } else if (size[0] < size[1] &&
               (job->transposes || (size[0] <= SHORT_RUN && size[0] * width < VECTOR_BYTES))) {
        copy_rows(job, target, source, second, first);
    } else {
        copy_rows(job, target, source, first, second);
    }
}

static void copy_task(const void *data, int64_t task, int thread)
{
    (void)thread;
    const copy_job *job = data;
    const int64_t width = dp_dtype_bytes(job->dtype),
                  begin = cpu_share(job->tiles, job->tasks, task);
    int64_t place[DP_MAX_RANK] = {0}, rest = begin;
    for (int index = 0; index < job->rank; index++) {
        const int64_t count = cpu_divide_up(job->axes[index].length, job->tile[index]);
        place[index] = rest % count * job->tile[index];
        rest /= count;
    }
    for (int64_t left = cpu_share(job->tiles, job->tasks, task + 1) - begin; left > 0; left--) {
        const int64_t size[2] = {cpu_min(job->tile[0], job->axes[0].length - place[0]),
                                 cpu_min(job->tile[1], job->axes[1].length - place[1])};
        int64_t target = 0, source = 0;
        for (int index = 0; index < job->rank; index++) {
            target += place[index] * job->axes[index].target;
            source += place[index] * job->axes[index].source;
        }
        copy_tile(job, job->target + target * width, job->source + source * width, size);
        for (int index = 0;
             index < job->rank && (place[index] += job->tile[index]) >= job->axes[index].length;)
            place[index++] = 0;
    }
    if (job->streams)
        cpu_finish_streaming();
}

/* The axes longer than 1, the target's fastest first, joined where both tensors allow it. */
static void find_axes(copy_job *job, const dp_tensor *target, const dp_tensor *source)
{
    copy_axis sorted[DP_MAX_RANK];
    int count = 0;
    for (int32_t axis = 0; axis < target->rank; axis++) {
        const int32_t own = axis - (target->rank - source->rank);
        if (target->shape[axis] == 1)
            continue;
        int place = count++;
        for (; place > 0 && llabs(sorted[place - 1].target) > llabs(target->strides[axis]); place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = (copy_axis){target->shape[axis], target->strides[axis],
                                    own >= 0 && source->shape[own] != 1 ? source->strides[own] : 0};
    }
    for (int index = 0; index < count; index++) {
        copy_axis *last = &job->axes[job->rank > 0 ? job->rank - 1 : 0];
        if (job->rank > 0 && sorted[index].target == last->target * last->length &&
            sorted[index].source == last->source * last->length)
            last->length *= sorted[index].length;
        else
            job->axes[job->rank++] = sorted[index];
    }
    while (job->rank < 2)
        job->axes[job->rank++] = (copy_axis){.length = 1};
}

/* Streamed runs of whole cache lines may go anywhere, but reads are quick only in order. */
static void follow_source(copy_job *job)
{
    const int64_t line = CPU_CACHE_LINE / dp_dtype_bytes(job->dtype);
    const copy_axis run = job->axes[0];
    int next = 0;
    bool aligned = (uintptr_t)job->target % CPU_CACHE_LINE == 0 && run.length % line == 0;
    for (int index = 1; index < job->rank; index++) {
        aligned &= job->axes[index].target % line == 0;
        next = job->axes[index].source == run.length ? index : next;
    }
    job->scatters = aligned && next > 1 && run.target == 1 && run.source == 1;
    if (job->scatters) {
        const copy_axis moved = job->axes[next];
        memmove(job->axes + 2, job->axes + 1, (size_t)(next - 1) * sizeof moved);
        job->axes[1] = moved;
    }
}

static void choose_tiles(copy_job *job)
{
    int fastest = 0;
    for (int index = 1; index < job->rank; index++)
        if (job->axes[index].source != 0 &&
            llabs(job->axes[index].source) < llabs(job->axes[fastest].source))
            fastest = index;
    job->transposes = fastest != 0;
    const int64_t width = dp_dtype_bytes(job->dtype), room = TILE_BYTES / width;
    int64_t longest = room;
    if (job->transposes) {
        const copy_axis second = job->axes[1];
        job->axes[1] = job->axes[fastest];
        job->axes[fastest] = second;
        const int64_t across = cpu_min(job->axes[1].length, width <= 2 ? 128 : 64);
        longest = room / across / 32 * 32;
    }
    job->tile[0] = cpu_min(job->axes[0].length, longest);
    job->tile[1] = room / job->tile[0];
    job->tiles = 1;
    for (int index = 0; index < job->rank; index++) {
        job->tile[index] = index < 2 ? job->tile[index] : 1;
        job->tiles *= cpu_divide_up(job->axes[index].length, job->tile[index]);
    }
}

void cpu_copy_tensor(const dp_tensor *target, const dp_tensor *source)
{
    const int64_t bytes = (int64_t)dp_tensor_bytes(target);
    if (bytes == 0)
        return;
    copy_job job = {.target = target->data, .source = source->data, .dtype = target->dtype};
    find_axes(&job, target, source);
    if (job.axes[0].length == dp_tensor_count(target) && job.axes[0].target == 1 &&
        job.axes[0].source == 1) {
        if (job.target != job.source)
            cpu_copy_bytes(job.target, job.source, (uint64_t)bytes);
        return;
    }
    job.streams = bytes >= CPU_STREAMING_BYTES;
    if (job.streams)
        follow_source(&job);
    choose_tiles(&job);
    job.tasks = cpu_min(job.tiles, cpu_pool_split(bytes, GRAIN_BYTES));
    cpu_pool_run(copy_task, &job, job.tasks);
}
