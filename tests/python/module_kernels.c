/* The kernels of the module tests, as C for cpu and as CUDA C++. The tests append more. */
#include <devplug/modules.h>

#ifdef __CUDACC__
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
#define KERNEL(name, ...) void name(const dp_block *block, __VA_ARGS__)
#define BARE_KERNEL(name) void name(const dp_block *block __attribute__((unused)))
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

BARE_KERNEL(nothing)
{
}

/* Adds to a row of ten for each block, so that a block that runs twice shows. */
KERNEL(geometry, uint32_t *rows)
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
KERNEL(reverse, uint32_t *out, uint32_t count)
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
KERNEL(slow_increment, float *x, uint32_t delay)
{
    float *element = x + block_number(BLOCK);
    volatile float value = *element;
    for (uint32_t i = 0; i < delay; i++)
        value = value * 0.5F + value * 0.5F;
    *element = value + 1;
}

/* Each block has a struct of its own to change. */
KERNEL(scribble, int64_t *out, large own)
{
    const uint32_t number = block_number(BLOCK);
    volatile int64_t *value = &own.values[number % 8];
    *value = *value + 1;
    out[number] = *value;
}
