/* A tensor of any rank as rows of its last axis. */
#ifndef CUDA_MATRIX_H
#define CUDA_MATRIX_H

#include <stdbool.h>

#include <devplug/plugin.h>

/* Whether one stride steps through all rows, which then make *out_matrix. */
static inline bool cuda_as_matrix(const dp_tensor *tensor, dp_tensor *out_matrix)
{
    const int32_t last = tensor->rank - 1;
    int64_t rows = 1, stride = 0;
    bool is_even = true;
    for (int32_t axis = last; axis-- > 0; rows *= tensor->shape[axis]) {
        if (tensor->shape[axis] > 1 && rows == 1)
            stride = tensor->strides[axis];
        is_even &= tensor->shape[axis] == 1 || tensor->strides[axis] == stride * rows;
    }
    *out_matrix = (dp_tensor){.data = tensor->data,
                              .dtype = tensor->dtype,
                              .rank = 2,
                              .shape = {rows, tensor->shape[last]},
                              .strides = {stride, tensor->strides[last]}};
    return is_even;
}

#endif
