/* Sums a block of the output in f32, one slice of k at a time, and rounds it at the end. */
#include "matmul/block.h"
#include "matmul/panels.h"
#include "matmul/stage.h"
#include "matmul/thin.h"
#include "vector/access.h"
#include "vector/functions.h"

static void multiply_panels(const cpu_matmul_plan *plan, const cpu_block *block,
                            const cpu_slice *slice)
{
    const dp_dtype dtype = plan->shape.dtype;
    const int64_t k = slice->k, depth = slice->depth;
    cpu_multiply *multiply = plan->multiply_pairs ? plan->multiply_pairs : PER_ISA(cpu_multiply);
    cpu_product product = {.a = slice->a,
                           .a_row = slice->a_row,
                           .a_step = 1,
                           .b_step = cpu_step_bytes(dtype),
                           .b_dtype = dtype,
                           .c = slice->sums,
                           .c_row = slice->c_row,
                           .rows = block->out.rows,
                           .steps = cpu_panel_steps(dtype, depth),
                           .accumulate = slice->accumulate};
    if (plan->shape.packed) {
        product.b = block->b.data + cpu_panel_bytes(dtype, k);
        product.b_panel = cpu_panel_bytes(dtype, plan->shape.depth);
        product.panels = cpu_divide_up(block->out.columns, PANEL);
        multiply(&product);
        return;
    }
    const int64_t width = PACKED_PANELS * PANEL;
    product.b = slice->panels;
    product.b_panel = cpu_panel_bytes(dtype, depth);
    for (int64_t column = 0; column < block->out.columns; column += width, product.c += width) {
        const cpu_matrix strip = cpu_matrix_block(block->b, k, depth, column, width);
        PER_ISA(cpu_pack_panels)(slice->panels, &strip);
        product.panels = cpu_divide_up(strip.columns, PANEL);
        multiply(&product);
    }
}

INLINE vfloat activate(int64_t activation, vfloat x)
{
    switch (activation) {
    case DP_ACTIVATION_RELU:
        return vrelu(x);
    case DP_ACTIVATION_RELU6:
        return vmin(vsplat(6), vrelu(x));
    case DP_ACTIVATION_SIGMOID:
        return vsigmoid(x);
    case DP_ACTIVATION_TANH:
        return vtanh(x);
    case DP_ACTIVATION_SILU:
        return vsilu(x);
    case DP_ACTIVATION_GELU:
        return vgelu(x);
    case DP_ACTIVATION_GELU_TANH:
        return vgelu_tanh(x);
    default:
        return x;
    }
}

void PER_ISA(cpu_finish_row)(const cpu_block *block, float *sums, int64_t row)
{
    const cpu_row bias = block->bias, out = cpu_matrix_row(&block->out, row);
    const cpu_row source = cpu_float_row(sums);
    const int64_t length = block->out.columns, activation = block->activation;
    if (bias.data || activation != DP_ACTIVATION_IDENTITY) {
        for (int64_t i = 0; i < length; i += LANES) {
            vfloat sum = load(DP_F32, source, i, length);
            if (bias.data)
                sum += load(0, bias, i, length);
            store(DP_F32, source, i, length, activate(activation, sum));
        }
    }
    if (out.data != source.data)
        PER_ISA(cpu_convert_row)(&out, &source, length);
}

void PER_ISA(cpu_add_slice)(const cpu_matmul_plan *plan, const cpu_block *block,
                            const cpu_slice *slice)
{
    const int64_t rows = block->out.rows;
    if (!slice->accumulate && (plan->thin || slice->depth == 0))
        for (int64_t row = 0; row < rows; row++)
            memset(slice->sums + row * slice->c_row, 0,
                   (size_t)cpu_round_up(block->out.columns, PANEL) * sizeof(float));
    if (slice->depth == 0)
        return;
    if (plan->thin) {
        const cpu_matrix b =
            cpu_matrix_block(block->b, slice->k, slice->depth, 0, block->b.columns);
        const cpu_thin_product product = {slice->a,     slice->a_row, b,   slice->sums,
                                          slice->c_row, rows,         NULL};
        PER_ISA(cpu_multiply_thin)(&product);
    } else {
        multiply_panels(plan, block, slice);
    }
}

void PER_ISA(cpu_add_block)(const cpu_matmul_plan *plan, const cpu_block *block, bool accumulate,
                            char *scratch)
{
    cpu_slice slice = cpu_first_slice(plan, scratch);
    slice.accumulate = accumulate;
    if (block->a.columns == 0)
        PER_ISA(cpu_add_slice)(plan, block, &slice);
    for (; slice.k < block->a.columns; slice.k += slice.depth, slice.accumulate = true) {
        const cpu_matrix a =
            cpu_matrix_block(block->a, 0, block->out.rows, slice.k, plan->block_depth);
        PER_ISA(cpu_stage_rows)(scratch, plan->a_row * 4, cpu_staged_dtype(plan), &a);
        slice.depth = a.columns;
        PER_ISA(cpu_add_slice)(plan, block, &slice);
    }
}

void PER_ISA(cpu_multiply_block)(const cpu_matmul_plan *plan, const cpu_block *block, char *scratch)
{
    float *sums = (float *)(scratch + plan->c_offset);
    PER_ISA(cpu_add_block)(plan, block, false, scratch);
    for (int64_t row = 0; row < block->out.rows; row++)
        PER_ISA(cpu_finish_row)(block, sums + row * plan->c_row, row);
}
