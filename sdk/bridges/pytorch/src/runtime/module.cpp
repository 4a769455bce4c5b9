/* torch_devplug._C: what the device module cannot ask of torch.accelerator. */
#include "../distributed/bindings.h"
#include "generator.h"
#include "memory.h"

#include <pybind11/pybind11.h>
#include <torch/csrc/Generator.h>

namespace torch_devplug
{
namespace
{

namespace py = pybind11;

/* -1 is the current device. */
DeviceIndex existing(int64_t index)
{
    TORCH_CHECK(index >= -1 && index < static_cast<int64_t>(MAX_DEVICES),
                "There is no devplug:", index);
    return index_of({DEVICE_TYPE, static_cast<DeviceIndex>(index)});
}

py::object to_python(const dp_value &value)
{
    switch (value.kind) {
    case DP_VALUE_INT:
        return py::int_(value.as.integer);
    case DP_VALUE_FLOAT:
        return py::float_(value.as.real);
    case DP_VALUE_BOOL:
        return py::bool_(value.as.integer != 0);
    case DP_VALUE_STRING:
        return py::bytes(value.as.string).attr("decode")("utf-8", "replace");
    default:
        return py::none();
    }
}

py::dict properties(int64_t index)
{
    const dp_device *device = open_device(existing(index));
    py::dict result;
    for (uint32_t i = 0; const char *name = dp_device_property_name(device, i); i++) {
        dp_value value;
        check(dp_device_property(device, name, &value));
        result[name] = to_python(value);
    }
    result["id"] = dp_device_id(device);
    return result;
}

void translate(std::exception_ptr thrown)
{
    try {
        std::rethrow_exception(std::move(thrown));
    } catch (const c10::DistBackendError &error) {
        const py::object type = py::module_::import("torch.distributed").attr("DistBackendError");
        PyErr_SetString(type.ptr(), error.what_without_backtrace());
    } catch (const c10::Error &error) {
        PyErr_SetString(PyExc_RuntimeError, error.what_without_backtrace());
    }
}

} // namespace

PYBIND11_MODULE(_C, module)
{
    py::register_local_exception_translator(translate);
    const py::call_guard<py::gil_scoped_release> blocks;
    module.def(
        "device_count", [] { return int{device_count()}; }, blocks);
    module.def("existing_index", [](int64_t index) { return int{existing(index)}; });
    module.def("any_is_open", any_is_open);
    module.def("is_in_bad_fork", is_in_bad_fork);
    module.def("properties", properties);
    module.def(
        "synchronize", [](int64_t index) { synchronize_device(existing(index)); }, blocks);
    module.def(
        "stream_handle",
        [](int64_t index) { return reinterpret_cast<uintptr_t>(current_stream(existing(index))); },
        blocks);
    module.def("default_generator", [](int64_t index) {
        return py::reinterpret_steal<py::object>(
            THPGenerator_Wrap(default_generator(existing(index))));
    });
    module.def("seed_default_generators", seed_default_generators);
    module.def("set_memory_limit", [](int64_t index, uint64_t bytes) {
        check(dp_memory_set_limit(open_device(existing(index)), bytes));
    });
    module.def("memory_limit",
               [](int64_t index) { return memory_stats(existing(index)).limit_bytes; });
    bind_distributed(module);
}

} // namespace torch_devplug
