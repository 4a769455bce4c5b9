/* Reading and writing the places that tensors of indices name. */
#ifndef PADDLE_DEVPLUG_KERNELS_INDEX_H
#define PADDLE_DEVPLUG_KERNELS_INDEX_H

#include "kernel.h"

namespace paddle_devplug::kernels
{

/* Each row of `rows`, which is [..., K], indexes the first K axes of x. */
Array gather_rows(In x, In rows);
/* Writes into x itself, and gives it back. */
Array put_rows(In x, In rows, const Argument &values, bool accumulate);
/* i64 [n, rank]: the indices of what is not zero. Waits for the stream. */
Array nonzero_rows(In x);

} // namespace paddle_devplug::kernels

#endif
