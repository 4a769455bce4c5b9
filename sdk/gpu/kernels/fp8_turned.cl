/* fp8_quant of an x that lies by columns into a q that lies by rows, bound by memory. A block takes
 * 128 by 128 elements and a thread 8 by 8 of them. Neighbours read down the columns, the rows'
 * largest sizes meet in shared memory, and the codes cross it so that neighbours write along the
 * rows. There, row 8 a + b is slot 16 b + a, which keeps neighbours in different banks. */
#include "fp8_blocks.h"

#define PART GPU_TURNED_PART
#define PARTS (GPU_FP8_SIDE / PART)
#define SIZES_PITCH (GPU_FP8_SIDE + PARTS) /* in words */
#define CODES_PITCH (PARTS + 1)            /* in pairs of words */

/* Shared memory has the sizes and later the codes, then the divisors, then room to join. */
#define DIVISORS_AT (2 * GPU_FP8_SIDE * CODES_PITCH)
#define JOIN_AT (DIVISORS_AT + 2 * GPU_FP8_SIDE)

typedef struct turned_part {
    gpu_words packs[PART][2]; /* for each column; 16-bit elements fill only the first */
} turned_part;

GPU_FUNCTION int fast_place(void)
{
    return gpu_thread() % PARTS;
}

GPU_FUNCTION int slow_place(void)
{
    return gpu_thread() / PARTS;
}

GPU_FUNCTION void fetch_part(const gpu_fp8_args *args, int form, fp8_band band, turned_part *part)
{
    const int row = fast_place() * PART, column = slow_place() * PART;
    const uint64_t corner = band_element(&args->wide, band, row, column);
    GPU_UNROLL
    for (int i = 0; i < PART; i++) {
        GPU_UNROLL
        for (int pack = 0; pack < PART / width_of(form); pack++)
            part->packs[i][pack] =
                fetch_at(row < band.rows && column < band.columns, form, &args->wide,
                         corner + i * args->wide.column_stride + pack * GPU_PACK_BYTES);
    }
}

GPU_FUNCTION void share_sizes(int form, const turned_part *part, GPU_SHARED uint32_t *sizes)
{
    GPU_UNROLL
    for (int row = 0; row < PART; row++) {
        uint32_t size = 0;
        GPU_UNROLL
        for (int i = 0; i < PART; i++)
            size = larger_size(size, size_in_pack(form, part->packs[i][row / width_of(form)],
                                                  row % width_of(form)));
        sizes[slow_place() * SIZES_PITCH + row * PARTS + fast_place()] = size;
    }
}

/* A thread for each slot writes its scale, and shares its divisor. */
GPU_FUNCTION void find_scales(const gpu_fp8_args *args, GPU_SHARED float *shared, int form,
                              fp8_band band)
{
    const int slot = gpu_thread() % GPU_FP8_SIDE, row = slot % PARTS * PART + slot / PARTS;
    uint32_t size = 0;
    GPU_UNROLL
    for (int i = 0; i < PARTS; i++)
        size = larger_size(size, ((GPU_SHARED uint32_t *)shared)[i * SIZES_PITCH + slot]);
    if (args->row_shift)
        size = largest_in_block(shared + JOIN_AT, size);
    if (gpu_thread() >= GPU_FP8_SIDE)
        return;
    const float scale = scale_for(form, size, args->pow2);
    const fp8_divisor by = divisor_of(scale);
    shared[DIVISORS_AT + 2 * slot] = by.scale;
    shared[DIVISORS_AT + 2 * slot + 1] = by.inverse;
    if (row < (args->row_shift ? 1 : band.rows))
        GPU_AT(float, band_scale(args, band, row)) = scale;
}

GPU_FUNCTION void share_codes(int form, const turned_part *part, GPU_SHARED float *shared)
{
    GPU_UNROLL
    for (int row = 0; row < PART; row++) {
        const int slot = row * PARTS + fast_place();
        const fp8_divisor by = {shared[DIVISORS_AT + 2 * slot], shared[DIVISORS_AT + 2 * slot + 1]};
        float values[PART];
        GPU_UNROLL
        for (int i = 0; i < PART; i++)
            values[i] =
                float_from(form, element_of(bytes_of(form), part->packs[i][row / width_of(form)],
                                            row % width_of(form)));
        ((GPU_SHARED uint64_t *)shared)[slot * CODES_PITCH + slow_place()] =
            quantised(values, PART, by);
    }
}

GPU_FUNCTION void write_codes(const gpu_fp8_args *args, fp8_band band,
                              GPU_SHARED const uint64_t *codes)
{
    const int row = slow_place() * PART, column = fast_place() * PART;
    const uint64_t corner = band_element(&args->q, band, row, column);
    if (row >= band.rows || column >= band.columns)
        return;
    GPU_UNROLL
    for (int i = 0; i < PART; i++)
        GPU_AT(uint64_t, corner + i * args->q.row_stride) =
            codes[(i * PARTS + slow_place()) * CODES_PITCH + fast_place()];
}

GPU_FUNCTION void quant_turned(const gpu_fp8_args *args, GPU_SHARED float *shared, int form)
{
    const fp8_band band = band_at(args, block_index(&args->space), GPU_FP8_SIDE);
    turned_part part;
    fetch_part(args, form, band, &part);
    share_sizes(form, &part, (GPU_SHARED uint32_t *)shared);
    gpu_barrier();
    find_scales(args, shared, form, band);
    gpu_barrier();
    share_codes(form, &part, shared);
    gpu_barrier();
    write_codes(args, band, (GPU_SHARED const uint64_t *)shared);
}
FP8_ENTRIES(quant_turned, JOIN_AT + FP8_JOIN_WORDS, 64, 128)
