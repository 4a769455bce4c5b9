"""Native streams: DLPack's `stream`, and calls on a framework's own GPU stream.

Without a GPU, discrete claims to be one of CUDA's, and a small array library stands in for PyTorch.
"""

import weakref
from types import MappingProxyType

import devplug
import pytest
import torch
from devplug import _dlpack, _frameworks, ops


class Array:
    def __init__(self, values, device):
        self.tensor = devplug.tensor(values, device=device)
        device.synchronize()

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()

    def __dlpack__(self, stream=None, max_version=None):
        self.consumer = stream
        return self.tensor.__dlpack__(stream=-1, max_version=max_version)


class Library(_frameworks.Differentiating):
    """Its arrays know nothing of streams, and its one stream is not this package's."""

    name, array_type = __name__, "Array"

    def __init__(self, device):
        self.device, self.current = device, devplug.Stream(device)

    def place(self, array):
        return array.__dlpack_device__()

    def borrow(self, array, name):
        return _dlpack.Loan(array.tensor._view, self.device, array)

    def native_stream(self, kind, index):
        return self.current.native

    def empty(self, like, dtype, shape):
        result = object.__new__(Array)
        result.tensor = devplug.empty(shape, dtype, self.device)
        return result


@pytest.fixture
def gpu(card, monkeypatch):
    claimed = MappingProxyType({**card.properties, "dlpack_device_type": 2})
    monkeypatch.setattr(card, "properties", claimed)
    return card


@pytest.fixture
def library(gpu, monkeypatch):
    made = Library(gpu)
    monkeypatch.setattr(_frameworks, "_DIFFERENTIATING", (made,))
    return made


def test_a_plugin_declares_its_dlpack_type(python):
    code = """
        assert devplug._dlpack.device_at(10, 1).id == "discrete:1"
        assert devplug.empty(1, device="discrete:1").__dlpack_device__() == (10, 1)
    """
    python(code, DISCRETE_DLPACK=10, DEVPLUG_DISABLE="hip", DEVPLUG_DEVICES="cpu,discrete:1")


@pytest.mark.parametrize(
    ("kind", "stream", "native"),
    [
        (2, None, 0),
        (2, 1, 0),
        (2, 2, None),
        (2, 99, 99),
        (10, None, 0),
        (10, 0, 0),
        (1, None, None),
    ],
)
def test_streams_are_read_as_the_array_api_says(kind, stream, native):
    assert _dlpack.native_stream(kind, stream) == native


@pytest.mark.parametrize(("kind", "stream"), [(2, 0), (2, -2), (10, 1), (10, 2), (1, 1)])
def test_streams_that_the_array_api_forbids_are_refused(kind, stream):
    with pytest.raises(ValueError, match="no stream"):
        _dlpack.native_stream(kind, stream)


def test_a_consumers_stream_waits_and_the_host_does_not(gpu, stalled):
    x, consumer, careless = devplug.tensor([1.0], device=gpu), *map(devplug.Stream, [gpu] * 2)
    with stalled(gpu.current_stream):
        y = ops.neg(x)
        y.__dlpack__(stream=consumer.native)
        y.__dlpack__(stream=-1)
        careless.synchronize()
        event = consumer.record()
        assert not event.query()
    event.synchronize()


def test_a_producer_is_told_the_current_stream_and_the_call_finishes(gpu):
    source = Array([1.0], gpu)
    with devplug.Stream(gpu) as stream:
        result = ops.neg(source)
        assert source.consumer == stream.native and result.tolist() == [-1]
    with pytest.raises(BufferError, match="before the capture"), devplug.Graph(gpu):
        ops.neg(source)


def test_a_call_runs_on_the_frameworks_stream_and_keeps_its_input(gpu, library, stalled):
    x = Array([1.0], gpu)
    alive = weakref.ref(x)
    with stalled(library.current):
        y = ops.neg(ops.add(x, 1.0))
        del x
        gpu.default_stream.synchronize()
        assert isinstance(y, Array) and alive() is not None
    library.current.synchronize()
    assert alive() is None and y.tensor.tolist() == [-2]


def test_a_tensor_beside_the_frameworks_arrays_is_ordered_both_ways(gpu, library, stalled):
    x, own = Array([1.0], gpu), devplug.tensor([1.0], device=gpu)
    with stalled(gpu.default_stream):
        ops.add(own, own, out=own)
        y = ops.add(own, x)
        assert not library.current.record().query()
    assert y.tolist() == [3]
    with stalled(library.current):
        y = ops.add(own, x)
        assert not gpu.default_stream.record().query()
    with stalled(library.current):
        devplug.from_dlpack(x)
        assert not gpu.default_stream.record().query()


def test_an_export_is_not_reused_while_the_framework_may_read_it(gpu, library, stalled):
    x = devplug.tensor([1.0], device=gpu)
    address = x.address
    with stalled(library.current):
        x.__dlpack__(stream=library.current.native)
        del x
        assert address not in [t.address for t in [devplug.empty(1, device=gpu) for _ in range(64)]]


def test_a_fault_on_the_frameworks_stream_is_raised_by_a_later_call(gpu, library):
    weight = Array([[1.0]], gpu)
    ops.embedding(Array([5], gpu), weight)
    with pytest.raises(devplug.BadDataError, match="embedding"):
        library.current.synchronize()
        ops.neg(weight)
    assert isinstance(ops.neg(weight), Array)


def test_a_graph_refuses_the_frameworks_stream(gpu, library):
    x = Array([1.0], gpu)
    with pytest.raises(devplug.UnsupportedError, match="from_dlpack"), devplug.Graph(gpu):
        ops.neg(x)


def test_a_frameworks_capture_is_not_tied_to_other_streams(gpu, library, monkeypatch):
    x, own = Array([1.0], gpu), devplug.tensor([1.0], device=gpu)
    monkeypatch.setattr(library, "is_capturing", lambda array: True)
    with pytest.raises(devplug.UnsupportedError, match="only that framework's arrays"):
        ops.add(x, own)
    with pytest.raises(BufferError, match="before the capture"):
        devplug.from_dlpack(x)
    y = ops.neg(x)
    library.current.synchronize()
    assert y.tensor.tolist() == [-1]


def test_a_copy_for_the_host_ignores_the_consumers_gpu_stream(gpu):
    capsule = devplug.tensor([1.0], device=gpu).__dlpack__(stream=1, dl_device=(1, 0))
    assert torch.from_dlpack(capsule).tolist() == [1]


def test_a_default_stream_that_the_driver_lacks_is_an_error(card):
    with pytest.raises(devplug.InvalidArgumentError, match="no default stream"):
        devplug.Stream.wrap(card, 0)


@pytest.fixture
def cuda(pytestconfig):
    if not pytestconfig.getoption("device").startswith("cuda"):
        pytest.skip("needs an NVIDIA GPU and --device cuda")
    return torch.device("cuda", devplug.empty(1).__dlpack_device__()[1])


@pytest.mark.parametrize("default", [True, False])
def test_cuda_calls_follow_pytorchs_current_stream(cuda, default):
    with torch.cuda.stream(torch.cuda.default_stream(cuda) if default else torch.cuda.Stream(cuda)):
        x, scale = torch.zeros(4, 64, device=cuda), torch.ones(4, device=cuda)
        torch.cuda._sleep(1 << 27)
        x += 1
        result = ops.fused_swiglu_scale(x, scale)
        torch.testing.assert_close(result, torch.nn.functional.silu(x[:, :32]))


def test_cuda_memory_is_shared_both_ways(cuda):
    with torch.cuda.stream(torch.cuda.Stream(cuda)):
        x = torch.zeros(4, device=cuda)
        torch.cuda._sleep(1 << 27)
        x += 1
        shared = devplug.from_dlpack(x)
        back = torch.from_dlpack(ops.add(shared, shared, out=shared))
        assert back.data_ptr() == x.data_ptr() and back.tolist() == [2] * 4


def test_cuda_calls_join_pytorchs_graph(cuda):
    x, graph = torch.ones(4, device=cuda), torch.cuda.CUDAGraph()
    ops.neg(x)
    with torch.cuda.graph(graph):
        y = ops.neg(x)
    x += 1
    graph.replay()
    assert y.tolist() == [-2] * 4
