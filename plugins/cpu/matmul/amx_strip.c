/* Weights of 4 or 8 bits on AMX. A piece of the strip is decoded to bf16, which holds it exactly.
 * The tiles sum one group at a time, and while they work on the next, the vector units scale that
 * sum into c. */
#include "matmul/amx.h"
#include "matmul/strip.h"

/* A short piece stays in the first-level cache, and a long one keeps a block of c there. */
enum { BLOCK = 2 * AMX_ROWS, SHORT_PIECE = 256, LONG_PIECE = 512 };

typedef struct {
    uint32_t panels[PACKED_PANELS * LONG_PIECE / 2][PANEL];
    float scales[LONG_PIECE / PAIR_DEPTH][STRIP_COLUMNS];
    float sums[BLOCK][BLOCK];
} workspace;

_Static_assert(sizeof(workspace) <= STRIP_WORKSPACE, "a piece fits");

typedef struct {
    cpu_product product; /* whose c is the workspace's sums */
    const workspace *work;
    int64_t lead, group; /* in steps */
    int64_t k;
} piece;

/* Rows of a group's sums that are not yet in c. */
typedef struct {
    const float *sums, *scales;
    float *c;
    int64_t rows;
} backlog;

/* Puts each nibble at the foot of a half of its own, and looks up its bf16. */
INLINE void decode_nibbles(vuint words, uint32_t (*steps)[PANEL])
{
    static const uint16_t values[32] = {
        0x0000, 0x3f80, 0x4000, 0x4040, 0x4080, 0x40a0, 0x40c0, 0x40e0, 0xc100, 0xc0e0, 0xc0c0,
        0xc0a0, 0xc080, 0xc040, 0xc000, 0xbf80, 0x0000, 0x3f80, 0x4000, 0x4040, 0x4080, 0x40a0,
        0x40c0, 0x40e0, 0xc100, 0xc0e0, 0xc0c0, 0xc0a0, 0xc080, 0xc040, 0xc000, 0xbf80};
    const __m512i table = _mm512_loadu_si512(values), plain = (__m512i)words;
    const __mmask32 upper = 0xaaaaaaaa;
    const __m512i halves[] = {
        _mm512_mask_mov_epi16(plain, upper, (__m512i)(words << 12)),
        _mm512_mask_srli_epi16((__m512i)(words >> 16), upper, plain, 4),
    };
    UNROLLED
    for (int step = 0; step < 4; step++) {
        const __m512i places = (__m512i)((vuint)halves[step / 2] >> step % 2 * 8);
        _mm512_store_si512(steps[step], _mm512_permutexvar_epi16(places, table));
    }
}

INLINE void decode_bytes(vuint words, uint32_t (*steps)[PANEL])
{
    UNROLLED
    for (int step = 0; step < 2; step++)
        vstore(steps[step], (vfloat)((vuint)weight_of(8, words, 2 * step) >> 16 |
                                     (vuint)weight_of(8, words, 2 * step + 1)));
}

INLINE void decode(int bits, const cpu_strip strip, int64_t k, int64_t steps)
{
    const int per_word = 16 / bits;
    workspace *work = strip.workspace;
    for (int64_t step = 0, word = k * bits / 32; step < steps; step += per_word, word++) {
        UNROLLED
        for (int64_t panel = 0; panel < PACKED_PANELS; panel++) {
            if (panel >= strip.panels)
                break;
            const vuint words = load_words(&strip, word, panel * PANEL);
            if (panel < PACKED_PANELS / 2)
                fetch_words(&strip.ahead, word, panel);
            if (bits == 4)
                decode_nibbles(words, work->panels + panel * steps + step);
            else
                decode_bytes(words, work->panels + panel * steps + step);
        }
    }
}

/* Decoding asks for half of the panels, and each pair's multiplication for one of the others, so
 * that memory is always busy. */
INLINE void fetch_share(const cpu_strip *strip, int64_t k, int64_t pair)
{
    const int64_t first = k / PAIR_DEPTH * strip->bits;
    for (int64_t word = first; word < first + strip->bits; word++)
        fetch_words(&strip->ahead, word, PACKED_PANELS / 2 + pair);
}

INLINE void settle(bool wide, backlog *left, int64_t most, int64_t c_row)
{
    const int64_t rows = cpu_min(left->rows, most);
    const vfloat first = vload(left->scales), second = vload(left->scales + wide * PANEL);
    for (int64_t row = 0; row < rows; row++, left->sums += BLOCK, left->c += c_row) {
        vstore(left->c, vfma(vload(left->sums), first, vload(left->c)));
        if (wide)
            vstore(left->c + PANEL,
                   vfma(vload(left->sums + PANEL), second, vload(left->c + PANEL)));
    }
    left->rows -= rows;
}

INLINE void multiply_block(bool tall, bool wide, const cpu_strip *strip, const piece *of,
                           int64_t row, int64_t panel, backlog *left)
{
    const cpu_product *product = &of->product;
    const char *a = (const char *)product->a + row * product->a_row * 4;
    const char *b = product->b + panel * product->b_panel;
    for (int64_t step = 0, group = 0; step < product->steps; group++) {
        const int64_t end = cpu_min(of->lead + group * of->group, product->steps);
        start_sums(tall, wide, product, NULL);
        for (; step < end; step += TILE_STEPS) {
            add_tiles(tall, wide, product, a + step * 4, b + step * product->b_step);
            if (row == 0)
                fetch_share(strip, of->k + 2 * step, panel / 2);
            settle(wide, left, tall ? BLOCK / 4 : BLOCK / 8, strip->c_row);
        }
        settle(wide, left, BLOCK, strip->c_row);
        expose(product->c);
        store_sums(tall, wide, product, product->c);
        expose(product->c);
        *left = (backlog){product->c, &of->work->scales[group][panel * PANEL],
                          strip->c + row * strip->c_row + panel * PANEL,
                          cpu_min(strip->rows - row, BLOCK)};
    }
}

INLINE void multiply_panels(bool wide, const cpu_strip *strip, const piece *of, int64_t panel)
{
    backlog left = {.scales = of->work->scales[0]};
    int64_t row = 0;
    for (; row + AMX_ROWS < strip->rows; row += BLOCK)
        multiply_block(true, wide, strip, of, row, panel, &left);
    if (row < strip->rows)
        multiply_block(false, wide, strip, of, row, panel, &left);
    settle(wide, &left, BLOCK, strip->c_row);
}

static piece start_piece(const cpu_strip *strip, int64_t k, int64_t depth)
{
    workspace *work = strip->workspace;
    const int64_t steps = cpu_panel_steps(DP_BF16, depth);
    const int64_t first = (k + strip->group - strip->lead) / strip->group;
    const int64_t lead = strip->lead + first * strip->group - k;
    for (int64_t group = 0; lead + (group - 1) * strip->group < depth; group++)
        read_scales(work->scales[group], &strip->scale, first + group, 0, strip->panels);
    if (strip->bits == 4)
        decode(4, *strip, k, steps);
    else
        decode(8, *strip, k, steps);
    expose(work);
    const cpu_product product = {.a = strip->a + 2 * k,
                                 .a_row = strip->a_row,
                                 .b = (const char *)work->panels,
                                 .b_panel = cpu_panel_bytes(DP_BF16, depth),
                                 .b_step = cpu_step_bytes(DP_BF16),
                                 .c = work->sums[0],
                                 .c_row = BLOCK,
                                 .steps = steps};
    return (piece){product, work, lead / 2, strip->group / 2, k};
}

__attribute__((flatten)) void cpu_multiply_strip_tiles(const cpu_strip *strip)
{
    const cpu_strip local = *strip;
    const int64_t most = local.rows > BLOCK ? LONG_PIECE : SHORT_PIECE;
    configure_tiles();
    for (int64_t k = 0; k < local.depth; k += most) {
        const piece next = start_piece(&local, k, cpu_min(local.depth - k, most));
        int64_t panel = 0;
        for (; panel + 2 <= local.panels; panel += 2)
            multiply_panels(true, &local, &next, panel);
        if (panel < local.panels)
            multiply_panels(false, &local, &next, panel);
    }
    _tile_release();
}
