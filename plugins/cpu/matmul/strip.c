/* A few rows multiply each weight in the register where it was decoded, and scale each group's sum.
 * Decoding bounds that with 4 bits, and memory with 8. More rows share a decoded and scaled piece
 * of the strip, which goes through the usual product. */
#include "matmul/strip.h"

enum {
    PANEL_VECTORS = PANEL / LANES,
    /* Sums enough that none waits for its last term. */
    THIN_VECTORS = 4,
    THIN_ROWS = LANES == 16 ? 4 : 2,
    PIECE = LANES == 16 ? 256 : 128
};

_Static_assert(sizeof(float[PIECE][STRIP_COLUMNS]) <= STRIP_WORKSPACE, "a piece fits");

typedef struct {
    int bits, rows, vectors; /* constants */
    int64_t row, column;
} thin_tile;

INLINE void add_step(thin_tile tile, const cpu_strip *strip, int64_t step,
                     vfloat sums[THIN_ROWS][THIN_VECTORS])
{
    const int per_word = 32 / tile.bits;
    const float *a = (const float *)strip->a + tile.row * strip->a_row + step * per_word;
    const int64_t first = tile.column / PANEL;
    vuint words[THIN_VECTORS];
    UNROLLED
    for (int64_t vector = 0; vector < tile.vectors; vector++) {
        words[vector] = load_words(strip, step, first * PANEL + vector * LANES);
        if (vector % PANEL_VECTORS == 0)
            fetch_words(&strip->ahead, step, first + vector / PANEL_VECTORS);
    }
    UNROLLED
    for (int index = 0; index < per_word; index++) {
        UNROLLED
        for (int vector = 0; vector < tile.vectors; vector++) {
            const vfloat weight = weight_of(tile.bits, words[vector], index);
            UNROLLED
            for (int row = 0; row < tile.rows; row++)
                sums[row][vector] =
                    vfma(vsplat(a[row * strip->a_row + index]), weight, sums[row][vector]);
        }
    }
}

INLINE void multiply_tile(thin_tile tile, const cpu_strip *strip)
{
    const int per_word = 32 / tile.bits;
    float *c = strip->c + tile.row * strip->c_row + tile.column;
    for (int64_t step = 0, group = 0; step * per_word < strip->depth; group++) {
        const int64_t end = cpu_min(strip->lead + group * strip->group, strip->depth);
        float scales[THIN_VECTORS * LANES];
        read_scales(scales, &strip->scale, group, tile.column, tile.vectors / PANEL_VECTORS);
        vfloat sums[THIN_ROWS][THIN_VECTORS] = {0};
        for (; step * per_word < end; step++)
            add_step(tile, strip, step, sums);
        UNROLLED
        for (int64_t row = 0; row < tile.rows; row++) {
            UNROLLED
            for (int64_t i = 0; i < tile.vectors; i++) {
                float *total = c + row * strip->c_row + i * LANES;
                vstore(total, vfma(sums[row][i], vload(scales + i * LANES), vload(total)));
            }
        }
    }
}

/* Rows and panels that do not fill a tile go in powers of two. */
INLINE void multiply_thin(int bits, const cpu_strip strip)
{
    int64_t row = 0;
    UNROLLED
    for (int rows = THIN_ROWS; rows > 0; rows /= 2) {
        for (; row + rows <= strip.rows; row += rows) {
            int64_t column = 0;
            UNROLLED
            for (int vectors = THIN_VECTORS; vectors >= PANEL_VECTORS; vectors /= 2)
                for (; column + vectors * LANES <= strip.panels * PANEL; column += vectors * LANES)
                    multiply_tile((thin_tile){bits, rows, vectors, row, column}, &strip);
        }
    }
}

void PER_ISA(cpu_multiply_strip_thin)(const cpu_strip *strip)
{
    if (strip->bits == 4)
        multiply_thin(4, *strip);
    else
        multiply_thin(8, *strip);
}

/* How far a strip has been decoded, and the scales of the group that ends at `group_end`. */
typedef struct {
    int64_t groups, group_end;
    float scales[STRIP_COLUMNS];
} progress;

INLINE void enter_group(progress *done, const cpu_strip *strip, int64_t k)
{
    if (k < done->group_end || k >= strip->depth)
        return;
    read_scales(done->scales, &strip->scale, done->groups, 0, strip->panels);
    done->group_end = strip->lead + done->groups++ * strip->group;
}

/* Writes the weights of one step times `scales`, or as they are if that is NULL. */
INLINE void decode_step(int bits, const cpu_strip *strip, int64_t step, const float *scales,
                        float (*target)[STRIP_COLUMNS])
{
    const int per_word = 32 / bits;
    for (int64_t column = 0; column < strip->panels * PANEL; column += LANES) {
        const vuint words = load_words(strip, step, column);
        const vfloat scale = scales ? vload(scales + column) : vsplat(1);
        if (column % PANEL == 0)
            fetch_words(&strip->ahead, step, column / PANEL);
        UNROLLED
        for (int index = 0; index < per_word; index++)
            vstore(&target[index][column], weight_of(bits, words, index) * scale);
    }
}

INLINE void decode_piece(int bits, const cpu_strip strip, progress *done, int64_t first,
                         int64_t end)
{
    const int per_word = 32 / bits;
    float(*target)[STRIP_COLUMNS] = strip.workspace;
    for (int64_t k = first; k < end; k += per_word, target += per_word) {
        enter_group(done, &strip, k);
        const bool one_group = k + per_word <= done->group_end;
        decode_step(bits, &strip, k / per_word, one_group ? done->scales : NULL, target);
        for (int index = 0; !one_group && index < per_word; index++) {
            enter_group(done, &strip, k + index);
            for (int64_t i = 0; i < strip.panels * PANEL; i += LANES)
                vstore(&target[index][i], vload(&target[index][i]) * vload(done->scales + i));
        }
    }
}

void PER_ISA(cpu_multiply_strip)(const cpu_strip *strip)
{
    cpu_product product = {.a_row = strip->a_row,
                           .a_step = 1,
                           .b = strip->workspace,
                           .b_panel = sizeof(float[PANEL]),
                           .b_step = sizeof(float[STRIP_COLUMNS]),
                           .b_dtype = DP_F32,
                           .c = strip->c,
                           .c_row = strip->c_row,
                           .rows = strip->rows,
                           .panels = strip->panels,
                           .accumulate = true};
    progress done = {0};
    for (int64_t k = 0; k < strip->depth; k += PIECE) {
        product.a = (const float *)strip->a + k;
        product.steps = cpu_min(strip->depth - k, PIECE);
        if (strip->bits == 4)
            decode_piece(4, *strip, &done, k, k + product.steps);
        else
            decode_piece(8, *strip, &done, k, k + product.steps);
        PER_ISA(cpu_multiply)(&product);
    }
}
