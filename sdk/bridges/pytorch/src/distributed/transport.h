/* What carries a group's data between its ranks. */
#ifndef TORCH_DEVPLUG_DISTRIBUTED_TRANSPORT_H
#define TORCH_DEVPLUG_DISTRIBUTED_TRANSPORT_H

#include "../runtime.h"

#include <devplug/collectives.h>

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include <chrono>
#include <memory>

namespace torch_devplug
{

using Counts = std::vector<uint64_t>;
using Timeout = std::chrono::milliseconds;

/* One half of a transfer between two ranks. Without a tensor there is none. */
struct Message {
    Tensor tensor;
    int peer = -1;
};

/* The calls of <devplug/collectives.h>, on the current stream and on packed tensors. */
class Transport
{
  public:
    virtual ~Transport() = default;

    virtual void all_reduce(const Tensor &tensor, dp_reduction how) = 0;
    virtual void reduce_scatter(const Tensor &target, const Tensor &source, dp_reduction how) = 0;
    virtual void all_gather(const Tensor &target, const Tensor &source) = 0;
    virtual void broadcast(const Tensor &tensor, int root) = 0;
    virtual void all_to_all(const Tensor &target, const Counts &target_counts, const Tensor &source,
                            const Counts &source_counts) = 0;
    /* Neither peer is this rank. */
    virtual void send_receive(const Message &incoming, const Message &outgoing) = 0;
    virtual void barrier() = 0;

    virtual void set_timeout(Timeout timeout) = 0;
    /* Waits for the calls so far. None may follow. */
    virtual void close() = 0;
    virtual std::string library() const = 0;
};

/* Among those ranks of mpirun's job. */
std::shared_ptr<Transport> join_job(DeviceIndex index, const std::vector<int32_t> &members,
                                    Timeout timeout);
std::shared_ptr<Transport> join_by_id(DeviceIndex index, const dp_comm_id &id, int rank, int ranks,
                                      Timeout timeout);
/* Through host memory. Each call has ended when it returns. */
std::shared_ptr<Transport> stage_through(c10::intrusive_ptr<c10d::Backend> gloo);

/* The bytes of every rank of mpirun's job, in order. All give as many. No device takes part. */
std::string gather_in_job(const std::string &own, Timeout timeout);

} // namespace torch_devplug

#endif
