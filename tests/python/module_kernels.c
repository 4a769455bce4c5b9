/* The kernels of the module tests: as C for cpu, as CUDA, HIP and OpenCL C, and as the C++ that the
 * stand-in for HIP runs. The tests append more. */
#ifdef __OPENCL_C_VERSION__
typedef char int8_t;
typedef uchar uint8_t;
typedef short int16_t;
typedef ushort uint16_t;
typedef int int32_t;
typedef uint uint32_t;
typedef long int64_t;
typedef ulong uint64_t;
typedef ulong address; /* clang allows no pointer in a struct that a kernel takes */
#define GLOBAL __global
typedef struct {
    uint size, index[3], grid[3], threads[3];
    __local void *shared;
} dp_block;
#else
#include <devplug/modules.h>
typedef void *address;
#define GLOBAL
#endif

#if defined __OPENCL_C_VERSION__
#define KERNEL(name, ...) __kernel void name(__VA_ARGS__, __local uint32_t *shared_memory)
#define BARE_KERNEL(name) __kernel void name(void)
#define HELPER static
#define AXES(function)                                                                             \
    {                                                                                              \
        function(0), function(1), function(2)                                                      \
    }
#define BLOCK                                                                                      \
    ((dp_block){0, AXES(get_group_id), AXES(get_num_groups), AXES(get_local_size), shared_memory})
#define FIRST_THREAD get_local_linear_id()
#define THREAD_STEP (get_local_size(0) * get_local_size(1) * get_local_size(2))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#elif defined __HIP__
#define KERNEL(name, ...) extern "C" __attribute__((global)) void name(__VA_ARGS__)
#define BARE_KERNEL(name) KERNEL(name)
#define HELPER static __attribute__((device))
#define AMD(name, axis) __builtin_amdgcn_##name##_##axis()
#define AXES(of)                                                                                   \
    {                                                                                              \
        of(x), of(y), of(z)                                                                        \
    }
#define INDEX(axis) AMD(workgroup_id, axis)
#define THREADS(axis) AMD(workgroup_size, axis)
#define BLOCKS(axis) (AMD(grid_size, axis) / THREADS(axis))
#define BLOCK (dp_block{0, AXES(INDEX), AXES(BLOCKS), AXES(THREADS), shared_memory})
#define FIRST_THREAD                                                                               \
    (AMD(workitem_id, x) + THREADS(x) * (AMD(workitem_id, y) + THREADS(y) * AMD(workitem_id, z)))
#define THREAD_STEP (THREADS(x) * THREADS(y) * THREADS(z))
#define BARRIER()                                                                                  \
    (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(),          \
     __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))
extern __attribute__((shared)) uint32_t shared_memory[];
#elif defined __CUDACC__
#define KERNEL(name, ...) extern "C" __global__ void name(__VA_ARGS__)
#define BARE_KERNEL(name) KERNEL(name)
#define HELPER static __device__
#define BLOCK this_block()
#define FIRST_THREAD (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z))
#define THREAD_STEP (blockDim.x * blockDim.y * blockDim.z)
#define BARRIER() __syncthreads()
extern __shared__ uint32_t shared_memory[];

static __device__ dp_block this_block(void)
{
    const dp_block block = {sizeof block,
                            {blockIdx.x, blockIdx.y, blockIdx.z},
                            {gridDim.x, gridDim.y, gridDim.z},
                            {blockDim.x, blockDim.y, blockDim.z},
                            shared_memory};
    return block;
}
#else
#ifdef TWIN
#define DEFINE(name, ...)                                                                          \
    static void name(__VA_ARGS__);                                                                 \
    TWIN(name) void name(__VA_ARGS__)
#else
#define DEFINE(name, ...) void name(__VA_ARGS__)
#endif
#define KERNEL(name, ...) DEFINE(name, const dp_block *block, __VA_ARGS__)
#define BARE_KERNEL(name) DEFINE(name, const dp_block *block __attribute__((unused)))
#define HELPER static
#define BLOCK (*block)
#define FIRST_THREAD 0
#define THREAD_STEP 1
#define BARRIER() (void)0
#endif

typedef struct {
    int64_t values[8];
} large;

HELPER uint32_t block_number(dp_block self)
{
    return self.index[0] + self.grid[0] * (self.index[1] + self.grid[1] * self.index[2]);
}

HELPER void copy_bytes(GLOBAL char *target, const void *source, uint32_t bytes)
{
    for (uint32_t i = 0; i < bytes; i++)
        target[i] = ((const char *)source)[i];
}

BARE_KERNEL(nothing)
{
}

/* Adds to a row of ten for each block, so that a block that runs twice shows. */
KERNEL(geometry, GLOBAL uint32_t *rows)
{
    const dp_block self = BLOCK;
    uint32_t *row = rows + (size_t)10 * block_number(self);
    if (FIRST_THREAD != 0)
        return;
    for (int axis = 0; axis < 3; axis++) {
        row[axis] += self.index[axis];
        row[3 + axis] += self.grid[axis];
        row[6 + axis] += self.threads[axis];
    }
    row[9] += 1;
}

/* Numbers the elements of `out`, each block's part backwards, by way of its shared memory. */
KERNEL(reverse, GLOBAL uint32_t *out, uint32_t count)
{
    const dp_block self = BLOCK;
    const uint32_t first = block_number(self) * count;
    volatile uint32_t *shared = (uint32_t *)self.shared;
    for (uint32_t i = FIRST_THREAD; i < count; i += THREAD_STEP)
        shared[i] = first + i;
    BARRIER();
    for (uint32_t i = FIRST_THREAD; i < count; i += THREAD_STEP)
        out[first + i] = shared[count - 1 - i];
}

/* Reads, dawdles, then writes, so that work on either side that does not wait shows. */
KERNEL(slow_increment, GLOBAL float *x, uint32_t delay)
{
    float *element = x + block_number(BLOCK);
    volatile float value = *element;
    for (uint32_t i = 0; i < delay; i++)
        value = value * 0.5F + value * 0.5F;
    *element = value + 1;
}

/* Each block has a struct of its own to change. */
KERNEL(scribble, GLOBAL int64_t *out, large own)
{
    const uint32_t number = block_number(BLOCK);
    volatile int64_t *value = &own.values[number % 8];
    *value = *value + 1;
    out[number] = *value;
}
