#include "map/map.h"

#include <formulas/table.h>

#define INLINE static inline __attribute__((always_inline))

/* In elements: a chunk, and the longest last axis of which several runs share one. */
enum { CHUNK = 512, SHORT_AXIS = 128, MAX_INPUTS = 3 };

typedef struct {
    _Alignas(64) char bytes[(CHUNK + MAP_STEP) * sizeof(int64_t)];
} chunk;

/* Each element of the walk stands for a run of `width` elements, `strides` apart. */
typedef struct {
    map_loop *loop;
    int inputs;
    int64_t width, strides[1 + MAX_INPUTS];
    map_operand numbers[MAX_INPUTS];
    _Alignas(64) char copies[MAX_INPUTS][MAP_STEP * sizeof(int64_t)];
} map_job;

/* Runs of elements. Both strides count elements. */
typedef struct {
    char *data;
    int64_t between, within;
} runs;

INLINE void move_as(int64_t bytes, runs target, runs source, int64_t count, int64_t width)
{
    for (int64_t run = 0; run < count; run++) {
        char *to = target.data + run * target.between * bytes;
        const char *from = source.data + run * source.between * bytes;
#pragma GCC unroll 4
        for (int64_t i = 0; i < width; i++)
            memcpy(to + i * target.within * bytes, from + i * source.within * bytes, (size_t)bytes);
    }
}

/* The longer axis goes innermost, unless it crosses rows that can be copied whole. */
static void move(int64_t bytes, runs target, runs source, int64_t count, int64_t width)
{
    if (target.within == 1 && source.within == 1 && width * bytes >= 16) {
        for (int64_t run = 0; run < count; run++)
            memcpy(target.data + run * target.between * bytes,
                   source.data + run * source.between * bytes, (size_t)(width * bytes));
    } else if (count > width) {
        move(bytes, (runs){target.data, target.within, target.between},
             (runs){source.data, source.within, source.between}, width, count);
    } else if (bytes == 1) {
        move_as(1, target, source, count, width);
    } else if (bytes == 2) {
        move_as(2, target, source, count, width);
    } else if (bytes == 4) {
        move_as(4, target, source, count, width);
    } else {
        move_as(8, target, source, count, width);
    }
}

/* Writes MAP_STEP copies of an element. */
INLINE map_operand repeat(dp_dtype dtype, const void *element, char *target)
{
    typedef uint64_t words __attribute__((vector_size(32)));
    const int64_t bytes = dp_dtype_bytes(dtype);
    uint64_t word;
    if (bytes == 1)
        word = *(const uint8_t *)element * UINT64_C(0x0101010101010101);
    else if (bytes == 8)
        memcpy(&word, element, sizeof word);
    else
        for (size_t at = 0; at < sizeof word; at += 2)
            memcpy((char *)&word + at, (const char *)element + (at & (size_t)(bytes - 1)), 2);
    const words copies = word + (words){0};
    for (int64_t at = 0; at < MAP_STEP * bytes; at += sizeof copies)
        memcpy(target + at, &copies, sizeof copies);
    return (map_operand){target, dtype, 0};
}

INLINE bool is_dense(const map_job *job, const cpu_rows *rows, int operand)
{
    return rows->row[operand].stride == job->width && job->strides[operand] == 1;
}

INLINE bool is_constant(const map_job *job, const cpu_rows *rows, int operand)
{
    return rows->row[operand].stride == 0 && (job->width == 1 || job->strides[operand] == 0);
}

INLINE runs runs_from(const map_job *job, const cpu_rows *rows, int operand, int64_t start)
{
    const cpu_row *row = &rows->row[operand];
    return (runs){row->data + start * row->stride * dp_dtype_bytes(row->dtype), row->stride,
                  job->strides[operand]};
}

/* An element of the span fills its last step, so that nothing there is a fault or a slow case. */
static char *gather(dp_dtype dtype, runs source, int64_t count, int64_t width, chunk *room)
{
    const int64_t bytes = dp_dtype_bytes(dtype);
    move(bytes, (runs){room->bytes, width, 1}, source, count, width);
    repeat(dtype, source.data, room->bytes + count * width * bytes);
    return room->bytes;
}

/* A span that has gaps or ends within a step goes through chunks, and is no longer than one. */
static void map_part(const cpu_rows *rows, int64_t start, int64_t count, chunk *rooms)
{
    const map_job *job = rows->user;
    const bool whole = count * job->width % MAP_STEP == 0, direct = whole && is_dense(job, rows, 0);
    const runs out = runs_from(job, rows, 0, start);
    map_span span;
    span.out = (map_operand){direct ? out.data : rooms[0].bytes, rows->row[0].dtype,
                             dp_dtype_bytes(rows->row[0].dtype)};
    span.count = count * job->width;
    span.streamed = direct && rows->row[0].streamed && job->width == 1;
    for (int i = 1; i <= job->inputs; i++) {
        const cpu_row row = rows->row[i];
        map_operand *in = &span.in[i - 1];
        if (!row.data) {
            *in = job->numbers[i - 1];
        } else if (is_constant(job, rows, i)) {
            *in = repeat(row.dtype, row.data, rooms[i].bytes);
        } else {
            const runs source = runs_from(job, rows, i, start);
            *in = (map_operand){source.data, row.dtype, dp_dtype_bytes(row.dtype)};
            if (!whole || !is_dense(job, rows, i)) {
                /* A run that every row shares is still there from the first part. */
                const bool kept = start > 0 && row.stride == 0;
                in->data =
                    kept ? rooms[i].bytes : gather(row.dtype, source, count, job->width, &rooms[i]);
            }
        }
    }
    if (job->loop(&span))
        dp_call_fault(rows->call, DP_FAULT_DIVISION);
    if (!direct)
        move(span.out.bytes, out, (runs){rooms[0].bytes, job->width, 1}, count, job->width);
}

static void map_rows(const cpu_rows *rows)
{
    const map_job *job = rows->user;
    chunk rooms[1 + MAX_INPUTS];
    bool has_gaps = !is_dense(job, rows, 0);
    for (int i = 1; i <= job->inputs; i++)
        has_gaps |= !is_dense(job, rows, i) && !is_constant(job, rows, i);
    int64_t start = has_gaps ? 0 : rows->length / MAP_STEP * MAP_STEP;
    if (start > 0)
        map_part(rows, 0, start, rooms);
    while (start < rows->length) {
        int64_t count = cpu_min(CHUNK / job->width, rows->length - start);
        count -= count > MAP_STEP ? count % MAP_STEP : 0;
        map_part(rows, start, count, rooms);
        start += count;
    }
}

static int64_t stride_from_end(const dp_tensor *tensor, int32_t depth)
{
    const int32_t axis = tensor ? tensor->rank - 1 - depth : -1;
    return axis < 0 || tensor->shape[axis] == 1 ? 0 : tensor->strides[axis];
}

/* Takes the last axis out of the walk if it is short and does not merge with the one before. */
static void fold_short_axis(map_job *job, cpu_walk *walk, dp_tensor *views)
{
    const dp_tensor *out = walk->operands[0];
    const int64_t width = out->rank > 1 ? out->shape[out->rank - 1] : 1;
    bool merges = true;
    for (int i = 0; i <= job->inputs; i++) {
        job->strides[i] = 1;
        merges &=
            stride_from_end(walk->operands[i], 1) == width * stride_from_end(walk->operands[i], 0);
    }
    job->width = 1;
    if (merges || width > SHORT_AXIS || stride_from_end(out, 0) != 1 ||
        stride_from_end(out, 1) == 0)
        return;
    job->width = width;
    for (int i = 0; i <= job->inputs; i++) {
        job->strides[i] = stride_from_end(walk->operands[i], 0);
        if (!walk->operands[i] || walk->operands[i]->rank == 0)
            continue;
        views[i] = *walk->operands[i];
        views[i].rank--;
        walk->operands[i] = &views[i];
    }
    walk->weight = width;
}

static map_operand repeat_number(dp_dtype dtype, dp_value number, char *target)
{
    const float narrow = (float)number.as.real;
    if (dp_dtype_is_float(dtype) && dtype != DP_F64)
        return repeat(DP_F32, &narrow, target);
    return repeat(dtype, &number.as, target); /* the low bytes of an integer come first */
}

/* Changing the sign bit of a 16-bit float needs no conversion. */
static void use_sign_bit(map_job *job, const map_kernel *kernel)
{
    const bool flips = kernel->row == ROW_NEG;
    job->loop = kernel->loops_of(DP_I16)[flips ? ROW_BITWISE_XOR : ROW_BITWISE_AND];
    job->numbers[job->inputs++] =
        repeat_number(DP_I16, dp_int(flips ? INT16_MIN : INT16_MAX), job->copies[1]);
}

dp_status cpu_run_formula(const dp_call *call)
{
    const map_kernel *kernel = call->kernel_data;
    const formula_row *own = formula_at(kernel->row);
    const dp_dtype dtype = formula_dtype(own, call);
    const uint32_t row = formula_choose(kernel->row, call);
    dp_tensor views[1 + MAX_INPUTS];
    map_job job;
    job.loop = kernel->loops_of(dtype)[row];
    job.inputs = (int)(formula_at(row)->form & FORM_INPUTS);
    cpu_walk walk = {.call = call, .user = &job, .function = map_rows, .outputs = 1};
    walk.operands[0] = dp_call_tensor(call, own->out);
    for (int i = 0; i < job.inputs; i++) {
        const dp_value given = call->args[i];
        walk.operands[1 + i] = dp_call_tensor(call, i);
        if (!walk.operands[1 + i])
            job.numbers[i] =
                repeat_number(dtype, given.kind ? given : formula_limit(dtype, i), job.copies[i]);
    }
    if ((row == ROW_NEG || row == ROW_ABS) && (dtype == DP_F16 || dtype == DP_BF16))
        use_sign_bit(&job, kernel);
    fold_short_axis(&job, &walk, views);
    cpu_walk_elements(&walk);
    return DP_OK;
}
