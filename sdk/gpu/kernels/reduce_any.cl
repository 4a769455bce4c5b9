/* Reductions of any dtype at any strides, and of the partials that a first launch has left.
 *
 * A thread has GPU_GROUP elements or partials in flight. */
#include "partial.h"

/* `fetched` starts the `count` columns that the thread has left: `first`, `first + step` and so on.
 */
GPU_FUNCTION gpu_partial absorb(const gpu_reduce_args *args, int how, gpu_order order,
                                int64_t first, uint32_t step, uint32_t count,
                                const uint64_t *fetched, gpu_partial own)
{
    const uint64_t mask = ~(uint64_t)0 >> (64 - 8 * args->bytes);
    GPU_UNROLL
    for (uint32_t i = 0; i < GPU_GROUP; i++) {
        if (i < count && how == GPU_REDUCE_TRUTH)
            own.value |= ((fetched[i] & args->significant) != 0) != (args->flip != 0);
        else if (i < count)
            own = join(how, own,
                       partial_of(how, args->dtype, order, args->flip & mask, fetched[i],
                                  first + i * step));
    }
    return own;
}

GPU_FUNCTION gpu_partial no_terms(const gpu_reduce_args *args)
{
    return make_partial(args->start, seeks_extreme(args->how) ? ~(uint64_t)0 : 0);
}

GPU_FUNCTION void finish(const gpu_reduce_args *args, GPU_SHARED float *shared, gpu_share share,
                         gpu_partial own)
{
    GPU_SHARED gpu_partial *slot = (GPU_SHARED gpu_partial *)shared + gpu_thread();
    const uint32_t spacing = args->across ? share.teams : 1;
    GPU_NO_UNROLL
    for (uint32_t apart = share.size / 2; apart > 0; apart /= 2) {
        if (share.member >= apart && share.member < 2 * apart)
            *slot = own;
        gpu_barrier();
        if (share.member < apart)
            own = join(args->how, own, slot[apart * spacing]);
    }
    if (share.member == 0 && share.row < args->space.rows)
        deliver(args, args->how, GPU_ANY, share.row, share.part, own);
}

GPU_FUNCTION void elements(const gpu_reduce_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_share share = take_share(args, args->across, 1);
    const gpu_row row = row_of(&args->space, &args->x, share.row);
    const gpu_order order = order_of(args->dtype);
    gpu_partial own = no_terms(args);
    GPU_NO_UNROLL
    for (uint32_t first = share.member; first < share.length; first += GPU_GROUP * share.size) {
        const uint32_t count = ((share.length - first - 1) >> args->space.team_shift) + 1;
        const int64_t column = share.begin + first;
        uint64_t fetched[GPU_GROUP];
        GPU_UNROLL
        for (uint32_t i = 0; i < GPU_GROUP; i++) {
            fetched[i] = 0;
            if (i < count)
                fetched[i] =
                    read_bits(args->bytes, address_of(GPU_ANY, row, column + i * share.size));
        }
        /* The common kinds get loops without branches. */
        if (args->how == GPU_REDUCE_TRUTH)
            own = absorb(args, GPU_REDUCE_TRUTH, order, column, share.size, count, fetched, own);
        else if (args->how == GPU_REDUCE_ADD)
            own = absorb(args, GPU_REDUCE_ADD, order, column, share.size, count, fetched, own);
        else if (args->how == GPU_REDUCE_ADD_INTEGERS)
            own = absorb(args, GPU_REDUCE_ADD_INTEGERS, order, column, share.size, count, fetched,
                         own);
        else if (seeks_extreme(args->how))
            own = absorb(args, GPU_REDUCE_PLACE, order, column, share.size, count, fetched, own);
        else
            own = absorb(args, args->how, order, column, share.size, count, fetched, own);
    }
    finish(args, shared, share, own);
}
GPU_ANY_ENTRY(elements, gpu_reduce_args, GPU_BLOCK *GPU_PARTIAL_BYTES / 4, 64)

/* Apart from `elements`, because its time is mostly that of fetching its code. */
GPU_FUNCTION void partials(const gpu_reduce_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_share share = take_share(args, 0, 1);
    const uint64_t start = row_of(&args->space, &args->x, share.row).address;
    gpu_partial own = no_terms(args);
    GPU_NO_UNROLL
    for (uint32_t first = share.member; first < share.length; first += GPU_GROUP * share.size) {
        gpu_words fetched[GPU_GROUP];
        GPU_UNROLL
        for (int i = 0; i < GPU_GROUP; i++) {
            const uint64_t column = smaller(first + i * share.size, share.length - 1);
            fetched[i] = gpu_read(start + (share.begin + column) * GPU_PARTIAL_BYTES);
        }
        GPU_UNROLL
        for (int i = 0; i < GPU_GROUP; i++)
            if (first + i * share.size < share.length)
                own = join(args->how, own,
                           make_partial((uint64_t)fetched[i].y << 32 | fetched[i].x,
                                        (uint64_t)fetched[i].w << 32 | fetched[i].z));
    }
    finish(args, shared, share, own);
}
GPU_ANY_ENTRY(partials, gpu_reduce_args, GPU_BLOCK *GPU_PARTIAL_BYTES / 4, 64)
