/* The bf16 product on AMX. Tiles 0 to 3 hold a 32 by 32 block of c, 4 and 5 hold rows of a, and 6
 * and 7 two panels of b, so that each tile loaded feeds two multiplications. Loading tiles bounds
 * it: the two panels stay in the first-level cache while a streams past them from the second. */
#include "matmul/product.h"
#include "vector/vector.h"

enum { TILES = 8, TILE_ROW_BYTES = 64, TILE_STEPS = PAIR_DEPTH / 2 };

typedef struct {
    uint8_t palette, start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} tile_configuration;

/* GCC does not know that tile instructions touch memory, and would drop or move stores. */
INLINE void expose(const void *memory)
{
    __asm__ volatile("" : : "r"(memory) : "memory");
}

static void configure_tiles(void)
{
    _Alignas(64) tile_configuration configuration = {.palette = 1};
    for (int tile = 0; tile < TILES; tile++) {
        configuration.row_bytes[tile] = TILE_ROW_BYTES;
        configuration.rows[tile] = AMX_ROWS;
    }
    expose(&configuration);
    _tile_loadconfig(&configuration);
}

INLINE void start_sums(bool tall, bool wide, const cpu_product *product, const float *c)
{
    const int64_t stride = product->c_row * 4, below = AMX_ROWS * product->c_row;
    if (!product->accumulate) {
        _tile_zero(0);
        _tile_zero(1);
        _tile_zero(2);
        _tile_zero(3);
        return;
    }
    _tile_loadd(0, c, stride);
    if (wide)
        _tile_loadd(1, c + PANEL, stride);
    if (tall)
        _tile_loadd(2, c + below, stride);
    if (tall && wide)
        _tile_loadd(3, c + below + PANEL, stride);
}

INLINE void store_sums(bool tall, bool wide, const cpu_product *product, float *c)
{
    const int64_t stride = product->c_row * 4, below = AMX_ROWS * product->c_row;
    _tile_stored(0, c, stride);
    if (wide)
        _tile_stored(1, c + PANEL, stride);
    if (tall)
        _tile_stored(2, c + below, stride);
    if (tall && wide)
        _tile_stored(3, c + below + PANEL, stride);
}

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
    const int64_t a_stride = product->a_row * 4, b_stride = product->b_step;
    const char *a = (const char *)product->a + row * a_stride;
    const char *b = product->b + panel * product->b_panel;
    float *c = product->c + row * product->c_row + panel * PANEL;
    start_sums(tall, wide, product, c);
    for (int64_t step = 0; step < product->steps; step += TILE_STEPS) {
        _tile_stream_loadd(4, a + step * 4, a_stride);
        _tile_loadd(6, b + step * b_stride, b_stride);
        _tile_dpbf16ps(0, 4, 6);
        if (wide) {
            _tile_loadd(7, b + product->b_panel + step * b_stride, b_stride);
            _tile_dpbf16ps(1, 4, 7);
        }
        if (tall) {
            _tile_stream_loadd(5, a + AMX_ROWS * a_stride + step * 4, a_stride);
            _tile_dpbf16ps(2, 5, 6);
        }
        if (tall && wide)
            _tile_dpbf16ps(3, 5, 7);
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
