/* The bf16 product on AMX. Loading tiles bounds it: two panels stay in the first-level cache while
 * a streams past them from the second. */
#include "matmul/amx.h"

/* Fetches `lines` cache lines of the next two panels at each turn, while these two are in use. */
typedef struct {
    const char *next, *end;
    int64_t b_panel, lines;
} lookahead;

INLINE void look_ahead(lookahead *ahead)
{
    for (int64_t line = 0; line < ahead->lines && ahead->next < ahead->end; line++) {
        __builtin_prefetch(ahead->next, 0, 2);
        __builtin_prefetch(ahead->next + ahead->b_panel, 0, 2);
        ahead->next += TILE_ROW_BYTES;
    }
}

INLINE void multiply_block(bool tall, bool wide, const cpu_product *product, int64_t row,
                           int64_t panel, lookahead *ahead)
{
    const char *a = (const char *)product->a + row * product->a_row * 4;
    const char *b = product->b + panel * product->b_panel;
    float *c = product->c + row * product->c_row + panel * PANEL;
    start_sums(tall, wide, product, c);
    for (int64_t step = 0; step < product->steps; step += TILE_STEPS) {
        add_tiles(tall, wide, product, a + step * 4, b + step * product->b_step);
        look_ahead(ahead);
    }
    store_sums(tall, wide, product, c);
}

INLINE void multiply_strip(bool wide, const cpu_product *product, int64_t panel)
{
    const char *next = product->b + (panel + 2) * product->b_panel;
    lookahead ahead = {next, next + product->steps * product->b_step, product->b_panel,
                       cpu_divide_up(TILE_STEPS, cpu_divide_up(product->rows, 2 * AMX_ROWS))};
    if (panel + 2 >= product->panels)
        ahead.lines = 0;
    int64_t row = 0;
    for (; row + AMX_ROWS < product->rows; row += 2 * AMX_ROWS)
        multiply_block(true, wide, product, row, panel, &ahead);
    if (row < product->rows)
        multiply_block(false, wide, product, row, panel, &ahead);
}

void cpu_multiply_tiles(const cpu_product *product)
{
    const cpu_product local = *product;
    configure_tiles();
    int64_t panel = 0;
    for (; panel + 2 <= local.panels; panel += 2)
        multiply_strip(true, &local, panel);
    if (panel < local.panels)
        multiply_strip(false, &local, panel);
    /* The host program may use the tiles too, and a thread that holds them switches slowly. */
    _tile_release();
    expose(local.c);
}
