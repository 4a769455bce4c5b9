/* What the packed reductions share. `how` and `form` are constants here: the end of a row has no
 * reads in flight, so it must be short. */
#ifndef GPU_REDUCE_PACKS_H
#define GPU_REDUCE_PACKS_H

#include "partial.h"

#define GPU_ALONG_WORDS (GPU_BLOCK / GPU_LANES * GPU_PARTIAL_BYTES / 4) /* of shared memory */

GPU_FUNCTION int terms_in_pack(int form)
{
    return GPU_PACK_BYTES / bytes_of(form);
}

GPU_FUNCTION gpu_words pack_of_two(uint64_t bits)
{
    const uint32_t low = (uint32_t)bits, high = (uint32_t)(bits >> 32);
    const gpu_words pack = {low, high, low, high};
    return pack;
}

/* The packs `first`, `first + step` and so on, of `count` that lie `stride` bytes apart. A whole
 * group is read with nothing between the reads, which lets memory join those of one line. */
GPU_FUNCTION void fetch_group(uint64_t filler, uint64_t address, int64_t stride, uint32_t first,
                              uint32_t step, uint32_t count, gpu_words *packs)
{
    const uint64_t start = address + first * stride, jump = step * stride;
    if (first + (GPU_GROUP - 1) * step < count) {
        GPU_UNROLL
        for (int pack = 0; pack < GPU_GROUP; pack++)
            packs[pack] = gpu_read(start + pack * jump);
        return;
    }
    GPU_UNROLL
    for (int pack = 0; pack < GPU_GROUP; pack++) {
        packs[pack] = pack_of_two(filler);
        if (pack < GPU_GROUP - 1 && first + pack * step < count)
            packs[pack] = gpu_read(start + pack * jump);
    }
}

/* The keys of 8 bytes of integers. A filler has the least key, which is 0. */
GPU_FUNCTION uint64_t keys_in(const gpu_reduce_args *args, uint64_t bits)
{
    return (bits & args->significant) ^ args->filler;
}

GPU_FUNCTION uint64_t element_mask(int form)
{
    return ~(uint64_t)0 >> (64 - 8 * bytes_of(form));
}

/* How many bits each field of a partial needs. */
GPU_FUNCTION int value_bits(int how, int form)
{
    return how >= GPU_REDUCE_ADD_INTEGERS || bytes_of(form) == 8 ? 64 : 32;
}

GPU_FUNCTION int extra_bits(int how)
{
    if (how == GPU_REDUCE_LOGSUMEXP_F64)
        return 64;
    return how == GPU_REDUCE_PLACE || how == GPU_REDUCE_LOGSUMEXP ? 32 : 0;
}

GPU_FUNCTION uint64_t low_bits(int count, uint64_t bits)
{
    return count == 64 ? bits : count == 32 ? (uint32_t)bits : 0;
}

GPU_FUNCTION gpu_partial trimmed(int how, int form, gpu_partial partial)
{
    return make_partial(low_bits(value_bits(how, form), partial.value),
                        low_bits(extra_bits(how), partial.extra));
}

GPU_FUNCTION gpu_partial join_trimmed(int how, int form, gpu_partial a, gpu_partial b)
{
    return join(how, trimmed(how, form, a), trimmed(how, form, b));
}

GPU_FUNCTION uint64_t shuffle_bits(int count, uint64_t bits, uint32_t step)
{
    const uint32_t low = count > 0 ? gpu_shuffle_xor((uint32_t)bits, step) : 0;
    const uint32_t high = count > 32 ? gpu_shuffle_xor((uint32_t)(bits >> 32), step) : 0;
    return (uint64_t)high << 32 | low;
}

/* Only the team's first member gets the result. */
GPU_FUNCTION gpu_partial join_team(int how, int form, gpu_share share, GPU_SHARED float *shared,
                                   gpu_partial own)
{
    GPU_SHARED gpu_partial *slot = (GPU_SHARED gpu_partial *)shared + gpu_thread() / GPU_LANES;
    GPU_NO_UNROLL
    for (uint32_t step = 1; step < share.size && step < GPU_LANES; step *= 2) {
        const uint64_t value = shuffle_bits(value_bits(how, form), own.value, step);
        const uint64_t extra = shuffle_bits(extra_bits(how), own.extra, step);
        own = join_trimmed(how, form, own, make_partial(value, extra));
    }
    if (share.size <= GPU_LANES)
        return own;
    if (gpu_thread() % GPU_LANES == 0)
        *slot = trimmed(how, form, own);
    gpu_barrier();
    GPU_NO_UNROLL
    for (uint32_t i = 1; share.member == 0 && i < share.size / GPU_LANES; i++)
        own = join_trimmed(how, form, own, slot[i]);
    return own;
}

/* A truth comes as an extreme: an any is decided by a key above the least, and an all by the
 * greatest. */
GPU_FUNCTION void deliver_share(const gpu_reduce_args *args, int how, int form, gpu_share share,
                                int64_t row, gpu_partial all)
{
    all = trimmed(how, form, all);
    all.extra += how == GPU_REDUCE_PLACE ? share.begin : 0;
    if (how == GPU_REDUCE_EXTREME && is_integer(form) && args->how == GPU_REDUCE_TRUTH) {
        all.value = args->flip ? all.value == element_mask(form) : all.value != 0;
        deliver(args, GPU_REDUCE_TRUTH, form, row, share.part, all);
    } else {
        deliver(args, how, form, row, share.part, all);
    }
}

/* A share of a row without gaps, which may start and end anywhere. */
typedef struct gpu_stretch {
    gpu_share share;
    gpu_body body;
    uint64_t start, body_start;
} gpu_stretch;

GPU_FUNCTION gpu_stretch take_stretch(const gpu_reduce_args *args, int form)
{
    gpu_stretch stretch;
    stretch.share = take_share(args, 0, 1);
    stretch.start = row_of(&args->space, &args->x, stretch.share.row).address +
                    stretch.share.begin * bytes_of(form);
    stretch.body = body_of(stretch.start, stretch.share.length, bytes_of(form));
    stretch.body_start = stretch.start + stretch.body.head * bytes_of(form);
    return stretch;
}

/* A share of the rows that one pack crosses. It has no body. */
GPU_FUNCTION gpu_stretch take_stretch_across(const gpu_reduce_args *args, int form)
{
    gpu_stretch stretch;
    stretch.share = take_share(args, 1, terms_in_pack(form));
    stretch.start = row_of(&args->space, &args->x, stretch.share.row).address +
                    stretch.share.begin * args->x.strides[args->space.row_rank];
    stretch.body.head = stretch.body.packs = 0;
    stretch.body_start = 0;
    return stretch;
}

GPU_FUNCTION gpu_partial single_partial(const gpu_reduce_args *args, int how, int form,
                                        uint64_t bits, uint32_t column)
{
    if (is_integer(form) && seeks_extreme(how))
        return make_partial(keys_in(args, bits) & element_mask(form), column);
    return partial_of(how, form == GPU_U8 ? args->dtype : form, order_of(form),
                      args->flip & element_mask(form), bits, column);
}

/* `own` is what the thread's packs come to. The elements outside the body are read singly. */
GPU_FUNCTION void finish_along(const gpu_reduce_args *args, int how, int form, gpu_stretch stretch,
                               GPU_SHARED float *shared, gpu_partial own)
{
    const gpu_share share = stretch.share;
    const uint32_t bytes = bytes_of(form), packed = stretch.body.packs * terms_in_pack(form);
    GPU_NO_UNROLL
    for (uint32_t i = share.member; i < share.length - packed; i += share.size) {
        const uint32_t column = i < stretch.body.head ? i : i + packed;
        const uint64_t bits = read_bits(bytes, stretch.start + (uint64_t)column * bytes);
        own = join_trimmed(how, form, own, single_partial(args, how, form, bits, column));
    }
    own = join_team(how, form, share, shared, own);
    if (share.member == 0 && share.length > 0)
        deliver_share(args, how, form, share, share.row, own);
}

#endif
