/* The block-scaled and the grouped products: turns each call into parts. */
#include "kernels/kernels.h"
#include "matmul/block.h"
#include "matmul/scaled.h"
#include "vector/access.h"
#include "views.h"

enum { BLOCK_SHIFT = 7 };

_Static_assert(1 << BLOCK_SHIFT == SCALED_BLOCK, "the shift gives a column's block");

static void add_plain(const cpu_part *part, cpu_matmul_place place, const cpu_span *terms,
                      char *scratch)
{
    const cpu_block block = {
        .a = cpu_matrix_block(part->a, place.row, place.rows, terms->first, terms->count),
        .b = cpu_matrix_block(part->b, terms->first, terms->count, place.column, place.columns),
        .out = cpu_matrix_block(part->out, place.row, place.rows, place.column, place.columns)};
    PER_ISA(cpu_add_block)(&part->plan, &block, true, scratch);
}

static void compute_block(const cpu_part *part, cpu_matmul_place place, char *scratch)
{
    const cpu_block block = {
        .out = cpu_matrix_block(part->out, place.row, place.rows, place.column, place.columns)};
    const int64_t c_row = part->plan.c_row;
    float *sums = (float *)(scratch + part->plan.c_offset);
    memset(sums, 0, (size_t)(block.out.rows * c_row) * sizeof *sums);
    for (int64_t row = 0; part->c.dtype && row < block.out.rows; row++) {
        const cpu_row c = cpu_row_from(cpu_matrix_row(&part->c, place.row + row), place.column);
        const cpu_row target = cpu_float_row(sums + row * c_row);
        PER_ISA(cpu_convert_row)(&target, &c, block.out.columns);
    }
    for (const cpu_span *terms = part->terms; terms && terms->count > 0; terms = terms->next) {
        if (part->plan.scaled)
            PER_ISA(cpu_add_scaled)(part, place, terms, scratch);
        else
            add_plain(part, place, terms, scratch);
    }
    for (int64_t row = 0; row < block.out.rows; row++)
        PER_ISA(cpu_finish_row)(&block, sums + row * c_row, row);
}

/* The scales are NULL unless the product is of e4m3. */
typedef struct {
    const dp_tensor *a, *a_scale, *b, *b_scale, *out;
} operands;

/* The product of a span of rows with b[group]. Tensors of rank 3 give the matrix of that group. */
static cpu_part part_of(const operands *of, const cpu_span *rows, const cpu_span *terms)
{
    const int64_t group = rows->group;
    cpu_part part = {.a = cpu_matrix_rows(cpu_matrix_of(of->a, group), rows->first, rows->count),
                     .b = cpu_matrix_transposed(cpu_matrix_of(of->b, group)),
                     .out =
                         cpu_matrix_rows(cpu_matrix_of(of->out, group), rows->first, rows->count),
                     .terms = terms};
    if (of->a_scale) {
        part.a_scale = cpu_matrix_rows(cpu_matrix_of(of->a_scale, group), rows->first, rows->count);
        part.b_scale = cpu_matrix_of(of->b_scale, group);
        part.b_shift = part.b_scale.rows == part.b.columns ? 0 : BLOCK_SHIFT;
    }
    return part;
}

static dp_status run_gemm(const dp_call *call)
{
    const operands of = {
        call->args[DP_FP8_GEMM_A].as.tensor, dp_call_tensor(call, DP_FP8_GEMM_A_SCALE),
        call->args[DP_FP8_GEMM_B].as.tensor, dp_call_tensor(call, DP_FP8_GEMM_B_SCALE),
        call->args[DP_FP8_GEMM_OUT].as.tensor};
    const cpu_span rows = {.count = of.a->shape[0]}, terms = {.count = of.a->shape[1]};
    cpu_part part = part_of(&of, &rows, &terms);
    part.c = cpu_matrix_of(dp_call_tensor(call, DP_FP8_GEMM_C), 0);
    return cpu_run_parts(call, compute_block, &part, 1);
}

static dp_status run_masked(const dp_call *call)
{
    const operands of = {call->args[DP_FP8_GEMM_MASKED_A].as.tensor,
                         dp_call_tensor(call, DP_FP8_GEMM_MASKED_A_SCALE),
                         call->args[DP_FP8_GEMM_MASKED_B].as.tensor,
                         dp_call_tensor(call, DP_FP8_GEMM_MASKED_B_SCALE),
                         call->args[DP_FP8_GEMM_MASKED_OUT].as.tensor};
    const int64_t groups = of.a->shape[0], room = of.a->shape[1];
    const cpu_span terms = {.count = of.a->shape[2]};
    cpu_part *parts;
    const dp_status status = cpu_new_parts(call, 2 * groups, &parts);
    if (status != DP_OK)
        return status;
    int64_t count = 0;
    for (int64_t group = 0; group < groups; group++) {
        const int64_t rows = cpu_index_at(dp_call_tensor(call, DP_FP8_GEMM_MASKED_ROWS), group);
        if (rows < 0 || rows > room) {
            dp_call_fault(call, DP_FAULT_LENGTH);
            return DP_OK;
        }
        if (rows > 0)
            parts[count++] = part_of(&of, &(cpu_span){.count = rows, .group = group}, &terms);
        if (rows < room)
            parts[count++] =
                (cpu_part){.out = cpu_matrix_rows(cpu_matrix_of(of.out, group), rows, room - rows)};
    }
    return cpu_run_parts(call, compute_block, parts, count);
}

static dp_status multiply_groups(const dp_call *call, const operands *of, const dp_tensor *group)
{
    cpu_grouping grouping;
    dp_status status = cpu_read_groups(call, group, of->b->shape[0], &grouping);
    if (status != DP_OK || grouping.faulted)
        return status;
    cpu_part *parts;
    status = cpu_new_parts(call, grouping.count, &parts);
    if (status != DP_OK)
        return status;
    const cpu_span terms = {.count = of->a->shape[1]};
    const cpu_matrix out = cpu_matrix_of(of->out, 0);
    for (int64_t i = 0; i < grouping.count; i++) {
        const cpu_span *rows = &grouping.spans[i];
        parts[i] = rows->group >= 0
                       ? part_of(of, rows, &terms)
                       : (cpu_part){.out = cpu_matrix_rows(out, rows->first, rows->count)};
    }
    return cpu_run_parts(call, compute_block, parts, grouping.count);
}

static dp_status run_fp8_grouped(const dp_call *call)
{
    const operands of = {call->args[DP_FP8_GEMM_GROUPED_A].as.tensor,
                         dp_call_tensor(call, DP_FP8_GEMM_GROUPED_A_SCALE),
                         call->args[DP_FP8_GEMM_GROUPED_B].as.tensor,
                         dp_call_tensor(call, DP_FP8_GEMM_GROUPED_B_SCALE),
                         call->args[DP_FP8_GEMM_GROUPED_OUT].as.tensor};
    return multiply_groups(call, &of, dp_call_tensor(call, DP_FP8_GEMM_GROUPED_GROUP));
}

static dp_status run_grouped(const dp_call *call)
{
    const operands of = {.a = call->args[DP_MATMUL_GROUPED_A].as.tensor,
                         .b = call->args[DP_MATMUL_GROUPED_B].as.tensor,
                         .out = call->args[DP_MATMUL_GROUPED_OUT].as.tensor};
    return multiply_groups(call, &of, dp_call_tensor(call, DP_MATMUL_GROUPED_GROUP));
}

static cpu_matrix transposed_input(const dp_call *call, uint32_t index)
{
    return cpu_matrix_transposed(cpu_matrix_of(dp_call_tensor(call, index), 0));
}

/* A group's spans of rows are the terms of its product. */
static dp_status run_wgrad(const dp_call *call)
{
    const dp_tensor *db = dp_call_tensor(call, DP_MATMUL_GROUPED_WGRAD_DB);
    const int64_t groups = db->shape[0];
    cpu_grouping grouping;
    dp_status status = cpu_read_groups(call, dp_call_tensor(call, DP_MATMUL_GROUPED_WGRAD_GROUP),
                                       groups, &grouping);
    if (status != DP_OK || grouping.faulted)
        return status;
    cpu_part *parts;
    status = cpu_new_parts(call, groups, &parts);
    if (status != DP_OK)
        return status;
    for (int64_t group = 0; group < groups; group++)
        parts[group] =
            (cpu_part){.a = transposed_input(call, DP_MATMUL_GROUPED_WGRAD_DOUT),
                       .b = cpu_matrix_of(call->args[DP_MATMUL_GROUPED_WGRAD_A].as.tensor, 0),
                       .out = cpu_matrix_of(db, group),
                       .a_scale = transposed_input(call, DP_MATMUL_GROUPED_WGRAD_DOUT_SCALE),
                       .b_scale = transposed_input(call, DP_MATMUL_GROUPED_WGRAD_A_SCALE)};
    for (int64_t i = grouping.count; i-- > 0;) {
        cpu_span *span = &grouping.spans[i];
        if (span->group < 0)
            continue;
        span->next = parts[span->group].terms;
        parts[span->group].terms = span;
    }
    return cpu_run_parts(call, compute_block, parts, groups);
}

const dp_kernel PER_ISA(cpu_grouped_kernels)[] = {
    DP_KERNEL(FP8_GEMM, .dtypes = cpu_float_dtypes, .run = run_gemm),
    DP_KERNEL(FP8_GEMM_MASKED, .dtypes = cpu_float_dtypes, .run = run_masked),
    DP_KERNEL(FP8_GEMM_GROUPED, .dtypes = cpu_float_dtypes, .run = run_fp8_grouped),
    DP_KERNEL(MATMUL_GROUPED, .dtypes = cpu_float_dtypes, .run = run_grouped),
    DP_KERNEL(MATMUL_GROUPED_WGRAD,
              .dtypes = (const dp_dtype[]){DP_F32, DP_F16, DP_BF16, DP_F8E4M3, 0},
              .run = run_wgrad),
    {0},
};
