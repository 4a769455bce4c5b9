/* The transport on a dp_comm. What is only moved goes as bytes, so it may have any dtype. */
#include "../argument.h"
#include "../runtime/devices.h"
#include "transport.h"

namespace torch_devplug
{
namespace
{

void destroy_or_warn(dp_comm *comm)
{
    if (dp_comm_destroy(comm) != DP_OK) {
        TORCH_WARN(dp_last_error());
    }
}

using Comm = std::unique_ptr<dp_comm, decltype(&destroy_or_warn)>;

double seconds(Timeout timeout)
{
    return std::chrono::duration<double>(timeout).count();
}

dp_comm_options options_with(Timeout timeout)
{
    dp_comm_options options{};
    options.size = sizeof options;
    options.timeout_seconds = seconds(timeout);
    return options;
}

dp_comm_info info_of(const Comm &comm)
{
    dp_comm_info info{};
    info.size = sizeof info;
    check(dp_comm_get_info(comm.get(), &info));
    return info;
}

Counts in_bytes(Counts counts, const Tensor &tensor)
{
    for (uint64_t &count : counts)
        count *= tensor.itemsize();
    return counts;
}

class Communicator final : public Transport
{
  public:
    Communicator(DeviceIndex index, dp_comm *comm) : index_(index), comm_(comm, destroy_or_warn)
    {
    }

    void all_reduce(const Tensor &tensor, dp_reduction how) override
    {
        void *address = tensor.mutable_data_ptr();
        check(dp_comm_all_reduce(stream(), comm_.get(), address, address, tensor.numel(),
                                 dtype_of(tensor.scalar_type()), how));
    }

    void reduce_scatter(const Tensor &target, const Tensor &source, dp_reduction how) override
    {
        void *address = target.mutable_data_ptr();
        check(dp_comm_reduce_scatter(stream(), comm_.get(), address, source.const_data_ptr(),
                                     target.numel(), dtype_of(target.scalar_type()), how));
    }

    void all_gather(const Tensor &target, const Tensor &source) override
    {
        void *address = target.mutable_data_ptr();
        check(dp_comm_all_gather(stream(), comm_.get(), address, source.const_data_ptr(),
                                 source.nbytes(), DP_U8));
    }

    void broadcast(const Tensor &tensor, int root) override
    {
        check(dp_comm_broadcast(stream(), comm_.get(), tensor.mutable_data_ptr(), tensor.nbytes(),
                                DP_U8, root));
    }

    void all_to_all(const Tensor &target, const Counts &target_counts, const Tensor &source,
                    const Counts &source_counts) override
    {
        void *address = target.mutable_data_ptr();
        check(dp_comm_all_to_all(stream(), comm_.get(), address,
                                 in_bytes(target_counts, target).data(), source.const_data_ptr(),
                                 in_bytes(source_counts, source).data(), DP_U8));
    }

    void send_receive(const Message &incoming, const Message &outgoing) override
    {
        const Tensor &target = incoming.tensor;
        const Tensor &source = outgoing.tensor;
        if (!target.defined())
            return check(dp_comm_send(stream(), comm_.get(), source.const_data_ptr(),
                                      source.nbytes(), DP_U8, outgoing.peer));
        void *address = target.mutable_data_ptr();
        if (!source.defined())
            return check(dp_comm_receive(stream(), comm_.get(), address, target.nbytes(), DP_U8,
                                         incoming.peer));
        check(dp_comm_send_receive(stream(), comm_.get(), address, target.nbytes(), incoming.peer,
                                   source.const_data_ptr(), source.nbytes(), outgoing.peer, DP_U8));
    }

    void barrier() override
    {
        check(dp_comm_barrier(stream(), comm_.get()));
    }

    void set_timeout(Timeout timeout) override
    {
        check(dp_comm_set_timeout(comm_.get(), seconds(timeout)));
    }

    void close() override
    {
        check(dp_comm_destroy(comm_.release()));
    }

    std::string library() const override
    {
        return info_of(comm_).library;
    }

  private:
    dp_stream *stream() const
    {
        return current_stream(index_);
    }

    const DeviceIndex index_;
    Comm comm_;
};

} // namespace

std::shared_ptr<Transport> join_job(DeviceIndex index, const std::vector<int32_t> &members,
                                    Timeout timeout)
{
    dp_comm_options options = options_with(timeout);
    options.members = members.data();
    options.member_count = static_cast<uint32_t>(members.size());
    dp_comm *comm = nullptr;
    check(dp_comm_create(open_device(index), &options, &comm));
    return std::make_shared<Communicator>(index, comm);
}

std::shared_ptr<Transport> join_by_id(DeviceIndex index, const dp_comm_id &id, int rank, int ranks,
                                      Timeout timeout)
{
    const dp_comm_options options = options_with(timeout);
    dp_comm *comm = nullptr;
    check(dp_comm_create_from_id(open_device(index), &id, rank, ranks, &options, &comm));
    return std::make_shared<Communicator>(index, comm);
}

std::string gather_in_job(const std::string &own, Timeout timeout)
{
    dp_device *host = nullptr;
    check(dp_device_open("ref", &host));
    const std::unique_ptr<dp_device, decltype(&dp_device_close)> device(host, dp_device_close);
    dp_stream *created = nullptr;
    check(dp_stream_create(host, &created));
    const std::unique_ptr<dp_stream, decltype(&dp_stream_destroy)> stream(created,
                                                                          dp_stream_destroy);
    dp_comm_options options = options_with(timeout);
    options.transport = DP_TRANSPORT_MPI;
    dp_comm *joined = nullptr;
    check(dp_comm_create(host, &options, &joined));
    const Comm comm(joined, destroy_or_warn);

    std::string all(own.size() * info_of(comm).ranks, '\0');
    check(dp_comm_all_gather(created, joined, all.data(), own.data(), own.size(), DP_U8));
    check(dp_stream_synchronize(created));
    return all;
}

} // namespace torch_devplug
