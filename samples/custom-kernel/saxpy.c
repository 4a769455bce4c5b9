/* The kernel for cpu: cc -shared -fPIC saxpy.c -o saxpy.so */
#include <devplug/modules.h>

#include "saxpy.h"

void saxpy(const dp_block *block, float a, saxpy_vectors vectors);

void saxpy(const dp_block *block, float a, saxpy_vectors vectors)
{
    const int64_t first = (int64_t)block->index[0] * block->threads[0];
    for (int64_t i = first; i < first + block->threads[0] && i < vectors.count; i++)
        vectors.y[i] += a * vectors.x[i];
}
