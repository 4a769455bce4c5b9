/* A step is four k of each column, side by side in a word, which is the form that AVX512-VNNI
 * takes. That instruction wants one side unsigned, so b is packed with 128 added, and each row of
 * the result starts from -128 times the sum of its row of a. Sums wrap round, so this is exact. */
#include "matmul/bytes.h"
#include "vector/access.h"
#include "vector/dots.h"

#include <devplug/numeric.h>

enum {
    TILE_ROWS = LANES == 16 ? 6 : 3,
    TILE_VECTORS = LANES == 16 ? 4 : 2,
    STRIP = TILE_VECTORS * LANES, /* the columns of b that are packed at a time */
    CHUNK = 4 * LANES,            /* the depth that one vector of a row holds */
    BLOCK_ROWS = 384,
    BLOCK_COLUMNS = 384,
    BLOCK_DEPTH = 512,
    /* For few rows, b streams from memory, which takes long runs. */
    FEW_ROWS = 24,
    LONG_DEPTH = 4096
};

typedef struct {
    vuint sums[BLOCK_ROWS][BLOCK_COLUMNS / LANES];
    vuint b[LONG_DEPTH / 4][TILE_VECTORS];
    int8_t a[BLOCK_ROWS * BLOCK_DEPTH];
    uint32_t starts[BLOCK_ROWS];
} workspace;

_Static_assert(sizeof(workspace) <= BYTE_SCRATCH &&
                   FEW_ROWS * LONG_DEPTH <= BLOCK_ROWS * BLOCK_DEPTH,
               "a thread's blocks fit its scratch memory");

/* CHUNK bytes that are `stride` apart, of which those from `count` on are 0. */
INLINE vuint load_chunk(const char *data, int64_t stride, int64_t count)
{
    if (stride == 1 && count >= CHUNK)
        return (vuint)vload(data);
    char bytes[CHUNK] = {0};
    for (int64_t i = 0; i < cpu_min(count, CHUNK); i++)
        bytes[i] = data[i * stride];
    return (vuint)vload(bytes);
}

/* Lays the bytes of four vectors side by side: word i of the results has byte i of each. */
INLINE void interleave_bytes(vuint lines[4])
{
    const vuint even01 = (lines[0] & 0x00ff00ff) | (lines[1] << 8 & 0xff00ff00);
    const vuint odd01 = (lines[0] >> 8 & 0x00ff00ff) | (lines[1] & 0xff00ff00);
    const vuint even23 = (lines[2] & 0x00ff00ff) | (lines[3] << 8 & 0xff00ff00);
    const vuint odd23 = (lines[2] >> 8 & 0x00ff00ff) | (lines[3] & 0xff00ff00);
    vfloat evens[2], odds[2], words[4];
    vinterleave((vfloat)((even01 & 0xffff) | even23 << 16),
                (vfloat)(even01 >> 16 | (even23 & 0xffff0000)), evens);
    vinterleave((vfloat)((odd01 & 0xffff) | odd23 << 16),
                (vfloat)(odd01 >> 16 | (odd23 & 0xffff0000)), odds);
    vinterleave(evens[0], odds[0], words);
    vinterleave(evens[1], odds[1], words + 2);
    memcpy(lines, words, sizeof words);
}

/* For a b whose rows are dense. */
static void pack_strip_by_rows(workspace *work, const cpu_matrix *b, int64_t readable)
{
    for (int64_t k = 0; k < b->rows; k += 4) {
        vuint lines[4];
        UNROLLED
        for (int line = 0; line < 4; line++) {
            const char *row = b->data + (k + line) * b->row_stride;
            lines[line] = load_chunk(row, 1, k + line < b->rows ? readable : 0);
            __builtin_prefetch(row + CHUNK, 0, 2);
        }
        interleave_bytes(lines);
        UNROLLED
        for (int vector = 0; vector < TILE_VECTORS; vector++)
            work->b[k / 4][vector] = lines[vector] ^ 0x80808080;
    }
}

static void pack_strip_by_columns(workspace *work, const cpu_matrix *b)
{
    for (int64_t first = 0; first < STRIP; first += LANES) {
        for (int64_t k = 0; k < b->rows; k += CHUNK) {
            vfloat words[LANES];
            UNROLLED
            for (int lane = 0; lane < LANES; lane++) {
                const char *column =
                    b->data + (first + lane) * b->column_stride + k * b->row_stride;
                words[lane] = (vfloat)load_chunk(column, b->row_stride,
                                                 first + lane < b->columns ? b->rows - k : 0);
                __builtin_prefetch(column + LANES * b->column_stride, 0, 2);
            }
            vtranspose(words);
            UNROLLED
            for (int step = 0; step < LANES; step++)
                work->b[k / 4 + step][first / LANES] = (vuint)words[step] ^ 0x80808080;
        }
    }
}

/* Rows become `pitch` bytes, padded with 0, so whatever pads b does not count. */
static void pack_rows(workspace *work, const cpu_matrix *a, int64_t pitch)
{
    for (int64_t row = 0; row < a->rows; row++) {
        const char *source = cpu_moved(a->data, row * a->row_stride);
        vuint sums = {0};
        for (int64_t k = 0; k < a->columns; k += CHUNK) {
            const vuint chunk =
                load_chunk(source + k * a->column_stride, a->column_stride, a->columns - k);
            __builtin_prefetch(source + 4 * a->row_stride + k, 0, 2);
            vstore(work->a + row * pitch + k, (vfloat)chunk);
            sums = add_products(false, sums, (vuint){0} + 0x80808080, chunk);
        }
        work->starts[row] = 0 - sum_of_words(sums);
    }
}

typedef struct {
    int64_t rows, column, steps, pitch;
    bool accumulate;
} strip;

INLINE void multiply_tile(bool vnni, int rows, workspace *work, const strip *of, int64_t first)
{
    vuint sums[TILE_ROWS][TILE_VECTORS];
    const int8_t *a = work->a + first * of->pitch;
    UNROLLED
    for (int row = 0; row < rows; row++) {
        UNROLLED
        for (int vector = 0; vector < TILE_VECTORS; vector++)
            sums[row][vector] = (vuint){0} + work->starts[first + row];
    }
    for (int64_t step = 0; step < of->steps; step++) {
        UNROLLED
        for (int row = 0; row < rows; row++) {
            uint32_t word;
            memcpy(&word, a + row * of->pitch + 4 * step, sizeof word);
            UNROLLED
            for (int vector = 0; vector < TILE_VECTORS; vector++)
                sums[row][vector] =
                    add_products(vnni, sums[row][vector], work->b[step][vector], (vuint){0} + word);
        }
    }
    const uint32_t kept = of->accumulate ? UINT32_MAX : 0;
    UNROLLED
    for (int row = 0; row < rows; row++) {
        vuint *targets = &work->sums[first + row][of->column / LANES];
        UNROLLED
        for (int vector = 0; vector < TILE_VECTORS; vector++)
            targets[vector] = (targets[vector] & kept) + sums[row][vector];
    }
}

INLINE void multiply_strip(bool vnni, workspace *work, const strip *of)
{
    int64_t row = 0;
    for (; row + TILE_ROWS <= of->rows; row += TILE_ROWS)
        multiply_tile(vnni, TILE_ROWS, work, of, row);
    for (; row + 2 <= of->rows; row += 2)
        multiply_tile(vnni, 2, work, of, row);
    if (row < of->rows)
        multiply_tile(vnni, 1, work, of, row);
}

/* For one row of a, packing a b whose columns are dense would cost more than multiplying it. */
INLINE void multiply_in_place(bool vnni, workspace *work, const cpu_matrix *b, bool accumulate)
{
    for (int64_t column = 0; column < b->columns; column++) {
        const char *data = cpu_moved(b->data, column * b->column_stride);
        vuint sums = {0};
        for (int64_t k = 0; k < b->rows; k += CHUNK) {
            const vuint chunk = load_chunk(data + k, 1, b->rows - k) ^ 0x80808080;
            __builtin_prefetch(data + b->column_stride + k, 0, 2);
            sums += add_products(vnni, (vuint){0}, chunk, (vuint)vload(work->a + k));
        }
        vuint *targets = &work->sums[0][column / LANES];
        const uint32_t earlier = accumulate ? (*targets)[column % LANES] : 0;
        (*targets)[column % LANES] = earlier + work->starts[0] + sum_of_words(sums);
    }
}

INLINE void multiply_block(bool vnni, workspace *work, const cpu_matrix *b, strip of)
{
    if (of.rows == 1 && b->row_stride == 1) {
        multiply_in_place(vnni, work, b, of.accumulate);
        return;
    }
    for (; of.column < b->columns; of.column += STRIP) {
        const cpu_matrix part = cpu_matrix_block(*b, 0, b->rows, of.column, STRIP);
        if (part.column_stride == 1)
            pack_strip_by_rows(work, &part, b->columns - of.column);
        else
            pack_strip_by_columns(work, &part);
        multiply_strip(vnni, work, &of);
    }
}

static void add_block(workspace *work, const cpu_matrix *a, const cpu_matrix *b, bool accumulate)
{
    const strip of = {a->rows, 0, cpu_divide_up(a->columns, 4), cpu_round_up(a->columns, CHUNK),
                      accumulate};
    pack_rows(work, a, of.pitch);
    if (has_vnni())
        multiply_block(true, work, b, of);
    else
        multiply_block(false, work, b, of);
}

static vuint load_bias(cpu_row bias, int64_t column, int64_t count)
{
    if (bias.dtype == DP_I32)
        return (vuint)load(0, (cpu_row){bias.data, bias.stride, DP_F32, false}, column, count);
    vint values = {0};
    for (int64_t lane = 0; lane < cpu_min(count - column, LANES); lane++)
        values[lane] = (int32_t)dp_load_int(DP_I8, bias.data, (column + lane) * bias.stride);
    return (vuint)values;
}

/* Rows of i32 move as f32, whose loads and stores keep every bit. */
void PER_ISA(cpu_finish_integers)(const cpu_block *block, const void *sums, int64_t row)
{
    const int64_t count = block->out.columns;
    cpu_row out = cpu_matrix_row(&block->out, row);
    out.dtype = DP_F32;
    for (int64_t i = 0; i < count; i += LANES) {
        vint value = (vint)load_dense(DP_F32, sums, i, count - i);
        if (block->bias.data)
            value = (vint)((vuint)value + load_bias(block->bias, i, count));
        if (block->activation != DP_ACTIVATION_IDENTITY)
            value &= value > 0;
        if (block->activation == DP_ACTIVATION_RELU6)
            value -= (value - 6) & (value > 6);
        store(0, out, i, count, (vfloat)value);
    }
}

static void multiply_part(workspace *work, const cpu_block *part)
{
    const int64_t depth =
        part->a.rows <= FEW_ROWS && part->b.row_stride == 1 ? LONG_DEPTH : BLOCK_DEPTH;
    for (int64_t k = 0; k == 0 || k < part->a.columns; k += depth) {
        const cpu_matrix a = cpu_matrix_block(part->a, 0, part->a.rows, k, depth);
        const cpu_matrix b = cpu_matrix_block(part->b, k, depth, 0, part->b.columns);
        add_block(work, &a, &b, k > 0);
    }
    for (int64_t row = 0; row < part->out.rows; row++)
        PER_ISA(cpu_finish_integers)(part, work->sums[row], row);
}

void PER_ISA(cpu_multiply_bytes)(const cpu_block *block, char *scratch)
{
    const int64_t depth = block->a.columns;
    for (int64_t row = 0; row < block->out.rows; row += BLOCK_ROWS) {
        for (int64_t column = 0; column < block->out.columns; column += BLOCK_COLUMNS) {
            cpu_block part = *block;
            part.a = cpu_matrix_block(block->a, row, BLOCK_ROWS, 0, depth);
            part.b = cpu_matrix_block(block->b, 0, depth, column, BLOCK_COLUMNS);
            part.out = cpu_matrix_block(block->out, row, BLOCK_ROWS, column, BLOCK_COLUMNS);
            if (part.bias.data)
                part.bias = cpu_row_from(part.bias, column);
            multiply_part((workspace *)scratch, &part);
        }
    }
}
