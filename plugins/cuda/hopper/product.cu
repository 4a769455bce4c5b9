/* Block-scaled e4m3 and grouped 16-bit products on Hopper's tensor cores.
 *
 * A persistent block has a thread that streams a and b into a ring of stages by TMA, a warp that
 * gathers the scales into a second ring, and one or two warpgroups that multiply 64 rows each. In
 * e4m3 a stage is one block of K: its wgmmas start from zero, and their result is scaled and added
 * in f32, while the other warpgroup has the tensor cores.
 *
 * With many rows the tensor cores and shared memory bound it, and pairs of blocks multicast b to
 * spare L2. With few rows, reading b does, so the blocks of a cluster split K to keep all SMs
 * loading, and add their sums through each other's shared memory in a fixed order. */
#include "store.cuh"
#include "wgmma.cuh"

/* A tile has WAVES·WIDTH columns. RUN neighbouring columns share a scale of b. */
template <element ELEMENT_, int WIDTH_, int WAVES_, int RUN_> struct form {
    static constexpr element ELEMENT = ELEMENT_;
    static constexpr int WIDTH = WIDTH_, WAVES = WAVES_, RUN = RUN_;
    static constexpr int COLUMNS = WIDTH * WAVES, RUNS = COLUMNS / RUN;
    static constexpr bool SCALED = ELEMENT == element::e4m3;
    static constexpr int STEP_ELEMENTS = HOPPER_STEP_BYTES / (SCALED ? 1 : 2);
};

constexpr uint32_t WGMMAS = HOPPER_STEP_BYTES / WGMMA_BYTES; /* in a step */
constexpr uint32_t OPERAND_WARP = 8, SCALE_WARP = 9;         /* those before them multiply */

/* The map of a shared operand has boxes of half the tile. */
DEVICE void load_shared_operand(product of, const tile &place, uint32_t target,
                                const CUtensorMap &map, corner at, uint32_t rows, uint32_t barrier)
{
    const uint32_t half = rows / 2;
    if (place.partner_differs) {
        load_box(target, map, at, barrier);
        at.row += half;
        load_box(target + half * HOPPER_STEP_BYTES, map, at, barrier);
    } else {
        at.row += team_member(of) * half;
        multicast_box(target + team_member(of) * half * HOPPER_STEP_BYTES, map, at, barrier,
                      3 << (cluster_rank() & ~1U));
    }
}

template <typename FORM> DEVICE void load_operands(product of)
{
    ring stages = stage_ring(of);
    for (uint32_t unit = cluster_index(); unit < of.units; unit += cluster_count()) {
        const tile place = find_tile(of, unit, FORM::COLUMNS);
        for (int32_t step = place.first; step < place.end; step++, stages.advance()) {
            const int32_t k = step_place(of, step) * FORM::STEP_ELEMENTS;
            const corner a_at = {k, place.row, place.a_matrix};
            const corner b_at = {k, place.column, place.b_matrix};
            const uint32_t a = shared_address(stages.index * stage_bytes(of, FORM::COLUMNS));
            const uint32_t b = a + tile_rows(of) * HOPPER_STEP_BYTES;
            stages.wait_until_empty();
            barrier_expect(stages.full(), stage_bytes(of, FORM::COLUMNS));
            if (of.sharing == HOPPER_SHARE_B)
                load_shared_operand(of, place, b, of.b_map, b_at, FORM::COLUMNS, stages.full());
            else
                load_box(b, of.b_map, b_at, stages.full());
            if (of.sharing == HOPPER_SHARE_A)
                load_shared_operand(of, place, a, of.a_map, a_at, tile_rows(of), stages.full());
            else
                load_box(a, of.a_map, a_at, stages.full());
        }
    }
    /* The block must outlive its partner's last signals. */
    for (int32_t i = 0; team_size(of) > 1 && i < of.stages; i++, stages.advance())
        stages.wait_until_empty();
}

/* One step's scales for every eighth row and run. Beyond the matrices they repeat the last. */
template <typename FORM>
DEVICE void copy_scales(product of, const tile &place, int32_t block, uint32_t slot)
{
    const int32_t step = lane_index() % HOPPER_SCALE_STEPS;
    const int32_t first = lane_index() / HOPPER_SCALE_STEPS;
    const int32_t stride = LANES / HOPPER_SCALE_STEPS;
    const float *a =
        (const float *)of.a_scale.data + offset_in(of.a_scale, {block, 0, place.a_matrix});
    const float *b =
        (const float *)of.b_scale.data + offset_in(of.b_scale, {block, 0, place.b_matrix});
#pragma unroll 2
    for (int32_t run = first; run < FORM::RUNS; run += stride) {
        const int32_t column = min(place.column + run * FORM::RUN, of.columns - 1);
        copy_float(slot + (SLOT_B_SCALES + step * FORM::RUNS + run) * sizeof(float),
                   b + (FORM::RUN == 1 ? column : column / HOPPER_BAND) * of.b_scale.strides[1]);
    }
#pragma unroll 2
    for (int32_t row = first; row < tile_rows(of); row += stride)
        copy_float(slot + (row * HOPPER_SCALE_STEPS + step) * sizeof(float),
                   a + min(place.row + row, of.rows - 1) * of.a_scale.strides[1]);
}

template <typename FORM> DEVICE void load_scales(product of)
{
    ring slots = scale_ring(of);
    for (uint32_t unit = cluster_index(); unit < of.units; unit += cluster_count()) {
        const tile place = find_tile(of, unit, FORM::COLUMNS);
        for (int32_t first = place.first; first < place.end; first += HOPPER_SCALE_STEPS) {
            const int32_t step = first + lane_index() % HOPPER_SCALE_STEPS;
            slots.wait_until_empty();
            if (step < place.end)
                copy_scales<FORM>(of, place, step_place(of, step),
                                  shared_address(of.scales_offset + slots.index * of.slot_bytes));
            barrier_arrive_after_copies(slots.full());
            slots.advance();
        }
    }
}

/* What a multiplying warp keeps from tile to tile. */
struct consumer {
    uint32_t warp;
    ring stages, slots;
    uint32_t a, b, stage_step; /* the first stage's rows, and the way to the next, in 16 bytes */
};

/* The compiler keeps the result in a register, and does not work it out again between wgmmas. */
DEVICE uint32_t settled(uint32_t value)
{
    return __shfl_sync(ALL_LANES, value, 0);
}

DEVICE consumer make_consumer(product of, uint32_t warp, uint32_t columns)
{
    const uint32_t start = shared_address(0) & 0x3ffff;
    consumer self = {warp, stage_ring(of), scale_ring(of)};
    self.stages.barriers = settled(self.stages.barriers);
    self.slots.barriers = settled(self.slots.barriers);
    self.a = settled((start + warp / 4 * HOPPER_GROUP_ROWS * HOPPER_STEP_BYTES) / 16);
    self.b = settled((start + tile_rows(of) * HOPPER_STEP_BYTES) / 16);
    self.stage_step = settled(stage_bytes(of, columns) / 16);
    return self;
}

DEVICE uint64_t rows_in_stage(const consumer &self, uint32_t rows, uint32_t bytes_on)
{
    return describe_rows(rows + self.stages.index * self.stage_step + bytes_on / 16);
}

/* Either block of a team may fill the stage next, so both are told. */
DEVICE void release_stage(product of, uint32_t empty_barrier)
{
    if (lane_index() < team_size(of))
        barrier_arrive_in_cluster(in_block(empty_barrier, cluster_rank() ^ lane_index()));
}

/* The scales of a thread's sums in one step. Those of single columns stay in shared memory. */
template <typename FORM> struct step_scales {
    float rows[2];
    float runs[FORM::RUN == 1 ? 1 : FORM::RUNS];
    const float *columns;

    __device__ void load(const float *slot, uint32_t warp, int32_t step)
    {
        const uint32_t row = warp * HOPPER_WARP_ROWS + lane_index() / 4;
        const float *of_b = slot + SLOT_B_SCALES + step * FORM::RUNS;
        rows[0] = slot[row * HOPPER_SCALE_STEPS + step];
        rows[1] = slot[(row + 8) * HOPPER_SCALE_STEPS + step];
        columns = of_b + lane_index() % 4 * 2;
#pragma unroll
        for (int run = 0; FORM::RUN > 1 && run < FORM::RUNS; run++)
            runs[run] = of_b[run];
    }

    __device__ float of_sum(int i) const
    {
        const int column = i / 4 * 8 + i % 2;
        return rows[i / 2 % 2] * (FORM::RUN == 1 ? columns[column] : runs[column / FORM::RUN]);
    }
};

template <typename FORM>
DEVICE void multiply_block(product of, consumer &self, const float *slot, int32_t step,
                           float (&sums)[FORM::COLUMNS / 2], float (&block)[FORM::WIDTH / 2])
{
    step_scales<FORM> scales;
    self.stages.wait_until_full();
#pragma unroll
    for (int wave = 0; wave < FORM::WAVES; wave++) {
        pin(block);
        wgmma_begin();
#pragma unroll
        for (int k = 0; k < WGMMAS; k++) {
            const uint64_t b = rows_in_stage(
                self, self.b, wave * FORM::WIDTH * HOPPER_STEP_BYTES + k * WGMMA_BYTES);
            wgmma<FORM::ELEMENT>(block, rows_in_stage(self, self.a, k * WGMMA_BYTES), b, k > 0);
        }
        wgmma_commit();
        if (wave == 0)
            scales.load(slot, self.warp, step);
        wgmma_wait<0>();
        pin(block);
        if (wave == FORM::WAVES - 1)
            release_stage(of, self.stages.empty());
#pragma unroll
        for (int i = 0; i < FORM::WIDTH / 2; i++) {
            const int place = wave * FORM::WIDTH / 2 + i;
            sums[place] = fmaf(scales.of_sum(place), block[i], sums[place]);
        }
    }
    self.stages.advance();
}

template <typename FORM>
DEVICE void multiply_scaled(product of, consumer &self, int32_t steps,
                            float (&sums)[FORM::COLUMNS / 2])
{
    float block[FORM::WIDTH / 2];
    for (; steps > 0; steps -= HOPPER_SCALE_STEPS, self.slots.advance()) {
        const float *scales =
            (const float *)(shared + of.scales_offset + self.slots.index * of.slot_bytes);
        self.slots.wait_until_full();
#pragma unroll 1
        for (int32_t step = 0; step < min(steps, HOPPER_SCALE_STEPS); step++)
            multiply_block<FORM>(of, self, scales, step, sums, block);
        __syncwarp();
        if (lane_index() == 0)
            barrier_arrive(self.slots.empty());
    }
}

/* The tensor cores sum 16-bit products in f32, so one step's wgmmas queue behind the last's. */
template <typename FORM>
DEVICE void multiply_plain(product of, consumer &self, int32_t steps,
                           float (&sums)[FORM::COLUMNS / 2])
{
    uint32_t in_use = 0;
    pin(sums);
#pragma unroll 1
    for (int32_t step = 0; step < steps; step++, self.stages.advance()) {
        self.stages.wait_until_full();
        wgmma_begin();
#pragma unroll
        for (int k = 0; k < WGMMAS; k++)
            wgmma<FORM::ELEMENT>(sums, rows_in_stage(self, self.a, k * WGMMA_BYTES),
                                 rows_in_stage(self, self.b, k * WGMMA_BYTES), true);
        wgmma_commit();
        wgmma_wait<1>();
        if (step > 0)
            release_stage(of, in_use);
        in_use = self.stages.empty();
    }
    wgmma_wait<0>();
    pin(sums);
    if (steps > 0)
        release_stage(of, in_use);
}

/* Each warp's sums go to one of the parts, by way of the stages, which are no longer needed.
 * Returns whether they are here. */
template <int COUNT> DEVICE bool gather_parts(product of, uint32_t warp, float (&sums)[COUNT])
{
    const bool here = warp % of.parts == team_part(of);
    const uint32_t offset = (warp * COUNT / 4 * LANES + lane_index()) * sizeof(float4);
    asm volatile("bar.sync 1, %0;" ::"r"(of.warpgroups * 4 * LANES) : "memory");
    if (!here) {
#pragma unroll
        for (int i = 0; i < COUNT; i += 4)
            ((float4 *)(shared + offset))[i / 4 * LANES] = {sums[i], sums[i + 1], sums[i + 2],
                                                            sums[i + 3]};
    }
    cluster_sync();
#pragma unroll 1
    for (uint32_t part = 0; here && part < of.parts; part++) {
        if (part == team_part(of))
            continue;
        const uint32_t theirs =
            in_block(shared_address(offset), part * team_size(of) + team_member(of));
#pragma unroll
        for (int i = 0; i < COUNT; i += 4) {
            const float4 four = load_from_cluster(theirs + i / 4 * LANES * sizeof(float4));
            sums[i] += four.x;
            sums[i + 1] += four.y;
            sums[i + 2] += four.z;
            sums[i + 3] += four.w;
        }
    }
    return here;
}

template <typename FORM> DEVICE void multiply_tiles(product of, uint32_t warp)
{
    consumer self = make_consumer(of, warp, FORM::COLUMNS);
    for (uint32_t unit = cluster_index(); unit < of.units; unit += cluster_count()) {
        const tile place = find_tile(of, unit, FORM::COLUMNS);
        const int32_t steps = settled(place.end - place.first);
        float sums[FORM::COLUMNS / 2] = {};
        if constexpr (FORM::SCALED)
            multiply_scaled<FORM>(of, self, steps, sums);
        else
            multiply_plain<FORM>(of, self, steps, sums);
        if (of.parts == 1 || gather_parts(of, warp, sums))
            store_sums(of, place, warp, sums);
    }
    wait_for_boxes();
}

DEVICE void set_up(product of, uint32_t warp)
{
    const uint32_t consumers = of.warpgroups * 4;
    if (warp == OPERAND_WARP && lane_index() == 0) {
        prefetch_map(of.a_map);
        prefetch_map(of.b_map);
        if (of.store == HOPPER_STORE_BOXES)
            prefetch_map(of.out_map);
    } else if (warp == SCALE_WARP) {
        const bool of_stage = lane_index() < HOPPER_MAX_STAGES;
        ring own = of_stage ? stage_ring(of) : scale_ring(of);
        own.index = lane_index() % HOPPER_MAX_STAGES;
        barrier_init(own.full(), of_stage ? 1 : LANES);
        barrier_init(own.empty(), of_stage ? consumers * team_size(of) : consumers);
        publish_barriers();
    }
    __syncthreads();
    if (team_size(of) > 1)
        cluster_meet();
    wait_for_earlier_kernels();
}

/* All threads take part in gather_parts's barrier, and no block ends while its sums are read. */
DEVICE void finish(product of, bool has_gathered)
{
    __syncwarp();
    if (of.parts > 1 && !has_gathered)
        cluster_meet();
    if (of.parts > 1)
        cluster_meet();
}

template <typename FORM> DEVICE void run_block(product of)
{
    const uint32_t warp = settled(threadIdx.x / LANES);
    set_up(of, warp);
    if (warp >= OPERAND_WARP) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
        if (warp == OPERAND_WARP && lane_index() == 0)
            load_operands<FORM>(of);
        else if (FORM::SCALED && warp == SCALE_WARP)
            load_scales<FORM>(of);
        asm volatile("cp.async.wait_all;" ::: "memory");
        finish(of, false);
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
        const bool multiplies = warp / 4 < of.warpgroups;
        if (multiplies)
            multiply_tiles<FORM>(of, warp);
        finish(of, multiplies);
    }
}

/* tiling.c lists the same names, widths and runs. */
#define KERNEL(name, ...)                                                                          \
    extern "C" __global__ __launch_bounds__(HOPPER_THREADS, 1) void name(                          \
        const __grid_constant__ hopper_product_args args)                                          \
    {                                                                                              \
        run_block<form<__VA_ARGS__>>(args);                                                        \
    }

KERNEL(e4m3_32, element::e4m3, 32, 1, 32)
KERNEL(e4m3_64, element::e4m3, 64, 1, 64)
KERNEL(e4m3_112, element::e4m3, 112, 1, 16)
KERNEL(e4m3_128, element::e4m3, 128, 1, 128)
KERNEL(e4m3_176, element::e4m3, 176, 1, 16)
KERNEL(e4m3_192, element::e4m3, 192, 1, 64)
KERNEL(e4m3_256, element::e4m3, 128, 2, 128)
KERNEL(e4m3_row_scales, element::e4m3, 128, 1, 1)
KERNEL(f16_256, element::f16, 256, 1, 256)
KERNEL(bf16_256, element::bf16, 256, 1, 256)
