#include "map/map.h"

#include <devplug/numeric.h>
#include <formulas/table.h>

enum { CHUNK = 256, MAX_INPUTS = 3 };

typedef struct {
    _Alignas(64) char bytes[CHUNK * sizeof(int64_t)];
} chunk;

typedef struct {
    map_loop *loop;
    int inputs;
    map_operand numbers[MAX_INPUTS];
    chunk copies[MAX_INPUTS];
} map_job;

static inline __attribute__((always_inline)) void move_as(size_t bytes, char *target,
                                                          int64_t target_stride, const char *source,
                                                          int64_t source_stride, int64_t count)
{
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        memcpy(target + i * target_stride * (int64_t)bytes,
               source + i * source_stride * (int64_t)bytes, bytes);
}

static inline __attribute__((always_inline)) void move(int64_t bytes, char *restrict target,
                                                       int64_t target_stride,
                                                       const char *restrict source,
                                                       int64_t source_stride, int64_t count)
{
    if (bytes == 1)
        move_as(1, target, target_stride, source, source_stride, count);
    else if (bytes == 2)
        move_as(2, target, target_stride, source, source_stride, count);
    else if (bytes == 4)
        move_as(4, target, target_stride, source, source_stride, count);
    else
        move_as(8, target, target_stride, source, source_stride, count);
}

static map_operand repeat(dp_dtype dtype, const void *element, chunk *room)
{
    move(dp_dtype_bytes(dtype), room->bytes, 1, element, 0, MAP_STEP);
    return (map_operand){room->bytes, dtype, 0};
}

static map_operand in_place(cpu_row row, int64_t start)
{
    return (map_operand){cpu_row_from(row, start).data, row.dtype, dp_dtype_bytes(row.dtype)};
}

/* The last element fills the last step, so that nothing in it is a fault or a slow case. */
static map_operand gather(cpu_row row, int64_t start, int64_t count, chunk *room)
{
    const int64_t bytes = dp_dtype_bytes(row.dtype);
    if (count % MAP_STEP)
        move(bytes, room->bytes + count / MAP_STEP * MAP_STEP * bytes, 1,
             cpu_row_from(row, start + count - 1).data, 0, MAP_STEP);
    move(bytes, room->bytes, 1, cpu_row_from(row, start).data, row.stride, count);
    return (map_operand){room->bytes, row.dtype, bytes};
}

/* A span that has gaps or ends within a step goes through chunks, and is no longer than one. */
static void map_part(const cpu_rows *rows, int64_t start, int64_t count)
{
    const map_job *job = rows->user;
    const cpu_row out = rows->row[0];
    const bool whole = count % MAP_STEP == 0, direct = whole && out.stride == 1;
    chunk rooms[1 + MAX_INPUTS];
    map_span span = {
        .out = in_place(out, start), .count = count, .streamed = direct && out.streamed};
    for (int i = 0; i < job->inputs; i++) {
        const cpu_row row = rows->row[1 + i];
        if (!row.data)
            span.in[i] = job->numbers[i];
        else if (row.stride == 0)
            span.in[i] = repeat(row.dtype, row.data, &rooms[1 + i]);
        else if (row.stride == 1 && whole)
            span.in[i] = in_place(row, start);
        else
            span.in[i] = gather(row, start, count, &rooms[1 + i]);
    }
    if (!direct)
        span.out.data = rooms[0].bytes;
    if (job->loop(&span))
        dp_call_fault(rows->call, DP_FAULT_DIVISION);
    if (!direct)
        move(span.out.bytes, cpu_row_from(out, start).data, out.stride, rooms[0].bytes, 1, count);
}

static void map_rows(const cpu_rows *rows)
{
    bool has_gaps = false;
    for (int i = 0; i <= MAX_INPUTS; i++)
        has_gaps |= rows->row[i].stride != 1 && rows->row[i].stride != 0;
    int64_t start = has_gaps ? 0 : rows->length / MAP_STEP * MAP_STEP;
    if (start > 0)
        map_part(rows, 0, start);
    for (; start < rows->length; start += CHUNK)
        map_part(rows, start, cpu_min(CHUNK, rows->length - start));
}

static map_operand repeat_number(dp_dtype dtype, dp_value number, chunk *room)
{
    const dp_dtype held = dtype == DP_F16 || dtype == DP_BF16 ? DP_F32 : dtype;
    char element[sizeof(int64_t)];
    const float narrow = (float)number.as.real;
    /* The low bytes of an integer come first. */
    memcpy(element, &number.as, sizeof element);
    if (held == DP_F32)
        memcpy(element, &narrow, sizeof narrow);
    return repeat(held, element, room);
}

dp_status cpu_run_formula(const dp_call *call)
{
    const map_kernel *kernel = call->kernel_data;
    const formula_row *own = formula_at(kernel->row);
    const dp_dtype dtype = formula_dtype(own, call);
    const uint32_t row = formula_choose(kernel->row, call);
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
                repeat_number(dtype, given.kind ? given : formula_limit(dtype, i), &job.copies[i]);
    }
    cpu_walk_elements(&walk);
    return DP_OK;
}
