/* paged_attention by mma.sync, in tiles of up to 64 rows: decode and draft rows, which memory's
 * bandwidth bounds, and on chips without wgmma all rows. Each of four warps takes 16 rows through
 * 16 keys at a time. In a tile of fewer rows, the warps share out each step's keys instead. */
#include "cluster.cuh"
#include "schedule.cuh"
#include "softmax.cuh"

constexpr int WARPS = PAGED_SHORT_ROWS / PAGED_WARP_ROWS, THREADS = WARPS * LANES, SLICE_KEYS = 16;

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

/* 0 unless it is `wanted`. With this in C++, nvcc 13.0 never finishes. */
DEVICE uint32_t read_pair(uint64_t address, bool wanted)
{
    uint32_t pair = 0;
    asm volatile("{\n"
                 ".reg .pred wanted;\n"
                 "setp.ne.b32 wanted, %2, 0;\n"
                 "@wanted ld.global.b32 %0, [%1];\n"
                 "}"
                 : "+r"(pair)
                 : "l"(address), "r"((uint32_t)wanted));
    return pair;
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

/* One warp's view of a task. */
template <int DTYPE, int WIDTH> struct attention {
    static constexpr int STAGES = PAGED_SHORT_STAGES(WIDTH), STAGE_BYTES = PAGED_STEP_BYTES(WIDTH);
    using copier_type = stage_copier<WIDTH, WARPS>;

    const paged_args &args;
    const task &given;
    copier_type copier = {args, given.sequence};
    work of;
    int32_t row_shift, first_slice, first_row; /* 1 << row_shift warps have different rows */
    uint32_t q[WIDTH / 16][4];
    uint32_t pages[2]; /* of the next two steps to copy */

    /* What the first reads of q and the caches depend on. */
    struct opening {
        lengths sizes;
        uint32_t pages[STAGES + 1];

        __device__ bool operator==(const opening &other) const
        {
            uint32_t changes = (sizes.begin ^ other.sizes.begin) | (sizes.end ^ other.sizes.end) |
                               (sizes.keys ^ other.sizes.keys);
#pragma unroll
            for (int step = 0; step <= STAGES; step++)
                changes |= pages[step] ^ other.pages[step];
            return changes == 0;
        }
    };

    __device__ int32_t key_at(int32_t step) const
    {
        return given.start + step * given.stride;
    }

    __device__ opening read_opening() const
    {
        opening read = {read_lengths<through::l2>(args, given.sequence)};
#pragma unroll
        for (int step = 0; step <= STAGES; step++)
            read.pages[step] = copier.look_up(key_at(step));
        return read;
    }

    __device__ void read_queries(const uint64_t (&rows)[2])
    {
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const int32_t columns = first_row + own_row(half) < of.part.rows ? args.head_size : 0;
#pragma unroll
            for (int pack = 0; pack < WIDTH / 8; pack++)
                q[pack / 2][pack % 2 * 2 + half] =
                    read_pair(rows[half] + pack * GPU_PACK_BYTES, pack * PACK_COLUMNS < columns);
        }
    }

    /* Starts reading q and the first steps. If earlier kernels may still be running, first brings
     * those steps into L2, waits for the kernels only when all addresses are known, and
     * renews `read`. */
    __device__ void open(opening &read, bool is_early)
    {
        of = work_of<PAGED_SHORT_ROWS>(args, given, read.sizes);
        const int32_t warp = threadIdx.x / LANES;
        row_shift = (of.part.rows > 16) + (of.part.rows > 32);
        first_slice = warp >> row_shift << row_shift;
        first_row = (warp - first_slice) * PAGED_WARP_ROWS;
        uint64_t rows[2];
#pragma unroll
        for (int half = 0; half < 2; half++)
            rows[half] =
                row_address(args, args.q, of.part, first_row + own_row(half)) + 2 * own_column();
        typename copier_type::sources steps[STAGES - 1];
        copier.has_strayed = false;
#pragma unroll
        for (int step = 0; step < STAGES - 1; step++)
            steps[step] = copier.locate(of, key_at(step), read.pages[step]);
        pages[0] = read.pages[STAGES - 1];
        pages[1] = read.pages[STAGES];
        if (is_early) {
#pragma unroll
            for (int step = 0; step < STAGES - 1; step++)
                if (key_at(step) < of.end)
                    copier.prefetch(steps[step]);
            gpu_wait_for_earlier_work();
            read = read_opening();
        }
        read_queries(rows);
#pragma unroll
        for (int step = 0; step < STAGES - 1; step++) {
            if (key_at(step) < of.end)
                copier.copy(steps[step], shared_start() + step * STAGE_BYTES);
            commit_copies();
        }
    }

    /* An early opening is a guess, since earlier kernels may yet have changed the lengths or the
     * table. Any change starts the task anew. False for wrong lengths. */
    __device__ bool begin(bool is_early)
    {
        opening read = read_opening();
#pragma unroll 1
        for (;; is_early = false) {
            const opening guess = read;
            open(read, is_early);
            if (!is_early || __syncthreads_and(read == guess))
                break;
            wait_for_copies<0>();
        }
        return are_valid(args, given.sequence, read.sizes);
    }

    /* A read returns after the copies that were started before it, so pages are looked up first. */
    __device__ void copy_ahead(int32_t key, uint32_t stage)
    {
        if (key < of.end) {
            const auto sources = copier.locate(of, key, pages[0]);
            pages[0] = pages[1];
            pages[1] = copier.look_up(key + 2 * given.stride);
            copier.copy(sources, shared_start() + stage);
        }
        commit_copies();
    }

    /* Leaves the warps' unfinished rows in shared memory. */
    __device__ void take_steps()
    {
        running_rows<WIDTH> state;
        uint32_t stage = 0, spare = (STAGES - 1) * STAGE_BYTES;
#pragma unroll 1
        for (int32_t key = given.start; key < of.end; key += given.stride) {
            wait_for_copies<STAGES - 2>();
            __syncthreads();
            copy_ahead(key + (STAGES - 1) * given.stride, spare);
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
    }

    __device__ void finish() const
    {
        const int32_t copies = WARPS >> row_shift, copy_rows = PAGED_WARP_ROWS << row_shift;
#if __CUDA_ARCH__ == 900
        if (args.cluster > 1)
            return inbox<WIDTH>::template finish<THREADS>(args, of.part, copies, copy_rows);
#endif
        finish_part<WIDTH, THREADS>(args, of.part, given.record, copies, copy_rows);
    }
};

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
#if __CUDA_ARCH__ == 900
    if (args.cluster > 1)
        inbox<WIDTH>::open();
#endif
    const bool is_early = args.schedule == PAGED_IN_CLUSTERS;
    if (!is_early)
        gpu_wait_for_earlier_work();
    int32_t padding = 0;
    uint32_t used = 0;
#pragma unroll 1
    do {
        const task given = args.schedule == PAGED_IN_CLUSTERS ? task_in_cluster(args)
                           : args.schedule == PAGED_IN_LINE
                               ? task_in_line<PAGED_SHORT_ROWS>(args, used)
                               : task_in_grid<PAGED_SHORT_ROWS>(args);
        attention<DTYPE, WIDTH> own = {args, given};
        report_if(given.part.count && !own.begin(is_early), args, GPU_FAULT_LENGTH);
        padding = read_entry<through::l2>(args.cu_seqlens_q, args.sequences);
        if (given.part.count && own.of.part.rows) {
            own.take_steps();
            own.finish();
        }
        used = given.next;
        if (used)
            __syncthreads();
    } while (used);
    if (args.schedule != PAGED_IN_GRID)
        clear_padding(args, padding);
}

#define ENTRY(name, dtype, width)                                                                  \
    extern "C" __global__ __launch_bounds__(THREADS, PAGED_SHORT_BLOCKS(width)) void name(         \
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

/* A block for each record. */
GPU_KERNEL(64) merge_parts(const __grid_constant__ paged_args args)
{
    gpu_wait_for_earlier_work();
    const paged_part part = args.parts[blockIdx.x];
    if (blockIdx.x < *args.used_records && part.count)
        merge_run(args, part);
}
