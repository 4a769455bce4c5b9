/* The twin of the sample's kernel. */
#include <samples/custom-kernel/saxpy.h>

#include "twin.h"

void saxpy(const dp_block *block, float a, saxpy_vectors vectors);
twin_function twin_saxpy;

void twin_saxpy(const dp_block *block, void **values)
{
    saxpy(block, *(float *)values[0], *(saxpy_vectors *)values[1]);
}
