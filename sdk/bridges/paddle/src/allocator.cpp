/* Device memory.
 *
 * Paddle's allocator for a custom device has one pool, whichever stream is current, and so hands
 * out memory that another stream still uses. It also needs every device's alignment before the
 * first tensor of any device, the CPU included. So at a device's first use it is replaced by
 * devplug's. Paddle keeps pools only for the executor's own streams, and for the tensor that it was
 * making. */
#include "device.h"

#include <paddle/phi/core/memory/allocation/allocator_facade.h>

#include <atomic>
#include <mutex>

/* From Paddle's stats.h, which includes a header that its wheel lacks. */
namespace paddle::memory
{
int64_t DeviceMemoryStatCurrentValue(const std::string &stat_type, int dev_id);
void DeviceMemoryStatUpdate(const std::string &stat_type, int dev_id, int64_t increment);
} // namespace paddle::memory

namespace paddle_devplug
{
namespace
{

namespace allocation = paddle::memory::allocation;

/* Paddle has no statistics for the devices after these. */
constexpr int COUNTED_DEVICES = 16;

dp_memory_stats stats_of(int index)
{
    dp_memory_stats stats{};
    stats.size = sizeof stats;
    check(dp_memory_get_stats(device_at(index), &stats));
    return stats;
}

class Allocator final : public allocation::Allocator
{
  public:
    Allocator(int index, std::shared_ptr<allocation::Allocator> replaced)
        : index_(index), place_(DEVICE_TYPE, index), replaced_(std::move(replaced))
    {
    }

    [[nodiscard]] bool IsAllocThreadSafe() const override
    {
        return true;
    }

  private:
    phi::Allocation *AllocateImpl(size_t bytes) override
    {
        dp_stream *stream = current_stream(index_);
        void *memory = nullptr;
        dp_status status = dp_memory_alloc(stream, bytes, &memory);
        if (status == DP_ERROR_OUT_OF_MEMORY) {
            replaced_->Release(place_);
            status = dp_memory_alloc(stream, bytes, &memory);
        }
        check(status);
        if (count_allocated(static_cast<int64_t>(bytes)) > reserved_)
            count_reserved();
        return new allocation::Allocation(memory, bytes, place_);
    }

    void FreeImpl(phi::Allocation *block) override
    {
        if (!devices_are_gone()) {
            report(dp_memory_free(current_stream(index_), block->ptr()));
            count_allocated(-static_cast<int64_t>(block->size()));
        }
        delete block;
    }

    uint64_t ReleaseImpl(const phi::Place & /*place*/) override
    {
        if (devices_are_gone() || !is_open(index_))
            return 0;
        const uint64_t before = stats_of(index_).held_bytes;
        replaced_->Release(place_);
        check(dp_memory_trim(device_at(index_)));
        count_reserved();
        return before - std::min<uint64_t>(before, reserved_);
    }

    int64_t count_allocated(int64_t change)
    {
        if (index_ < COUNTED_DEVICES)
            paddle::memory::DeviceMemoryStatUpdate("Allocated", index_, change);
        return allocated_ += change;
    }

    /* It asks the driver, which is too slow for every allocation. */
    void count_reserved()
    {
        const std::lock_guard<std::mutex> guard(reserved_lock_);
        reserved_ = static_cast<int64_t>(stats_of(index_).held_bytes);
        if (index_ < COUNTED_DEVICES)
            paddle::memory::DeviceMemoryStatUpdate(
                "Reserved", index_,
                reserved_ - paddle::memory::DeviceMemoryStatCurrentValue("Reserved", index_));
    }

    const int index_;
    const phi::CustomPlace place_;
    const std::shared_ptr<allocation::Allocator> replaced_;
    std::atomic<int64_t> allocated_{0};
    std::atomic<int64_t> reserved_{0};
    std::mutex reserved_lock_;
};

/* Paddle calls this once, before it makes the device's context. */
C_Status init_device(C_Device device)
{
    auto &facade = allocation::AllocatorFacade::Instance();
    auto &slot = const_cast<std::shared_ptr<allocation::Allocator> &>(
        facade.GetAllocator(phi::CustomPlace(DEVICE_TYPE, device->id)));
    slot = std::make_shared<Allocator>(device->id, slot);
    return C_SUCCESS;
}

/* The rest serves Paddle's pools, which expect a chunk to be fit for any stream. */

/* Runs nothing, so that waiting for it is quick. */
dp_stream *chunk_stream(int index)
{
    static std::mutex lock;
    static auto *const streams = new std::map<int, dp_stream *>;
    const std::lock_guard<std::mutex> guard(lock);
    dp_stream *&stream = (*streams)[index];
    if (!stream)
        check(dp_stream_create(device_at(index), &stream));
    return stream;
}

C_Status allocate_chunk(C_Device device, void **out_memory, size_t bytes)
{
    dp_stream *stream = chunk_stream(device->id);
    const dp_status status = dp_memory_alloc(stream, bytes, out_memory);
    /* Given NULL, Paddle frees its idle chunks, tries again, and then raises MemoryError. */
    if (status == DP_ERROR_OUT_OF_MEMORY) {
        *out_memory = nullptr;
        return C_SUCCESS;
    }
    check(status);
    check(dp_stream_synchronize(stream));
    return C_SUCCESS;
}

C_Status free_chunk(C_Device device, void *memory, size_t /*bytes*/)
{
    if (!devices_are_gone()) {
        drain_streams(device->id);
        report(dp_memory_free(chunk_stream(device->id), memory));
    }
    return C_SUCCESS;
}

/* A pool that is made before its device is open holds one tensor, in a chunk of its own. */

C_Status pool_alignment(C_Device device, size_t *out_bytes)
{
    *out_bytes =
        is_open(device->id) ? property(device->id, DP_PROPERTY_ALIGNMENT).as.integer : 4096;
    return C_SUCCESS;
}

C_Status pool_padding(C_Device device, size_t *out_bytes)
{
    *out_bytes =
        is_open(device->id) ? property(device->id, DP_PROPERTY_TAIL_PADDING).as.integer : 0;
    return C_SUCCESS;
}

C_Status memory_stats(C_Device device, size_t *out_total, size_t *out_free)
{
    const dp_memory_stats stats = stats_of(device->id);
    uint64_t total = property(device->id, DP_PROPERTY_MEMORY_BYTES).as.integer;
    if (stats.limit_bytes && (!total || stats.limit_bytes < total))
        total = stats.limit_bytes;
    *out_total = total;
    *out_free = std::min(total - std::min(total, stats.held_bytes), stats.available_bytes);
    return C_SUCCESS;
}

} // namespace

void add_memory_functions(C_DeviceInterface &table)
{
    table.init_device = init_device;
    table.device_memory_allocate = allocate_chunk;
    table.device_memory_deallocate = free_chunk;
    table.device_min_chunk_size = pool_alignment;
    table.device_extra_padding_size = pool_padding;
    table.device_memory_stats = memory_stats;
}

} // namespace paddle_devplug
