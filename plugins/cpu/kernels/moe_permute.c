/* moe_permute. One thread gives the choices their rows, by counting. Then all threads copy, token
 * by token, so that x is read from memory once. */
#include "by_number.h"
#include "kernels/kernels.h"
#include "matmul/matrices.h"
#include "move.h"

static void set_number(const dp_tensor *tensor, int64_t row, int64_t column, int64_t value)
{
    *(int32_t *)cpu_element(tensor, row, column) = (int32_t)value;
}

static bool count_choices(const dp_tensor *experts, int64_t count, int64_t *counts)
{
    for (int64_t token = 0; token < experts->shape[0]; token++) {
        for (int64_t i = 0; i < experts->shape[1]; i++) {
            const int64_t expert = cpu_index_in(experts, token, i);
            if (expert < -1 || expert >= count)
                return false;
            if (expert >= 0)
                counts[expert]++;
        }
    }
    return true;
}

/* Replaces each expert's count by its first row. */
static void lay_out(const dp_call *call, int64_t count, int64_t *next)
{
    const dp_tensor *counts = dp_call_tensor(call, DP_MOE_PERMUTE_COUNTS);
    for (int64_t expert = 0, first = 0; expert < count; expert++) {
        const int64_t rows = next[expert];
        if (counts)
            set_number(counts, expert, 0, rows);
        next[expert] = first;
        first += cpu_round_up(rows, SCALED_BLOCK);
    }
}

static void place_token(const dp_call *call, int64_t token, int64_t *next)
{
    const dp_tensor *experts = dp_call_tensor(call, DP_MOE_PERMUTE_EXPERTS);
    const dp_tensor *weights = dp_call_tensor(call, DP_MOE_PERMUTE_WEIGHTS);
    const dp_tensor *scale = dp_call_tensor(call, DP_MOE_PERMUTE_SCALE);
    const float one = 1;
    for (int64_t i = 0; i < experts->shape[1]; i++) {
        const int64_t expert = cpu_index_in(experts, token, i);
        const int64_t row = expert < 0 ? -1 : next[expert]++;
        set_number(dp_call_tensor(call, DP_MOE_PERMUTE_ROWS), token, i, row);
        if (row < 0)
            continue;
        set_number(dp_call_tensor(call, DP_MOE_PERMUTE_GROUP), row, 0, expert);
        if (scale)
            memcpy(cpu_element(scale, row, 0), weights ? cpu_element(weights, token, i) : &one,
                   sizeof one);
    }
}

static void copy_token(const void *job, int64_t token, int thread)
{
    (void)thread;
    const dp_tensor *rows = dp_call_tensor(job, DP_MOE_PERMUTE_ROWS);
    const dp_tensor *out = dp_call_tensor(job, DP_MOE_PERMUTE_OUT);
    const cpu_row source = cpu_row_at(dp_call_tensor(job, DP_MOE_PERMUTE_X), token);
    for (int64_t i = 0; i < rows->shape[1]; i++) {
        const int64_t row = cpu_index_in(rows, token, i);
        if (row < 0)
            continue;
        const cpu_row target = cpu_output_row(out, cpu_row_at(out, row));
        if (!target.streamed || !cpu_stream_row(&target, &source, out->shape[1]))
            cpu_copy_row(&target, &source, out->shape[1]);
    }
}

static void clear_padding(const void *job, int64_t row, int thread)
{
    (void)thread;
    const dp_tensor *out = dp_call_tensor(job, DP_MOE_PERMUTE_OUT);
    if (*(const int32_t *)cpu_element(dp_call_tensor(job, DP_MOE_PERMUTE_GROUP), row, 0) < 0)
        cpu_zero_row(cpu_row_at(out, row), out->shape[1]);
}

static void place_rows(const dp_call *call, int64_t *next)
{
    const dp_tensor *rows = dp_call_tensor(call, DP_MOE_PERMUTE_ROWS);
    const dp_tensor *out = dp_call_tensor(call, DP_MOE_PERMUTE_OUT);
    const dp_tensor *scale = dp_call_tensor(call, DP_MOE_PERMUTE_SCALE);
    cpu_fill_tensor(dp_call_tensor(call, DP_MOE_PERMUTE_GROUP), &(int32_t){-1});
    if (scale)
        cpu_fill_tensor(scale, &(float){0});
    for (int64_t token = 0; token < rows->shape[0]; token++)
        place_token(call, token, next);
    cpu_walk_numbers(copy_token, call, rows->shape[0], rows->shape[1] * out->shape[1]);
    cpu_walk_numbers(clear_padding, call, out->shape[0], out->shape[1]);
}

static dp_status run_permute(const dp_call *call)
{
    const int64_t count = call->args[DP_MOE_PERMUTE_NUM_EXPERTS].as.integer;
    const size_t bytes = (size_t)cpu_max(count, 1) * sizeof(int64_t);
    void *next = NULL;
    const dp_status status = dp_call_scratch(call, bytes, &next);
    if (status != DP_OK)
        return status;
    memset(next, 0, bytes);
    if (!count_choices(dp_call_tensor(call, DP_MOE_PERMUTE_EXPERTS), count, next)) {
        dp_call_fault(call, DP_FAULT_INDEX);
        return DP_OK;
    }
    lay_out(call, count, next);
    place_rows(call, next);
    return DP_OK;
}

const dp_kernel cpu_moe_permute_kernels[] = {
    DP_KERNEL(MOE_PERMUTE, .dtypes = (const dp_dtype[]){DP_F32, DP_F16, DP_BF16, DP_F8E4M3, 0},
              .run = run_permute),
    {0},
};
