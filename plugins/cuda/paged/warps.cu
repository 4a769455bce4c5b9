/* paged_attention by mma.sync, in tiles of up to 64 rows: decode and draft rows, which memory's
 * bandwidth bounds, and on chips without wgmma all rows. Each of four warps takes 16 rows through
 * 16 keys at a time. In a tile of fewer rows, the warps share out each step's keys instead. */
#include "merge.cuh"
#include "softmax.cuh"

constexpr int WARPS = PAGED_SHORT_ROWS / PAGED_WARP_ROWS, SLICE_KEYS = 16;

template <bool TURNED> DEVICE void load_matrices(uint32_t row_address, uint32_t (&pairs)[4])
{
    if constexpr (TURNED)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                     : "r"(row_address));
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                     : "r"(row_address));
}

#define MMA(type)                                                                                  \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 {%0, %1, %2, %3}, "           \
        "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                                            \
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                                           \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

/* Adds a product of 16 by 16 by 16 to eight sums. */
template <int DTYPE> DEVICE void multiply(float *d, const uint32_t (&a)[4], const uint32_t *b)
{
#pragma unroll
    for (int half = 0; half < 2; half++, d += 4, b += 2)
        if constexpr (DTYPE == GPU_F16)
            MMA("f16");
        else
            MMA("bf16");
}

template <int WIDTH>
DEVICE void read_queries(const paged_args &args, const paged_part &part, int32_t first_row,
                         uint32_t (&q)[WIDTH / 16][4])
{
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const int32_t row = first_row + own_row(half);
        const uint32_t *pairs = (const uint32_t *)__cvta_global_to_generic(
            row_address(args, args.q, part, row) + 2 * own_column());
        const int32_t columns = row < part.rows ? args.head_size : 0;
#pragma unroll
        for (int pack = 0; pack < WIDTH / 8; pack++)
            q[pack / 2][pack % 2 * 2 + half] = pack * 8 < columns ? pairs[pack * 4] : 0;
    }
}

/* `slice` is the address of the first of 16 keys in a stage. */
template <int DTYPE, int WIDTH>
DEVICE void add_logits(const uint32_t (&q)[WIDTH / 16][4], uint32_t slice, float (&logits)[8])
{
    const uint32_t lane = lane_index();
#pragma unroll
    for (int depth = 0; depth < WIDTH / 16; depth++) {
        uint32_t keys[4];
        load_matrices<false>(slice + pack_offset<PAGED_STEP_KEYS>(lane / 16 * 8 + lane % 8,
                                                                  2 * depth + lane / 8 % 2),
                             keys);
        multiply<DTYPE>(logits, q[depth], keys);
    }
}

template <int DTYPE, int WIDTH>
DEVICE void add_values(const uint32_t (&weights)[4], uint32_t slice, running_rows<WIDTH> &state)
{
    const uint32_t lane = lane_index(), start = slice + PAGED_STEP_BYTES(WIDTH) / 2;
#pragma unroll
    for (int j = 0; j < WIDTH / 16; j++) {
        uint32_t values[4];
        load_matrices<true>(start + pack_offset<PAGED_STEP_KEYS>(lane % 16, 2 * j + lane / 16),
                            values);
        multiply<DTYPE>(&state.sums[j / 4][j % 4 * 8], weights, values);
    }
}

template <int DTYPE, int WIDTH> DEVICE void attend(const paged_args &args, task given)
{
    constexpr int STAGES = PAGED_SHORT_STAGES(WIDTH), STAGE_BYTES = PAGED_STEP_BYTES(WIDTH);
    stage_copier<WIDTH, WARPS> copier = {args, given.sequence};
    const int32_t start = given.part.index * PAGED_STEP_KEYS;
    const int32_t stride = given.part.count * PAGED_STEP_KEYS;
    uint32_t pages[STAGES];
#pragma unroll
    for (int stage = 0; stage < STAGES; stage++)
        pages[stage] = copier.look_up(start + stage * stride);
    const work of = read_work<PAGED_SHORT_ROWS>(args, given);
    if (of.part.rows == 0)
        return;

    const int32_t row_shift = (of.part.rows > 16) + (of.part.rows > 32), warp = threadIdx.x / LANES;
    const int32_t first_slice = warp >> row_shift << row_shift;
    const int32_t first_row = (warp - first_slice) * PAGED_WARP_ROWS;
    uint32_t q[WIDTH / 16][4];
    read_queries<WIDTH>(args, of.part, first_row, q);
#pragma unroll
    for (int stage = 0; stage < STAGES - 1; stage++) {
        if (start + stage * stride < of.keys)
            copier.copy(of, start + stage * stride, pages[stage],
                        shared_start() + stage * STAGE_BYTES);
        commit_copies();
    }

    running_rows<WIDTH> state;
    uint32_t page = pages[STAGES - 1], stage = 0, spare = (STAGES - 1) * STAGE_BYTES;
#pragma unroll 1
    for (int32_t key = start; key < of.keys; key += stride) {
        wait_for_copies<STAGES - 2>();
        __syncthreads();
        const int32_t ahead = key + (STAGES - 1) * stride;
        if (ahead < of.keys) {
            copier.copy(of, ahead, page, shared_start() + spare);
            page = copier.look_up(ahead + stride);
        }
        commit_copies();
#pragma unroll 1
        for (int32_t slice = first_slice; slice < first_slice + (1 << row_shift); slice++) {
            const uint32_t keys = shared_start() + stage + slice * SLICE_KEYS * PANEL_ROW_BYTES;
            float logits[8] = {};
            uint32_t weights[1][4];
            add_logits<DTYPE, WIDTH>(q, keys, logits);
            scale_and_mask(args, of, first_row, key + slice * SLICE_KEYS, logits);
            state.template weigh<DTYPE>(logits, weights);
            add_values<DTYPE>(weights[0], keys, state);
        }
        spare = stage;
        stage = stage == (STAGES - 1) * STAGE_BYTES ? 0 : stage + STAGE_BYTES;
    }
    copier.report_strays();
    __syncthreads();
    state.set_down(of.part.rows - first_row);
    __syncthreads();
    finish_part<WIDTH>(args, of.part, WARPS >> row_shift, PAGED_WARP_ROWS << row_shift);
#if __CUDA_ARCH__ == 900
    if (args.cluster > 1) {
        cluster_sync();
        merge_run(args, of.part);
    }
#endif
}

/* Runs while earlier kernels may still write the tables, so what it reads is only a guess at which
 * keys to bring into L2, and stays out of L1. */
DEVICE void prefetch_first_steps(const paged_args &args, task given)
{
    constexpr int STEPS = 4;
    const auto guess = [](uint64_t address) { return __ldcv((const uint32_t *)address); };
    const uint32_t first = given.part.index * PAGED_STEP_KEYS + threadIdx.x / 2;
    const uint32_t stride = given.part.count * PAGED_STEP_KEYS;
    const uint32_t keys = guess(table_at(&args.kv_lens, given.sequence, 0));
    uint32_t pages[STEPS];
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
        const uint32_t key = min(first + step * stride, args.longest - 1);
        pages[step] = guess(
            table_at(&args.block_tables, given.sequence, narrow_quotient(key, &args.by_page_size)));
    }
    const uint64_t cache = threadIdx.x % 2 ? args.v_cache : args.k_cache;
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
        const uint32_t key = first + step * stride;
        if (key >= keys || pages[step] >= args.pages)
            break;
        const uint64_t offset = cache_offset(args, pages[step], given.part.kv_head, key);
#pragma unroll 1
        for (int32_t byte = 0; byte < 2 * args.head_size; byte += 64)
            asm volatile("prefetch.global.L2 [%0];" ::"l"(cache + offset * GPU_PACK_BYTES + byte));
    }
}

/* The rows of out from `first` on. The blocks share them out, a warp for each head. */
DEVICE void clear_padding(const paged_args &args, int32_t first)
{
    const uint32_t heads = args.kv_heads * args.group;
    const uint32_t rows = first < 0 || first > args.tokens ? 0 : (args.tokens - first) * heads;
#pragma unroll 1
    for (uint32_t row = blockIdx.x * WARPS + threadIdx.x / LANES; row < rows;
         row += gridDim.x * WARPS)
        if (lane_index() * PACK_COLUMNS < args.head_size)
            gpu_write(table_at(&args.out, first + row / heads, row % heads) +
                          lane_index() * GPU_PACK_BYTES,
                      {});
}

template <int DTYPE, int WIDTH> DEVICE void run(const paged_args &args)
{
    task given = {};
    if (args.cluster) {
        given = task_in_cluster(args);
        prefetch_first_steps(args, given);
    }
    gpu_wait_for_earlier_work();
    const int32_t padding = read_entry(args.cu_seqlens_q, args.sequences);
    if (!args.cluster)
        given = find_task<PAGED_SHORT_ROWS>(args);
    if (given.part.count)
        attend<DTYPE, WIDTH>(args, given);
    clear_padding(args, padding);
}

#define ENTRY(name, dtype, width)                                                                  \
    extern "C" __global__ __launch_bounds__(WARPS *LANES, PAGED_SHORT_BLOCKS(width)) void name(    \
        const __grid_constant__ paged_args args)                                                   \
    {                                                                                              \
        run<dtype, width>(args);                                                                   \
    }

ENTRY(attend_f16_64, GPU_F16, 64)
ENTRY(attend_f16_128, GPU_F16, 128)
ENTRY(attend_f16_256, GPU_F16, 256)
ENTRY(attend_bf16_64, GPU_BF16, 64)
ENTRY(attend_bf16_128, GPU_BF16, 128)
ENTRY(attend_bf16_256, GPU_BF16, 256)

/* A block for each slot. */
GPU_KERNEL(64) merge_parts(const __grid_constant__ paged_args args)
{
    gpu_wait_for_earlier_work();
    const paged_part part = args.parts[blockIdx.x];
    if (blockIdx.x < *args.used_slots)
        merge_run(args, part);
}
