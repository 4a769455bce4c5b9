/* Hopper's barriers, clusters and asynchronous copies. Shared memory goes by 32-bit addresses. */
#ifndef CUDA_HOPPER_PTX_CUH
#define CUDA_HOPPER_PTX_CUH

#include <cuda.h>
#include <stdint.h>

#define DEVICE static __device__ __forceinline__

constexpr uint32_t LANES = 32, ALL_LANES = 0xffffffff;

DEVICE uint32_t lane_index()
{
    return threadIdx.x % LANES;
}

/* Always the same lane of the warp. The compiler knows that it is alone, and so issues its copies
 * and barrier instructions without a loop over the lanes. */
DEVICE bool is_leader()
{
    uint32_t chosen;
    asm volatile("{\n"
                 ".reg .pred leads;\n"
                 "elect.sync _|leads, 0xffffffff;\n"
                 "selp.u32 %0, 1, 0, leads;\n"
                 "}"
                 : "=r"(chosen));
    return chosen;
}

/* A kernel may start before the one ahead of it has ended, and reads nothing until this. */
DEVICE void wait_for_earlier_kernels()
{
    asm volatile("griddepcontrol.wait;\n"
                 "griddepcontrol.launch_dependents;" ::
                     : "memory");
}

/* The runs of 16 bytes that lie wholly between the two addresses. */
DEVICE void ask_into_l2(uint64_t start, uint64_t end)
{
#if __CUDA_ARCH__ == 900
    start = (start + 15) & -(uint64_t)16;
    end &= -(uint64_t)16;
    if (start < end)
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(start),
                     "r"((uint32_t)(end - start)));
#endif
}

DEVICE uint32_t cluster_rank()
{
    uint32_t rank;
    asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
    return rank;
}

DEVICE uint32_t cluster_index()
{
    uint32_t index;
    asm("mov.u32 %0, %%clusterid.x;" : "=r"(index));
    return index;
}

DEVICE uint32_t cluster_count()
{
    uint32_t count;
    asm("mov.u32 %0, %%nclusterid.x;" : "=r"(count));
    return count;
}

DEVICE void cluster_sync()
{
    asm volatile("barrier.cluster.arrive;\n"
                 "barrier.cluster.wait;" ::
                     : "memory");
}

/* The same, where no thread reads what another wrote. */
DEVICE void cluster_meet()
{
    asm volatile("barrier.cluster.arrive.relaxed;\n"
                 "barrier.cluster.wait;" ::
                     : "memory");
}

DEVICE uint32_t in_block(uint32_t address, uint32_t rank)
{
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
    return address;
}

DEVICE void barrier_init(uint32_t barrier, uint32_t arrivals)
{
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals)
                 : "memory");
}

DEVICE void publish_barriers()
{
    asm volatile("fence.mbarrier_init.release.cluster;\n"
                 "fence.proxy.async.shared::cta;" ::
                     : "memory");
}

DEVICE bool barrier_has_passed(uint32_t barrier, uint32_t phase)
{
    uint32_t passed;
    asm volatile("{\n"
                 ".reg .pred done;\n"
                 "mbarrier.test_wait.parity.shared::cta.b64 done, [%1], %2;\n"
                 "selp.u32 %0, 1, 0, done;\n"
                 "}"
                 : "=r"(passed)
                 : "r"(barrier), "r"(phase)
                 : "memory");
    return passed;
}

DEVICE void barrier_wait(uint32_t barrier, uint32_t phase)
{
    asm volatile("{\n"
                 ".reg .pred done;\n"
                 "again:\n"
                 "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
                 "@!done bra again;\n"
                 "}" ::"r"(barrier),
                 "r"(phase)
                 : "memory");
}

DEVICE void barrier_arrive(uint32_t barrier)
{
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

/* `barrier` comes from in_block. */
DEVICE void barrier_arrive_in_cluster(uint32_t barrier)
{
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(barrier) : "memory");
}

DEVICE void barrier_expect(uint32_t barrier, uint32_t bytes)
{
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
}

DEVICE void copy_float(uint32_t target, const float *source)
{
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(target), "l"(source) : "memory");
}

/* Arrives once this thread's copy_floats are done. */
DEVICE void barrier_arrive_after_copies(uint32_t barrier)
{
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

DEVICE void prefetch_map(const CUtensorMap &map)
{
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

/* Where a box of a tensor map starts. */
struct corner {
    int32_t column, row, matrix;
};

DEVICE void load_box(uint32_t target, const CUtensorMap &map, corner at, uint32_t barrier)
{
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%2, %3, %4}], [%5];" ::"r"(target),
                 "l"(&map), "r"(at.column), "r"(at.row), "r"(at.matrix), "r"(barrier)
                 : "memory");
}

/* To the same address and barrier in each block whose rank's bit is set. */
DEVICE void multicast_box(uint32_t target, const CUtensorMap &map, corner at, uint32_t barrier,
                          uint16_t blocks)
{
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 ".multicast::cluster [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(target),
                 "l"(&map), "r"(at.column), "r"(at.row), "r"(at.matrix), "r"(barrier), "h"(blocks)
                 : "memory");
}

/* COUNT boxes that follow each other in `source` and along a row. All lanes of the warp that wrote
 * them call it. */
template <int COUNT, int COLUMNS, uint32_t BYTES>
DEVICE void send_boxes(const CUtensorMap &map, corner at, uint32_t source)
{
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncwarp();
    if (!is_leader())
        return;
#pragma unroll
    for (int box = 0; box < COUNT; box++)
        asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], "
                     "[%4];" ::"l"(&map),
                     "r"(at.column + box * COLUMNS), "r"(at.row), "r"(at.matrix),
                     "r"(source + box * BYTES)
                     : "memory");
    asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

/* Until the warp's send_boxes have read their sources. */
DEVICE void wait_for_boxes()
{
    asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
    __syncwarp();
}

DEVICE float load_float(uint32_t address)
{
    float value;
    asm volatile("ld.shared.f32 %0, [%1];" : "=f"(value) : "r"(address));
    return value;
}

DEVICE void store_matrices(uint32_t row_address, const uint32_t (&pairs)[4])
{
    asm volatile(
        "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row_address),
        "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
        : "memory");
}

/* `address` comes from in_block. */
DEVICE float4 load_from_cluster(uint32_t address)
{
    float4 four;
    asm volatile("ld.shared::cluster.v4.f32 {%0, %1, %2, %3}, [%4];"
                 : "=f"(four.x), "=f"(four.y), "=f"(four.z), "=f"(four.w)
                 : "r"(address)
                 : "memory");
    return four;
}

#endif
