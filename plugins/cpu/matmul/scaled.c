/* bf16 and f32 hold every e4m3 exactly, so both operands are decoded a small block at a time and go
 * through the usual products. Those run over one scaled block of k, for a strip of b and a band of
 * a, and their results are scaled into the sums while they are in the cache. With many rows the
 * multipliers bound it, and with few the decoding of b. */
#include "matmul/scaled.h"
#include "matmul/panels.h"
#include "matmul/stage.h"

/* A band is whole tiles of every product. */
enum { STRIP = PACKED_PANELS * PANEL, BAND = 96 };

typedef struct {
    float decoded[STRIP * SCALED_BLOCK];
    float panels[STRIP * SCALED_BLOCK];
    float products[BAND][STRIP];
    float b_scales[STRIP];
} workspace;

_Static_assert(sizeof(workspace) <= SCALED_SCRATCH, "a strip fits a thread's scratch memory");

/* A strip of b within one scaled block, and what it meets. */
typedef struct {
    cpu_matrix b;
    int64_t row, column, block; /* in the part */
    int64_t rows;
    const char *a;
    float *sums;
} strip;

/* Decodes along b's fast axis, since packing takes either. */
static void pack_strip(workspace *work, dp_dtype dtype, const cpu_matrix *b)
{
    const bool by_columns = cpu_matrix_is_by_columns(b);
    const cpu_matrix source = by_columns ? cpu_matrix_transposed(*b) : *b;
    const int64_t pitch = by_columns ? SCALED_BLOCK : STRIP;
    PER_ISA(cpu_stage_rows)(work->decoded, pitch * dp_dtype_bytes(dtype), dtype, &source);
    cpu_matrix decoded = {(char *)work->decoded, dtype, source.rows, source.columns, pitch, 1};
    if (by_columns)
        decoded = cpu_matrix_transposed(decoded);
    PER_ISA(cpu_pack_panels)((char *)work->panels, &decoded);
}

static void read_b_scales(workspace *work, const cpu_part *part, const strip *of)
{
    memset(work->b_scales, 0, sizeof work->b_scales);
    for (int64_t i = 0; i < of->b.columns; i++)
        work->b_scales[i] =
            *cpu_matrix_float(&part->b_scale, (of->column + i) >> part->b_shift, of->block);
}

static void add_band(const workspace *work, const cpu_part *part, const strip *of, int64_t first,
                     int64_t rows)
{
    const int64_t columns = of->b.columns, c_row = part->plan.c_row;
    const cpu_matrix a_scale = cpu_matrix_rows(part->a_scale, of->row + first, rows);
    float *sums = of->sums + first * c_row;
    const int64_t block = of->block;
    for (int64_t row = 0; row < rows; row++, sums += c_row) {
        const float scale = *cpu_matrix_float(&a_scale, row, block);
        for (int64_t i = 0; i < columns; i += LANES)
            vstore(sums + i, vfma(vload(&work->products[row][i]), vload(work->b_scales + i) * scale,
                                  vload(sums + i)));
    }
}

static void multiply_strip(workspace *work, const cpu_part *part, const strip *of)
{
    const cpu_matmul_plan *plan = &part->plan;
    const dp_dtype dtype = plan->shape.dtype;
    cpu_multiply *multiply = plan->multiply_pairs ? plan->multiply_pairs : PER_ISA(cpu_multiply);
    pack_strip(work, dtype, &of->b);
    read_b_scales(work, part, of);
    cpu_product product = {.a_row = plan->a_row,
                           .a_step = 1,
                           .b = (const char *)work->panels,
                           .b_panel = cpu_panel_bytes(dtype, of->b.rows),
                           .b_step = cpu_step_bytes(dtype),
                           .b_dtype = dtype,
                           .c = work->products[0],
                           .c_row = STRIP,
                           .panels = cpu_divide_up(of->b.columns, PANEL),
                           .steps = cpu_panel_steps(dtype, of->b.rows)};
    for (int64_t first = 0; first < of->rows; first += BAND) {
        product.a = of->a + first * plan->a_row * 4;
        product.rows = cpu_min(BAND, of->rows - first);
        multiply(&product);
        add_band(work, part, of, first, product.rows);
    }
}

/* The slice starts a scaled block, or lies within one. */
static void add_slice(const cpu_part *part, cpu_matmul_place place, int64_t k, int64_t depth,
                      char *scratch)
{
    const cpu_matmul_plan *plan = &part->plan;
    const cpu_matrix a = cpu_matrix_block(part->a, place.row, place.rows, k, depth);
    const cpu_matrix b = cpu_matrix_block(part->b, k, depth, place.column, place.columns);
    PER_ISA(cpu_stage_rows)(scratch, plan->a_row * 4, plan->shape.dtype, &a);
    for (int64_t column = 0; column < b.columns; column += STRIP) {
        for (int64_t done = 0; done < depth; done += SCALED_BLOCK) {
            const strip next = {.b = cpu_matrix_block(b, done, SCALED_BLOCK, column, STRIP),
                                .row = place.row,
                                .column = place.column + column,
                                .block = (k + done) / SCALED_BLOCK,
                                .rows = a.rows,
                                .a = scratch + done * dp_dtype_bytes(plan->shape.dtype),
                                .sums = (float *)(scratch + plan->c_offset) + column};
            multiply_strip((workspace *)(scratch + plan->b_offset), part, &next);
        }
    }
}

void PER_ISA(cpu_add_scaled)(const cpu_part *part, cpu_matmul_place place, const cpu_span *terms,
                             char *scratch)
{
    const int64_t end = terms->first + terms->count;
    for (int64_t k = terms->first, depth; k < end; k += depth) {
        const int64_t within = k % SCALED_BLOCK;
        depth = cpu_min(end - k, within ? SCALED_BLOCK - within : part->plan.block_depth);
        add_slice(part, place, k, depth, scratch);
    }
}
