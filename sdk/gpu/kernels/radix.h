/* A block's tile of 32-bit keys: reading them, and ordering them stably by one byte.
 *
 * A sub-group holds a run of the tile, and its lanes take the items of that run in turns. The keys
 * of 64-bit elements are taken one word at a time. */
#ifndef GPU_RADIX_H
#define GPU_RADIX_H

#include "keys.h"
#include "reduce_args.h"

#define GPU_SUB_GROUPS (GPU_BLOCK / GPU_LANES)

#if GPU_LANES > 32
typedef uint64_t gpu_lanes; /* a bit for each */
#else
typedef uint32_t gpu_lanes;
#endif

typedef uint32_t gpu_tile[GPU_SORT_ITEMS];

/* Where in the tile a thread's item lies. */
GPU_FUNCTION uint32_t position_of(int item)
{
    const uint32_t lane = gpu_thread() % GPU_LANES;
    return (gpu_thread() - lane) * GPU_SORT_ITEMS + item * GPU_LANES + lane;
}

GPU_FUNCTION uint32_t count_earlier(gpu_lanes lanes)
{
    return gpu_popcount((uint64_t)(lanes & (((gpu_lanes)1 << gpu_thread() % GPU_LANES) - 1)));
}

/* The sum over the earlier threads. `slots` has GPU_SUB_GROUPS words, and is free again after the
 * caller's next barrier. */
GPU_FUNCTION uint32_t sum_before(GPU_SHARED uint32_t *slots, uint32_t own)
{
    uint32_t before = 0;
    GPU_UNROLL
    for (uint32_t mask = 1; mask < GPU_LANES; mask *= 2) {
        const uint32_t other = gpu_shuffle_xor(own, mask);
        before += gpu_thread() & mask ? other : 0;
        own += other;
    }
    if (gpu_thread() % GPU_LANES == 0)
        slots[gpu_thread() / GPU_LANES] = own;
    gpu_barrier();
    GPU_UNROLL
    for (uint32_t i = 0; i < GPU_SUB_GROUPS - 1; i++)
        before += i < gpu_thread() / GPU_LANES ? slots[i] : 0;
    return before;
}

GPU_FUNCTION uint32_t digit_of(uint32_t key, uint32_t byte)
{
    return key >> byte % 4 * 8 & (GPU_DIGITS - 1);
}

/* Keys rise in the order that is wanted. */
GPU_FUNCTION uint32_t key_flip(const gpu_sort_args *args)
{
    return args->descending ? ~0u : 0;
}

/* The column of x that is a row's candidate `number`. */
GPU_FUNCTION uint32_t place_of(const gpu_sort_args *args, int64_t row, uint32_t number)
{
    return args->places ? GPU_AT(uint32_t, args->places + (row * args->length + number) * 4)
                        : number;
}

GPU_FUNCTION uint64_t element_at(const gpu_sort_args *args, gpu_row row, uint32_t column)
{
    return row.address + column * row.operand->strides[args->space.row_rank];
}

GPU_FUNCTION void read_narrow_keys(gpu_order wide, int bytes, const uint64_t *addresses,
                                   gpu_tile keys)
{
    const gpu_order order = {bit(8 * bytes - 1), (uint32_t)wide.infinity};
    GPU_UNROLL
    for (int i = 0; i < GPU_SORT_ITEMS; i++)
        keys[i] = (uint32_t)read_bits(bytes, addresses[i]);
    GPU_UNROLL
    for (int i = 0; i < GPU_SORT_ITEMS; i++)
        keys[i] = (uint32_t)key_of(order, keys[i]);
}

/* The word of the keys that holds `byte`. Items from `count` on get the greatest key, but their
 * addresses are read too. */
GPU_FUNCTION void read_keys(const gpu_sort_args *args, uint32_t byte, const uint64_t *addresses,
                            uint32_t count, gpu_tile keys)
{
    const gpu_order order = order_of(args->x.dtype);
    const int bytes = bytes_of(args->x.dtype);
    if (bytes == 4) {
        read_narrow_keys(order, 4, addresses, keys);
    } else if (bytes == 2) {
        read_narrow_keys(order, 2, addresses, keys);
    } else if (bytes == 1) {
        GPU_UNROLL
        for (int i = 0; i < GPU_SORT_ITEMS; i++)
            keys[i] = GPU_AT(uint8_t, addresses[i]) ^ (uint32_t)order.sign;
    } else {
        GPU_UNROLL
        for (int i = 0; i < GPU_SORT_ITEMS; i++)
            keys[i] = (uint32_t)(key_of(order, GPU_AT(uint64_t, addresses[i])) >> byte / 4 * 32);
    }
    GPU_UNROLL
    for (int i = 0; i < GPU_SORT_ITEMS; i++)
        keys[i] = position_of(i) < count ? keys[i] ^ key_flip(args) : ~0u;
}

/* Writes the element at `place` of a row of x as result `column`. It is read again only where
 * `key`, a word that read_keys gave, does not tell its bits. A split key's low word is `place`. */
GPU_FUNCTION void write_result(const gpu_sort_args *args, int64_t row, uint32_t column,
                               uint32_t key, uint32_t place)
{
    const gpu_space *space = &args->space;
    const gpu_order order = order_of(args->x.dtype);
    const int bytes = bytes_of(args->x.dtype);
    key = (key ^ key_flip(args)) & ~0u >> (bytes < 4 ? 32 - 8 * bytes : 0);
    uint64_t bits = bits_of_key(order, key);
    if (args->is_split)
        bits = ((uint64_t)key << 32 | (place ^ key_flip(args))) ^ bit(63);
    else if (bytes == 8 || is_key_shared(order, key))
        bits = read_bits(bytes, element_at(args, row_of(space, &args->x, row), place));
    write_bits(bytes, element_at(args, row_of(space, &args->out, row), column), bits);
    if (args->indices.address)
        GPU_AT(int64_t, element_at(args, row_of(space, &args->indices, row), column)) = place;
}

/* Shared memory. While ranks are found, each sub-group's counts of the digits lie in `keys`. */
typedef struct gpu_sorter {
    uint32_t keys[GPU_SORT_TILE];
    uint32_t places[GPU_SORT_TILE];
    uint32_t slots[GPU_SUB_GROUPS];
} gpu_sorter;

/* Counts a digit in, and gives how many of the sub-group's earlier items have it. */
GPU_FUNCTION uint32_t count_in(GPU_SHARED uint32_t *counts, uint32_t digit)
{
    gpu_lanes alike = (gpu_lanes)(~(uint64_t)0 >> (64 - GPU_LANES));
    GPU_UNROLL
    for (uint32_t mask = 1; mask < GPU_DIGITS; mask *= 2) {
        const gpu_lanes set = (gpu_lanes)gpu_ballot((digit & mask) != 0);
        alike &= digit & mask ? set : ~set;
    }
    const uint32_t last = 63 - gpu_leading_zeros((uint64_t)alike), earlier = count_earlier(alike);
    uint32_t counted = 0;
    if (gpu_thread() % GPU_LANES == last)
        counted = gpu_shared_add32(counts + digit, earlier + 1);
    return gpu_shuffle(counted, last) + earlier;
}

/* Leaves the tile in `sorter`, ordered by one byte of its keys, and tells thread d where the digit
 * d starts. The sorter must be free: a barrier has passed since it was last read. */
GPU_FUNCTION uint32_t order_by_byte(GPU_SHARED gpu_sorter *sorter, uint32_t byte,
                                    const gpu_tile keys, const gpu_tile places)
{
    GPU_SHARED uint32_t *of_digit = sorter->keys + gpu_thread();
    GPU_SHARED uint32_t *of_sub_group = sorter->keys + gpu_thread() / GPU_LANES * GPU_DIGITS;
    gpu_tile ranks;
    uint32_t total = 0;
    GPU_UNROLL
    for (int i = 0; i < GPU_SUB_GROUPS; i++)
        of_digit[i * GPU_DIGITS] = 0;
    gpu_barrier();
    GPU_UNROLL
    for (int i = 0; i < GPU_SORT_ITEMS; i++)
        ranks[i] = count_in(of_sub_group, digit_of(keys[i], byte));
    gpu_barrier();
    GPU_UNROLL
    for (int i = 0; i < GPU_SUB_GROUPS; i++)
        total += of_digit[i * GPU_DIGITS];
    const uint32_t start = sum_before(sorter->slots, total);
    total = start;
    GPU_UNROLL
    for (int i = 0; i < GPU_SUB_GROUPS; i++) {
        const uint32_t count = of_digit[i * GPU_DIGITS];
        of_digit[i * GPU_DIGITS] = total;
        total += count;
    }
    gpu_barrier();
    GPU_UNROLL
    for (int i = 0; i < GPU_SORT_ITEMS; i++) {
        ranks[i] += of_sub_group[digit_of(keys[i], byte)];
        sorter->places[ranks[i]] = places[i];
    }
    gpu_barrier();
    GPU_UNROLL
    for (int i = 0; i < GPU_SORT_ITEMS; i++)
        sorter->keys[ranks[i]] = keys[i];
    gpu_barrier();
    return start;
}

#endif
