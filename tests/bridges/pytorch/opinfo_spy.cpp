/* Notes the overloads that the dispatcher is asked for with a devplug tensor or device. A dispatch
 * mode would miss those that other kernels call, and would change the paths that PyTorch takes. */
#include <ATen/core/ivalue.h>
#include <ATen/record_function.h>

#include <mutex>
#include <string>

namespace
{

std::mutex mutex; /* gradients are computed on other threads */
std::string seen;
at::CallbackHandle handle;

bool is_on_device(const c10::IValue &value)
{
    if (value.isTensor())
        return value.toTensor().defined() && value.toTensor().is_privateuseone();
    if (value.isList())
        return !value.toListRef().empty() && is_on_device(value.toListRef().front());
    return value.isDevice() && value.toDevice().is_privateuseone();
}

std::unique_ptr<at::ObserverContext> note(const at::RecordFunction &call)
{
    for (const c10::IValue &input : call.inputs()) {
        if (!is_on_device(input))
            continue;
        const std::lock_guard<std::mutex> lock(mutex);
        const char *overload = call.overload_name();
        seen.append(call.name()).append(*overload ? "." : "").append(overload).append(" ");
        break;
    }
    return nullptr;
}

} // namespace

extern "C" void spy_start()
{
    handle = at::addGlobalCallback(
        at::RecordFunctionCallback(note).needsInputs(true).scopes({at::RecordScope::FUNCTION}));
}

extern "C" void spy_stop()
{
    at::removeCallback(handle);
}

/* The names since the last call, separated by spaces. They last until the next. */
extern "C" const char *spy_take()
{
    static std::string taken;
    const std::lock_guard<std::mutex> lock(mutex);
    taken.clear();
    taken.swap(seen);
    return taken.c_str();
}
