#include "map/runs.h"

#include <formulas/table.h>

#define INLINE static inline __attribute__((always_inline))

/* In bytes: a chunk, which is also the longest last axis that the walk leaves to this file, and the
 * shortest that needs no help if it is whole steps. Runs with gaps are taken up to SHORT_AXIS
 * elements. */
enum { CHUNK = 8192, LONG_RUN = 1024, SHORT_AXIS = 128, MAX_INPUTS = 3 };

/* With room for the whole of its first and last runs. */
typedef struct {
    _Alignas(64) char bytes[3 * CHUNK + MAP_STEP * sizeof(int64_t) + MAP_SPILL];
} chunk;

/* Each element of the walk stands for a run of `width` elements, `strides` apart. */
typedef struct {
    map_loop *loop;
    int inputs;
    int64_t width, strides[1 + MAX_INPUTS];
    int64_t part; /* the elements that fill a chunk */
    map_operand numbers[MAX_INPUTS];
    _Alignas(64) char copies[MAX_INPUTS][MAP_STEP * sizeof(int64_t) + MAP_SPILL];
} map_job;

INLINE bool is_dense(const map_job *job, const cpu_rows *rows, int operand)
{
    return rows->row[operand].stride == job->width && job->strides[operand] == 1;
}

INLINE bool is_constant(const map_job *job, const cpu_rows *rows, int operand)
{
    return rows->row[operand].stride == 0 && (job->width == 1 || job->strides[operand] == 0);
}

INLINE map_runs runs_from(const map_job *job, const cpu_rows *rows, int operand, int64_t start)
{
    const cpu_row *row = &rows->row[operand];
    return (map_runs){row->data + start * row->stride * dp_dtype_bytes(row->dtype), row->stride,
                      job->strides[operand]};
}

/* `count` elements without gaps, from element `start` of all runs on. An element of the tensor
 * fills the last step, so that nothing there is a fault or a slow case. */
static char *gather(const cpu_rows *rows, int operand, int64_t start, int64_t count, char *room)
{
    const map_job *job = rows->user;
    const cpu_row row = rows->row[operand];
    const int64_t bytes = dp_dtype_bytes(row.dtype), width = job->width;
    if (is_dense(job, rows, operand)) {
        if (count % MAP_STEP == 0)
            return row.data + start * bytes;
        memcpy(room, row.data + start * bytes, (size_t)(count * bytes));
        map_repeat(row.dtype, row.data + start * bytes, room + count * bytes);
        return room;
    }
    const map_runs source = runs_from(job, rows, operand, start / width);
    const int64_t skipped = start % width;
    if (source.within == 0 && width > 1) {
        cpu_spread_runs(bytes, source, width - skipped, width, room, count);
        map_repeat(row.dtype, source.data, room + count * bytes);
        return room;
    }
    /* A run that all share is written once, often enough for any part. */
    if (row.stride != 0 || start == 0) {
        const int64_t taken = row.stride == 0
                                  ? cpu_min(rows->length, cpu_divide_up(job->part, width) + 1)
                                  : cpu_divide_up(skipped + count, width);
        cpu_move_runs(bytes, (map_runs){room, width, 1}, source, taken, width);
        map_repeat(row.dtype, source.data, room + taken * width * bytes);
    }
    return room + skipped * bytes;
}

/* A span that has gaps or ends within a step goes through chunks, and is no longer than one. If the
 * output has gaps, it is whole runs. */
static void map_part(const cpu_rows *rows, int64_t start, int64_t count, chunk *rooms)
{
    const map_job *job = rows->user;
    const cpu_row out = rows->row[0];
    const int64_t bytes = dp_dtype_bytes(out.dtype);
    const bool dense = is_dense(job, rows, 0), direct = dense && count % MAP_STEP == 0;
    map_span span;
    span.out = (map_operand){direct ? out.data + start * bytes : rooms[0].bytes, out.dtype, bytes};
    span.count = count;
    span.streamed = direct && out.streamed;
    for (int i = 1; i <= job->inputs; i++) {
        const cpu_row row = rows->row[i];
        if (!row.data)
            span.in[i - 1] = job->numbers[i - 1];
        else if (is_constant(job, rows, i))
            span.in[i - 1] = map_repeat(row.dtype, row.data, rooms[i].bytes);
        else
            span.in[i - 1] = (map_operand){gather(rows, i, start, count, rooms[i].bytes), row.dtype,
                                           dp_dtype_bytes(row.dtype)};
    }
    if (job->loop(&span))
        dp_call_fault(rows->call, DP_FAULT_DIVISION);
    if (!dense)
        cpu_move_runs(bytes, runs_from(job, rows, 0, start / job->width),
                      (map_runs){rooms[0].bytes, job->width, 1}, count / job->width, job->width);
    else if (!direct)
        memcpy(out.data + start * bytes, rooms[0].bytes, (size_t)(count * bytes));
}

static void map_rows(const cpu_rows *rows)
{
    const map_job *job = rows->user;
    const int64_t total = rows->length * job->width;
    const bool dense = is_dense(job, rows, 0);
    const int64_t unit = dense ? MAP_STEP : job->width;
    chunk rooms[1 + MAX_INPUTS];
    bool has_gaps = !dense;
    for (int i = 1; i <= job->inputs; i++)
        has_gaps |= !is_dense(job, rows, i) && !is_constant(job, rows, i);
    for (int64_t start = 0, count; start < total; start += count) {
        count = has_gaps ? cpu_min(job->part, total - start) : total - start;
        if (count > unit)
            count -= dense ? count % MAP_STEP : count % job->width;
        map_part(rows, start, count, rooms);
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
    int64_t bytes = 1;
    bool merges = true, has_gaps = false;
    for (int i = 0; i <= job->inputs; i++) {
        const dp_tensor *tensor = walk->operands[i];
        const int64_t within = stride_from_end(tensor, 0), between = stride_from_end(tensor, 1);
        job->strides[i] = 1;
        merges &= between == width * within;
        has_gaps |= within != 0 && between != 0 && (within != 1 || between != width);
        bytes = cpu_max(bytes, tensor ? dp_dtype_bytes(tensor->dtype) : 1);
    }
    job->width = 1;
    job->part = CHUNK / bytes;
    const int64_t longest =
        has_gaps ? SHORT_AXIS : (width % MAP_STEP ? CHUNK : LONG_RUN - 1) / bytes;
    if (merges || width > longest || stride_from_end(out, 0) != 1 || stride_from_end(out, 1) == 0)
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
        return map_repeat(DP_F32, &narrow, target);
    return map_repeat(dtype, &number.as, target); /* the low bytes of an integer come first */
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
