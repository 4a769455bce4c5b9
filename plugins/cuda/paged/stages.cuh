/* Copying keys and values from their pages to shared memory. A matrix lies there in panels of 64
 * columns, whose rows of 128 bytes are swizzled as wgmma reads them; that suits ldmatrix too. A
 * stage is one step's keys, then its values. */
#ifndef CUDA_PAGED_STAGES_CUH
#define CUDA_PAGED_STAGES_CUH

#include "task.cuh"

constexpr uint32_t PANEL_COLUMNS = 64, PANEL_ROW_BYTES = 128, PACK_COLUMNS = 8;
constexpr uint32_t NO_KEY = 0xffffffff;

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

/* Eight lanes copy a row of a panel together. Between them, they find the pages of their rows. */
template <int WIDTH, int WARPS> struct stage_copier {
    static constexpr uint32_t PASS_KEYS = WARPS * LANES / 8, PASSES = PAGED_STEP_KEYS / PASS_KEYS;

    /* Of a thread's packs in the first panel, counted in packs from a cache's start. */
    struct sources {
        uint32_t offsets[PASSES];
    };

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
        return read_entry<through::l2>(args.block_tables, sequence,
                                       narrow_quotient(key, &args.by_page_size));
    }

    /* Places past the part's last key may hold NaN, so they get no source and arrive as zeros. */
    __device__ sources locate(const work &of, int32_t first_key, uint32_t page)
    {
        const uint32_t key = own_key(first_key);
        const uint32_t place = key - narrow_quotient(key, &args.by_page_size) * args.page_size;
        const uint32_t offset = page * args.page_stride + of.part.kv_head * args.head_stride +
                                place * args.place_stride;
        const bool is_needed = key < of.end, is_inside = page < args.pages;
        has_strayed |= is_needed && !is_inside;
        sources found;
#pragma unroll
        for (uint32_t pass = 0; pass < PASSES; pass++)
            found.offsets[pass] =
                __shfl_sync(ALL_LANES, is_needed && is_inside ? offset : NO_KEY, pass, 8);
        return found;
    }

    /* Calls visit(offset in a stage, address, whether it is wanted) for each of the thread's packs.
     */
    template <typename Visit> __device__ void each_pack(const sources &from, Visit visit) const
    {
        const uint32_t pack = threadIdx.x % 8;
        const uint32_t own = pack_offset<PAGED_STEP_KEYS>(threadIdx.x / 8, pack);
#pragma unroll
        for (uint32_t pass = 0; pass < PASSES; pass++) {
            const uint64_t bytes = (uint64_t)(from.offsets[pass] + pack) * GPU_PACK_BYTES;
            const uint64_t key = args.k_cache + bytes, value = args.v_cache + bytes;
#pragma unroll
            for (uint32_t panel = 0; panel < WIDTH / PANEL_COLUMNS; panel++) {
                const bool wanted = from.offsets[pass] != NO_KEY &&
                                    (8 * panel + pack) * PACK_COLUMNS < args.head_size;
                const uint32_t target =
                    own + pack_offset<PAGED_STEP_KEYS>(pass * PASS_KEYS, 8 * panel);
                visit(target, key + panel * PANEL_ROW_BYTES, wanted);
                visit(target + PAGED_STEP_BYTES(WIDTH) / 2, value + panel * PANEL_ROW_BYTES,
                      wanted);
            }
        }
    }

    __device__ void copy(const sources &from, uint32_t stage) const
    {
        each_pack(from, [=](uint32_t target, uint64_t source, bool wanted) {
            copy_pack(stage + target, source, wanted);
        });
    }

    /* Into L2. One lane asks for each 64 bytes. */
    __device__ void prefetch(const sources &from) const
    {
        each_pack(from, [](uint32_t, uint64_t source, bool wanted) {
            if (wanted && threadIdx.x % 4 == 0)
                asm volatile("prefetch.global.L2 [%0];" ::"l"(source));
        });
    }

    __device__ void report_strays() const
    {
        report_if(has_strayed, args, GPU_FAULT_INDEX);
    }
};

#endif
