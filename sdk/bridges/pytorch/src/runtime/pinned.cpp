/* A cache of pinned host memory, which drivers are slow to give. A freed block is reused only when
 * the copies that were queued from it or to it have run. */
#include "memory.h"

#include <ATen/core/CachingHostAllocator.h>
#include <c10/util/llvmMathExtras.h>

#include <algorithm>
#include <list>
#include <map>
#include <mutex>

namespace torch_devplug
{
namespace
{

constexpr size_t LEAST_BLOCK = 64;
constexpr size_t LARGE_UNIT = 2 << 20;

struct Block {
    dp_device *device;
    char *address;
    size_t bytes;
    std::vector<dp_stream *> users;
    std::vector<Event> events; /* of the users, since it was freed */
};

size_t block_size(size_t bytes)
{
    if (bytes <= LARGE_UNIT)
        return c10::llvm::PowerOf2Ceil(std::max(bytes, LEAST_BLOCK));
    /* Eight sizes to each doubling, so that batches of varying length find a block. */
    const size_t unit = std::max<size_t>(c10::llvm::PowerOf2Floor(bytes) / 8, LARGE_UNIT);
    return std::max(bytes, (bytes + unit - 1) / unit * unit);
}

bool is_unused(Block &block)
{
    while (!block.events.empty() && is_done(block.events.back().get()))
        block.events.pop_back();
    return block.events.empty();
}

class Cache final : public at::HostAllocator
{
  public:
    static Cache &instance()
    {
        static auto *const cache = new Cache;
        return *cache;
    }

    c10::DataPtr allocate(size_t bytes) override
    {
        return allocate_on(bytes, current_index());
    }

    c10::DataPtr allocate_on(size_t bytes, DeviceIndex index)
    {
        dp_device *device = open_device(index);
        if (bytes == 0)
            return {nullptr, nullptr, release, at::kCPU};
        const std::lock_guard lock(mutex_);
        Block *block = take(device, block_size(bytes));
        stats_.active_requests.increase(1);
        stats_.active_bytes.increase(block->bytes);
        return {block->address, block, release, at::kCPU};
    }

    /* With a stream, notes that it uses the block. */
    bool holds(const void *address, dp_stream *user)
    {
        if (!any_is_open())
            return false;
        const std::lock_guard lock(mutex_);
        const auto after = blocks_.upper_bound(static_cast<const char *>(address));
        if (after == blocks_.begin())
            return false;
        Block &block = std::prev(after)->second;
        if (!std::less<const void *>()(address, block.address + block.bytes))
            return false;
        if (user && std::find(block.users.begin(), block.users.end(), user) == block.users.end())
            block.users.push_back(user);
        return true;
    }

    bool record_event(void *address, void *, c10::Stream stream) override
    {
        return holds(address, handle_of(stream));
    }

    bool is_simple_data_ptr(const c10::DataPtr &memory) const override
    {
        return memory.get_deleter() == release;
    }

    void copy_data(void *target, const void *source, size_t bytes) const override
    {
        default_copy_data(target, source, bytes);
    }

    void empty_cache() override
    {
        if (!any_is_open())
            return;
        const std::lock_guard lock(mutex_);
        unpin_idle_blocks();
    }

    at::HostStats get_stats() override
    {
        const std::lock_guard lock(mutex_);
        return stats_;
    }

    void reset_accumulated_stats() override
    {
        reset(&Stat::reset_accumulated);
    }

    void reset_peak_stats() override
    {
        reset(&Stat::reset_peak);
    }

  private:
    using Stat = c10::CachingAllocator::Stat;

    void reset(void (Stat::*part)())
    {
        const std::lock_guard lock(mutex_);
        for (Stat *stat : {&stats_.active_requests, &stats_.active_bytes, &stats_.allocations,
                           &stats_.allocated_bytes})
            (stat->*part)();
    }

    Block *take(dp_device *device, size_t bytes)
    {
        /* Blocks are freed in about the order of their copies, so only the oldest is asked. */
        std::list<Block *> &freed = freed_[{device, bytes}];
        if (!freed.empty() && is_unused(*freed.front())) {
            Block *block = freed.front();
            freed.pop_front();
            return block;
        }
        void *memory = nullptr;
        dp_status status = dp_pinned_alloc(device, bytes, &memory);
        if (status == DP_ERROR_OUT_OF_MEMORY) {
            unpin_idle_blocks();
            status = dp_pinned_alloc(device, bytes, &memory);
        }
        check(status);
        stats_.allocations.increase(1);
        stats_.allocated_bytes.increase(bytes);
        stats_.num_host_alloc++;
        char *address = static_cast<char *>(memory);
        return &blocks_.emplace(address, Block{device, address, bytes, {}, {}}).first->second;
    }

    void unpin_idle_blocks()
    {
        for (auto &[kind, freed] : freed_) {
            for (auto place = freed.begin(); place != freed.end();) {
                Block &block = **place;
                if (!is_unused(block)) {
                    ++place;
                    continue;
                }
                check(dp_pinned_free(block.device, block.address));
                stats_.allocations.decrease(1);
                stats_.allocated_bytes.decrease(block.bytes);
                stats_.num_host_free++;
                place = freed.erase(place);
                blocks_.erase(blocks_.find(block.address));
            }
        }
    }

    void put_back(Block &block)
    {
        const std::lock_guard lock(mutex_);
        stats_.active_requests.decrease(1);
        stats_.active_bytes.decrease(block.bytes);
        for (dp_stream *user : block.users)
            block.events.push_back(torch_devplug::record_event(user));
        block.users.clear();
        std::list<Block *> &freed = freed_[{block.device, block.bytes}];
        freed.insert(block.events.empty() ? freed.begin() : freed.end(), &block);
    }

    static void release(void *block)
    {
        try {
            if (block && !is_in_bad_fork())
                instance().put_back(*static_cast<Block *>(block));
        } catch (const c10::Error &error) {
            TORCH_WARN("Pinned memory is not reused: ", error.msg());
        }
    }

    std::mutex mutex_;
    std::map<const char *, Block> blocks_;
    std::map<std::pair<dp_device *, size_t>, std::list<Block *>> freed_;
    at::HostStats stats_;
};

const at::HostAllocatorRegistry<DEVICE_TYPE> registration(&Cache::instance());

} // namespace

c10::Allocator *pinned_allocator()
{
    return &Cache::instance();
}

c10::DataPtr allocate_pinned(size_t bytes, DeviceIndex index)
{
    return Cache::instance().allocate_on(bytes, index);
}

bool is_pinned(const void *address)
{
    return Cache::instance().holds(address, nullptr);
}

bool record_pinned_use(const void *address, dp_stream *stream)
{
    return Cache::instance().holds(address, stream);
}

} // namespace torch_devplug
