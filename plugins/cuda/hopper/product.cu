/* Block-scaled e4m3 and grouped 16-bit products on Hopper's tensor cores.
 *
 * A persistent block has two threads that stream a and b into a ring of stages by TMA, a warp that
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
constexpr uint32_t WARPS = HOPPER_THREADS / LANES;
constexpr uint32_t B_WARP = 8, A_WARP = 9, SCALE_WARP = 10; /* those before them multiply */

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

template <typename FORM> DEVICE void load_operand(product of, bool is_b)
{
    const CUtensorMap &map = is_b ? of.b_map : of.a_map;
    const bool is_shared = of.sharing == (is_b ? HOPPER_SHARE_B : HOPPER_SHARE_A);
    const uint32_t rows = is_b ? FORM::COLUMNS : tile_rows(of);
    const uint32_t start = shared_address(is_b ? tile_rows(of) * HOPPER_STEP_BYTES : 0);
    ring stages = stage_ring(of);
    for (uint32_t unit = cluster_index(); unit < of.units; unit += cluster_count()) {
        const tile place = find_tile(of, unit, FORM::COLUMNS);
#pragma unroll 1
        for (int32_t step = place.first; step < place.end; step++, stages.advance()) {
            const corner at = {step_place(of, step) * FORM::STEP_ELEMENTS,
                               is_b ? place.column : place.row,
                               is_b ? place.b_matrix : place.a_matrix};
            const uint32_t target = start + stages.index * stage_bytes(of, FORM::COLUMNS);
            stages.wait_until_empty();
            barrier_expect(stages.full(), rows * HOPPER_STEP_BYTES);
            if (is_shared)
                load_shared_operand(of, place, target, map, at, rows, stages.full());
            else
                load_box(target, map, at, stages.full());
        }
    }
    /* The block must outlive its partner's last signals. */
    for (int32_t i = 0; team_size(of) > 1 && i < of.stages; i++, stages.advance())
        stages.wait_until_empty();
}

/* One step's scales for every eighth row and run. Rows beyond a are never stored, and get none. */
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
    const int32_t rows = min((int32_t)tile_rows(of), of.rows - place.row);
    /* nvcc 13.0 hangs on a pointer that advances with this loop. */
#pragma unroll 2
    for (int32_t row = first; row < rows; row += stride)
        copy_float(slot + (row * HOPPER_SCALE_STEPS + step) * sizeof(float),
                   a + (place.row + row) * of.a_scale.strides[1]);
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
    uint32_t stage_offset;
    uint32_t row_scale, b_scale; /* the thread's first, in the first slot */
    uint32_t signal;    /* the first stage's barrier in the block that this lane tells, or 0 */
    bool stage_is_full; /* as seen while the last wgmmas ran */
};

/* The compiler keeps the result in a register, and does not work it out again between wgmmas. */
DEVICE uint32_t settled(uint32_t value)
{
    return __shfl_sync(ALL_LANES, value, 0);
}

DEVICE uint32_t settled_in_lane(uint32_t value)
{
    return __shfl_sync(ALL_LANES, value, lane_index());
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
    self.row_scale = settled_in_lane(shared_address(of.scales_offset) +
                                     (warp * HOPPER_WARP_ROWS + lane_index() / 4) *
                                         HOPPER_SCALE_STEPS * sizeof(float));
    self.b_scale = settled(shared_address(of.scales_offset) + SLOT_B_SCALES * sizeof(float));
    self.signal = settled_in_lane(lane_index() < team_size(of)
                                      ? in_block(self.stages.empty(), cluster_rank() ^ lane_index())
                                      : 0);
    return self;
}

DEVICE uint64_t rows_in_stage(const consumer &self, uint32_t rows, uint32_t bytes_on)
{
    return describe_rows(rows + self.stage_offset + bytes_on / 16);
}

DEVICE void next_stage(consumer &self)
{
    self.stages.advance();
    self.stage_offset = self.stages.index * self.stage_step;
}

/* Either block of a team may fill the stage next, so both are told. */
DEVICE void release_stage(const consumer &self, uint32_t index)
{
    if (self.signal)
        barrier_arrive_in_cluster(self.signal + 16 * index);
}

/* The scales of a thread's sums in one step. Those of single columns stay in shared memory. */
template <typename FORM> struct step_scales {
    float rows[2];
    float runs[FORM::RUN == 1 ? 1 : FORM::RUNS];
    uint32_t columns;

    __device__ step_scales(uint32_t of_row, uint32_t of_b)
    {
        rows[0] = load_float(of_row);
        rows[1] = load_float(of_row + 8 * HOPPER_SCALE_STEPS * sizeof(float));
        columns = of_b + lane_index() % 4 * sizeof(float2);
#pragma unroll
        for (int run = 0; FORM::RUN > 1 && run < FORM::RUNS; run++)
            runs[run] = load_float(of_b + run * sizeof(float));
    }

    __device__ float of_sum(int i) const
    {
        const int column = i / 4 * 8 + i % 2;
        return rows[i / 2 % 2] * (FORM::RUN == 1
                                      ? ((const float *)__cvta_shared_to_generic(columns))[column]
                                      : runs[column / FORM::RUN]);
    }
};

template <typename FORM>
DEVICE void multiply_block(consumer &self, const step_scales<FORM> &scales,
                           float (&sums)[FORM::COLUMNS / 2], float (&block)[FORM::WIDTH / 2])
{
    const uint32_t stage = self.stages.index;
    if (!self.stage_is_full)
        self.stages.wait_until_full();
#pragma unroll
    for (int wave = 0; wave < FORM::WAVES; wave++) {
        const bool is_last = wave == FORM::WAVES - 1;
        const uint32_t first_column = wave * FORM::WIDTH * HOPPER_STEP_BYTES;
        pin(block);
        wgmma_begin();
#pragma unroll
        for (int k = 0; k < WGMMAS; k++)
            wgmma<FORM::ELEMENT>(block, rows_in_stage(self, self.a, k * WGMMA_BYTES),
                                 rows_in_stage(self, self.b, first_column + k * WGMMA_BYTES),
                                 k > 0);
        wgmma_commit();
        if (is_last) {
            next_stage(self);
            self.stage_is_full = self.stages.is_full();
        }
        wgmma_wait<0>();
        pin(block);
        if (is_last)
            release_stage(self, stage);
#pragma unroll
        for (int i = 0; i < FORM::WIDTH / 2; i++) {
            const int place = wave * FORM::WIDTH / 2 + i;
            sums[place] = fmaf(scales.of_sum(place), block[i], sums[place]);
        }
    }
}

/* Scales are read before the wgmmas: anywhere later, the compiler moves their loads in between. */
template <typename FORM>
DEVICE void multiply_scaled(product of, consumer &self, int32_t steps,
                            float (&sums)[FORM::COLUMNS / 2])
{
    float block[FORM::WIDTH / 2];
    for (; steps > 0; steps -= HOPPER_SCALE_STEPS, self.slots.advance()) {
        uint32_t of_b = self.b_scale + self.slots.index * of.slot_bytes;
        uint32_t of_row = self.row_scale + self.slots.index * of.slot_bytes;
        self.slots.wait_until_full();
#pragma unroll 1
        for (int32_t left = min(steps, HOPPER_SCALE_STEPS); left > 0; left--) {
            multiply_block<FORM>(self, step_scales<FORM>(of_row, of_b), sums, block);
            of_row += sizeof(float);
            of_b += FORM::RUNS * sizeof(float);
        }
        __syncwarp();
        if (lane_index() == 0)
            barrier_arrive(self.slots.empty());
    }
}

/* The tensor cores sum 16-bit products in f32, so one step's wgmmas queue behind the last's. */
template <typename FORM>
DEVICE void multiply_plain(consumer &self, int32_t steps, float (&sums)[FORM::COLUMNS / 2])
{
    uint32_t in_use = 0;
    pin(sums);
#pragma unroll 1
    for (int32_t step = 0; step < steps; step++, next_stage(self)) {
        self.stages.wait_until_full();
        wgmma_begin();
#pragma unroll
        for (int k = 0; k < WGMMAS; k++)
            wgmma<FORM::ELEMENT>(sums, rows_in_stage(self, self.a, k * WGMMA_BYTES),
                                 rows_in_stage(self, self.b, k * WGMMA_BYTES), true);
        wgmma_commit();
        wgmma_wait<1>();
        if (step > 0)
            release_stage(self, in_use);
        in_use = self.stages.index;
    }
    wgmma_wait<0>();
    pin(sums);
    if (steps > 0)
        release_stage(self, in_use);
}

/* Each warp's sums go to one of the parts, by way of the stages, which are no longer needed.
 * Returns whether they are here. */
template <int COUNT> DEVICE bool gather_parts(product of, uint32_t warp, float (&sums)[COUNT])
{
    const bool here = warp % of.parts == team_part(of);
    const uint32_t offset = (warp * COUNT / 4 * LANES + lane_index()) * sizeof(float4);
    asm volatile("bar.sync 1, %0;" ::"r"(of.warpgroups * 4 * LANES) : "memory");
    /* Neighbours swap places on the way, which keeps the sums in the banks that `apart` does. */
    if (!here) {
#pragma unroll
        for (int i = 0; i < COUNT; i += 4)
            ((float4 *)(shared + offset))[i / 4 * LANES] = {sums[i + 1], sums[i], sums[i + 3],
                                                            sums[i + 2]};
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
            sums[i + 1] += four.x;
            sums[i] += four.y;
            sums[i + 3] += four.z;
            sums[i + 2] += four.w;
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
            multiply_plain<FORM>(self, steps, sums);
        if (of.parts == 1 || gather_parts(of, warp, sums))
            store_sums(of, place, warp, sums);
    }
    wait_for_boxes();
}

DEVICE void start_ring(ring own, uint32_t first, uint32_t fillers, uint32_t users)
{
#pragma unroll 1
    for (own.index = first; own.index < own.length; own.index += WARPS) {
        barrier_init(own.full(), fillers);
        barrier_init(own.empty(), users);
    }
}

/* A warp starts one barrier at a time, so all of them help. */
DEVICE void set_up(product of, uint32_t warp)
{
    const uint32_t consumers = of.warpgroups * 4;
    if (is_leader()) {
        if (warp == B_WARP)
            prefetch_map(of.b_map);
        if (warp == A_WARP)
            prefetch_map(of.a_map);
        if (warp == SCALE_WARP && of.store == HOPPER_STORE_BOXES)
            prefetch_map(of.out_map);
        start_ring(stage_ring(of), warp, 2, consumers * team_size(of));
        start_ring(scale_ring(of), WARPS - 1 - warp, LANES, consumers);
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
    if (warp >= B_WARP) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
        if (FORM::SCALED && warp == SCALE_WARP)
            load_scales<FORM>(of);
        else if (warp <= A_WARP && is_leader())
            load_operand<FORM>(of, warp == B_WARP);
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
