/* The packs of cumsum. In registers a pack has out's dtype, or holds one f32.
 *
 * Beside the usual four there are three forms for sums of 64 bits: GPU_F64 and GPU_I64 take pairs,
 * the second of any integers, and GPU_SCAN_WIDE takes single elements. */
#ifndef GPU_TERMS_H
#define GPU_TERMS_H

#include "chain.h"
#include "items.h"

typedef gpu_total gpu_terms[GPU_MAX_WIDTH];

GPU_FUNCTION int kind_of(const gpu_scan_args *args, int form)
{
    if (form == GPU_SCAN_WIDE)
        return args->x.dtype == GPU_F64 ? GPU_F64 : GPU_I64;
    return form <= GPU_BF16 ? GPU_F32 : form;
}

/* Where a thread's packs lie. Those from `count` on are beyond the row, and read as 0. */
typedef struct gpu_share {
    uint64_t x, out;
    int64_t x_step, out_step;
    int count;
} gpu_share;

/* `count` steps of `step` columns from `column` on. */
GPU_FUNCTION gpu_share share_of(const gpu_scan_args *args, int64_t row, int64_t column, int step,
                                int64_t count)
{
    const gpu_space *space = &args->space;
    const int64_t x_stride = args->x.strides[space->row_rank];
    const int64_t out_stride = args->out.strides[space->row_rank];
    const gpu_share share = {row_of(space, &args->x, row).address + column * x_stride,
                             row_of(space, &args->out, row).address + column * out_stride,
                             step * x_stride, step * out_stride,
                             row < space->rows ? (int)smaller(count, GPU_SCAN_PACKS) : 0};
    return share;
}

GPU_FUNCTION int is_mixed(int form)
{
    return form == GPU_ANY || form == GPU_I64 || form == GPU_SCAN_WIDE;
}

GPU_FUNCTION uint64_t widened(uint32_t dtype, int form, int bytes, uint64_t bits)
{
    if (form == GPU_ANY)
        return bytes == 4 ? bits : gpu_bits_from_float(float_from(dtype, bits));
    if (bytes == 1)
        return dtype == GPU_I8 ? (int8_t)bits : (int32_t)(dtype == GPU_BOOL ? bits != 0 : bits);
    return bytes == 2 ? (int16_t)bits : (int32_t)bits;
}

GPU_FUNCTION void load_narrow(uint32_t dtype, int form, int bytes, gpu_share share, int held,
                              gpu_words *packs)
{
    const int width = GPU_SCAN_WIDTH(form);
    GPU_UNROLL
    for (int pack = 0; pack < held; pack++)
        packs[pack] =
            read_item_if(pack < share.count, bytes * width, share.x + pack * share.x_step);
    GPU_UNROLL
    for (int pack = 0; pack < held; pack++) {
        const uint64_t pair[2] = {widened(dtype, form, bytes, element_of(bytes, packs[pack], 0)),
                                  widened(dtype, form, bytes, element_of(bytes, packs[pack], 1))};
        packs[pack] = item_of(8, pair, width);
    }
}

/* The dtype is looked at once, so that no read waits for another. */
GPU_FUNCTION void load_packs(uint32_t dtype, int form, gpu_share share, int held, gpu_words *packs)
{
    if (is_mixed(form) && bytes_of(dtype) == 4) {
        load_narrow(dtype, form, 4, share, held, packs);
    } else if (form == GPU_ANY || (is_mixed(form) && bytes_of(dtype) == 2)) {
        load_narrow(dtype, form, 2, share, held, packs);
    } else if (is_mixed(form) && bytes_of(dtype) == 1) {
        load_narrow(dtype, form, 1, share, held, packs);
    } else {
        GPU_UNROLL
        for (int pack = 0; pack < held; pack++)
            packs[pack] = read_item_if(pack < share.count, form == GPU_SCAN_WIDE ? 8 : 16,
                                       share.x + pack * share.x_step);
    }
}

typedef struct gpu_held {
    gpu_words packs[GPU_SCAN_PACKS];
} gpu_held;

/* This and scan_singly stay out of line: with reads of less than 16 bytes inside the loop of a
 * chained kernel, the address space pass of nvcc 13.0 never ends. */
GPU_LONG_FUNCTION gpu_held load_mixed_held(uint32_t dtype, int form, gpu_share share)
{
    gpu_held held;
    if (form == GPU_I64)
        load_packs(dtype, GPU_I64, share, GPU_SCAN_PACKS, held.packs);
    else if (form == GPU_ANY)
        load_packs(dtype, GPU_ANY, share, GPU_SCAN_PACKS, held.packs);
    else
        load_packs(dtype, GPU_SCAN_WIDE, share, GPU_SCAN_PACKS, held.packs);
    return held;
}

GPU_FUNCTION gpu_held load_held(uint32_t dtype, int form, gpu_share share)
{
    gpu_held held;
    if (is_mixed(form))
        return load_mixed_held(dtype, form, share);
    load_packs(dtype, form, share, GPU_SCAN_PACKS, held.packs);
    return held;
}

/* Goes on from `sum` through a share of single elements. */
GPU_LONG_FUNCTION void scan_singly(uint32_t dtype, int kind, gpu_share share, gpu_total sum)
{
    GPU_NO_UNROLL
    for (int i = 0; i < share.count; i++) {
        const uint64_t x = share.x + i * share.x_step, out = share.out + i * share.out_step;
        if (kind == GPU_F32) {
            sum = plus(kind, sum, gpu_bits_from_float(read_float(dtype, x)));
            write_float(dtype, out, float_from(GPU_F32, sum));
        } else {
            sum = plus(kind, sum, read_integer(kind == GPU_F64 ? GPU_I64 : dtype, x));
            write_bits(8, out, sum);
        }
    }
}

GPU_FUNCTION void terms_of(int form, gpu_words pack, gpu_total *terms)
{
    float values[GPU_MAX_WIDTH];
    if (form <= GPU_BF16)
        unpack(form, pack, values);
    GPU_UNROLL
    for (int i = 0; i < GPU_SCAN_WIDTH(form); i++)
        terms[i] = form <= GPU_BF16 ? gpu_bits_from_float(values[i]) : element_of(8, pack, i);
}

GPU_FUNCTION void add_pack(int kind, int form, gpu_words pack, gpu_total *sums)
{
    gpu_terms terms;
    terms_of(form, pack, terms);
    GPU_UNROLL
    for (int i = 0; i < GPU_SCAN_WIDTH(form); i++)
        sums[i] = plus(kind, sums[i], terms[i]);
}

GPU_FUNCTION void store_pack(const gpu_scan_args *args, int form, gpu_share share, int pack,
                             const gpu_total *sums)
{
    const gpu_row target = {share.out + pack * share.out_step, &args->space, &args->out};
    float values[GPU_MAX_WIDTH];
    GPU_UNROLL
    for (int i = 0; i < GPU_SCAN_WIDTH(form); i++)
        values[i] = float_from(GPU_F32, sums[i]);
    if (pack >= share.count)
        return;
    if (form == GPU_SCAN_WIDE)
        write_bits(args->out.dtype == GPU_I32 ? 4 : 8, target.address, sums[0]);
    else if (form > GPU_BF16)
        gpu_write(target.address, item_of(8, sums, 2));
    else if (form == GPU_ANY)
        write_float(args->out.dtype, target.address, values[0]);
    else
        store(form, target, 0, values);
}

GPU_FUNCTION void store_with_carry(const gpu_scan_args *args, int form, gpu_share share, int pack,
                                   gpu_total carry, gpu_total *sums)
{
    GPU_UNROLL
    for (int i = 0; i < GPU_SCAN_WIDTH(form); i++)
        sums[i] = plus(kind_of(args, form), carry, sums[i]);
    store_pack(args, form, share, pack, sums);
}

#endif
