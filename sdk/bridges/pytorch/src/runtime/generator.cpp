#include "generator.h"

#include <ATen/EmptyTensor.h>

#include <cstring>
#include <mutex>

namespace torch_devplug
{
namespace
{

/* Callers hold mutex_, as for every generator of PyTorch's. */
class Generator final : public c10::GeneratorImpl
{
  public:
    explicit Generator(DeviceIndex index)
        : GeneratorImpl({DEVICE_TYPE, index}, c10::DispatchKeySet(c10::DispatchKey::PrivateUse1))
    {
    }

    static c10::DeviceType device_type()
    {
        return DEVICE_TYPE;
    }

    void set_current_seed(uint64_t seed) override
    {
        state_ = {seed, 0};
    }

    uint64_t current_seed() const override
    {
        return state_.seed;
    }

    void set_offset(uint64_t offset) override
    {
        state_.offset = offset;
    }

    uint64_t get_offset() const override
    {
        return state_.offset;
    }

    uint64_t seed() override
    {
        set_current_seed(c10::detail::getNonDeterministicRandom());
        return state_.seed;
    }

    void set_state(const c10::TensorImpl &state) override
    {
        at::detail::check_rng_state(state);
        TORCH_CHECK(state.numel() == sizeof state_, "devplug's RNG state has ", sizeof state_,
                    " bytes, but this one has ", state.numel());
        std::memcpy(&state_, state.data(), sizeof state_);
    }

    c10::intrusive_ptr<c10::TensorImpl> get_state() const override
    {
        const at::TensorBase state = at::detail::empty_cpu({sizeof state_}, at::kByte);
        std::memcpy(state.mutable_data_ptr(), &state_, sizeof state_);
        return state.getIntrusivePtr();
    }

  private:
    Generator *clone_impl() const override
    {
        auto *copy = new Generator(device_.index());
        copy->state_ = state_;
        return copy;
    }

    struct {
        uint64_t seed;
        uint64_t offset;
    } state_ = {c10::default_rng_seed_val, 0};
};

/* One for every index that there could be. As on CUDA, they start from a random seed. */
std::vector<at::Generator> &default_generators()
{
    static auto &generators = *[] {
        auto *made = new std::vector<at::Generator>;
        const uint64_t seed = c10::detail::getNonDeterministicRandom();
        for (DeviceIndex index = 0; static_cast<size_t>(index) < MAX_DEVICES; index++)
            made->emplace_back(make_generator(index)).set_current_seed(seed + index);
        return made;
    }();
    return generators;
}

} // namespace

at::Generator make_generator(DeviceIndex index)
{
    return at::make_generator<Generator>(index);
}

const at::Generator &default_generator(DeviceIndex index)
{
    return default_generators().at(index);
}

void seed_default_generators(uint64_t seed)
{
    for (at::Generator &generator : default_generators()) {
        const std::lock_guard lock(generator.mutex());
        generator.set_current_seed(seed);
    }
}

Philox draw(const std::optional<at::Generator> &generator, DeviceIndex index, int64_t blocks)
{
    auto *source = at::get_generator_or_default<Generator>(generator, default_generator(index));
    const std::lock_guard lock(source->mutex_);
    const uint64_t offset = source->get_offset();
    source->set_offset(offset + blocks);
    return {static_cast<int64_t>(source->current_seed()), static_cast<int64_t>(offset)};
}

} // namespace torch_devplug
