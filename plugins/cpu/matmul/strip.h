/* The innermost products with weights of 4 or 8 bits: c += a (q scale), for a strip of q. */
#ifndef CPU_MATMUL_STRIP_H
#define CPU_MATMUL_STRIP_H

#include "matmul/plan.h"
#include "matmul/word_panels.h"

/* Each panel of a strip is a stream from memory, and four are half as fast again as one. */
enum { STRIP_COLUMNS = PACKED_PANELS * PANEL, STRIP_WORKSPACE = 80 << 10 };

/* What to fetch while word `step` of each panel is in use: the step of that number from `first`,
 * and from step `turn` on, `jump` bytes further. */
typedef struct {
    const char *first;
    int64_t panel_bytes, turn, jump;
} cpu_lookahead;

typedef struct cpu_digits cpu_digits;

typedef struct {
    const char *a; /* staged */
    float *c;      /* has room for whole panels */
    int64_t a_row, c_row, rows;
    cpu_digits *digits; /* of each row of the first chunk, then of the next */

    int bits;
    const char *words;
    int64_t panel_bytes, panels, depth;
    cpu_lookahead ahead;

    cpu_matrix scale;    /* a row for each column of c, from the group of the first k on */
    int64_t group, lead; /* how many k a group has, and how many of the first are left */
    void *workspace;     /* STRIP_WORKSPACE bytes */
} cpu_strip;

typedef void cpu_strip_function(const cpu_strip *strip);

/* For up to four rows of f32, and groups of whole words. */
cpu_strip_function PER_ISA(cpu_multiply_strip_thin);

/* For f32. */
cpu_strip_function PER_ISA(cpu_multiply_strip);

/* With AMX, for bf16 and groups of a multiple of PAIR_DEPTH. `a` is as for cpu_multiply_tiles. */
cpu_strip_function cpu_multiply_strip_tiles;

INLINE vuint load_words(const cpu_strip *strip, int64_t step, int64_t column)
{
    const char *words = strip->words + column / PANEL * strip->panel_bytes + step * WORD_STEP;
    return (vuint)vload(words + column % PANEL * 4);
}

INLINE void fetch_words(const cpu_lookahead *ahead, int64_t step, int64_t panel)
{
    const int64_t offset = step * WORD_STEP + (step >= ahead->turn ? ahead->jump : 0);
    __builtin_prefetch(cpu_moved(ahead->first, offset + panel * ahead->panel_bytes), 0, 2);
}

/* Copies one group's scales for the panels from column `first` on, with 0 for their padding. Asks
 * for as many of the next strip's, which follow these if there are no gaps. */
INLINE void read_scales(float *target, const cpu_matrix *scale, int64_t group, int64_t first,
                        int64_t panels)
{
    const int64_t stride = scale->row_stride;
    for (int64_t end = first + panels * PANEL; first < end; first += PANEL, target += PANEL) {
        const float *source = cpu_matrix_float(scale, first, group);
        __builtin_prefetch(cpu_moved(source, 4 * (STRIP_COLUMNS * stride + (PANEL - 1) * group)));
        if (first + PANEL > scale->rows) {
            for (int64_t i = 0; i < PANEL; i++)
                target[i] = first + i < scale->rows ? source[i * stride] : 0;
            continue;
        }

#pragma GCC unroll 2
        for (int64_t i = 0; i < PANEL; i++, source += stride)
            memcpy(target + i, source, sizeof *source);
    }
}

#endif
