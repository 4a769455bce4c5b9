/* The kernel for cuda: nvcc -ptx saxpy.cu */
#include "saxpy.h"

extern "C" __global__ void saxpy(float a, saxpy_vectors vectors)
{
    const int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < vectors.count)
        vectors.y[i] += a * vectors.x[i];
}
