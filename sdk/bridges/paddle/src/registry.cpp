/* Gives Paddle a devplug kernel for each name and dtype. Where one is missing Paddle would use its
 * CPU unseen, so the gaps are filled with kernels that do so in the open. */
#include "device.h"
#include "fallback.h"
#include "signature.h"

#include <deque>

namespace paddle_devplug
{
namespace
{

struct Native {
    const char *name;
    std::vector<phi::DataType> dtypes;
    phi::KernelArgsParseFn parse;
    void (*boxed)(phi::KernelContext *);
    void *unboxed;
    Adjust adjust;
    bool takes_views = false;
};

std::vector<Native> &natives()
{
    static std::vector<Native> all;
    return all;
}

/* Not a std::exception: nothing between `decline` and the kernel's entry may catch it. */
struct Declined {
    std::string reason;
};

/* What Paddle calls for one name and dtype. */
struct Entry {
    std::string name;
    phi::DataType dtype;
    const Signature *signature;
    const Native *native; /* or NULL */
};

/* Returns why the call is left for the CPU, if it is. */
template <typename Call> std::optional<std::string> try_native(const Entry &entry, Call call)
{
    if (!entry.native)
        return "paddle-devplug has no kernel for it";
    try {
        call();
        return std::nullopt;
    } catch (const Declined &declined) {
        return declined.reason;
    }
}

void call_boxed(const Entry &entry, phi::KernelContext &call)
{
    if (const auto reason = try_native(entry, [&] { entry.native->boxed(&call); }))
        run_on_cpu(entry.name, entry.dtype, *reason, call);
}

void call_unboxed(ffi_cif * /*interface*/, void * /*result*/, void **arguments, void *user)
{
    const Entry &entry = *static_cast<const Entry *>(user);
    const auto reason =
        try_native(entry, [&] { entry.signature->call(entry.native->unboxed, arguments); });
    if (reason) {
        phi::KernelContext call = entry.signature->box(arguments);
        run_on_cpu(entry.name, entry.dtype, *reason, call);
    }
}

phi::Kernel make_kernel(const Entry &model, const phi::KernelArgsDef &arguments)
{
    static auto *const entries = new std::deque<Entry>;
    Entry *entry = &entries->emplace_back(model);
    phi::Kernel kernel([entry](phi::KernelContext *call) { call_boxed(*entry, *call); },
                       entry->signature->make_function(call_unboxed, entry));
    *kernel.mutable_args_def() = arguments;
    return kernel;
}

phi::KernelKey key_of(phi::DataType dtype)
{
    static const phi::Backend backend = paddle::experimental::StringToBackend(DEVICE_TYPE);
    return {backend, phi::DataLayout::ALL_LAYOUT, dtype};
}

/* The CPU's kernel for `dtype`, or else for the nearest that it has. */
phi::KernelKeyMap::const_iterator model_for(const phi::KernelKeyMap &kernels, phi::DataType dtype)
{
    for (const auto near : {dtype, phi::DataType::FLOAT16, phi::DataType::FLOAT32}) {
        const auto found = kernels.find({phi::Backend::CPU, phi::DataLayout::ALL_LAYOUT, near});
        if (found != kernels.end() && (near != phi::DataType::FLOAT16 || phi::SizeOf(dtype) == 2))
            return found;
    }
    return kernels.end();
}

template <typename Definitions>
void inherit(Definitions &ours, const Definitions &model, const phi::KernelKey &model_key)
{
    for (size_t i = 0; i < ours.size(); i++) {
        if (model[i].backend != model_key.backend())
            ours[i].backend = model[i].backend;
        if (model[i].dtype != model_key.dtype())
            ours[i].dtype = model[i].dtype;
    }
}

void add_native(const Native &native, phi::DataType dtype)
{
    phi::KernelKeyMap &kernels = phi::KernelFactory::Instance().kernels()[native.name];
    const phi::KernelKey key = key_of(dtype);
    phi::KernelArgsDef arguments;
    native.parse(key, &arguments);
    const Signature *signature = Signature::of(arguments);
    const auto model = model_for(kernels, dtype);
    const bool has_model = model != kernels.end();
    if (!signature || (has_model && signature != Signature::of(model->second.args_def())))
        PADDLE_THROW(common::errors::InvalidArgument(
            "the kernel for %s does not take the arguments of Paddle's own", native.name));
    if (has_model) {
        inherit(arguments.input_defs(), model->second.args_def().input_defs(), model->first);
        inherit(arguments.output_defs(), model->second.args_def().output_defs(), model->first);
    }
    phi::Kernel kernel = make_kernel({native.name, dtype, signature, &native}, arguments);
    if (native.adjust)
        native.adjust(key, &kernel);
    if (!kernels.emplace(key, kernel).second)
        PADDLE_THROW(
            common::errors::AlreadyExists("%s has two kernels for %s", native.name, dtype));
    if (native.takes_views)
        kernels.emplace(phi::KernelKey(key.backend(), phi::DataLayout::STRIDED, dtype), kernel);
}

template <typename Definitions> void move_to(phi::Backend backend, Definitions &definitions)
{
    for (phi::TensorArgDef &definition : definitions)
        if (definition.backend == phi::Backend::CPU)
            definition.backend = backend;
}

/* Paddle has some kernels for every custom device, such as `reshape`. */
bool is_gap(const phi::KernelKeyMap &kernels, phi::DataType dtype)
{
    return !kernels.count(key_of(dtype)) &&
           !kernels.count({phi::Backend::CUSTOM, phi::DataLayout::ALL_LAYOUT, dtype});
}

void fill_gaps(const std::string &name, phi::KernelKeyMap &kernels)
{
    std::vector<phi::KernelKey> gaps;
    for (const auto &[key, kernel] : kernels)
        if (key.backend() == phi::Backend::CPU && key.layout() == phi::DataLayout::ALL_LAYOUT &&
            kernel.GetKernelRegisteredType() == phi::KernelRegisteredType::FUNCTION &&
            is_gap(kernels, key.dtype()))
            gaps.push_back(key);
    for (const phi::KernelKey &cpu_key : gaps) {
        const phi::KernelArgsDef &arguments = kernels.at(cpu_key).args_def();
        const Signature *signature = Signature::of(arguments);
        if (!signature)
            continue;
        const phi::KernelKey key = key_of(cpu_key.dtype());
        phi::Kernel kernel = make_kernel({name, key.dtype(), signature, nullptr}, arguments);
        move_to(key.backend(), kernel.mutable_args_def()->input_defs());
        move_to(key.backend(), kernel.mutable_args_def()->output_defs());
        kernels.emplace(key, std::move(kernel));
    }
}

} // namespace

Registration::Registration(const char *name, const std::vector<phi::DataType> &dtypes,
                           phi::KernelArgsParseFn parse, void (*boxed)(phi::KernelContext *),
                           void *unboxed, Adjust adjust) noexcept
    : index_(natives().size())
{
    natives().push_back({name, dtypes, parse, boxed, unboxed, adjust});
}

Registration Registration::taking_views() const noexcept
{
    natives()[index_].takes_views = true;
    return *this;
}

void decline(const std::string &reason)
{
    throw Declined{reason};
}

void add_kernels()
{
    for (const Native &native : natives())
        for (const phi::DataType dtype : native.dtypes)
            add_native(native, dtype);
    for (auto &[name, kernels] : phi::KernelFactory::Instance().kernels())
        fill_gaps(name, kernels);
}

} // namespace paddle_devplug
