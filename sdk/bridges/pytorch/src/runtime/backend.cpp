/* The two interfaces by which PyTorch reaches a back end's devices, streams and events. */
#include "../argument.h"
#include "generator.h"
#include "memory.h"

#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

namespace torch_devplug
{
namespace
{

/* Autograd asks in every process, so a bad setting is left for the first use of a device. */
DeviceIndex count_or_zero() noexcept
{
    try {
        return device_count();
    } catch (const c10::Error &) {
        return 0;
    }
}

dp_event *event_of(void *event)
{
    return static_cast<dp_event *>(event);
}

class Guard final : public c10::impl::DeviceGuardImplInterface
{
  public:
    c10::DeviceType type() const override
    {
        return DEVICE_TYPE;
    }

    DeviceIndex deviceCount() const noexcept override
    {
        return count_or_zero();
    }

    c10::Device getDevice() const override
    {
        return {DEVICE_TYPE, current_index()};
    }

    void setDevice(c10::Device device) const override
    {
        set_current_index(index_of(device));
    }

    void uncheckedSetDevice(c10::Device device) const noexcept override
    {
        if (device.has_index())
            set_current_index(device.index());
    }

    c10::Device exchangeDevice(c10::Device device) const override
    {
        const c10::Device previous = getDevice();
        setDevice(device);
        return previous;
    }

    c10::DeviceCapability getDeviceCapability(c10::Device) const override
    {
        c10::DeviceCapability capability;
        capability.capability_data.capability_bits = 0;
        for (size_t type = 0; type < c10::NUMBER_OF_DEVICE_CAPABILITIES; type++) {
            if (dtype_of(static_cast<ScalarType>(type)))
                capability.capability_data.capability_bits |= uint64_t{1} << type;
        }
        return capability;
    }

    void synchronizeDevice(DeviceIndex index) const override
    {
        synchronize_device(index_of({DEVICE_TYPE, index}));
    }

    c10::Stream getStream(c10::Device device) const override
    {
        return current_torch_stream(index_of(device));
    }

    c10::Stream getDefaultStream(c10::Device device) const override
    {
        return stream_at(index_of(device), 0);
    }

    c10::Stream getNewStream(c10::Device device, int priority) const override
    {
        return next_pooled_stream(index_of(device), priority);
    }

    c10::Stream getStreamFromGlobalPool(c10::Device device, bool is_urgent) const override
    {
        return getNewStream(device, is_urgent ? -1 : 0);
    }

    c10::Stream exchangeStream(c10::Stream stream) const override
    {
        const DeviceIndex index = index_of(stream.device());
        const c10::StreamId id = stream_at(index, stream.id()).id();
        return stream_at(index, std::exchange(current_stream_id(index), id));
    }

    void *getStreamNativeHandle(c10::Stream stream) const override
    {
        void *native = nullptr;
        check(dp_stream_native(handle_of(stream), &native));
        return native;
    }

    bool queryStream(const c10::Stream &stream) const override
    {
        return is_idle(stream);
    }

    void synchronizeStream(const c10::Stream &stream) const override
    {
        synchronize(stream);
    }

    /* It overrides only in the newer releases. */
    C10_DIAGNOSTIC_PUSH_AND_IGNORED_IF_DEFINED("-Winconsistent-missing-override")
    void waitStream(const c10::Stream &waiter, const c10::Stream &source) const
    {
        check(dp_stream_wait(handle_of(waiter), record_event(handle_of(source)).get()));
    }
    C10_DIAGNOSTIC_POP()

    void recordDataPtrOnStream(const c10::DataPtr &memory, const c10::Stream &stream) const override
    {
        record_stream(memory, stream);
    }

    void record(void **event, const c10::Stream &stream, DeviceIndex index,
                c10::EventFlag flag) const override
    {
        TORCH_CHECK(index == -1 || index == stream.device_index(), "An event of devplug:", +index,
                    " cannot be recorded on a stream of ", stream.device());
        dp_stream *handle = handle_of(stream);
        if (!*event) {
            dp_event *created = nullptr;
            /* Releases name PyTorch's flag for timing differently, and all give it bit 0. */
            const uint32_t flags = static_cast<unsigned>(flag) & 1U ? DP_EVENT_TIMED : 0;
            check(dp_event_create(dp_stream_device(handle), flags, &created));
            *event = created;
        }
        check(dp_event_record(event_of(*event), handle));
    }

    void block(void *event, const c10::Stream &stream) const override
    {
        if (event)
            check(dp_stream_wait(handle_of(stream), event_of(event)));
    }

    bool queryEvent(void *event) const override
    {
        return !event || is_done(event_of(event));
    }

    void synchronizeEvent(void *event) const override
    {
        if (event)
            check(dp_event_synchronize(event_of(event)));
    }

    double elapsedTime(void *start, void *end, DeviceIndex) const override
    {
        double seconds = 0;
        check(dp_event_elapsed(event_of(start), event_of(end), &seconds));
        return seconds * 1000;
    }

    void destroyEvent(void *event, DeviceIndex) const noexcept override
    {
        dp_event_destroy(event_of(event));
    }
};

class Hooks final : public at::PrivateUse1HooksInterface
{
  public:
    bool isBuilt() const override
    {
        return true;
    }

    bool isAvailable() const override
    {
        return count_or_zero() > 0;
    }

    DeviceIndex deviceCount() const override
    {
        return count_or_zero();
    }

    bool hasPrimaryContext(DeviceIndex index) const override
    {
        return is_open(index);
    }

    DeviceIndex getCurrentDevice() const override
    {
        return current_index();
    }

    void setCurrentDevice(DeviceIndex index) const override
    {
        exchangeDevice(index);
    }

    DeviceIndex exchangeDevice(DeviceIndex index) const override
    {
        return Guard().exchangeDevice({DEVICE_TYPE, index}).index();
    }

    DeviceIndex maybeExchangeDevice(DeviceIndex index) const override
    {
        return exchangeDevice(index);
    }

    const at::Generator &getDefaultGenerator(DeviceIndex index) const override
    {
        return default_generator(index_of({DEVICE_TYPE, index}));
    }

    at::Generator getNewGenerator(DeviceIndex index) const override
    {
        return make_generator(index_of({DEVICE_TYPE, index}));
    }

    /* Two devices may use the same address, so at::from_blob is trusted to be on the current one.
     */
    c10::Device getDeviceFromPtr(void *) const override
    {
        return {DEVICE_TYPE, current_index()};
    }

    bool isPinnedPtr(const void *address) const override
    {
        return is_pinned(address);
    }

    c10::Allocator *getPinnedMemoryAllocator() const override
    {
        return pinned_allocator();
    }

    void resizePrivateUse1Bytes(const c10::Storage &storage, size_t bytes) const override
    {
        resize_storage(storage, bytes);
    }
};

const c10::impl::DeviceGuardImplRegistrar guard_registration(DEVICE_TYPE, new Guard);
const bool hooks_registration = (at::RegisterPrivateUse1HooksInterface(new Hooks), true);

} // namespace
} // namespace torch_devplug
