/* devplug caches device memory itself, so this adds only PyTorch's statistics. */
#include "memory.h"

#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/impl/COWDeleter.h>

#include <array>
#include <atomic>

namespace torch_devplug
{
namespace
{

using c10::CachingAllocator::Stat;

constexpr auto RELAXED = std::memory_order_relaxed;

/* Something that comes and goes. */
class Tally
{
  public:
    void add(int64_t amount)
    {
        const int64_t now = added_.fetch_add(amount, RELAXED) + amount - removed_.load(RELAXED);
        int64_t peak = peak_.load(RELAXED);
        while (now > peak && !peak_.compare_exchange_weak(peak, now, RELAXED)) {
        }
    }
    void remove(int64_t amount)
    {
        removed_.fetch_add(amount, RELAXED);
    }
    int64_t current() const
    {
        return added_ - removed_;
    }
    Stat read() const
    {
        return {current(), peak_, added_ - forgotten_added_, removed_ - forgotten_removed_};
    }
    void reset_peak()
    {
        peak_ = current();
    }
    void reset_totals()
    {
        forgotten_added_ = added_.load();
        forgotten_removed_ = removed_.load();
    }

  private:
    std::atomic<int64_t> added_, removed_, peak_, forgotten_added_, forgotten_removed_;
};

struct Statistics {
    Tally blocks;
    Tally bytes;
    std::atomic<int64_t> failures;
    /* devplug's own counts cannot be reset, so these are what they were at the latest reset. */
    std::atomic<uint64_t> forgotten_peak_held, forgotten_driver_allocations;
    std::atomic<uint64_t> most_seen_held;
};

Statistics statistics[MAX_DEVICES];

struct Block {
    void *address;
    dp_stream *stream;
    int64_t bytes;
    DeviceIndex index;
};

void tell_profiler(const Block &block, int64_t change)
{
    if (c10::memoryProfilingEnabled() && is_open(block.index)) {
        dp_memory_stats stats{};
        stats.size = sizeof stats;
        if (dp_memory_get_stats(dp_stream_device(block.stream), &stats) == DP_OK)
            c10::reportMemoryUsageToProfiler(block.address, change,
                                             statistics[block.index].bytes.current(),
                                             stats.held_bytes, {DEVICE_TYPE, block.index});
    }
}

void free_block(void *context)
{
    const std::unique_ptr<Block> block(static_cast<Block *>(context));
    if (!block)
        return;
    if (dp_memory_free(block->stream, block->address) != DP_OK) {
        TORCH_WARN(dp_last_error());
    }
    statistics[block->index].blocks.remove(1);
    statistics[block->index].bytes.remove(block->bytes);
    tell_profiler(*block, -block->bytes);
}

Stat reserved_bytes(DeviceIndex index, const dp_memory_stats &stats)
{
    Statistics &own = statistics[index];
    own.most_seen_held = std::max(own.most_seen_held.load(), stats.held_bytes);
    Stat reserved;
    reserved.current = static_cast<int64_t>(stats.held_bytes);
    reserved.peak = static_cast<int64_t>(stats.peak_held_bytes > own.forgotten_peak_held
                                             ? stats.peak_held_bytes
                                             : own.most_seen_held.load());
    return reserved;
}

class Allocator final : public c10::DeviceAllocator
{
  public:
    explicit Allocator(DeviceIndex index) : index_(index)
    {
    }

    c10::DataPtr allocate(size_t bytes) override
    {
        return torch_devplug::allocate(bytes, own_index());
    }

    bool is_simple_data_ptr(const c10::DataPtr &memory) const override
    {
        return memory.get_deleter() == free_block;
    }

    void copy_data(void *target, const void *source, size_t bytes) const override
    {
        check(dp_copy_on_device(current_stream(own_index()), target, source, bytes));
    }

    bool initialized() override
    {
        return any_is_open();
    }

    void emptyCache(c10::MempoolId_t) override
    {
        for (DeviceIndex index = 0; static_cast<size_t>(index) < MAX_DEVICES; index++) {
            if (is_open(index)) {
                reserved_bytes(index, memory_stats(index));
                check(dp_memory_trim(open_device(index)));
            }
        }
    }

    void recordStream(const c10::DataPtr &memory, c10::Stream stream) override
    {
        record_stream(memory, stream);
    }

    c10::CachingDeviceAllocator::DeviceStats getDeviceStats(DeviceIndex device) override
    {
        constexpr auto ALL = static_cast<size_t>(c10::CachingAllocator::StatType::AGGREGATE);
        const DeviceIndex index = index_of({DEVICE_TYPE, device});
        const dp_memory_stats stats = memory_stats(index);
        const Statistics &own = statistics[index];
        c10::CachingDeviceAllocator::DeviceStats result;
        result.allocation[ALL] = result.active[ALL] = own.blocks.read();
        result.allocated_bytes[ALL] = result.active_bytes[ALL] = result.requested_bytes[ALL] =
            own.bytes.read();
        result.reserved_bytes[ALL] = reserved_bytes(index, stats);
        result.num_ooms = own.failures;
        result.num_device_alloc =
            static_cast<int64_t>(stats.driver_allocations - own.forgotten_driver_allocations);
        return result;
    }

    void resetAccumulatedStats(DeviceIndex device) override
    {
        const DeviceIndex index = index_of({DEVICE_TYPE, device});
        Statistics &own = statistics[index];
        own.blocks.reset_totals();
        own.bytes.reset_totals();
        own.failures = 0;
        own.forgotten_driver_allocations = memory_stats(index).driver_allocations;
    }

    void resetPeakStats(DeviceIndex device) override
    {
        const DeviceIndex index = index_of({DEVICE_TYPE, device});
        const dp_memory_stats stats = memory_stats(index);
        Statistics &own = statistics[index];
        own.blocks.reset_peak();
        own.bytes.reset_peak();
        own.forgotten_peak_held = stats.peak_held_bytes;
        own.most_seen_held = stats.held_bytes;
    }

    std::pair<size_t, size_t> getMemoryInfo(DeviceIndex device) override
    {
        const DeviceIndex index = index_of({DEVICE_TYPE, device});
        const dp_memory_stats stats = memory_stats(index);
        dp_value property;
        check(dp_device_property(open_device(index), DP_PROPERTY_MEMORY_BYTES, &property));
        const auto total = static_cast<uint64_t>(property.as.integer);
        if (stats.available_bytes != UINT64_MAX)
            return {stats.available_bytes, total};
        return {total - std::min(total, stats.held_bytes), total};
    }

  private:
    DeviceIndex own_index() const
    {
        return index_ < 0 ? current_index() : index_;
    }

    const DeviceIndex index_;
};

const c10::AllocatorRegisterer<DEVICE_TYPE> registration(new Allocator(-1));

} // namespace

c10::Allocator *device_allocator(DeviceIndex index)
{
    static const auto allocators = [] {
        std::array<Allocator *, MAX_DEVICES> made{};
        for (size_t i = 0; i < MAX_DEVICES; i++)
            made[i] = new Allocator(static_cast<DeviceIndex>(i));
        return made;
    }();
    return allocators[index];
}

c10::DataPtr allocate(size_t bytes, DeviceIndex index)
{
    dp_stream *stream = current_stream(index);
    if (bytes == 0)
        return {nullptr, nullptr, free_block, {DEVICE_TYPE, index}};
    auto block =
        std::make_unique<Block>(Block{nullptr, stream, static_cast<int64_t>(bytes), index});
    Statistics &own = statistics[index];
    const dp_status status = dp_memory_alloc(stream, bytes, &block->address);
    if (status == DP_ERROR_OUT_OF_MEMORY)
        own.failures++;
    check(status);
    own.blocks.add(1);
    own.bytes.add(block->bytes);
    tell_profiler(*block, block->bytes);
    void *address = block->address;
    return {address, block.release(), free_block, {DEVICE_TYPE, index}};
}

void record_stream(const c10::DataPtr &memory, c10::Stream stream)
{
    dp_stream *user = handle_of(stream);
    const bool is_ours =
        memory.get_deleter() == free_block || memory.get_deleter() == c10::impl::cow::cow_deleter;
    /* A copy between two devices has ended when it returns, and no other work crosses them. */
    if (is_ours && stream.device() == memory.device())
        check(dp_memory_record_use(user, memory.get()));
}

void resize_storage(const c10::Storage &storage, size_t bytes)
{
    TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
    const DeviceIndex index = storage.device().index();
    c10::DataPtr memory = allocate(bytes, index);
    const size_t kept = std::min(bytes, storage.nbytes());
    if (kept > 0) {
        check(dp_copy_on_device(current_stream(index), memory.get(), storage.data(), kept));
        record_stream(storage.data_ptr(), current_torch_stream(index));
    }
    storage.unsafeGetStorageImpl()->set_data_ptr_noswap(std::move(memory));
    storage.set_nbytes(bytes);
}

dp_memory_stats memory_stats(DeviceIndex index)
{
    dp_memory_stats stats{};
    stats.size = sizeof stats;
    check(dp_memory_get_stats(open_device(index), &stats));
    return stats;
}

} // namespace torch_devplug
