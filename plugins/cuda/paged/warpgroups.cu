/* paged_attention by wgmma, in tiles of 128 rows, for sequences with many new tokens. Each of two
 * warpgroups takes 64 rows, and all threads copy the next step meanwhile. An SM holds two blocks,
 * so that the tensor cores serve some warpgroups while the others are at their softmax. */
#include "../hopper/wgmma.cuh"
#include "merge.cuh"
#include "schedule.cuh"
#include "softmax.cuh"

constexpr int WARPS = PAGED_TALL_ROWS / PAGED_WARP_ROWS, GROUP_ROWS = 64, DEPTH = 16;

/* From a row and a pack on, of the matrix at `address`. */
template <int ROWS> DEVICE uint64_t describe(uint32_t address, uint32_t row, uint32_t pack)
{
    return describe_rows(address / GPU_PACK_BYTES + pack_offset<ROWS>(row, pack) / GPU_PACK_BYTES);
}

/* d = a·bᵀ, or d += a·bᵀ if `adds`. */
template <int DTYPE>
DEVICE void multiply_shared(float (&d)[32], uint64_t a, uint64_t b, uint32_t adds)
{
    if constexpr (DTYPE == GPU_F16)
        WGMMA("m64n64k16.f32.f16.f16", 32, ", 0, 0");
    else
        WGMMA("m64n64k16.f32.bf16.bf16", 32, ", 0, 0");
}

#define WGMMA_HELD(type)                                                                           \
    asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32." type "." type                       \
                 " {%0, %1, %2, " NAMES_16 ", %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, "  \
                 "%29, %30, %31}, {%32, %33, %34, %35}, %36, 1, 1, 1, 1;"                          \
                 : SUMS_32                                                                         \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))

/* d += a·b, for an `a` in registers. */
template <int DTYPE> DEVICE void multiply_held(float (&d)[32], const uint32_t (&a)[4], uint64_t b)
{
    if constexpr (DTYPE == GPU_F16)
        WGMMA_HELD("f16");
    else
        WGMMA_HELD("bf16");
}

template <int WIDTH> DEVICE void copy_queries(const paged_args &args, const paged_part &part)
{
    constexpr uint32_t PACKS = WIDTH / PACK_COLUMNS;
    const uint32_t pack = threadIdx.x % PACKS;
#pragma unroll 2
    for (int32_t row = threadIdx.x / PACKS; row < PAGED_TALL_ROWS; row += WARPS * LANES / PACKS)
        copy_pack(shared_start() + pack_offset<PAGED_TALL_ROWS>(row, pack),
                  row_address(args, args.q, part, row) + pack * GPU_PACK_BYTES,
                  row < part.rows && pack * PACK_COLUMNS < args.head_size);
}

template <int DTYPE, int WIDTH>
DEVICE void start_logits(uint32_t queries, uint32_t keys, float (&logits)[32])
{
    wgmma_begin();
#pragma unroll
    for (int pack = 0; pack < WIDTH / PACK_COLUMNS; pack += DEPTH / PACK_COLUMNS)
        multiply_shared<DTYPE>(logits, describe<PAGED_TALL_ROWS>(queries, 0, pack),
                               describe<PAGED_STEP_KEYS>(keys, 0, pack), pack > 0);
    wgmma_commit();
}

template <int DTYPE, int WIDTH>
DEVICE void add_values(const uint32_t (&weights)[4][4], uint32_t values, running_rows<WIDTH> &state)
{
#pragma unroll
    for (auto &panel : state.sums)
        pin(panel);
    wgmma_begin();
#pragma unroll
    for (int key = 0; key < PAGED_STEP_KEYS; key += DEPTH)
#pragma unroll
        for (int panel = 0; panel < state.PANELS; panel++)
            multiply_held<DTYPE>(state.sums[panel], weights[key / DEPTH],
                                 describe<PAGED_STEP_KEYS>(values, key, 8 * panel));
    wgmma_commit();
    wgmma_wait<0>();
#pragma unroll
    for (auto &panel : state.sums)
        pin(panel);
}

/* Shared memory holds the queries, then two stages. */
template <int DTYPE, int WIDTH> DEVICE void attend(const paged_args &args, task given)
{
    constexpr uint32_t STAGE_BYTES = PAGED_STEP_BYTES(WIDTH);
    stage_copier<WIDTH, WARPS> copier = {args, given.sequence};
    const int32_t start = given.start, stride = given.stride;
    const uint32_t stages = shared_start() + PAGED_TALL_ROWS * WIDTH * 2;
    const uint32_t first_page = copier.look_up(start);
    uint32_t page = copier.look_up(start + stride);
    const lengths read = read_lengths<through::l1>(args, given.sequence);
    const work of = work_of<PAGED_TALL_ROWS>(
        args, given, {uniform(read.begin), uniform(read.end), uniform(read.keys)});
    copy_queries<WIDTH>(args, of.part);
    copier.copy(copier.locate(of, start, first_page), stages);
    commit_copies();

    const int32_t first_row = threadIdx.x / LANES * PAGED_WARP_ROWS;
    const uint32_t group = uniform(first_row / GROUP_ROWS);
    const uint32_t queries = shared_start() + group * GROUP_ROWS * PANEL_ROW_BYTES;
    running_rows<WIDTH> state;
    uint32_t stage = 0;
#pragma unroll 1
    for (int32_t key = start; key < of.end; key += stride, stage ^= STAGE_BYTES) {
        wait_for_copies<0>();
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
        __syncthreads();
        float logits[32];
        uint32_t weights[4][4];
        start_logits<DTYPE, WIDTH>(queries, stages + stage, logits);
        if (key + stride < of.end) {
            copier.copy(copier.locate(of, key + stride, page), stages + (stage ^ STAGE_BYTES));
            commit_copies();
            page = copier.look_up(key + 2 * stride);
        }
        wgmma_wait<0>();
        pin(logits);
        scale_and_mask(args, of, first_row, key, logits);
        state.template weigh<DTYPE>(logits, weights);
        add_values<DTYPE>(weights, stages + stage + STAGE_BYTES / 2, state);
    }
    wait_for_copies<0>();
    copier.report_strays();
    __syncthreads();
    state.set_down(PAGED_WARP_ROWS);
    __syncthreads();
    finish_part<WIDTH, WARPS * LANES>(args, of.part, of.part.slot, 1, 0);
}

#define ENTRY(name, dtype, width)                                                                  \
    extern "C" __global__ __launch_bounds__(WARPS *LANES, PAGED_TALL_BLOCKS(width)) void name(     \
        const __grid_constant__ paged_args args)                                                   \
    {                                                                                              \
        gpu_wait_for_earlier_work();                                                               \
        attend<dtype, width>(args, task_in_grid<PAGED_TALL_ROWS>(args));                           \
    }

ENTRY(attend_f16_64, GPU_F16, 64)
ENTRY(attend_f16_128, GPU_F16, 128)
ENTRY(attend_f16_256, GPU_F16, 256)
ENTRY(attend_bf16_64, GPU_BF16, 64)
ENTRY(attend_bf16_128, GPU_BF16, 128)
ENTRY(attend_bf16_256, GPU_BF16, 256)
