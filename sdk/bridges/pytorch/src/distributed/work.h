/* What a collective returns. */
#ifndef TORCH_DEVPLUG_DISTRIBUTED_WORK_H
#define TORCH_DEVPLUG_DISTRIBUTED_WORK_H

#include "../runtime/devices.h"

#include <torch/csrc/distributed/c10d/Work.hpp>

namespace torch_devplug
{

/* Stands for all that the stream has been given. The stream is the current one. */
class Work final : public c10d::Work
{
  public:
    Work(int rank, c10d::OpType type, c10::Stream stream, std::vector<Tensor> results);

    /* From now on `wait` holds the host too, by default for at most that long. */
    void hold_host(std::chrono::milliseconds timeout);

    bool isCompleted() override;
    bool isSuccess() const override;
    std::vector<Tensor> result() override;
    void synchronize() override;
    void blockCurrentStream() override;
    bool wait(std::chrono::milliseconds timeout) override;
    c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;

  private:
    const DeviceIndex index_;
    const Event end_;
    const std::vector<Tensor> results_;
    const c10::intrusive_ptr<c10::ivalue::Future> future_;
    std::optional<std::chrono::milliseconds> host_timeout_;
};

/* Stands for a batch from its start. PyTorch does not end one in which a call has raised, and what
 * is sent or received after that must not seem to be done. */
class BatchWork final : public c10d::Work
{
  public:
    void end_with(c10::intrusive_ptr<c10d::Work> whole);

    bool isCompleted() override;
    bool wait(std::chrono::milliseconds timeout) override;

  private:
    c10d::Work &whole();

    c10::intrusive_ptr<c10d::Work> whole_;
};

} // namespace torch_devplug

#endif
