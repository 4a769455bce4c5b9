/* sort and topk. Instructions bound them more than memory does.
 *
 * Rows of up to GPU_SORT_SHORT are sorted by counting, and those that fit a tile by radix in shared
 * memory. A longer row takes `count`, a cumsum and `scatter` for each byte of its keys. For topk,
 * `sift` first keeps only the best k of each tile, as often as that helps. */
#include "radix.h"

#define SORTER_WORDS (sizeof(gpu_sorter) / 4)

/* A thread counts the elements that come before its own. */
GPU_FUNCTION void short_rows(const gpu_sort_args *args, GPU_SHARED float *shared, int form)
{
    GPU_SHARED uint64_t *keys = (GPU_SHARED uint64_t *)shared;
    const uint32_t length = (uint32_t)args->length;
    const uint32_t team = narrow_quotient(gpu_thread(), &args->by_length);
    const uint32_t number = gpu_thread() - team * length;
    const int64_t row = block_index(&args->space) * args->tile_rows + team;
    const int works = team < args->tile_rows && row < args->space.rows;
    const int bytes = bytes_of(args->x.dtype);
    uint32_t place = 0, rank = 0;
    uint64_t key = 0;
    if (works) {
        place = place_of(args, row, number);
        key = read_bits(bytes, element_at(args, row_of(&args->space, &args->x, row), place));
        key = key_of(order_of(args->x.dtype), key) ^ (args->descending ? ~(uint64_t)0 : 0);
    }
    /* Where there is room, the position below the key settles ties. */
    const uint64_t own = bytes == 8 ? key : key << 32 | number;
    keys[gpu_thread()] = own;
    gpu_barrier();
    if (!works)
        return;
    keys += team * length;
    GPU_UNROLL_SOME
    for (uint32_t i = 0; i < length; i++)
        rank += keys[i] < own;
    GPU_NO_UNROLL
    for (uint32_t i = 0; bytes == 8 && i < number; i++)
        rank += keys[i] == own;
    if (rank < args->kept)
        write_result(args, row, rank, (uint32_t)key, place);
}
GPU_ANY_ENTRY(short_rows, gpu_sort_args, 2 * GPU_BLOCK, 40)

/* The keys of the items that were at `positions` of a tile of whole rows, which start at `starts`.
 */
GPU_FUNCTION void read_keys_of_rows(const gpu_sort_args *args, GPU_SHARED const uint64_t *starts,
                                    int64_t first_row, uint32_t count, uint32_t byte,
                                    const gpu_tile positions, gpu_tile keys)
{
    uint64_t addresses[GPU_SORT_ITEMS];
    GPU_UNROLL
    for (int i = 0; i < GPU_SORT_ITEMS; i++) {
        const uint32_t position = positions[i] < count ? positions[i] : 0;
        const uint32_t row = narrow_quotient(position, &args->by_length);
        const uint32_t place = args->places ? place_of(args, first_row, position)
                                            : position - row * (uint32_t)args->length;
        addresses[i] = starts[row] + place * args->x.strides[args->space.row_rank];
    }
    read_keys(args, byte, addresses, count, keys);
}

/* A tile holds whole rows. They are sorted as one, and a last round parts them again: it sorts the
 * positions, with their row for a top byte, and carries the keys along. */
GPU_FUNCTION void whole_rows(const gpu_sort_args *args, GPU_SHARED float *shared, int form)
{
    GPU_SHARED gpu_sorter *sorter = (GPU_SHARED gpu_sorter *)shared;
    GPU_SHARED uint64_t *starts = (GPU_SHARED uint64_t *)(shared + SORTER_WORDS);
    const int64_t first_row = block_index(&args->space) * args->tile_rows;
    const uint32_t rows = (uint32_t)smaller(args->tile_rows, args->space.rows - first_row);
    const uint32_t length = (uint32_t)args->length, kept = (uint32_t)args->kept;
    const uint32_t bytes = bytes_of(args->x.dtype);
    gpu_tile keys = {0}, positions;
    if (gpu_thread() < rows)
        starts[gpu_thread()] = row_of(&args->space, &args->x, first_row + gpu_thread()).address;
    GPU_NO_UNROLL
    for (uint32_t byte = 0; byte < bytes + (rows > 1); byte++) {
        GPU_UNROLL
        for (int i = 0; i < GPU_SORT_ITEMS; i++) {
            keys[i] = byte ? sorter->keys[position_of(i)] : 0;
            positions[i] = byte ? sorter->places[position_of(i)] : position_of(i);
        }
        gpu_barrier();
        if (byte == bytes) {
            GPU_UNROLL
            for (int i = 0; i < GPU_SORT_ITEMS; i++) {
                const uint32_t key = keys[i];
                keys[i] = narrow_quotient(positions[i], &args->by_length) << 24 | positions[i];
                positions[i] = key;
            }
        } else if (byte % 4 == 0) {
            read_keys_of_rows(args, starts, first_row, rows * length, byte, positions, keys);
        }
        order_by_byte(sorter, byte == bytes ? 3 : byte, keys, positions);
    }
    GPU_NO_UNROLL
    for (uint32_t i = gpu_thread(); i < rows * length; i += GPU_BLOCK) {
        const uint32_t row = narrow_quotient(i, &args->by_length), column = i - row * length;
        if (column >= kept)
            continue;
        const uint32_t position = rows > 1 ? sorter->keys[i] % GPU_SORT_TILE : sorter->places[i];
        write_result(args, first_row + row, column, rows > 1 ? sorter->places[i] : sorter->keys[i],
                     place_of(args, first_row + row, position - row * length));
    }
}
GPU_ANY_ENTRY(whole_rows, gpu_sort_args, SORTER_WORDS + 2 * GPU_SORT_TILE / GPU_SORT_SHORT, 80)

/* The block's tile of a long row: `count` candidates from `first` on. */
typedef struct gpu_piece {
    int64_t row;
    uint32_t tile, first, count;
} gpu_piece;

GPU_FUNCTION gpu_piece take_piece(const gpu_sort_args *args)
{
    gpu_piece piece;
    piece.row = quotient_of(block_index(&args->space), &args->by_tiles);
    piece.tile = (uint32_t)(block_index(&args->space) - piece.row * args->tiles);
    piece.first = piece.tile * GPU_SORT_TILE;
    piece.count = (uint32_t)smaller(GPU_SORT_TILE, args->length - piece.first);
    return piece;
}

/* Reads a piece of `keys` or `places`. Items beyond it get `filler`. */
GPU_FUNCTION void read_piece(const gpu_sort_args *args, gpu_piece piece, uint64_t words,
                             uint32_t filler, gpu_tile items)
{
    words += (piece.row * args->length + piece.first + position_of(0)) * 4;
    GPU_UNROLL
    for (int i = 0; i < GPU_SORT_ITEMS; i++)
        items[i] =
            position_of(i) < piece.count ? GPU_AT(uint32_t, words + i * GPU_LANES * 4) : filler;
}

GPU_FUNCTION void read_places(const gpu_sort_args *args, gpu_piece piece, gpu_tile places)
{
    GPU_UNROLL
    for (int i = 0; i < GPU_SORT_ITEMS; i++)
        places[i] = position_of(i) < piece.count ? piece.first + position_of(i) : 0;
    if (args->places)
        read_piece(args, piece, args->places, 0, places);
}

GPU_FUNCTION void read_piece_keys(const gpu_sort_args *args, gpu_piece piece, uint32_t byte,
                                  gpu_tile keys)
{
    const gpu_row row = row_of(&args->space, &args->x, piece.row);
    uint64_t addresses[GPU_SORT_ITEMS];
    if (args->keys) {
        read_piece(args, piece, args->keys, ~0u, keys);
        return;
    }
    read_places(args, piece, keys);
    GPU_UNROLL
    for (int i = 0; i < GPU_SORT_ITEMS; i++)
        addresses[i] = element_at(args, row, keys[i]);
    read_keys(args, byte, addresses, piece.count, keys);
}

GPU_FUNCTION uint64_t count_at(const gpu_sort_args *args, int64_t row, int64_t tile)
{
    return args->counts + ((row * args->tiles + tile) * GPU_DIGITS + gpu_thread()) * 4;
}

/* Keys that were gathered by their places are kept, so that `scatter` need not gather them too. */
GPU_FUNCTION void keep_keys(const gpu_sort_args *args, gpu_piece piece, const gpu_tile keys)
{
    const uint64_t words = args->next_keys + (piece.row * args->length + piece.first) * 4;
    GPU_UNROLL
    for (int i = 0; i < GPU_SORT_ITEMS; i++)
        if (position_of(i) < piece.count)
            GPU_AT(uint32_t, words + position_of(i) * 4) = keys[i];
}

/* The items beyond a row count for the last digit, whose count nothing needs. */
GPU_FUNCTION void count(const gpu_sort_args *args, GPU_SHARED float *shared, int form)
{
    GPU_SHARED uint32_t *counts = (GPU_SHARED uint32_t *)shared;
    const gpu_piece piece = take_piece(args);
    gpu_tile keys;
    read_piece_keys(args, piece, args->byte, keys);
    if (args->next_keys)
        keep_keys(args, piece, keys);
    counts[gpu_thread()] = 0;
    gpu_barrier();
    GPU_UNROLL
    for (int i = 0; i < GPU_SORT_ITEMS; i++)
        gpu_shared_add32(counts + digit_of(keys[i], args->byte), 1u);
    gpu_barrier();
    GPU_AT(uint32_t, count_at(args, piece.row, piece.tile)) = counts[gpu_thread()];
}
GPU_ANY_ENTRY(count, gpu_sort_args, GPU_DIGITS, 64)

/* `counts` has been summed along the tiles. The tile is ordered first, so that it leaves in runs.
 */
GPU_FUNCTION void scatter(const gpu_sort_args *args, GPU_SHARED float *shared, int form)
{
    GPU_SHARED gpu_sorter *sorter = (GPU_SHARED gpu_sorter *)shared;
    GPU_SHARED uint32_t *moves = (GPU_SHARED uint32_t *)shared + SORTER_WORDS;
    const gpu_piece piece = take_piece(args);
    const uint32_t in_row = GPU_AT(uint32_t, count_at(args, piece.row, args->tiles - 1));
    const uint32_t earlier =
        piece.tile ? GPU_AT(uint32_t, count_at(args, piece.row, piece.tile - 1)) : 0;
    gpu_tile keys, places;
    read_piece_keys(args, piece, args->byte, keys);
    if (args->is_split && args->byte == 0)
        read_piece_keys(args, piece, 4, places);
    else
        read_places(args, piece, places);
    moves[gpu_thread()] = sum_before(sorter->slots, in_row) + earlier;
    moves[gpu_thread()] -= order_by_byte(sorter, args->byte, keys, places);
    gpu_barrier();
    if (!args->next_places) {
        GPU_NO_UNROLL
        for (uint32_t i = gpu_thread(); i < piece.count; i += GPU_BLOCK) {
            const uint32_t column = moves[digit_of(sorter->keys[i], args->byte)] + i;
            if (column < args->kept)
                write_result(args, piece.row, column, sorter->keys[i], sorter->places[i]);
        }
        return;
    }
    GPU_UNROLL_SOME
    for (uint32_t i = gpu_thread(); i < piece.count; i += GPU_BLOCK) {
        const uint32_t column = moves[digit_of(sorter->keys[i], args->byte)] + i;
        const int64_t offset = (piece.row * args->length + column) * 4;
        GPU_AT(uint32_t, args->next_keys + offset) = sorter->keys[i];
        GPU_AT(uint32_t, args->next_places + offset) = sorter->places[i];
    }
}
GPU_ANY_ENTRY(scatter, gpu_sort_args, SORTER_WORDS + GPU_DIGITS, 80)

/* Of a thread's items, a bit each: those that are among the tile's best, and those that equal the
 * last of the best so far as is known. The first `wanted` of the tile's tied ones complete them. */
typedef struct gpu_choice {
    uint32_t chosen, tied, wanted;
} gpu_choice;

typedef struct gpu_sieve {
    uint32_t counts[GPU_DIGITS];
    uint32_t slots[GPU_SUB_GROUPS];
    uint32_t digit, wanted;
} gpu_sieve;

/* Narrows the choice by a word of the keys, from its top byte down. */
GPU_FUNCTION gpu_choice choose(GPU_SHARED gpu_sieve *sieve, int bytes, const gpu_tile keys,
                               gpu_choice choice)
{
    uint32_t last = 0, known = 0;
    GPU_NO_UNROLL
    for (int byte = bytes - 1; byte >= 0; byte--) {
        sieve->counts[gpu_thread()] = 0;
        gpu_barrier();
        GPU_UNROLL
        for (int i = 0; i < GPU_SORT_ITEMS; i++)
            if ((choice.tied >> i & 1) & ((keys[i] & known) == last))
                gpu_shared_add32(sieve->counts + digit_of(keys[i], byte), 1u);
        gpu_barrier();
        const uint32_t own = sieve->counts[gpu_thread()], before = sum_before(sieve->slots, own);
        if (before < choice.wanted && choice.wanted <= before + own) {
            sieve->digit = gpu_thread();
            sieve->wanted = choice.wanted - before;
        }
        gpu_barrier();
        last |= sieve->digit << 8 * byte;
        known |= (GPU_DIGITS - 1u) << 8 * byte;
        choice.wanted = sieve->wanted;
    }
    uint32_t below = 0, equal = 0;
    GPU_UNROLL
    for (int i = 0; i < GPU_SORT_ITEMS; i++) {
        below |= (keys[i] & known) < last ? 1u << i : 0;
        equal |= (keys[i] & known) == last ? 1u << i : 0;
    }
    choice.chosen |= choice.tied & below;
    choice.tied &= equal;
    return choice;
}

/* Writes the places of each tile's best `kept` candidates, in the order that they had. */
GPU_FUNCTION void sift(const gpu_sort_args *args, GPU_SHARED float *shared, int form)
{
    GPU_SHARED gpu_sieve *sieve = (GPU_SHARED gpu_sieve *)shared;
    const gpu_piece piece = take_piece(args);
    const int bytes = bytes_of(args->x.dtype);
    gpu_choice choice = {0, 0, (uint32_t)smaller(args->kept, piece.count)};
    GPU_UNROLL
    for (int i = 0; i < GPU_SORT_ITEMS; i++)
        choice.tied |= position_of(i) < piece.count ? 1u << i : 0;
    GPU_NO_UNROLL
    for (int byte = bytes - 1; byte >= 0; byte -= 4) {
        gpu_tile keys;
        read_piece_keys(args, piece, byte, keys);
        choice = choose(sieve, byte % 4 + 1, keys, choice);
    }
    const uint32_t both =
        gpu_popcount((uint64_t)choice.tied) << 16 | gpu_popcount((uint64_t)choice.chosen);
    const uint32_t before = gpu_shuffle(sum_before(sieve->slots, both), 0);
    const uint64_t target =
        args->next_places + (piece.row * args->next_length + piece.tile * args->kept) * 4;
    uint32_t chosen = before & 0xffff, tied = before >> 16;
    GPU_UNROLL
    for (int i = 0; i < GPU_SORT_ITEMS; i++) {
        const gpu_lanes chosen_lanes = (gpu_lanes)gpu_ballot(choice.chosen >> i & 1);
        const gpu_lanes tied_lanes = (gpu_lanes)gpu_ballot(choice.tied >> i & 1);
        if ((choice.chosen | choice.tied) >> i & 1) {
            const uint32_t ties = tied + count_earlier(tied_lanes);
            const uint32_t column = chosen + count_earlier(chosen_lanes) +
                                    (ties < choice.wanted ? ties : choice.wanted);
            if (choice.chosen >> i & 1 || ties < choice.wanted)
                GPU_AT(uint32_t, target + column * 4) =
                    place_of(args, piece.row, piece.first + position_of(i));
        }
        chosen += gpu_popcount((uint64_t)chosen_lanes);
        tied += gpu_popcount((uint64_t)tied_lanes);
    }
}
GPU_ANY_ENTRY(sift, gpu_sort_args, sizeof(gpu_sieve) / 4, 64)
