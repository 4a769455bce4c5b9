/* The steps of a product on AMX. Tiles 0 to 3 hold a 32 by 32 block of c, 4 and 5 hold rows of a,
 * and 6 and 7 two panels of b, so that each tile loaded feeds two multiplications. A block is
 * `tall` if it has the second 16 rows, and `wide` if it has the second panel. */
#ifndef CPU_MATMUL_AMX_H
#define CPU_MATMUL_AMX_H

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

INLINE void configure_tiles(void)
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

/* TILE_STEPS steps, from those at `a` and `b` on. */
INLINE void add_tiles(bool tall, bool wide, const cpu_product *product, const char *a,
                      const char *b)
{
    const int64_t a_stride = product->a_row * 4, b_stride = product->b_step;
    _tile_stream_loadd(4, a, a_stride);
    _tile_loadd(6, b, b_stride);
    _tile_dpbf16ps(0, 4, 6);
    if (wide) {
        _tile_loadd(7, b + product->b_panel, b_stride);
        _tile_dpbf16ps(1, 4, 7);
    }
    if (tall) {
        _tile_stream_loadd(5, a + AMX_ROWS * a_stride, a_stride);
        _tile_dpbf16ps(2, 5, 6);
    }
    if (tall && wide)
        _tile_dpbf16ps(3, 5, 7);
}

#endif
