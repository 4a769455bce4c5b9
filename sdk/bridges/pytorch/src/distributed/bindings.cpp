#include "bindings.h"

#include "../runtime/devices.h"
#include "group.h"

#include <pybind11/chrono.h>
#include <pybind11/functional.h>
#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>

#include <cstring>

namespace torch_devplug
{
namespace
{

namespace py = pybind11;

/* Nothing under another launcher. */
std::optional<std::tuple<int, int, int>> job_info()
{
    dp_job_info job{};
    job.size = sizeof job;
    const dp_status status = dp_job_get_info(&job);
    if (status == DP_ERROR_UNSUPPORTED)
        return std::nullopt;
    check(status);
    return std::tuple(job.rank, job.ranks, job.local_rank);
}

py::bytes make_id(DeviceIndex index)
{
    dp_comm_id id;
    check(dp_comm_id_create(open_device(index), &id));
    return {reinterpret_cast<const char *>(id.bytes), sizeof id.bytes};
}

std::shared_ptr<Transport> join_by_bytes(DeviceIndex index, const std::string &bytes, int rank,
                                         int ranks, Timeout timeout)
{
    dp_comm_id id;
    TORCH_CHECK(bytes.size() == sizeof id, "An id has ", sizeof id, " bytes, not ", bytes.size());
    std::memcpy(&id, bytes.data(), sizeof id);
    return join_by_id(index, id, rank, ranks, timeout);
}

py::bytes gather_bytes(const std::string &own, Timeout timeout)
{
    std::string all;
    {
        const py::gil_scoped_release blocks;
        all = gather_in_job(own, timeout);
    }
    return all;
}

} // namespace

void bind_distributed(py::module_ &module)
{
    const py::call_guard<py::gil_scoped_release> blocks;
    py::class_<Transport, std::shared_ptr<Transport>>(module, "Transport")
        .def("library", &Transport::library)
        .def("close", &Transport::close, blocks);
    module.def("job_info", job_info);
    module.def("gather_in_job", gather_bytes);
    module.def("make_id", make_id);
    module.def("join_job", join_job, blocks);
    module.def("join_by_id", join_by_bytes, blocks);
    module.def("stage_through", stage_through);
    module.def("make_group", make_group);
    module.def("library_of", library_of, blocks);
}

} // namespace torch_devplug
