/* cumsum, with packs along the rows or across them. x is read once and out is written once.
 *
 * Where blocks share a row, waiting for the carry would leave memory idle. So a block parks its
 * tile in shared memory, reads and posts its next one, and only then asks for the carry. */
#include "terms.h"

/* Shared memory, in words: a ticket, look_back's totals, the teams' totals, and the parked tile. */
enum {
    LOOK_BACK_AT = 4,
    TOTALS_AT = LOOK_BACK_AT + 2 * GPU_BLOCK,
    ALONG_WORDS = TOTALS_AT + 2 * GPU_BLOCK / GPU_LANES,
    ACROSS_WORDS = TOTALS_AT + GPU_BLOCK * GPU_MAX_WIDTH,
    PARKED_WORDS = GPU_SCAN_PACKS * GPU_BLOCK * 4
};

/* A run of `lanes` neighbours holds packs in turns. Gives their running sums, and their total.
 * Nothing is subtracted, so an infinity spoils no earlier sum. */
GPU_FUNCTION gpu_total scan_lanes(int kind, int form, uint32_t lanes, int held,
                                  const gpu_words *packs, gpu_terms *sums)
{
    const int width = GPU_SCAN_WIDTH(form);
    gpu_total totals[GPU_SCAN_PACKS], before[GPU_SCAN_PACKS], run = 0;
    GPU_UNROLL
    for (int pack = 0; pack < held; pack++) {
        terms_of(form, packs[pack], sums[pack]);
        GPU_UNROLL
        for (int i = 1; i < width; i++)
            sums[pack][i] = plus(kind, sums[pack][i - 1], sums[pack][i]);
        totals[pack] = sums[pack][width - 1];
        before[pack] = 0;
    }
    GPU_NO_UNROLL
    for (uint32_t mask = 1; mask < lanes; mask *= 2) {
        GPU_UNROLL
        for (int pack = 0; pack < held; pack++) {
            const gpu_total other = total_of_lane(kind, totals[pack], mask);
            before[pack] = gpu_thread() & mask ? plus(kind, other, before[pack]) : before[pack];
            totals[pack] = plus(kind, totals[pack], other);
        }
    }
    GPU_UNROLL
    for (int pack = 0; pack < held; pack++) {
        GPU_UNROLL
        for (int i = 0; i < width; i++)
            sums[pack][i] = plus(kind, plus(kind, run, before[pack]), sums[pack][i]);
        run = plus(kind, run, totals[pack]);
    }
    return run;
}

/* A run of integers of one or two bytes sums within 32 bits, which halves the shuffles. */
GPU_FUNCTION gpu_total scan_run(const gpu_scan_args *args, int form, uint32_t lanes, int held,
                                const gpu_words *packs, gpu_terms *sums)
{
    if (form == GPU_I64 && bytes_of(args->x.dtype) <= 2)
        return scan_lanes(GPU_I32, form, lanes, held, packs, sums);
    return scan_lanes(kind_of(args, form), form, lanes, held, packs, sums);
}

/* Makes `total` the team's, and gives the sum of its earlier sub-groups. */
GPU_FUNCTION gpu_total scan_sub_groups(int kind, GPU_SHARED float *shared, uint32_t size,
                                       gpu_total *total)
{
    const uint32_t own = gpu_thread() / GPU_LANES, first = (gpu_thread() & ~(size - 1)) / GPU_LANES;
    gpu_total before = 0;
    if (size <= GPU_LANES)
        return 0;
    if (gpu_thread() % GPU_LANES == 0)
        put_total(kind, shared, own, *total);
    gpu_barrier();
    *total = 0;
    for (uint32_t i = first; i < first + size / GPU_LANES; i++) {
        before = i == own ? *total : before;
        *total = plus(kind, *total, get_total(kind, shared, i));
    }
    gpu_barrier();
    return before;
}

/* The elements after a row's last whole pack. */
GPU_FUNCTION void scan_tail(const gpu_scan_args *args, int form, int64_t row, gpu_total carry)
{
    const int count = (int)args->space.columns & (GPU_SCAN_WIDTH(form) - 1);
    if (count > 0)
        scan_singly(args->x.dtype, kind_of(args, form),
                    share_of(args, row, args->space.columns - count, 1, count), carry);
}

/* A team of `size` takes a row, and each of its sub-groups a run of the tile. */
GPU_FUNCTION gpu_share share_along(const gpu_scan_args *args, int form, uint32_t size, int held,
                                   int64_t row, int64_t tile)
{
    const int width = GPU_SCAN_WIDTH(form);
    const uint32_t lane_shift = gpu_popcount((uint64_t)((size - 1) % GPU_LANES));
    const uint32_t lanes = 1u << lane_shift, member = gpu_thread() & (size - 1);
    const uint32_t lane = member & (lanes - 1);
    const int64_t first = (tile * size + member - lane) * held + lane;
    const int64_t packs = (uint64_t)args->space.columns / width;
    return share_of(args, row, first * width, lanes * width,
                    (packs - first + lanes - 1) >> lane_shift);
}

GPU_FUNCTION void along(const gpu_scan_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_space *space = &args->space;
    const int kind = kind_of(args, form), held = GPU_SCAN_TEAM_PACKS(form);
    const uint32_t size = 1u << space->team_shift;
    const int64_t row = (block_index(space) * GPU_BLOCK + gpu_thread()) >> space->team_shift;
    gpu_total carry = 0;
    GPU_NO_UNROLL
    for (int64_t tile = 0; tile < args->tiles; tile++) {
        const gpu_share share = share_along(args, form, size, held, row, tile);
        gpu_words packs[GPU_SCAN_PACKS];
        gpu_terms sums[GPU_SCAN_PACKS];
        load_packs(args->x.dtype, form, share, held, packs);
        gpu_total total =
            scan_run(args, form, size < GPU_LANES ? size : GPU_LANES, held, packs, sums);
        const gpu_total before = scan_sub_groups(kind, shared + TOTALS_AT, size, &total);
        GPU_UNROLL
        for (int pack = 0; pack < held; pack++)
            store_with_carry(args, form, share, pack, plus(kind, carry, before), sums[pack]);
        carry = plus(kind, carry, total);
    }
    if ((gpu_thread() & (size - 1)) == 0)
        scan_tail(args, form, row, carry);
}

/* A pack holds one column of neighbouring rows, and a member of a team has consecutive columns. */
GPU_FUNCTION gpu_share share_across(const gpu_scan_args *args, int form, uint32_t team_shift,
                                    gpu_link link)
{
    const uint32_t teams = GPU_BLOCK >> team_shift;
    const uint32_t member = (gpu_thread() << team_shift) / GPU_BLOCK;
    const int64_t row = (link.chain * teams + (gpu_thread() & (teams - 1))) * GPU_SCAN_WIDTH(form);
    const int64_t first = ((link.tile << team_shift) + member) * GPU_SCAN_PACKS;
    return share_of(args, row, first, 1, args->space.columns - first);
}

/* A thread walks through all columns alone. */
GPU_FUNCTION void across(const gpu_scan_args *args, GPU_SHARED float *shared, int form)
{
    gpu_terms run = {0};
    GPU_NO_UNROLL
    for (gpu_link link = {block_index(&args->space), 0}; link.tile < args->tiles; link.tile++) {
        const gpu_share share = share_across(args, form, 0, link);
        gpu_words packs[GPU_SCAN_PACKS];
        load_packs(args->x.dtype, form, share, GPU_SCAN_PACKS, packs);
        GPU_UNROLL
        for (int pack = 0; pack < GPU_SCAN_PACKS; pack++) {
            add_pack(kind_of(args, form), form, packs[pack], run);
            store_pack(args, form, share, pack, run);
        }
    }
}

/* The rows of a chained block. */
GPU_FUNCTION uint32_t rows_of(const gpu_scan_args *args, int form, int is_across)
{
    return is_across ? (GPU_BLOCK >> args->space.team_shift) * GPU_SCAN_WIDTH(form) : 1;
}

GPU_FUNCTION gpu_share share_in_chain(const gpu_scan_args *args, int form, int is_across,
                                      gpu_link link)
{
    if (is_across)
        return share_across(args, form, args->space.team_shift, link);
    return share_along(args, form, GPU_BLOCK, GPU_SCAN_PACKS, link.chain, link.tile);
}

/* Gives thread r the total of the tile's row r. Leaves in `members` what comes before each
 * thread's packs in the tile, or along a row, before its sub-group's. */
GPU_FUNCTION gpu_total sum_tile(const gpu_scan_args *args, int form, int is_across,
                                GPU_SHARED float *members, const gpu_words *packs)
{
    const int kind = kind_of(args, form), width = GPU_SCAN_WIDTH(form);
    const uint32_t rows = rows_of(args, form, is_across);
    const uint32_t count = is_across ? GPU_BLOCK * width : GPU_BLOCK / GPU_LANES;
    gpu_terms sums = {0};
    gpu_total run = 0;
    GPU_UNROLL
    for (int pack = 0; pack < GPU_SCAN_PACKS; pack++)
        add_pack(kind, form, packs[pack], sums);
    GPU_UNROLL
    for (int i = 0; i < width; i++) {
        if (is_across)
            put_total(kind, members, gpu_thread() * width + i, sums[i]);
        else if (i > 0)
            sums[0] = plus(kind, sums[0], sums[i]);
    }
    for (uint32_t mask = 1; !is_across && mask < GPU_LANES; mask *= 2)
        sums[0] = plus(kind, sums[0], total_of_lane(kind, sums[0], mask));
    if (!is_across && gpu_thread() % GPU_LANES == 0)
        put_total(kind, members, gpu_thread() / GPU_LANES, sums[0]);
    gpu_barrier();
    for (uint32_t i = gpu_thread(); gpu_thread() < rows && i < count; i += rows) {
        const gpu_total own = get_total(kind, members, i);
        put_total(kind, members, i, run);
        run = plus(kind, run, own);
    }
    return run;
}

/* A tile that waits for its carry. `total` and `before` are from sum_tile. */
typedef struct gpu_parked {
    GPU_SHARED gpu_words *packs; /* the thread's own, GPU_BLOCK apart */
    uint32_t ticket;
    gpu_total total;
    gpu_terms before;
} gpu_parked;

GPU_FUNCTION void finish_along(const gpu_scan_args *args, int form, gpu_parked *parked,
                               gpu_link link, gpu_total carry)
{
    const int kind = kind_of(args, form), held = GPU_SCAN_WIDTH(form) == 8 ? 1 : 2;
    const gpu_share share = share_in_chain(args, form, 0, link);
    gpu_total run = plus(kind, carry, parked->before[0]);
    GPU_NO_UNROLL
    for (int first = 0; first < GPU_SCAN_PACKS; first += held) {
        const gpu_words packs[2] = {parked->packs[first * GPU_BLOCK],
                                    parked->packs[(first + held - 1) * GPU_BLOCK]};
        gpu_terms sums[2];
        const gpu_total total = scan_run(args, form, GPU_LANES, held, packs, sums);
        GPU_UNROLL
        for (int pack = 0; pack < held; pack++)
            store_with_carry(args, form, share, first + pack, run, sums[pack]);
        run = plus(kind, run, total);
    }
    if (gpu_thread() == 0 && link.tile + 1 == args->tiles)
        scan_tail(args, form, link.chain, plus(kind, carry, parked->total));
}

GPU_FUNCTION void finish_across(const gpu_scan_args *args, int form, GPU_SHARED float *carries,
                                gpu_parked *parked, gpu_link link, gpu_total carry)
{
    const int kind = kind_of(args, form), width = GPU_SCAN_WIDTH(form);
    const uint32_t row = gpu_thread() * width & (rows_of(args, form, 1) - 1);
    const gpu_share share = share_in_chain(args, form, 1, link);
    put_total(kind, carries, gpu_thread(), carry);
    gpu_barrier();
    GPU_UNROLL
    for (int i = 0; i < width; i++)
        parked->before[i] = plus(kind, get_total(kind, carries, row + i), parked->before[i]);
    GPU_NO_UNROLL
    for (int pack = 0; pack < GPU_SCAN_PACKS; pack++) {
        add_pack(kind, form, parked->packs[pack * GPU_BLOCK], parked->before);
        store_pack(args, form, share, pack, parked->before);
    }
}

GPU_FUNCTION void finish(const gpu_scan_args *args, int form, int is_across,
                         GPU_SHARED float *shared, gpu_parked *parked)
{
    const gpu_link link = link_of(args, parked->ticket);
    const gpu_total carry = look_back(args, kind_of(args, form), shared, link,
                                      rows_of(args, form, is_across), parked->total);
    if (is_across)
        finish_across(args, form, shared, parked, link, carry);
    else
        finish_along(args, form, parked, link, carry);
}

/* The block takes tiles until none is left. */
GPU_FUNCTION void chained(const gpu_scan_args *args, GPU_SHARED float *shared, int form,
                          int is_across)
{
    const int kind = kind_of(args, form), width = is_across ? GPU_SCAN_WIDTH(form) : 1;
    const uint32_t member = is_across ? gpu_thread() * width : gpu_thread() / GPU_LANES;
    GPU_SHARED float *tile = shared + (is_across ? ACROSS_WORDS : ALONG_WORDS);
    gpu_parked parked = {(GPU_SHARED gpu_words *)tile + gpu_thread(), GPU_NO_TICKET, 0, {0}};
    uint32_t ticket =
        tell_ticket(args, shared, draw_ticket(args, (uint32_t)block_index(&args->space)));
    GPU_NO_UNROLL
    for (;;) {
        const gpu_link link = link_of(args, ticket);
        gpu_share share = share_in_chain(args, form, is_across, link);
        share.count = ticket == GPU_NO_TICKET ? 0 : share.count;
        const gpu_held held = load_held(args->x.dtype, form, share);
        const gpu_total total = sum_tile(args, form, is_across, shared + TOTALS_AT, held.packs);
        if (ticket != GPU_NO_TICKET)
            post_tile(args, kind, link, rows_of(args, form, is_across), total);
        if (parked.ticket != GPU_NO_TICKET)
            finish(args, form, is_across, shared + LOOK_BACK_AT, &parked);
        if (ticket == GPU_NO_TICKET)
            return;
        const uint32_t next = draw_ticket(args, GPU_NO_TICKET);
        GPU_UNROLL
        for (int pack = 0; pack < GPU_SCAN_PACKS; pack++)
            parked.packs[pack * GPU_BLOCK] = held.packs[pack];
        parked.ticket = ticket;
        parked.total = total;
        gpu_barrier();
        GPU_UNROLL
        for (int i = 0; i < width; i++)
            parked.before[i] = get_total(kind, shared + TOTALS_AT, member + i);
        ticket = tell_ticket(args, shared, next);
    }
}

GPU_FUNCTION void chain_along(const gpu_scan_args *args, GPU_SHARED float *shared, int form)
{
    chained(args, shared, form, 0);
}

GPU_FUNCTION void chain_across(const gpu_scan_args *args, GPU_SHARED float *shared, int form)
{
    chained(args, shared, form, 1);
}

#define SCAN_ENTRIES(body, words, registers)                                                       \
    GPU_ENTRIES(body, gpu_scan_args, words, registers)                                             \
    GPU_ENTRY(body##_doubles_any, body, gpu_scan_args, words, registers, GPU_F64)                  \
    GPU_ENTRY(body##_integers_any, body, gpu_scan_args, words, registers, GPU_I64)                 \
    GPU_ENTRY(body##_wide_any, body, gpu_scan_args, words, 80, GPU_SCAN_WIDE)

SCAN_ENTRIES(along, ALONG_WORDS, 64)
SCAN_ENTRIES(across, 1, 64)
SCAN_ENTRIES(chain_along, ALONG_WORDS + PARKED_WORDS, 64)
SCAN_ENTRIES(chain_across, ACROSS_WORDS + PARKED_WORDS, 64)

/* The space counts the packs of the board. */
GPU_FUNCTION void clear(const gpu_scan_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_words zero = {0, 0, 0, 0};
    const int64_t pack = block_index(&args->space) * GPU_BLOCK + gpu_thread();
    if (pack < args->space.columns)
        gpu_write(args->board + pack * GPU_PACK_BYTES, zero);
}
GPU_ANY_ENTRY(clear, gpu_scan_args, 1, 40)
