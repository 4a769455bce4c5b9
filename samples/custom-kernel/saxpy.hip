/* The kernel for hip: hipcc --genco saxpy.hip. With HIP's headers, the attribute is __global__ and
 * the built-in functions are blockIdx.x, blockDim.x and threadIdx.x. */
#include "saxpy.h"

extern "C" __attribute__((global)) void saxpy(float a, saxpy_vectors vectors)
{
    const int64_t i =
        (int64_t)__builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() +
        __builtin_amdgcn_workitem_id_x();
    if (i < vectors.count)
        vectors.y[i] += a * vectors.x[i];
}
