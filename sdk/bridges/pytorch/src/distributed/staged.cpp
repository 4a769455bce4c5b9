/* The transport for ranks that have neither mpirun nor a vendor's library: PyTorch's gloo, on
 * copies in host memory. What is only moved goes as bytes, since gloo lacks many dtypes. */
#include "../runtime/tensors.h"
#include "transport.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>

#include <utility>

namespace torch_devplug
{
namespace
{

using Pending = c10::intrusive_ptr<c10d::Work>;

Tensor host_room(const Tensor &tensor)
{
    return at::empty({tensor.numel()}, tensor.scalar_type());
}

Tensor download(const Tensor &tensor)
{
    Tensor host = host_room(tensor);
    copy_anywhere(host.view(tensor.sizes()), tensor, false);
    return host;
}

void upload(const Tensor &tensor, const Tensor &host)
{
    copy_anywhere(tensor, host.view(tensor.sizes()), false);
}

std::vector<Tensor> as_bytes(const Tensor &host)
{
    return {host.view(at::kByte)};
}

std::vector<Tensor> split(const Tensor &host, const Counts &counts)
{
    return host.split_with_sizes(std::vector<int64_t>(counts.begin(), counts.end()));
}

std::vector<Message> sizes_of(std::vector<Message> messages)
{
    for (auto &[host, peer] : messages)
        if (host.defined())
            host = at::full({1}, static_cast<int64_t>(host.nbytes()), at::kLong);
    return messages;
}

/* One that gloo reduces, and in which a mean's sum does not overflow. */
ScalarType carrier_of(ScalarType dtype, dp_reduction how)
{
    if (how == DP_REDUCE_MEAN)
        return c10::promoteTypes(dtype, at::kFloat);
    return dtype == at::kBool ? at::kByte : dtype;
}

c10d::ReduceOp operation_of(dp_reduction how)
{
    switch (how) {
    case DP_REDUCE_PRODUCT:
        return c10d::ReduceOp::PRODUCT;
    case DP_REDUCE_MIN:
        return c10d::ReduceOp::MIN;
    case DP_REDUCE_MAX:
        return c10d::ReduceOp::MAX;
    default:
        return c10d::ReduceOp::SUM;
    }
}

/* Gives gloo's errors the type that a dp_comm's have. */
template <typename Calls> void communicate(const Calls &calls)
{
    try {
        calls();
    } catch (const std::runtime_error &error) {
        C10_THROW_ERROR(DistBackendError, c10::str("devplug, through gloo: ", error.what()));
    }
}

class Staged final : public Transport
{
  public:
    explicit Staged(c10::intrusive_ptr<c10d::Backend> gloo) : gloo_(std::move(gloo))
    {
    }

    void all_reduce(const Tensor &tensor, dp_reduction how) override
    {
        upload(tensor, reduced(tensor, how));
    }

    void reduce_scatter(const Tensor &target, const Tensor &source, dp_reduction how) override
    {
        const int64_t count = target.numel();
        upload(target, reduced(source, how).narrow(0, gloo_->getRank() * count, count));
    }

    void all_gather(const Tensor &target, const Tensor &source) override
    {
        const Tensor landed = host_room(target);
        std::vector<Tensor> own = as_bytes(download(source));
        std::vector<std::vector<Tensor>> blocks{
            split(landed.view(at::kByte), Counts(gloo_->getSize(), source.nbytes()))};
        communicate([&] { gloo_->allgather(blocks, own)->wait(); });
        upload(target, landed);
    }

    void broadcast(const Tensor &tensor, int root) override
    {
        const bool is_root = gloo_->getRank() == root;
        const Tensor host = is_root ? download(tensor) : host_room(tensor);
        std::vector<Tensor> bytes = as_bytes(host);
        c10d::BroadcastOptions options;
        options.rootRank = root;
        communicate([&] { gloo_->broadcast(bytes, options)->wait(); });
        if (!is_root)
            upload(tensor, host);
    }

    void all_to_all(const Tensor &target, const Counts &target_counts, const Tensor &source,
                    const Counts &source_counts) override
    {
        const Tensor landed = host_room(target);
        const std::vector<Tensor> targets = split(landed, target_counts);
        const std::vector<Tensor> sources = split(download(source), source_counts);
        std::vector<Message> incoming;
        std::vector<Message> outgoing;
        for (int peer = 0; peer < gloo_->getSize(); peer++) {
            if (peer == gloo_->getRank()) {
                targets[peer].copy_(sources[peer]);
            } else {
                incoming.push_back({targets[peer], peer});
                outgoing.push_back({sources[peer], peer});
            }
        }
        exchange(incoming, outgoing);
        upload(target, landed);
    }

    void send_receive(const Message &incoming, const Message &outgoing) override
    {
        const Tensor landed = incoming.tensor.defined() ? host_room(incoming.tensor) : Tensor();
        const Tensor sent = outgoing.tensor.defined() ? download(outgoing.tensor) : Tensor();
        exchange({{landed, incoming.peer}}, {{sent, outgoing.peer}});
        if (landed.defined())
            upload(incoming.tensor, landed);
    }

    /* Its download waits for the stream. */
    void barrier() override
    {
        reduced(empty({1}, at::kByte, current_index()), DP_REDUCE_MAX);
    }

    void set_timeout(Timeout timeout) override
    {
        gloo_->setTimeout(timeout);
    }

    void close() override
    {
        gloo_->shutdown();
    }

    std::string library() const override
    {
        return "gloo";
    }

  private:
    Tensor reduced(const Tensor &tensor, dp_reduction how)
    {
        std::vector<Tensor> host{download(tensor).to(carrier_of(tensor.scalar_type(), how))};
        c10d::AllreduceOptions options;
        options.reduceOp = operation_of(how);
        communicate([&] { gloo_->allreduce(host, options)->wait(); });
        return how == DP_REDUCE_MEAN ? host[0].div_(gloo_->getSize()) : host[0];
    }

    /* The sizes go first, since gloo takes a short message for a whole one. One of the wrong size
     * is still received, so that its sender goes on. */
    void exchange(const std::vector<Message> &incoming, const std::vector<Message> &outgoing)
    {
        const std::vector<Message> announced = sizes_of(incoming);
        transfer(announced, sizes_of(outgoing));
        std::vector<Message> rooms = incoming;
        std::string complaint;
        for (size_t i = 0; i < rooms.size(); i++) {
            auto &[host, peer] = rooms[i];
            if (!host.defined())
                continue;
            const auto bytes = announced[i].tensor.item<int64_t>();
            if (std::cmp_not_equal(bytes, host.nbytes())) {
                complaint = c10::str("rank ", peer, " sends ", bytes, " bytes, where rank ",
                                     gloo_->getRank(), " expects ", host.nbytes());
                host = at::empty({bytes}, at::kByte);
            }
        }
        transfer(rooms, outgoing);
        TORCH_CHECK_WITH(DistBackendError, complaint.empty(), "devplug, through gloo: ", complaint);
    }

    void transfer(const std::vector<Message> &incoming, const std::vector<Message> &outgoing)
    {
        std::vector<Pending> started;
        const auto start = [&](const std::vector<Message> &messages, auto call) {
            for (const auto &[host, peer] : messages) {
                if (host.defined() && host.numel() > 0) {
                    std::vector<Tensor> bytes = as_bytes(host);
                    started.push_back(((*gloo_).*call)(bytes, peer, 0));
                }
            }
        };
        communicate([&] {
            start(incoming, &c10d::Backend::recv);
            start(outgoing, &c10d::Backend::send);
            for (const Pending &work : started)
                work->wait();
        });
    }

    const c10::intrusive_ptr<c10d::Backend> gloo_;
};

} // namespace

std::shared_ptr<Transport> stage_through(c10::intrusive_ptr<c10d::Backend> gloo)
{
    return std::make_shared<Staged>(std::move(gloo));
}

} // namespace torch_devplug
