/* What runs before a grouped product: it checks the groups, and lists them by bands of 128 rows.
 * After a fault the bands that are concerned have no real row. */
#include "args.h"
#include "ptx.cuh"

#define KERNEL(name) extern "C" __global__ void name(const __grid_constant__ hopper_bands_args args)

constexpr int WORDS = HOPPER_BAND / LANES;

DEVICE int64_t thread_index()
{
    return (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
}

DEVICE int64_t number_at(const hopper_bands_args &args, int64_t index)
{
    return args.is_i64 ? ((const int64_t *)args.numbers)[index * args.stride]
                       : ((const int32_t *)args.numbers)[index * args.stride];
}

DEVICE void report_fault(const hopper_bands_args &args, uint32_t fault)
{
    if (*args.status == 0)
        *args.status = args.ticket | fault;
}

/* A warp for each band, and for the one after the last. */
KERNEL(read_groups)
{
    wait_for_earlier_kernels();
    const int32_t number = thread_index() / LANES;
    if (number > args.band_count)
        return;
    hopper_band band = {number * HOPPER_BAND, 0, -1};
    int32_t groups[WORDS];
#pragma unroll
    for (int word = 0; word < WORDS; word++) {
        const int32_t row = band.row + word * LANES + lane_index();
        const int64_t group = row < args.rows ? number_at(args, row) : -1;
        const bool inside = group >= -1 && group < args.groups;
        if (!inside)
            report_fault(args, HOPPER_FAULT_INDEX);
        groups[word] = inside ? group : -1;
        band.group = max(band.group, groups[word]);
    }
    band.group = __reduce_max_sync(ALL_LANES, band.group);
#pragma unroll
    for (int word = 0; word < WORDS; word++) {
        if (groups[word] >= 0 && groups[word] != band.group)
            report_fault(args, HOPPER_FAULT_GROUPING);
        band.real[word] = __ballot_sync(ALL_LANES, groups[word] >= 0);
    }
    if (lane_index() == 0)
        args.bands[number] = band;
}

DEVICE int32_t rows_of(const hopper_bands_args &args, int32_t group)
{
    const int64_t rows = number_at(args, group);
    if (rows >= 0 && rows <= args.rows)
        return rows;
    report_fault(args, HOPPER_FAULT_LENGTH);
    return 0;
}

DEVICE int32_t bands_for(int32_t rows)
{
    return (rows + HOPPER_BAND - 1) / HOPPER_BAND;
}

/* A warp for each group. Bands with real rows come first, so that blocks get equal shares. */
KERNEL(read_counts)
{
    wait_for_earlier_kernels();
    const int32_t group = thread_index() / LANES;
    if (group >= args.groups)
        return;
    int32_t before = 0;
    int32_t all = 0;
    for (int32_t other = lane_index(); other < args.groups; other += LANES) {
        const int32_t used = bands_for(rows_of(args, other));
        before += other < group ? used : 0;
        all += used;
    }
    before = __reduce_add_sync(ALL_LANES, before);
    all = __reduce_add_sync(ALL_LANES, all);
    const int32_t rows = rows_of(args, group);
    const int32_t each = bands_for(args.rows);
    const int32_t used = bands_for(rows);
    for (int32_t i = lane_index(); i < each; i += LANES) {
        hopper_band band = {i * HOPPER_BAND, group, i < used ? group : -1};
#pragma unroll
        for (int word = 0; word < WORDS; word++)
            band.real[word] = __funnelshift_lc(ALL_LANES, 0, max(rows - band.row - word * 32, 0));
        args.bands[i < used ? before + i : all + group * each - before + i - used] = band;
    }
    if (thread_index() == 0)
        args.bands[args.band_count] = {each * HOPPER_BAND, 0, -1};
}

/* A warp for each group, and for the one after the last. */
KERNEL(order_bands)
{
    wait_for_earlier_kernels();
    const int32_t group = thread_index() / LANES;
    if (group > args.groups)
        return;
    int32_t next = 0;
    for (int32_t i = lane_index(); i < args.band_count; i += LANES)
        next += args.bands[i].group >= 0 && args.bands[i].group < group;
    next = __reduce_add_sync(ALL_LANES, next);
    if (lane_index() == 0)
        args.starts[group] = next;
    for (int32_t first = 0; first < args.band_count; first += LANES) {
        const int32_t i = first + lane_index();
        const bool own = i < args.band_count && args.bands[i].group == group;
        const uint32_t owners = __ballot_sync(ALL_LANES, own);
        if (own)
            args.order[next + __popc(owners & ((1U << lane_index()) - 1))] = i;
        next += __popc(owners);
    }
}

/* A thread for each 16 bytes. Lines are padded to whole bands. */
KERNEL(clear_padding)
{
    wait_for_earlier_kernels();
    const int64_t offset = thread_index() * sizeof(uint4);
    if (offset >= args.lines * args.line_bytes)
        return;
    const int32_t items = sizeof(uint4) / args.item_bytes;
    const int32_t row = offset % args.line_bytes / args.item_bytes;
    const hopper_band &band = args.bands[row / HOPPER_BAND];
    const uint32_t padding = ~band.real[row % HOPPER_BAND / 32] >> row % 32 & ((1U << items) - 1);
    if (band.group < 0 || padding == 0)
        return;
    uint4 chunk = *(const uint4 *)(args.transposed + offset);
    uint32_t *words = &chunk.x;
#pragma unroll
    for (int byte = 0; byte < sizeof chunk; byte++)
        if (padding >> (byte >> (args.item_bytes - 1)) & 1)
            words[byte / 4] &= ~(0xffU << byte % 4 * 8);
    *(uint4 *)(args.transposed + offset) = chunk;
}
