#include "attention/tiles.h"
#include "matmul/panels.h"
#include "matmul/thin.h"

#include <math.h>

cpu_right PER_ISA(cpu_pack_right)(char *panels, cpu_matrix matrix)
{
    if (panels)
        PER_ISA(cpu_pack_panels)(panels, &matrix);
    return (cpu_right){matrix, panels};
}

static void multiply_in_place(cpu_matrix a, cpu_matrix b, cpu_matrix c, bool accumulate)
{
    if (!accumulate)
        memset(c.data, 0, (size_t)(a.rows * c.row_stride) * sizeof(float));
    b.rows = a.columns;
    b.columns = c.columns;
    const cpu_thin_product product = {(const float *)a.data, a.row_stride, b,   (float *)c.data,
                                      c.row_stride,          a.rows,       NULL};
    PER_ISA(cpu_multiply_thin)(&product);
}

void PER_ISA(cpu_multiply_tile)(const cpu_attention *of, cpu_matrix a, const cpu_right *b,
                                cpu_matrix c, bool accumulate)
{
    if (!b->panels) {
        multiply_in_place(a, b->matrix, c, accumulate);
        return;
    }
    const dp_dtype dtype = b->matrix.dtype;
    cpu_multiply *multiply = a.dtype == DP_BF16 ? of->multiply_pairs : PER_ISA(cpu_multiply);
    multiply(&(cpu_product){.a = a.data,
                            .a_row = a.row_stride / cpu_step_depth(a.dtype),
                            .a_step = a.column_stride,
                            .b = b->panels,
                            .b_panel = cpu_panel_bytes(dtype, b->matrix.rows),
                            .b_step = cpu_step_bytes(dtype),
                            .b_dtype = dtype,
                            .c = (float *)c.data,
                            .c_row = c.row_stride,
                            .rows = a.rows,
                            .panels = cpu_divide_up(c.columns, PANEL),
                            .steps = cpu_panel_steps(dtype, a.columns),
                            .accumulate = accumulate});
}

void PER_ISA(cpu_stage_queries)(const cpu_head *head, const dp_tensor *tensor, int64_t first,
                                const cpu_matrix *staged)
{
    const int64_t padding = cpu_round_up(staged->columns, PAIR_DEPTH) - staged->columns;
    for (int64_t row = 0; row < staged->rows; row++) {
        const cpu_row source = cpu_head_row(head, tensor, first + row);
        const cpu_row target = cpu_matrix_row(staged, row);
        PER_ISA(cpu_convert_row)(&target, &source, staged->columns);
        if (padding > 0)
            memset(cpu_row_from(target, staged->columns).data, 0,
                   (size_t)(padding * dp_dtype_bytes(staged->dtype)));
    }
}

INLINE vint load_hidden(cpu_row mask, int64_t index, int64_t length)
{
    typedef uint8_t vbyte __attribute__((vector_size(LANES)));
    vbyte flags = {0};
    if (mask.stride == 1 && is_whole(length - index))
        memcpy(&flags, mask.data + index, sizeof flags);
    else
        for (int64_t lane = 0; lane < cpu_min(LANES, length - index); lane++)
            flags[lane] = (uint8_t)mask.data[(index + lane) * mask.stride];
    return vwiden(__builtin_convertvector(flags, vshort)) == 0;
}

float PER_ISA(cpu_mask_logits)(const cpu_head *head, int64_t row, int64_t first_key, int64_t count,
                               float *logits)
{
    const float scale = head->of->scale;
    if (!head->of->mask.data)
        return scale;
    const cpu_row mask = cpu_row_from(cpu_head_row(head, &head->of->mask, row), first_key);
    for (int64_t i = 0; i < count; i += LANES) {
        const vfloat logit = vload(logits + i) * scale;
        vstore(logits + i, mask.dtype == DP_BOOL
                               ? vselect(load_hidden(mask, i, count), vsplat(-INFINITY), logit)
                               : logit + load(0, mask, i, count));
    }
    return 1;
}
