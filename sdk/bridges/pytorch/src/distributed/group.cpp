/* A group's calls run in order on a stream of its own, so that they overlap with the caller's. */
#include "group.h"

#include "../runtime/memory.h"
#include "collectives.h"
#include "work.h"

#include <c10/core/StreamGuard.h>

#include <mutex>

namespace torch_devplug
{
namespace
{

using c10d::OpType;
using Tensors = std::vector<Tensor>;
using TensorLists = std::vector<Tensors>;
using Pending = c10::intrusive_ptr<c10d::Work>;
using Calls = c10::function_ref<void(const Collectives &)>;

constexpr int STREAM_PRIORITY = -1;

/* PyTorch's lists are from the time when a process had several devices. */
template <typename Item> const Item &only(const std::vector<Item> &items)
{
    TORCH_CHECK_VALUE(items.size() == 1, "Expected one tensor or list, but got ", items.size());
    return items[0];
}

Tensors roots_list(const TensorLists &lists)
{
    return lists.empty() ? Tensors() : only(lists);
}

Tensors tensors_of(const std::vector<Message> &messages)
{
    Tensors tensors;
    for (const Message &message : messages)
        tensors.push_back(message.tensor);
    return tensors;
}

void check_pairs(const Tensors &targets, const Tensors &sources)
{
    TORCH_CHECK_VALUE(targets.size() == sources.size(), "There are ", targets.size(),
                      " outputs for ", sources.size(), " inputs");
}

struct OpenBatch {
    Batch messages;
    c10::intrusive_ptr<BatchWork> work = c10::make_intrusive<BatchWork>();
};

class Group final : public c10d::Backend
{
  public:
    Group(int rank, int ranks, Timeout timeout, Connect connect)
        : Backend(rank, ranks), timeout_(timeout), connect_(std::move(connect))
    {
    }

    const std::string getBackendName() const override
    {
        return "devplug";
    }

    std::optional<std::string> library()
    {
        const std::lock_guard lock(mutex_);
        return transport_ ? std::optional(transport_->library()) : std::nullopt;
    }

    void setTimeout(Timeout timeout) override
    {
        TORCH_CHECK_VALUE(timeout.count() > 0, "A group's timeout must be above 0");
        const std::lock_guard lock(mutex_);
        timeout_ = timeout;
        if (transport_)
            transport_->set_timeout(timeout);
    }

    void shutdown() override
    {
        const std::lock_guard lock(mutex_);
        is_closed_ = true;
        if (const auto transport = std::move(transport_))
            transport->close();
    }

    void abort() override
    {
        setTimeout(Timeout(1));
        shutdown();
    }

    Pending allreduce(Tensors &tensors, const c10d::AllreduceOptions &options) override
    {
        return run(OpType::ALLREDUCE, tensors, {},
                   [&](const Collectives &on) { on.all_reduce(only(tensors), options.reduceOp); });
    }

    Pending allreduce_coalesced(Tensors &tensors,
                                const c10d::AllreduceCoalescedOptions &options) override
    {
        return run(OpType::ALLREDUCE_COALESCED, tensors, {}, [&](const Collectives &on) {
            for (const Tensor &tensor : tensors)
                on.all_reduce(tensor, options.reduceOp);
        });
    }

    Pending reduce(Tensors &tensors, const c10d::ReduceOptions &options) override
    {
        return run(OpType::REDUCE, tensors, {}, [&](const Collectives &on) {
            on.reduce(only(tensors), options.reduceOp, options.rootRank);
        });
    }

    Pending broadcast(Tensors &tensors, const c10d::BroadcastOptions &options) override
    {
        return run(OpType::BROADCAST, tensors, {},
                   [&](const Collectives &on) { on.broadcast(only(tensors), options.rootRank); });
    }

    Pending allgather(TensorLists &targets, Tensors &sources,
                      const c10d::AllgatherOptions &) override
    {
        return run(OpType::ALLGATHER, only(targets), sources,
                   [&](const Collectives &on) { on.all_gather(only(targets), only(sources)); });
    }

    Pending reduce_scatter(Tensors &targets, TensorLists &sources,
                           const c10d::ReduceScatterOptions &options) override
    {
        return run(OpType::REDUCE_SCATTER, targets, only(sources), [&](const Collectives &on) {
            on.reduce_scatter(only(targets), only(sources), options.reduceOp);
        });
    }

    Pending alltoall(Tensors &targets, Tensors &sources, const c10d::AllToAllOptions &) override
    {
        return run(OpType::ALLTOALL, targets, sources,
                   [&](const Collectives &on) { on.all_to_all(targets, sources); });
    }

    Pending gather(TensorLists &lists, Tensors &sources,
                   const c10d::GatherOptions &options) override
    {
        const Tensors targets = roots_list(lists);
        return run(OpType::GATHER, targets, sources, [&](const Collectives &on) {
            on.gather(targets, only(sources), options.rootRank);
        });
    }

    Pending scatter(Tensors &targets, TensorLists &lists,
                    const c10d::ScatterOptions &options) override
    {
        const Tensors sources = roots_list(lists);
        return run(OpType::SCATTER, targets, sources, [&](const Collectives &on) {
            on.scatter(only(targets), sources, options.rootRank);
        });
    }

    Pending barrier(const c10d::BarrierOptions &options) override
    {
        const std::lock_guard lock(mutex_);
        const auto &ids = options.device_ids;
        if (!ids.empty() && !transport_)
            connect({DEVICE_TYPE, c10::checked_convert<DeviceIndex>(ids[0], "a device's index")});
        auto work =
            run(OpType::BARRIER, {}, {}, [](const Collectives &on) { on.transport.barrier(); });
        work->hold_host(options.timeout);
        return work;
    }

    Pending send(Tensors &tensors, int to, int) override
    {
        return transfer(OpType::SEND, &Batch::outgoing, {only(tensors), to});
    }

    Pending recv(Tensors &tensors, int from, int) override
    {
        return transfer(OpType::RECV, &Batch::incoming, {only(tensors), from});
    }

    bool supportsCoalescing() const override
    {
        return true;
    }

    void startCoalescing() override
    {
        const std::lock_guard lock(mutex_);
        batch_ = OpenBatch();
    }

    Pending endCoalescing() override
    {
        const std::lock_guard lock(mutex_);
        const OpenBatch batch = std::exchange(batch_, std::nullopt).value_or(OpenBatch());
        Pending work = run_batch(OpType::COALESCED, batch.messages);
        batch.work->end_with(work);
        return work;
    }

    Pending allgather_into_tensor_coalesced(Tensors &targets, Tensors &sources,
                                            const c10d::AllgatherOptions &) override
    {
        check_pairs(targets, sources);
        return run(OpType::_ALLGATHER_BASE, targets, sources, [&](const Collectives &on) {
            for (size_t i = 0; i < targets.size(); i++)
                on.all_gather(targets[i], sources[i]);
        });
    }

    Pending _allgather_base(Tensor &target, Tensor &source, const c10d::AllgatherOptions &) override
    {
        return run(OpType::_ALLGATHER_BASE, {target}, {source},
                   [&](const Collectives &on) { on.all_gather(target, source); });
    }

    Pending reduce_scatter_tensor_coalesced(Tensors &targets, Tensors &sources,
                                            const c10d::ReduceScatterOptions &options) override
    {
        check_pairs(targets, sources);
        return run(OpType::_REDUCE_SCATTER_BASE, targets, sources, [&](const Collectives &on) {
            for (size_t i = 0; i < targets.size(); i++)
                on.reduce_scatter(targets[i], sources[i], options.reduceOp);
        });
    }

    Pending _reduce_scatter_base(Tensor &target, Tensor &source,
                                 const c10d::ReduceScatterOptions &options) override
    {
        return run(OpType::_REDUCE_SCATTER_BASE, {target}, {source}, [&](const Collectives &on) {
            on.reduce_scatter(target, source, options.reduceOp);
        });
    }

    Pending alltoall_base(Tensor &target, Tensor &source, std::vector<int64_t> &target_splits,
                          std::vector<int64_t> &source_splits,
                          const c10d::AllToAllOptions &) override
    {
        return run(OpType::ALLTOALL_BASE, {target}, {source}, [&](const Collectives &on) {
            on.all_to_all(target, target_splits, source, source_splits);
        });
    }

    /* TORCH_DISTRIBUTED_DEBUG=DETAIL compares the ranks' numbers, which all start at 0. */
    void setSequenceNumberForGroup() override
    {
    }

    uint64_t getSequenceNumberForGroup() override
    {
        const std::lock_guard lock(mutex_);
        return collectives_;
    }

  private:
    void connect(c10::Device device)
    {
        TORCH_CHECK(!is_closed_, "This process group has been destroyed");
        const DeviceIndex index = index_of(device);
        stream_ = next_pooled_stream(index, STREAM_PRIORITY);
        transport_ = connect_(index, timeout_);
    }

    /* Makes the group's stream wait for the caller's, and the tensors' memory for the group's. */
    void take_over(const Tensors &tensors)
    {
        if (!transport_)
            connect(tensors.empty() ? getBoundDeviceId().value_or(c10::Device(DEVICE_TYPE))
                                    : tensors[0].device());
        for (const Tensor &tensor : tensors) {
            TORCH_CHECK_VALUE(tensor.device() == stream_.device(),
                              "This rank is in the group with ", stream_.device(),
                              ", the device of its first call, but got a tensor on ",
                              tensor.device());
            /* A lazy clone gets memory of its own first, on the caller's stream. */
            record_stream(tensor.storage().mutable_data_ptr(), stream_);
        }
        const Event ready = record_event(current_stream(stream_.device_index()));
        check(dp_stream_wait(handle_of(stream_), ready.get()));
    }

    c10::intrusive_ptr<Work> run(OpType type, const Tensors &results, const Tensors &sources,
                                 Calls calls)
    {
        Tensors used = results;
        used.insert(used.end(), sources.begin(), sources.end());
        const std::lock_guard lock(mutex_);
        take_over(used);
        const c10::StreamGuard guard(stream_);
        calls({*transport_, rank_, size_});
        collectives_ += !c10d::isP2POp(type) && type != OpType::COALESCED;
        return c10::make_intrusive<Work>(rank_, type, stream_, results);
    }

    Pending run_batch(OpType type, const Batch &batch)
    {
        return run(type, tensors_of(batch.incoming), tensors_of(batch.outgoing),
                   [&](const Collectives &on) { on.exchange(batch); });
    }

    Pending transfer(OpType type, std::vector<Message> Batch::*side, Message message)
    {
        const std::lock_guard lock(mutex_);
        Batch alone;
        ((batch_ ? batch_->messages : alone).*side).push_back(std::move(message));
        return batch_ ? Pending(batch_->work) : run_batch(type, alone);
    }

    std::recursive_mutex mutex_;
    Timeout timeout_;
    const Connect connect_;
    std::shared_ptr<Transport> transport_;
    c10::Stream stream_{c10::Stream::DEFAULT, c10::Device(DEVICE_TYPE)};
    std::optional<OpenBatch> batch_;
    uint64_t collectives_ = 0;
    bool is_closed_ = false;
};

} // namespace

c10::intrusive_ptr<c10d::Backend> make_group(int rank, int ranks, Timeout timeout, Connect connect)
{
    auto group = c10::make_intrusive<Group>(rank, ranks, timeout, std::move(connect));
    group->setTimeout(timeout);
    return group;
}

std::optional<std::string> library_of(c10d::Backend &group)
{
    auto *ours = dynamic_cast<Group *>(&group);
    TORCH_CHECK(ours, "The group's back end is ", group.getBackendName(), ", not devplug's own");
    return ours->library();
}

} // namespace torch_devplug
