/* PyTorch's collectives, on tensors of any layout, by a transport's. They use the current stream.
 */
#ifndef TORCH_DEVPLUG_DISTRIBUTED_COLLECTIVES_H
#define TORCH_DEVPLUG_DISTRIBUTED_COLLECTIVES_H

#include "transport.h"

namespace torch_devplug
{

using at::TensorList;

/* Sends and receives that run together, each list in the order of its calls. */
struct Batch {
    std::vector<Message> incoming;
    std::vector<Message> outgoing;
};

/* Each checks its arguments before it queues anything. */
struct Collectives {
    void all_reduce(const Tensor &tensor, const c10d::ReduceOp &op) const;
    void reduce(const Tensor &tensor, const c10d::ReduceOp &op, int64_t root) const;
    void broadcast(const Tensor &tensor, int64_t root) const;
    void all_gather(const Tensor &target, const Tensor &source) const;
    void all_gather(TensorList targets, const Tensor &source) const;
    void reduce_scatter(const Tensor &target, const Tensor &source, const c10d::ReduceOp &op) const;
    void reduce_scatter(const Tensor &target, TensorList sources, const c10d::ReduceOp &op) const;
    /* The splits are of the first dimension, and even if they are empty. */
    void all_to_all(const Tensor &target, IntArrayRef target_splits, const Tensor &source,
                    IntArrayRef source_splits) const;
    void all_to_all(TensorList targets, TensorList sources) const;
    /* Only the root's list is read. */
    void gather(TensorList targets, const Tensor &source, int64_t root) const;
    void scatter(const Tensor &target, TensorList sources, int64_t root) const;
    void exchange(const Batch &batch) const;

    Transport &transport;
    int rank;
    int ranks;
};

} // namespace torch_devplug

#endif
