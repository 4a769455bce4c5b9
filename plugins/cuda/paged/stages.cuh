/* Copying keys and values from their pages to shared memory. A matrix lies there in panels of 64
 * columns, whose rows of 128 bytes are swizzled as wgmma reads them; that suits ldmatrix too. A
 * stage is one step's keys, then its values. */
#ifndef CUDA_PAGED_STAGES_CUH
#define CUDA_PAGED_STAGES_CUH

#include "schedule.cuh"

constexpr uint32_t PANEL_COLUMNS = 64, PANEL_ROW_BYTES = 128, PACK_COLUMNS = 8;
constexpr uint32_t NO_KEY = 0xffffffff;

DEVICE uint32_t shared_start()
{
    return (uint32_t)__cvta_generic_to_shared(shared);
}

template <int ROWS> DEVICE uint32_t pack_offset(uint32_t row, uint32_t pack)
{
    return (pack / 8 * ROWS + row) * PANEL_ROW_BYTES + (pack ^ row) % 8 * GPU_PACK_BYTES;
}

/* Writes zeros, and reads nothing, unless the pack is `wanted`. */
DEVICE void copy_pack(uint32_t target, uint64_t source, bool wanted)
{
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(target),
                 "l"(source), "r"(wanted ? GPU_PACK_BYTES : 0)
                 : "memory");
}

DEVICE void commit_copies()
{
    asm volatile("cp.async.commit_group;" ::: "memory");
}

template <int PENDING> DEVICE void wait_for_copies()
{
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

/* In packs from a cache's start. */
DEVICE uint32_t cache_offset(const paged_args &args, uint32_t page, uint32_t kv_head, uint32_t key)
{
    const uint32_t place = key - narrow_quotient(key, &args.by_page_size) * args.page_size;
    return page * args.page_stride + kv_head * args.head_stride + place * args.place_stride;
}

/* Eight lanes copy a row of a panel together. Between them, they find the pages of their rows. */
template <int WIDTH, int WARPS> struct stage_copier {
    static constexpr uint32_t PASS_KEYS = WARPS * LANES / 8, PASSES = PAGED_STEP_KEYS / PASS_KEYS;

    const paged_args &args;
    int32_t sequence;
    bool has_strayed = false;

    DEVICE uint32_t own_key(int32_t first_key)
    {
        return first_key + threadIdx.x / 8 + threadIdx.x % PASSES * PASS_KEYS;
    }

    /* Needs no length, so that both reads can be under way at once. */
    __device__ uint32_t look_up(int32_t first_key) const
    {
        const uint32_t key = min(own_key(first_key), args.longest - 1);
        return read_entry(args.block_tables, sequence, narrow_quotient(key, &args.by_page_size));
    }

    /* Places past the tile's last key may hold NaN, so they arrive as zeros. */
    __device__ void copy(const work &of, int32_t first_key, uint32_t page, uint32_t stage)
    {
        const uint32_t key = own_key(first_key), pack = threadIdx.x % 8;
        const bool is_needed = key < of.keys, is_inside = page < args.pages;
        const uint32_t found = cache_offset(args, page, of.part.kv_head, key);
        const uint32_t own = is_needed && is_inside ? found : NO_KEY;
        has_strayed |= is_needed && !is_inside;
        stage += pack_offset<PAGED_STEP_KEYS>(threadIdx.x / 8, pack);
#pragma unroll
        for (uint32_t pass = 0; pass < PASSES; pass++) {
            const uint32_t offset = __shfl_sync(ALL_LANES, own, pass, 8);
#pragma unroll
            for (uint32_t panel = 0; panel < WIDTH / PANEL_COLUMNS; panel++) {
                const bool wanted =
                    offset != NO_KEY && (8 * panel + pack) * PACK_COLUMNS < args.head_size;
                const uint64_t bytes =
                    (uint64_t)(offset + pack) * GPU_PACK_BYTES + panel * PANEL_ROW_BYTES;
                const uint32_t target =
                    stage + pack_offset<PAGED_STEP_KEYS>(pass * PASS_KEYS, 8 * panel);
                copy_pack(target, args.k_cache + bytes, wanted);
                copy_pack(target + PAGED_STEP_BYTES(WIDTH) / 2, args.v_cache + bytes, wanted);
            }
        }
    }

    __device__ void report_strays() const
    {
        if (has_strayed)
            report(args, GPU_FAULT_INDEX);
    }
};

#endif
