/* cumsum, with packs along the rows or across them. x is read once and out is written once: a
 * thread holds its share of a tile in registers until the carry is known.
 *
 * The form GPU_I64 is GPU_ANY for the dtypes whose sums have 64 bits. */
#include "chain.h"

#define MOST_PACKS GPU_SCAN_PACKS(GPU_ANY)

/* Shared memory, in words: a ticket, look_back's totals, and the teams' totals. */
enum { LOOK_BACK_AT = 4, TOTALS_AT = LOOK_BACK_AT + 2 * GPU_BLOCK };

typedef gpu_total gpu_sums[MOST_PACKS][GPU_MAX_WIDTH];

GPU_FUNCTION int is_single(int form)
{
    return form == GPU_ANY || form == GPU_I64;
}

GPU_FUNCTION int pack_width(int form)
{
    return is_single(form) ? 1 : width_of(form);
}

GPU_FUNCTION int kind_of(const gpu_scan_args *args, int form)
{
    return form != GPU_I64 ? GPU_F32 : args->x.dtype == GPU_F64 ? GPU_F64 : GPU_I64;
}

/* The first `count` of the packs that lie `stride` bytes apart; the others are 0. */
GPU_FUNCTION void load_terms(uint32_t dtype, int form, uint64_t address, int64_t stride, int count,
                             gpu_sums terms)
{
    const gpu_words zero = {0, 0, 0, 0};
    gpu_words packs[MOST_PACKS];
    GPU_UNROLL
    for (int pack = 0; pack < GPU_SCAN_PACKS(form); pack++) {
        packs[pack] = zero;
        terms[pack][0] = 0;
        if (pack < count && is_single(form))
            terms[pack][0] = read_bits(bytes_of(dtype), address + pack * stride);
        else if (pack < count)
            packs[pack] = gpu_read(address + pack * stride);
    }
    GPU_UNROLL
    for (int pack = 0; pack < GPU_SCAN_PACKS(form); pack++) {
        float values[GPU_MAX_WIDTH];
        if (form == GPU_I64) {
            terms[pack][0] = integer_from(dtype, order_of(dtype), terms[pack][0]);
            continue;
        }
        if (form == GPU_ANY)
            values[0] = float_from(dtype, terms[pack][0]);
        else
            unpack(form, packs[pack], values);
        GPU_UNROLL
        for (int i = 0; i < pack_width(form); i++)
            terms[pack][i] = gpu_bits_from_float(values[i]);
    }
}

GPU_FUNCTION void store_sums(const gpu_scan_args *args, int form, uint64_t address, int64_t stride,
                             int count, gpu_sums sums)
{
    GPU_UNROLL
    for (int pack = 0; pack < GPU_SCAN_PACKS(form); pack++) {
        const gpu_row target = {address + pack * stride, &args->space, &args->out};
        float values[GPU_MAX_WIDTH];
        GPU_UNROLL
        for (int i = 0; i < pack_width(form); i++)
            values[i] = float_from(GPU_F32, sums[pack][i]);
        if (pack < count && form == GPU_I64)
            write_bits(args->out.dtype == GPU_I32 ? 4 : 8, target.address, sums[pack][0]);
        else if (pack < count && form == GPU_ANY)
            write_float(args->out.dtype, target.address, values[0]);
        else if (pack < count)
            store(form, target, 0, values);
    }
}

/* A run of `lanes` neighbours holds packs in turns. Sums them up in place, and gives their total.
 * Nothing is subtracted, so an infinity spoils no earlier sum. */
GPU_FUNCTION gpu_total scan_lanes(int kind, int form, uint32_t lanes, gpu_sums sums)
{
    gpu_total totals[MOST_PACKS], before[MOST_PACKS], run = 0;
    GPU_UNROLL
    for (int pack = 0; pack < GPU_SCAN_PACKS(form); pack++) {
        GPU_UNROLL
        for (int i = 1; i < pack_width(form); i++)
            sums[pack][i] = plus(kind, sums[pack][i - 1], sums[pack][i]);
        totals[pack] = sums[pack][pack_width(form) - 1];
        before[pack] = 0;
    }
    GPU_NO_UNROLL
    for (uint32_t mask = 1; mask < lanes; mask *= 2) {
        GPU_UNROLL
        for (int pack = 0; pack < GPU_SCAN_PACKS(form); pack++) {
            const gpu_total other = total_of_lane(kind, totals[pack], mask);
            before[pack] = gpu_thread() & mask ? plus(kind, other, before[pack]) : before[pack];
            totals[pack] = plus(kind, totals[pack], other);
        }
    }
    GPU_UNROLL
    for (int pack = 0; pack < GPU_SCAN_PACKS(form); pack++) {
        GPU_UNROLL
        for (int i = 0; i < pack_width(form); i++)
            sums[pack][i] = plus(kind, plus(kind, run, before[pack]), sums[pack][i]);
        run = plus(kind, run, totals[pack]);
    }
    return run;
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
GPU_FUNCTION void scan_tail(int form, gpu_row source, gpu_row target, int64_t columns, float sum)
{
    GPU_NO_UNROLL
    for (int64_t column = columns & -(int64_t)width_of(form); column < columns; column++) {
        sum += read_float(form, address_of(form, source, column));
        write_float(form, address_of(form, target, column), sum);
    }
}

/* A team takes a row; in a chain, that is the whole block. */
GPU_FUNCTION void along(const gpu_scan_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_space *space = &args->space;
    const int kind = kind_of(args, form), held = GPU_SCAN_PACKS(form), width = pack_width(form);
    const uint32_t size = 1u << space->team_shift, member = gpu_thread() & (size - 1);
    const uint32_t lane_shift = gpu_popcount((uint64_t)((size - 1) % GPU_LANES));
    const uint32_t lanes = 1u << lane_shift, lane = member & (lanes - 1);
    gpu_link link = take_link(args, shared);
    const int64_t row = (link.chain * GPU_BLOCK + gpu_thread()) >> space->team_shift;
    const int64_t packs = row < space->rows ? (uint64_t)space->columns / width : 0;
    const int64_t x_step = is_single(form) ? args->x.strides[space->row_rank] : GPU_PACK_BYTES;
    const int64_t out_step = is_single(form) ? args->out.strides[space->row_rank] : GPU_PACK_BYTES;
    const gpu_row source = row_of(space, &args->x, row), target = row_of(space, &args->out, row);
    gpu_total carry = 0;
    GPU_NO_UNROLL
    for (; link.tile < link.end; link.tile++) {
        const int64_t first = (link.tile * size + member - lane) * held + lane;
        const int count = (int)smaller((packs - first + lanes - 1) >> lane_shift, held);
        gpu_sums sums;
        load_terms(args->x.dtype, form, source.address + first * x_step, lanes * x_step, count,
                   sums);
        gpu_total total = scan_lanes(kind, form, lanes, sums);
        const gpu_total before = scan_sub_groups(kind, shared + TOTALS_AT, size, &total);
        if (args->board)
            carry = look_back(args, kind, shared + LOOK_BACK_AT, link, 1, total);
        GPU_UNROLL
        for (int i = 0; i < held * width; i++)
            sums[i / width][i % width] =
                plus(kind, plus(kind, carry, before), sums[i / width][i % width]);
        store_sums(args, form, target.address + first * out_step, lanes * out_step, count, sums);
        carry = plus(kind, carry, total);
    }
    if (!is_single(form) && member == 0 && row < space->rows && link.end == args->tiles)
        scan_tail(form, source, target, space->columns, float_from(GPU_F32, carry));
}

/* Makes each member's `totals` what it must add to its sums. The block has `rows` rows. */
GPU_FUNCTION void scan_members(const gpu_scan_args *args, int form, GPU_SHARED float *shared,
                               gpu_link link, uint32_t rows, gpu_total *totals)
{
    const int kind = kind_of(args, form), width = pack_width(form);
    GPU_SHARED float *members = shared + TOTALS_AT, *carries = shared + LOOK_BACK_AT;
    gpu_total run = 0;
    GPU_UNROLL
    for (int i = 0; i < width; i++)
        put_total(kind, members, gpu_thread() * width + i, totals[i]);
    gpu_barrier();
    for (uint32_t i = gpu_thread(); gpu_thread() < rows && i < GPU_BLOCK * width; i += rows) {
        const gpu_total own = get_total(kind, members, i);
        put_total(kind, members, i, run);
        run = plus(kind, run, own);
    }
    run = args->board ? look_back(args, kind, carries, link, rows, run) : 0;
    put_total(kind, carries, gpu_thread(), run);
    gpu_barrier();
    GPU_UNROLL
    for (int i = 0; i < width; i++)
        totals[i] = plus(kind, get_total(kind, carries, (gpu_thread() * width & (rows - 1)) + i),
                         get_total(kind, members, gpu_thread() * width + i));
}

/* A pack holds one column of neighbouring rows, and a member has consecutive columns. A thread
 * alone walks through all tiles; a larger team has one tile, and its block at most GPU_BLOCK rows.
 */
GPU_FUNCTION void across(const gpu_scan_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_space *space = &args->space;
    const int kind = kind_of(args, form), held = GPU_SCAN_PACKS(form), width = pack_width(form);
    const uint32_t teams = GPU_BLOCK >> space->team_shift;
    const uint32_t member = (gpu_thread() << space->team_shift) / GPU_BLOCK;
    gpu_link link = take_link(args, shared);
    const int64_t row = (link.chain * teams + (gpu_thread() & (teams - 1))) * width;
    const int64_t x_step = args->x.strides[space->row_rank];
    const int64_t out_step = args->out.strides[space->row_rank];
    const gpu_row source = row_of(space, &args->x, row), target = row_of(space, &args->out, row);
    gpu_total run[GPU_MAX_WIDTH] = {0};
    GPU_NO_UNROLL
    for (; link.tile < link.end; link.tile++) {
        const int64_t first = ((link.tile << space->team_shift) + member) * held;
        const int count = row < space->rows ? (int)smaller(space->columns - first, held) : 0;
        gpu_sums sums;
        load_terms(args->x.dtype, form, source.address + first * x_step, x_step, count, sums);
        GPU_UNROLL
        for (int i = 0; i < held * width; i++)
            run[i % width] = sums[i / width][i % width] =
                plus(kind, run[i % width], sums[i / width][i % width]);
        if (space->team_shift > 0) {
            scan_members(args, form, shared, link, teams * width, run);
            GPU_UNROLL
            for (int i = 0; i < held * width; i++)
                sums[i / width][i % width] = plus(kind, run[i % width], sums[i / width][i % width]);
        }
        store_sums(args, form, target.address + first * out_step, out_step, count, sums);
    }
}

#define SCAN_ENTRIES(body, words, registers)                                                       \
    GPU_ENTRIES(body, gpu_scan_args, words, registers)                                             \
    GPU_ENTRY(wide_##body##_any, body, gpu_scan_args, words, 80, GPU_I64)

SCAN_ENTRIES(along, TOTALS_AT + 2 * GPU_BLOCK / GPU_LANES, 64)
SCAN_ENTRIES(across, TOTALS_AT + GPU_BLOCK * GPU_MAX_WIDTH, 64)

/* The space counts the packs of the board. */
GPU_FUNCTION void clear(const gpu_scan_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_words zero = {0, 0, 0, 0};
    const int64_t pack = block_index(&args->space) * GPU_BLOCK + gpu_thread();
    if (pack < args->space.columns)
        gpu_write(args->board + pack * GPU_PACK_BYTES, zero);
}
GPU_ANY_ENTRY(clear, gpu_scan_args, 1, 40)
