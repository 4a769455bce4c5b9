/* A convolution as a tiled matrix product whose left side is gathered from the image. Tables in
 * shared memory say where the block's rows and each step's terms lie, so an element costs an
 * addition and a test. A step is fetched while the one before it is multiplied. Shared memory's
 * bandwidth bounds it. */
#include "conv.h"
#include "tile_memory.h"

#if GPU_CONV_STEP != TILE_DEPTH
#error "the host cuts the terms into whole steps"
#endif

#define SHARE (GPU_TILE * TILE_DEPTH / GPU_BLOCK) /* of one side of a step, for a thread */

typedef struct workspace {
    float tiles[2 * TILE_WORDS];
    site rows[GPU_TILE];
    site terms[2][TILE_DEPTH]; /* of even and odd steps */
    uint64_t residuals[GPU_TILE];
} workspace;

typedef struct block {
    int64_t part, group, top, left;
    uint64_t factor;
    int columns;
} block;

GPU_FUNCTION block find_block(const gpu_conv_args *args)
{
    block own;
    own.part = block_index(&args->space);
    own.left = take_digit(&args->space, 3, &own.part) * GPU_TILE;
    own.top = take_digit(&args->space, 2, &own.part) * GPU_TILE;
    own.group = take_digit(&args->space, 1, &own.part);
    own.factor = args->factor.address + own.group * args->factor_group_stride +
                 own.left * args->factor.stride;
    own.columns = (int)smaller(args->columns - own.left, GPU_TILE);
    return own;
}

GPU_FUNCTION void list_rows(const gpu_conv_args *args, const block *own, GPU_SHARED workspace *work)
{
    const int i = (int)gpu_thread() - (GPU_BLOCK - GPU_TILE);
    if (i < 0)
        return;
    site row = first_row(args, own->top + i < args->rows.count);
    row.image += own->group * args->image.stride;
    row.own = own->part * args->part_stride;
    work->residuals[i] = locate(&row, &args->rows, GPU_CONV_DIGITS, own->top + i);
    work->rows[i] = row;
}

/* Fills `count` entries, which are one table or both. */
GPU_FUNCTION void list_terms(const gpu_conv_args *args, int64_t first, uint32_t count,
                             GPU_SHARED site *terms)
{
    if (gpu_thread() >= count)
        return;
    site term = {0, 0, {0, 0, 0}, first + gpu_thread() < args->terms.count};
    locate(&term, &args->terms, GPU_CONV_DIGITS, first + gpu_thread());
    terms[gpu_thread()] = term;
}

/* The row or column, and the term, of a thread's element `i`. */
GPU_FUNCTION uint32_t line_of(int along_terms, int i)
{
    return along_terms ? gpu_thread() / TILE_DEPTH + i * (GPU_BLOCK / TILE_DEPTH)
                       : gpu_thread() % GPU_TILE;
}

GPU_FUNCTION uint32_t term_of(int along_terms, int i)
{
    return along_terms ? gpu_thread() % TILE_DEPTH
                       : gpu_thread() / GPU_TILE + i * (GPU_BLOCK / GPU_TILE);
}

GPU_FUNCTION void fetch_image(const gpu_conv_args *args, int form, int along_terms,
                              GPU_SHARED const site *rows, GPU_SHARED const site *terms,
                              uint32_t *bits)
{
    GPU_UNROLL
    for (int i = 0; i < SHARE; i++) {
        const site row = rows[line_of(along_terms, i)];
        const site term = terms[term_of(along_terms, i)];
        uint32_t inside = row.exists & term.exists;
        GPU_UNROLL
        for (int axis = 0; axis < GPU_CONV_AXES; axis++)
            inside &= row.at[axis] + term.at[axis] < args->limits[axis];
        bits[i] = fetch_one(inside, form, row.image + term.image);
    }
}

GPU_FUNCTION void fetch_factor(const gpu_conv_args *args, int form, int along_terms,
                               const block *own, GPU_SHARED const site *terms, uint32_t *bits)
{
    GPU_UNROLL
    for (int i = 0; i < SHARE; i++) {
        const uint32_t column = line_of(along_terms, i);
        GPU_SHARED const site *term = &terms[term_of(along_terms, i)];
        bits[i] = fetch_one(term->exists & (column < (uint32_t)own->columns), form,
                            own->factor + term->own + column * args->factor.stride);
    }
}

/* With a constant direction, what a thread's elements have in common is worked out once. */
GPU_FUNCTION void fetch_step(const gpu_conv_args *args, int form, const block *own,
                             GPU_SHARED const workspace *work, int table, uint32_t *bits)
{
    if (args->image_along_terms)
        fetch_image(args, form, 1, work->rows, work->terms[table], bits);
    else
        fetch_image(args, form, 0, work->rows, work->terms[table], bits);
    if (args->factor_along_terms)
        fetch_factor(args, form, 1, own, work->terms[table], bits + SHARE);
    else
        fetch_factor(args, form, 0, own, work->terms[table], bits + SHARE);
}

GPU_FUNCTION void share_side(int form, int along_terms, const uint32_t *bits,
                             GPU_SHARED float *tile)
{
    const int step = along_terms ? GPU_BLOCK / TILE_DEPTH : GPU_BLOCK / GPU_TILE * TILE_PITCH;
    tile += term_of(along_terms, 0) * TILE_PITCH + line_of(along_terms, 0);
    GPU_UNROLL
    for (int i = 0; i < SHARE; i++)
        tile[i * step] = widen(form, bits[i]);
}

GPU_FUNCTION void write_tile(const gpu_conv_args *args, const block *own,
                             GPU_SHARED const workspace *work)
{
    const int64_t first = own->group * args->columns + own->left;
    GPU_NO_UNROLL
    for (uint32_t i = gpu_thread(); i < GPU_TILE * GPU_TILE; i += GPU_BLOCK) {
        const int row = args->out_along_rows ? i % GPU_TILE : i / GPU_TILE;
        const int column = args->out_along_rows ? i / GPU_TILE : i % GPU_TILE;
        if (own->top + row < args->rows.count && column < own->columns)
            write_result(args, work->rows[row].own, work->residuals[row], first + column,
                         work->tiles[row * TILE_PITCH + column]);
    }
}

GPU_FUNCTION void conv_tiled(const gpu_conv_args *args, GPU_SHARED float *shared, int form)
{
    GPU_SHARED workspace *work = (GPU_SHARED workspace *)shared;
    const block own = find_block(args);
    const int64_t begin = own.part * args->part_length;
    const int64_t end = smaller(begin + args->part_length, args->length);
    uint32_t bits[2 * SHARE];
    tile_sums sums;
    tile_clear(&sums);
    list_rows(args, &own, work);
    list_terms(args, begin, 2 * TILE_DEPTH, (GPU_SHARED site *)work->terms);
    gpu_barrier();
    fetch_step(args, form, &own, work, 0, bits);
    gpu_barrier();
    int table = 0;
    for (int64_t first = begin; first < end; first += TILE_DEPTH, table ^= 1) {
        share_side(form, args->image_along_terms, bits, work->tiles);
        share_side(form, args->factor_along_terms, bits + SHARE, work->tiles + TILE_WORDS);
        if (first + TILE_DEPTH < end)
            fetch_step(args, form, &own, work, table ^ 1, bits);
        list_terms(args, first + 2 * TILE_DEPTH, TILE_DEPTH, work->terms[table]);
        tile_multiply(work->tiles, work->tiles + TILE_WORDS, &sums);
    }
    share_sums(&sums, work->tiles);
    write_tile(args, &own, work);
}
GPU_FLOAT_ENTRIES(conv_tiled, gpu_conv_args, sizeof(workspace) / sizeof(float), 80)
