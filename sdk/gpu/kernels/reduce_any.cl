/* Reductions of any dtype at any strides, and of the partials that a first launch has left.
 *
 * A thread has GPU_GROUP items in flight: packs where a row has no gaps, and else elements. */
#include "partial.h"

typedef struct gpu_item {
    uint64_t low, high;
} gpu_item;

/* A thread's items are `first`, `first + step` and so on below `end`. Item i has `width` elements
 * from the column `origin + i * width`, and those from item `gap_at` on lie `gap` further. */
typedef struct gpu_items {
    int64_t origin;
    uint32_t first, step, end, width, gap_at, gap;
} gpu_items;

GPU_FUNCTION int has_item(gpu_items items, int item)
{
    return items.first + item * items.step < items.end;
}

GPU_FUNCTION int64_t column_of(gpu_items items, int item)
{
    const uint32_t number = items.first + item * items.step;
    return items.origin + number * items.width + (number < items.gap_at ? 0 : items.gap);
}

GPU_FUNCTION gpu_item fetch_item(int is_pack, uint32_t bytes, uint64_t address)
{
    gpu_item item = {0, 0};
    if (is_pack) {
        const gpu_words words = gpu_read(address);
        item.low = (uint64_t)words.y << 32 | words.x;
        item.high = (uint64_t)words.w << 32 | words.z;
    } else {
        item.low = read_bits(bytes, address);
    }
    return item;
}

/* The top bit of each element in `word` that decides an any or an all. */
GPU_FUNCTION uint64_t deciders_in(const gpu_reduce_args *args, uint64_t word)
{
    const uint64_t rest = ~args->signs;
    const uint64_t tops = is_integer(args->dtype) ? word : 0;
    return ((((word & rest) + rest) | tops) ^ args->flip) & args->signs;
}

GPU_FUNCTION gpu_partial absorb_items(const gpu_reduce_args *args, int how, gpu_order order,
                                      gpu_items items, const gpu_item *fetched, gpu_partial own)
{
    const uint32_t bits = 8 * args->bytes;
    const uint64_t mask = ~(uint64_t)0 >> (64 - bits);
    GPU_UNROLL
    for (int i = 0; i < GPU_GROUP; i++) {
        gpu_item item = fetched[i];
        const uint32_t count = has_item(items, i) ? items.width : 0;
        if (how == GPU_REDUCE_TRUTH) {
            const uint64_t low = deciders_in(args, item.low);
            own.value |= count > 1 ? low | deciders_in(args, item.high) : count ? low & mask : 0;
            continue;
        }
        GPU_NO_UNROLL
        for (uint32_t element = 0; element < count; element++) {
            own = join(how, own,
                       partial_of(how, args->dtype, order, args->flip & mask, item.low & mask,
                                  column_of(items, i) + element));
            item.low = bits == 64 ? item.high : item.low >> bits | item.high << (64 - bits);
            item.high >>= bits % 64;
        }
    }
    return own;
}

GPU_FUNCTION gpu_partial reduce_items(const gpu_reduce_args *args, gpu_row row, gpu_items items,
                                      gpu_partial own)
{
    const gpu_order order = order_of(args->dtype);
    GPU_NO_UNROLL
    for (; items.first < items.end; items.first += GPU_GROUP * items.step) {
        gpu_item fetched[GPU_GROUP];
        GPU_UNROLL
        for (int i = 0; i < GPU_GROUP; i++) {
            fetched[i].low = fetched[i].high = 0;
            if (has_item(items, i))
                fetched[i] = fetch_item(items.width > 1, args->bytes,
                                        address_of(GPU_ANY, row, column_of(items, i)));
        }
        /* The common kinds get loops without branches. */
        if (args->how == GPU_REDUCE_TRUTH)
            own = absorb_items(args, GPU_REDUCE_TRUTH, order, items, fetched, own);
        else if (args->how == GPU_REDUCE_ADD)
            own = absorb_items(args, GPU_REDUCE_ADD, order, items, fetched, own);
        else if (args->how == GPU_REDUCE_ADD_INTEGERS)
            own = absorb_items(args, GPU_REDUCE_ADD_INTEGERS, order, items, fetched, own);
        else if (seeks_extreme(args->how))
            own = absorb_items(args, GPU_REDUCE_PLACE, order, items, fetched, own);
        else
            own = absorb_items(args, args->how, order, items, fetched, own);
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
    const uint32_t bytes = args->bytes, width = GPU_PACK_BYTES / bytes;
    const gpu_body body =
        body_of(row.address + share.begin * bytes, args->reads_packs ? share.length : 0, bytes);
    const uint32_t packed = body.packs * width;
    const gpu_items packs = {
        share.begin + body.head, share.member, share.size, body.packs, width, 0, 0};
    const gpu_items singles = {share.begin, share.member, share.size, share.length - packed,
                               1,           body.head,    packed};
    gpu_partial own = no_terms(args);
    GPU_NO_UNROLL
    for (int round = 0; round < 2; round++)
        own = reduce_items(args, row, round ? singles : packs, own);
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
        gpu_item fetched[GPU_GROUP];
        GPU_UNROLL
        for (int i = 0; i < GPU_GROUP; i++) {
            const uint64_t column = smaller(first + i * share.size, share.length - 1);
            fetched[i] = fetch_item(1, 0, start + (share.begin + column) * GPU_PARTIAL_BYTES);
        }
        GPU_UNROLL
        for (int i = 0; i < GPU_GROUP; i++)
            if (first + i * share.size < share.length)
                own = join(args->how, own, make_partial(fetched[i].low, fetched[i].high));
    }
    finish(args, shared, share, own);
}
GPU_ANY_ENTRY(partials, gpu_reduce_args, GPU_BLOCK *GPU_PARTIAL_BYTES / 4, 64)
