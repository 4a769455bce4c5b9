/* Sums a block of the output in f32, one slice of k at a time, and rounds it at the end. */
#include "matmul/block.h"
#include "matmul/panels.h"
#include "matmul/stage.h"
#include "matmul/thin.h"
#include "vector/access.h"
#include "vector/functions.h"

static void multiply_panels(const cpu_matmul_plan *plan, const cpu_block *block, int64_t k,
                            int64_t depth, bool accumulate, char *scratch)
{
    const dp_dtype dtype = plan->shape.dtype;
    cpu_multiply *multiply = plan->multiply_pairs ? plan->multiply_pairs : PER_ISA(cpu_multiply);
    cpu_product product = {.a = scratch,
                           .a_row = plan->a_row,
                           .a_step = 1,
                           .b_step = cpu_step_bytes(dtype),
                           .b_dtype = dtype,
                           .c = (float *)(scratch + plan->c_offset),
                           .c_row = plan->c_row,
                           .rows = block->out.rows,
                           .steps = cpu_panel_steps(dtype, depth),
                           .accumulate = accumulate};
    if (plan->shape.packed) {
        product.b = block->b.data + cpu_panel_bytes(dtype, k);
        product.b_panel = cpu_panel_bytes(dtype, plan->shape.depth);
        product.panels = cpu_divide_up(block->out.columns, PANEL);
        multiply(&product);
        return;
    }
    const int64_t width = PACKED_PANELS * PANEL;
    product.b = scratch + plan->b_offset;
    product.b_panel = cpu_panel_bytes(dtype, depth);
    for (int64_t column = 0; column < block->out.columns; column += width, product.c += width) {
        const cpu_matrix strip = cpu_matrix_block(block->b, k, depth, column, width);
        PER_ISA(cpu_pack_panels)(scratch + plan->b_offset, &strip);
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

void PER_ISA(cpu_add_block)(const cpu_matmul_plan *plan, const cpu_block *block, bool accumulate,
                            char *scratch)
{
    const int64_t rows = block->out.rows;
    float *sums = (float *)(scratch + plan->c_offset);
    if (!accumulate && (plan->thin || block->a.columns == 0))
        memset(sums, 0, (size_t)(rows * plan->c_row) * sizeof *sums);
    for (int64_t k = 0; k < block->a.columns; k += plan->block_depth) {
        const cpu_matrix a = cpu_matrix_block(block->a, 0, rows, k, plan->block_depth);
        const dp_dtype staged = plan->multiply_pairs ? DP_BF16 : DP_F32;
        PER_ISA(cpu_stage_rows)(scratch, plan->a_row * 4, staged, &a);
        if (plan->thin) {
            const cpu_matrix b = cpu_matrix_block(block->b, k, a.columns, 0, block->b.columns);
            const cpu_thin_product product = {(float *)scratch, plan->a_row, b,   sums,
                                              plan->c_row,      rows,        NULL};
            PER_ISA(cpu_multiply_thin)(&product);
        } else {
            multiply_panels(plan, block, k, a.columns, accumulate || k > 0, scratch);
        }
    }
}

void PER_ISA(cpu_multiply_block)(const cpu_matmul_plan *plan, const cpu_block *block, char *scratch)
{
    float *sums = (float *)(scratch + plan->c_offset);
    PER_ISA(cpu_add_block)(plan, block, false, scratch);
    for (int64_t row = 0; row < block->out.rows; row++)
        PER_ISA(cpu_finish_row)(block, sums + row * plan->c_row, row);
}
