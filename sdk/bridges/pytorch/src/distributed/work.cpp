#include "work.h"

#include <thread>

namespace torch_devplug
{
namespace
{

constexpr std::chrono::microseconds POLL_INTERVAL(200);

} // namespace

/* The future is complete at once. It records the current stream, and its users wait for that. */
Work::Work(int rank, c10d::OpType type, c10::Stream stream, std::vector<Tensor> results)
    : c10d::Work(rank, type), index_(stream.device_index()), end_(record_event(handle_of(stream))),
      results_(std::move(results)), future_(c10::make_intrusive<c10::ivalue::Future>(
                                        c10::ListType::ofTensors(), std::vector{stream.device()}))
{
    /* It watches only the devices of the storages that it is told of. */
    const Tensor token = empty({0}, at::kByte, index_);
    std::vector storages{token.storage().getWeakStorageImpl()};
    for (const Tensor &result : results_)
        storages.push_back(result.storage().getWeakStorageImpl());
    future_->markCompleted(results_, std::move(storages));
}

void Work::hold_host(std::chrono::milliseconds timeout)
{
    host_timeout_ = timeout;
}

/* Whoever polls may never wait, so a failure is raised here. Others are their own streams'. */
bool Work::isCompleted()
{
    if (!is_done(end_.get()))
        return false;
    if (dp_event_synchronize(end_.get()) == DP_ERROR_COMMUNICATION)
        fail(DP_ERROR_COMMUNICATION);
    return true;
}

bool Work::isSuccess() const
{
    return !is_done(end_.get()) || dp_event_synchronize(end_.get()) != DP_ERROR_COMMUNICATION;
}

std::vector<Tensor> Work::result()
{
    return results_;
}

void Work::synchronize()
{
    check(dp_stream_wait(current_stream(index_), end_.get()));
}

void Work::blockCurrentStream()
{
    synchronize();
}

bool Work::wait(std::chrono::milliseconds timeout)
{
    if (timeout == kNoTimeout)
        timeout = host_timeout_.value_or(kNoTimeout);
    const auto start = std::chrono::steady_clock::now();
    while (!isCompleted() && timeout > kNoTimeout) {
        TORCH_CHECK_WITH(DistBackendError, std::chrono::steady_clock::now() - start < timeout,
                         "devplug: ", c10d::opTypeToString(opType_), " has not ended within ",
                         timeout.count(), " ms");
        std::this_thread::sleep_for(POLL_INTERVAL);
    }
    synchronize();
    if (host_timeout_)
        torch_devplug::synchronize(current_torch_stream(index_));
    return true;
}

c10::intrusive_ptr<c10::ivalue::Future> Work::getFuture()
{
    return future_;
}

void BatchWork::end_with(c10::intrusive_ptr<c10d::Work> whole)
{
    const std::lock_guard lock(mutex_);
    whole_ = std::move(whole);
}

c10d::Work &BatchWork::whole()
{
    const std::lock_guard lock(mutex_);
    TORCH_CHECK_WITH(DistBackendError, whole_,
                     "devplug: this message is in a batch that has not ended, perhaps because "
                     "batch_isend_irecv raised an error");
    return *whole_;
}

bool BatchWork::isCompleted()
{
    return whole().isCompleted();
}

bool BatchWork::wait(std::chrono::milliseconds timeout)
{
    return whole().wait(timeout);
}

} // namespace torch_devplug
