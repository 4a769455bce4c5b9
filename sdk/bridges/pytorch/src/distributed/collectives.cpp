#include "collectives.h"

#include "../argument.h"
#include "../runtime/tensors.h"

#include <c10/util/strides.h>

#include <algorithm>
#include <map>
#include <numeric>

namespace torch_devplug
{
namespace
{

/* Layouts */

bool is_packed(const Tensor &tensor)
{
    return tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg();
}

Tensor room_like(const Tensor &tensor)
{
    return empty(tensor.sizes(), tensor.scalar_type(), tensor.device().index());
}

Tensor packed_copy(const Tensor &tensor)
{
    Tensor copy = room_like(tensor);
    copy_on_device(copy, tensor);
    return copy;
}

Tensor packed(const Tensor &tensor)
{
    return is_packed(tensor) ? tensor : packed_copy(tensor);
}

/* Where a result for `target` arrives, for `unpack` to take it from. */
Tensor landing(const Tensor &target)
{
    return is_packed(target) ? target : room_like(target);
}

void unpack(const Tensor &target, const Tensor &landed)
{
    if (!landed.is_same(target))
        copy_on_device(target, landed);
}

/* The elements of a packed tensor from `start` on, in the shape of `model`. */
Tensor block_like(const Tensor &model, const Tensor &whole, uint64_t start)
{
    return alias(whole.storage(), whole.scalar_type(), model.sizes(),
                 c10::contiguous_strides(model.sizes()),
                 whole.storage_offset() + static_cast<int64_t>(start));
}

Counts counts_of(TensorList tensors)
{
    Counts counts;
    for (const Tensor &tensor : tensors)
        counts.push_back(tensor.numel());
    return counts;
}

bool are_even(const Counts &counts)
{
    return std::ranges::adjacent_find(counts, std::not_equal_to()) == counts.end();
}

Tensor room_for(const Counts &counts, const Tensor &model)
{
    const int64_t total = c10::sum_integers(counts);
    return empty({total}, model.scalar_type(), model.device().index());
}

Tensor join(TensorList sources, const Tensor &model)
{
    Tensor whole = room_for(counts_of(sources), model);
    uint64_t start = 0;
    for (const Tensor &source : sources) {
        copy_on_device(block_like(source, whole, start), source);
        start += source.numel();
    }
    return whole;
}

void share_out(TensorList targets, const Tensor &whole)
{
    uint64_t start = 0;
    for (const Tensor &target : targets) {
        copy_on_device(target, block_like(target, whole, start));
        start += target.numel();
    }
}

/* Checks */

void check_peer(int64_t peer, int ranks)
{
    TORCH_CHECK_VALUE(peer >= 0 && peer < ranks, "There is no rank ", peer, " in this group of ",
                      ranks);
}

void check_dtype(const Tensor &tensor, const Tensor &model)
{
    TORCH_CHECK_TYPE(tensor.dtype() == model.dtype(), "A collective's tensors need one dtype, not ",
                     tensor.scalar_type(), " and ", model.scalar_type());
}

void check_count(const Tensor &tensor, const Tensor &model, int times = 1)
{
    check_dtype(tensor, model);
    TORCH_CHECK_VALUE(tensor.numel() == times * model.numel(), "Expected a tensor of ",
                      times * model.numel(), " elements to go with the one of shape ",
                      model.sizes(), ", but got one of shape ", tensor.sizes());
}

/* `own` is what this rank gives or gets. */
void check_list(TensorList tensors, const Tensor &own, int rank, int ranks)
{
    TORCH_CHECK_VALUE(std::ssize(tensors) == ranks, "Expected a tensor for each of ", ranks,
                      " ranks, but got ", tensors.size());
    for (const Tensor &tensor : tensors)
        check_dtype(tensor, own);
    check_count(tensors[rank], own);
}

Counts counts_of_splits(const Tensor &tensor, IntArrayRef splits, int ranks)
{
    TORCH_CHECK_VALUE(tensor.dim() > 0, "all_to_all_single cannot split a scalar");
    const int64_t rows = tensor.size(0);
    const std::vector<int64_t> parts =
        splits.empty() ? std::vector<int64_t>(ranks, rows / ranks) : splits.vec();
    const auto fits = [rows](int64_t part) { return part >= 0 && part <= rows; };
    TORCH_CHECK_VALUE(std::ssize(parts) == ranks && std::ranges::all_of(parts, fits) &&
                          c10::sum_integers(parts) == rows,
                      rows, " rows cannot be split among ", ranks, " ranks as ",
                      IntArrayRef(parts));
    Counts counts(parts.begin(), parts.end());
    for (uint64_t &count : counts)
        count *= c10::multiply_integers(tensor.sizes().slice(1));
    return counts;
}

/* Reductions */

dp_reduction reduction_of_bools(c10d::ReduceOp::RedOpType op)
{
    using Op = c10d::ReduceOp;
    if (op == Op::SUM || op == Op::MAX || op == Op::BOR)
        return DP_REDUCE_MAX;
    TORCH_CHECK_TYPE(op == Op::PRODUCT || op == Op::MIN || op == Op::BAND,
                     "devplug reduces bool by SUM, MAX or BOR, for or, and by PRODUCT, MIN or "
                     "BAND, for and");
    return DP_REDUCE_MIN;
}

dp_reduction reduction_of(c10d::ReduceOp::RedOpType op, const Tensor &tensor)
{
    using Op = c10d::ReduceOp;
    const ScalarType dtype = c10::toRealValueType(tensor.scalar_type());
    if (dtype == at::kBool)
        return reduction_of_bools(op);
    TORCH_CHECK_TYPE(dtype_of(dtype) && !c10::isFloat8Type(dtype), "devplug cannot reduce ", dtype);
    TORCH_CHECK_TYPE(!tensor.is_complex() || op == Op::SUM || op == Op::AVG,
                     "Complex numbers are reduced only by SUM or AVG");
    switch (op) {
    case Op::SUM:
        return DP_REDUCE_SUM;
    case Op::PRODUCT:
        return DP_REDUCE_PRODUCT;
    case Op::MIN:
        return DP_REDUCE_MIN;
    case Op::MAX:
        return DP_REDUCE_MAX;
    case Op::AVG:
        TORCH_CHECK_TYPE(c10::isFloatingType(dtype), "AVG is for floats, not ", dtype);
        return DP_REDUCE_MEAN;
    default:
        C10_THROW_ERROR(NotImplementedError,
                        "devplug reduces numbers by SUM, PRODUCT, MIN, MAX or AVG");
    }
}

/* Neither NCCL nor gloo reduces i16. */
Tensor room_to_reduce(const Tensor &tensor)
{
    return tensor.scalar_type() == at::kShort
               ? empty(tensor.sizes(), at::kInt, tensor.device().index())
               : landing(tensor);
}

Tensor reducible(const Tensor &tensor)
{
    Tensor room = room_to_reduce(tensor);
    unpack(room, tensor);
    return room;
}

/* Of a packed tensor. */
Tensor as_real(const Tensor &tensor)
{
    if (!tensor.is_complex())
        return tensor;
    return alias(tensor.storage(), c10::toRealValueType(tensor.scalar_type()), {2 * tensor.numel()},
                 {1}, 2 * tensor.storage_offset());
}

/* Batches */

struct Step {
    Message incoming;
    Message outgoing;
};

/* A message's step is how far round the ranks it goes, and how many of the batch went that way
 * before it. If both of its ends batch the same messages they find the same, and all ranks take
 * their steps in order, so none waits for one that waits for it. */
std::map<std::pair<int, int>, Step> schedule(const Batch &batch, int rank, int ranks)
{
    std::map<std::pair<int, int>, Step> steps;
    std::map<int, int> received;
    std::map<int, int> sent;
    for (const Message &message : batch.incoming) {
        check_peer(message.peer, ranks);
        steps[{(rank - message.peer + ranks) % ranks, received[message.peer]++}].incoming = message;
    }
    for (const Message &message : batch.outgoing) {
        check_peer(message.peer, ranks);
        steps[{(message.peer - rank + ranks) % ranks, sent[message.peer]++}].outgoing = message;
    }
    TORCH_CHECK_VALUE(sent[rank] == received[rank],
                      "What a rank sends itself, it must receive in the same batch_isend_irecv");
    for (int turn = 0; turn < sent[rank]; turn++)
        check_count(steps[{0, turn}].incoming.tensor, steps[{0, turn}].outgoing.tensor);
    return steps;
}

} // namespace

void Collectives::all_reduce(const Tensor &tensor, const c10d::ReduceOp &op) const
{
    const dp_reduction how = reduction_of(op, tensor);
    const Tensor data = reducible(tensor);
    transport.all_reduce(as_real(data), how);
    unpack(tensor, data);
}

void Collectives::reduce(const Tensor &tensor, const c10d::ReduceOp &op, int64_t root) const
{
    check_peer(root, ranks);
    all_reduce(rank == root ? tensor : packed_copy(tensor), op);
}

void Collectives::broadcast(const Tensor &tensor, int64_t root) const
{
    check_peer(root, ranks);
    const Tensor data = rank == root ? packed(tensor) : landing(tensor);
    transport.broadcast(data, static_cast<int>(root));
    if (rank != root)
        unpack(tensor, data);
}

void Collectives::all_gather(const Tensor &target, const Tensor &source) const
{
    check_count(target, source, ranks);
    const Tensor landed = landing(target);
    transport.all_gather(landed, packed(source));
    unpack(target, landed);
}

void Collectives::all_gather(TensorList targets, const Tensor &source) const
{
    check_list(targets, source, rank, ranks);
    const Counts counts = counts_of(targets);
    if (are_even(counts)) {
        const Tensor whole = room_for(counts, source);
        all_gather(whole, source);
        return share_out(targets, whole);
    }
    share_out(targets[rank], packed_copy(source));
    for (int root = 0; root < ranks; root++)
        broadcast(targets[root], root);
}

void Collectives::reduce_scatter(const Tensor &target, const Tensor &source,
                                 const c10d::ReduceOp &op) const
{
    check_count(source, target, ranks);
    const dp_reduction how = reduction_of(op, target);
    const Tensor landed = room_to_reduce(target);
    transport.reduce_scatter(as_real(landed), as_real(reducible(source)), how);
    unpack(target, landed);
}

void Collectives::reduce_scatter(const Tensor &target, TensorList sources,
                                 const c10d::ReduceOp &op) const
{
    check_list(sources, target, rank, ranks);
    const Counts counts = counts_of(sources);
    const Tensor whole = join(sources, target);
    if (are_even(counts))
        return reduce_scatter(target, whole, op);
    all_reduce(whole, op);
    const uint64_t start = std::accumulate(counts.begin(), counts.begin() + rank, uint64_t{0});
    copy_on_device(target, block_like(target, whole, start));
}

void Collectives::all_to_all(const Tensor &target, IntArrayRef target_splits, const Tensor &source,
                             IntArrayRef source_splits) const
{
    check_dtype(target, source);
    const Counts target_counts = counts_of_splits(target, target_splits, ranks);
    const Counts source_counts = counts_of_splits(source, source_splits, ranks);
    TORCH_CHECK_VALUE(target_counts[rank] == source_counts[rank], "Rank ", rank, " sends itself ",
                      source_counts[rank], " elements, and expects ", target_counts[rank]);
    const Tensor landed = landing(target);
    transport.all_to_all(landed, target_counts, packed(source), source_counts);
    unpack(target, landed);
}

void Collectives::all_to_all(TensorList targets, TensorList sources) const
{
    TORCH_CHECK_VALUE(std::ssize(sources) == ranks, "Expected a tensor for each of ", ranks,
                      " ranks, but got ", sources.size());
    check_list(targets, sources[rank], rank, ranks);
    check_list(sources, targets[rank], rank, ranks);
    const Counts target_counts = counts_of(targets);
    const Tensor whole = room_for(target_counts, targets[rank]);
    transport.all_to_all(whole, target_counts, join(sources, whole), counts_of(sources));
    share_out(targets, whole);
}

void Collectives::gather(TensorList targets, const Tensor &source, int64_t root) const
{
    check_peer(root, ranks);
    if (rank == root)
        check_list(targets, source, rank, ranks);
    const Counts target_counts = rank == root ? counts_of(targets) : Counts(ranks);
    Counts source_counts(ranks);
    source_counts[root] = source.numel();
    const Tensor whole = room_for(target_counts, source);
    transport.all_to_all(whole, target_counts, packed(source), source_counts);
    if (rank == root)
        share_out(targets, whole);
}

void Collectives::scatter(const Tensor &target, TensorList sources, int64_t root) const
{
    check_peer(root, ranks);
    if (rank == root)
        check_list(sources, target, rank, ranks);
    Counts target_counts(ranks);
    target_counts[root] = target.numel();
    const Tensor landed = landing(target);
    transport.all_to_all(landed, target_counts, join(rank == root ? sources : TensorList(), target),
                         rank == root ? counts_of(sources) : Counts(ranks));
    unpack(target, landed);
}

void Collectives::exchange(const Batch &batch) const
{
    for (const auto &[place, step] : schedule(batch, rank, ranks)) {
        const Tensor &target = step.incoming.tensor;
        const Tensor &source = step.outgoing.tensor;
        if (step.incoming.peer == rank) {
            share_out(target, packed_copy(source));
            continue;
        }
        const Tensor landed = target.defined() ? landing(target) : target;
        transport.send_receive({landed, step.incoming.peer},
                               {source.defined() ? packed(source) : source, step.outgoing.peer});
        unpack(target, landed);
    }
}

} // namespace torch_devplug
