/* Stages a slice of a, and passes the strips of q over it. A q that is not packed is turned into
 * panels piece by piece, just before they are used. */
#include "matmul/quantised.h"
#include "matmul/digits.h"
#include "matmul/stage.h"

/* The tiles decode many steps at a time, and so look further ahead. */
enum { PIECE_BYTES = 512, STEPS_AHEAD = 24, TILE_STEPS_AHEAD = 96 };

_Static_assert(STRIP_WORKSPACE + STRIP_COLUMNS * PIECE_BYTES <= SCALED_SCRATCH, "a piece fits");

void PER_ISA(cpu_plan_quantised)(const cpu_device *device, cpu_matmul_shape shape,
                                 cpu_matmul_plan *out_plan)
{
    /* A single group may as well have a length that suits every loop. */
    if (shape.group >= shape.depth)
        shape.group = cpu_round_up(shape.depth + 1, MOST_CHUNK);
    shape.by_digits = PER_ISA(cpu_suits_digits)(device, &shape);
    cpu_plan_matmul(device, &shape, out_plan);
    if (!shape.by_digits)
        return;
    const int64_t chunks = shape.rows * out_plan->block_depth / cpu_digit_chunk(shape.group);
    out_plan->thread_bytes += cpu_round_up(chunks * (int64_t)sizeof(cpu_digits), CPU_CACHE_LINE);
}

static cpu_strip_function *choose_function(const cpu_matmul_plan *plan, int bits)
{
#ifdef CPU_BUILD_AVX512
    if (plan->multiply_pairs)
        return cpu_multiply_strip_tiles;
#endif
    if (plan->shape.by_digits)
        return PER_ISA(cpu_multiply_strip_digits);
    const bool whole_words = plan->shape.group * bits % 32 == 0;
    return plan->thin && whole_words ? PER_ISA(cpu_multiply_strip_thin)
                                     : PER_ISA(cpu_multiply_strip);
}

/* Near the end of these panels, the next strip's are fetched. */
static void find_words(cpu_strip *strip, int64_t steps_ahead, const cpu_matrix *q, int64_t column,
                       int64_t byte)
{
    const int64_t steps = cpu_divide_up(strip->depth * strip->bits, 32);
    strip->panel_bytes = cpu_word_panel_bytes(q->columns);
    strip->words = q->data + column / PANEL * strip->panel_bytes + byte * PANEL;
    const int64_t lead = cpu_min(steps, steps_ahead);
    strip->ahead =
        (cpu_lookahead){strip->words + lead * WORD_STEP, strip->panel_bytes, steps - lead,
                        PACKED_PANELS * strip->panel_bytes - steps * WORD_STEP};
}

/* Rows without gaps take the same room as their panel would, so the whole of the next strip is
 * fetched in the course of this one. */
static void make_words(cpu_strip *strip, const cpu_matrix *q, int64_t column, int64_t byte)
{
    const cpu_matrix piece = cpu_matrix_block(*q, column, STRIP_COLUMNS, byte,
                                              cpu_divide_up(strip->depth * strip->bits, 8));
    char *panels = (char *)strip->workspace + STRIP_WORKSPACE;
    PER_ISA(cpu_pack_words)(panels, &piece);
    strip->words = panels;
    strip->panel_bytes = cpu_word_panel_bytes(piece.columns);
    const int64_t next = (column + STRIP_COLUMNS) * q->row_stride + byte * PANEL;
    strip->ahead = (cpu_lookahead){cpu_moved(q->data, next), PANEL * q->row_stride, 0, 0};
}

static void add_slice(const cpu_matmul_plan *plan, const cpu_quantised_block *of, int64_t first,
                      int64_t end, char *scratch)
{
    const cpu_block *block = &of->block;
    const int64_t group = plan->shape.group;
    const int64_t most = plan->shape.packed ? end - first : PIECE_BYTES * 8 / of->bits;
    cpu_strip_function *multiply = choose_function(plan, of->bits);
    cpu_digits *digits = (cpu_digits *)(scratch + plan->b_offset + SCALED_SCRATCH);
    cpu_strip strip = {.a_row = plan->a_row,
                       .c_row = plan->c_row,
                       .rows = block->out.rows,
                       .digits = digits,
                       .bits = of->bits,
                       .group = group,
                       .workspace = scratch + plan->b_offset};
    if (plan->shape.by_digits)
        PER_ISA(cpu_split_rows)(&strip, (float *)scratch, end - first);
    for (int64_t column = 0; column < block->out.columns; column += STRIP_COLUMNS) {
        for (int64_t k = first; k < end; k += most) {
            strip.a = scratch + (k - first) * dp_dtype_bytes(plan->shape.dtype);
            if (plan->shape.by_digits)
                strip.digits = digits + (k - first) / cpu_digit_chunk(group) * strip.rows;
            strip.c = (float *)(scratch + plan->c_offset) + column;
            strip.depth = cpu_min(end - k, most);
            strip.scale = cpu_matrix_block(of->scale, column, STRIP_COLUMNS, k / group, INT64_MAX);
            strip.lead = group - k % group;
            strip.panels = cpu_divide_up(strip.scale.rows, PANEL);
            if (plan->shape.packed)
                find_words(&strip, plan->multiply_pairs ? TILE_STEPS_AHEAD : STEPS_AHEAD, &block->b,
                           column, k * of->bits / 8);
            else
                make_words(&strip, &block->b, column, k * of->bits / 8);
            multiply(&strip);
        }
    }
}

void PER_ISA(cpu_multiply_quantised)(const cpu_matmul_plan *plan, const cpu_quantised_block *of,
                                     char *scratch)
{
    const cpu_block *block = &of->block;
    const int64_t rows = block->out.rows;
    float *sums = (float *)(scratch + plan->c_offset);
    memset(sums, 0, (size_t)(rows * plan->c_row) * sizeof *sums);
    for (int64_t k = 0; k < block->a.columns; k += plan->block_depth) {
        const cpu_matrix a = cpu_matrix_block(block->a, 0, rows, k, plan->block_depth);
        PER_ISA(cpu_stage_rows)(scratch, plan->a_row * 4, plan->shape.dtype, &a);
        add_slice(plan, of, k, k + a.columns, scratch);
    }
    for (int64_t row = 0; row < rows; row++)
        PER_ISA(cpu_finish_row)(block, sums + row * plan->c_row, row);
}
