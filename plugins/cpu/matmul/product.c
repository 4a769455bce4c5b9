/* The register-blocked product. A tile of c stays in registers while k advances: each step loads
 * one vector of b for each of the tile's columns and broadcasts one number of a for each row.
 * With many rows the multipliers bound it. With few, memory does, and the tile grows wider so that
 * several panels stream in at once and the sums do not wait for each other.
 *
 * Compiled once more with CPU_BUILD_PAIRS, where a step of bf16 is one instruction. */
#include "matmul/product.h"
#include "vector/access.h"

enum {
    PANEL_VECTORS = PANEL / LANES,
    /* 24 sums in 32 registers, or 12 in 16. */
    TILE_ROWS = LANES == 4 ? 3 : 6,
    TILE_PANELS = LANES == 16 ? 4 : 1,
    WIDE_PANELS = LANES == 4 ? 2 : 4,
    MAX_VECTORS = 8,
    PREFETCH_STEPS = 16
};

typedef vfloat tile_sums[TILE_ROWS][MAX_VECTORS];

#ifdef CPU_BUILD_PAIRS
enum { PAIRS = 1 };

INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat sum)
{
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}
#else
enum { PAIRS = 0 };

INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat sum)
{
    return vfma(a, b, sum);
}
#endif

/* Prefetching speeds a stream from memory by a tenth on Intel's cores, and slows it as much on
 * AMD's. */
INLINE bool streams_need_prefetch(void)
{
#ifdef __x86_64__
    return !__builtin_cpu_is("amd");
#else
    return true;
#endif
}

/* Without an instruction for pairs, a step of bf16 is taken in two halves. */
INLINE vfloat load_step(dp_dtype dtype, const char *step, int64_t vector, int half)
{
    if (dtype != DP_BF16 || PAIRS)
        return load_dense(PAIRS ? DP_F32 : dtype, step, vector * LANES, LANES);
    const vuint pairs = (vuint)vload(step + vector * sizeof(vfloat));
    return (vfloat)(half == 0 ? pairs << 16 : pairs & 0xffff0000U);
}

INLINE vfloat broadcast(const char *word)
{
    uint32_t bits;
    memcpy(&bits, word, sizeof bits);
    return (vfloat)((vuint){0} + bits);
}

INLINE void add_step(dp_dtype dtype, int rows, int vectors, const cpu_product *product,
                     const char *a, const char *b, int64_t b_panel, int half, tile_sums sums)
{
    vfloat columns[MAX_VECTORS];
    UNROLLED
    for (int vector = 0; vector < vectors; vector++)
        columns[vector] =
            load_step(dtype, b + vector / PANEL_VECTORS * b_panel, vector % PANEL_VECTORS, half);
    UNROLLED
    for (int row = 0; row < rows; row++) {
        const vfloat factor = broadcast(a + row * product->a_row * 4);
        UNROLLED
        for (int vector = 0; vector < vectors; vector++)
            sums[row][vector] = multiply_add(factor, columns[vector], sums[row][vector]);
    }
}

/* The tile's panels are `apart` from each other. */
INLINE void multiply_tile(dp_dtype dtype, int rows, int panels, int64_t apart,
                          const cpu_product *product, int64_t first_row, int64_t first_panel)
{
    const int vectors = panels * PANEL_VECTORS;
    const int halves = dtype == DP_BF16 && !PAIRS ? 2 : 1;
    tile_sums sums;
    UNROLLED
    for (int row = 0; row < rows; row++) {
        UNROLLED
        for (int vector = 0; vector < vectors; vector++)
            sums[row][vector] = vsplat(0);
    }
    const char *a = (const char *)product->a + first_row * product->a_row * 4;
    const char *b = product->b + first_panel * product->b_panel;
    const int64_t b_panel = apart * product->b_panel;
    const bool few = rows < TILE_ROWS, fetching = !few || streams_need_prefetch();
    for (int64_t left = product->steps; left > 0; left--, b += product->b_step) {
        /* Near the end of these panels, the next ones are fetched. */
        const int64_t onward =
            (apart > 1 ? 1 : panels) * product->b_panel - product->steps * product->b_step;
        const int64_t ahead =
            PREFETCH_STEPS * product->b_step + (few && left <= PREFETCH_STEPS ? onward : 0);
        UNROLLED
        for (int panel = 0; panel < panels; panel++)
            if (fetching)
                __builtin_prefetch(b + ahead + panel * b_panel);
        UNROLLED
        for (int half = 0; half < halves; half++, a += product->a_step * 4)
            add_step(dtype, rows, vectors, product, a, b, b_panel, half, sums);
    }
    float *c = product->c + first_row * product->c_row + first_panel * PANEL;
    const int64_t c_row = product->c_row;
    const bool accumulate = product->accumulate;
    UNROLLED
    for (int row = 0; row < rows; row++) {
        UNROLLED
        for (int64_t vector = 0; vector < vectors; vector++) {
            float *target = c + row * c_row + vector / PANEL_VECTORS * apart * PANEL +
                            vector % PANEL_VECTORS * LANES;
            vstore(target, accumulate ? vload(target) + sums[row][vector] : sums[row][vector]);
        }
    }
}

/* All rows of `panels` panels. Rows that do not fill a tile go in powers of two. */
INLINE void multiply_strip(dp_dtype dtype, int panels, const cpu_product *product, int64_t panel)
{
    int64_t row = 0;
    for (; row + TILE_ROWS <= product->rows; row += TILE_ROWS)
        multiply_tile(dtype, TILE_ROWS, panels, 1, product, row, panel);
    UNROLLED
    for (int rows = TILE_ROWS > 4 ? 4 : 2; rows > 0; rows /= 2) {
        if (row + rows <= product->rows) {
            multiply_tile(dtype, rows, panels, 1, product, row, panel);
            row += rows;
        }
    }
}

INLINE void multiply(dp_dtype dtype, const cpu_product *product)
{
    int64_t panel = 0;
    if (product->rows == 1) {
        /* Each stream runs on into its next panel, so the processor keeps fetching ahead. */
        const int64_t apart = product->panels / WIDE_PANELS;
        for (; panel < apart; panel++)
            multiply_tile(dtype, 1, WIDE_PANELS, apart, product, 0, panel);
        panel *= WIDE_PANELS;
    }
    UNROLLED
    for (int panels = TILE_PANELS; panels > 0; panels /= 2)
        for (; panel + panels <= product->panels; panel += panels)
            multiply_strip(dtype, panels, product, panel);
}

#ifdef CPU_BUILD_PAIRS
void cpu_multiply_pairs(const cpu_product *product)
{
    multiply(DP_BF16, product);
}
#else
void PER_ISA(cpu_multiply)(const cpu_product *product)
{
    if (product->b_dtype == DP_F32)
        multiply(DP_F32, product);
    else if (product->b_dtype == DP_F16)
        multiply(DP_F16, product);
    else
        multiply(DP_BF16, product);
}
#endif
