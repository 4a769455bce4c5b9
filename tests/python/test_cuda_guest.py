"""The cuda plugin inside a PyTorch program, and its streams, events and memory on a real GPU.

Run as a program, this file does one of the checks that need a process of their own.
"""

import ctypes
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from ctypes import CFUNCTYPE, byref, c_int, c_uint32, c_uint64, c_void_p
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

from binding import Error, Library, Status, view

SPIN_CYCLES = 50_000_000  # some 30 ms, for work that ignored its stream's order to overtake
Callback = CFUNCTYPE(None, c_void_p)
Alloc = CFUNCTYPE(c_void_p, c_void_p, c_void_p, c_uint64)
Free = CFUNCTYPE(None, c_void_p, c_void_p, c_void_p)


class Allocator(ctypes.Structure):
    _fields_ = (("size", c_uint32), ("user", c_void_p), ("alloc", Alloc), ("free", Free))


def driver(function, *arguments):
    assert getattr(ctypes.CDLL("libcuda.so.1"), function)(*arguments) == 0, function


def current_context():
    context = c_void_p()
    driver("cuCtxGetCurrent", byref(context))
    return context.value


def call_c(handle, function, *arguments):
    """A function of the library that the binding does not wrap. Integers are addresses."""
    wide = [c_void_p(a) if isinstance(a, int) else a for a in arguments]
    handle.check(getattr(handle.c, function)(c_void_p(handle.handle), *wide))


def in_own_process(check, device, file=__file__):
    done = subprocess.run([sys.executable, file, check.__name__, device.id], timeout=300)
    assert done.returncode == 0


@contextmanager
def on_side_stream(device):
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side), device.wrap(side.cuda_stream) as stream:
        yield stream


def write_late(stream, tensor):
    """Clears a dense tensor, and restores it late in a kernel that lets the next one start."""
    flat = tensor.as_strided([tensor.numel()], [1])
    terms = flat.new_zeros(len(flat), (1 << 26) // len(flat))
    terms[:, 0] = flat
    flat.zero_()
    torch.cuda._sleep(SPIN_CYCLES // 10)
    stream.call("sum", x=terms, axes=[1], out=flat)


@contextmanager
def pytorch_allocator(device):
    """Installs PyTorch's caching allocator, and gives the list of what it is asked."""
    log = []

    def alloc(_user, _stream, size):
        log.append("alloc")
        return torch.cuda.caching_allocator_alloc(size)

    def free(_user, _stream, memory):
        log.append("free")
        torch.cuda.caching_allocator_delete(memory)

    allocator = Allocator(ctypes.sizeof(Allocator), None, Alloc(alloc), Free(free))
    call_c(device, "dp_device_set_allocator", byref(allocator))
    try:
        yield log
    finally:
        call_c(device, "dp_device_set_allocator", None)


def replay_layer(device):
    """Captures a norm and a product that goes through cuBLASLt and scratch, with no warm-up."""
    x, weight = torch.empty(256, 512, device="cuda"), torch.empty(384, 512, device="cuda")
    normed, out = torch.empty_like(x), torch.empty(256, 384, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with on_side_stream(device) as stream:
        with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
            stream.call("rms_norm", x=x, out=normed)
            stream.call("matmul", a=normed, b=weight, transpose_b=True, activation="gelu", out=out)
            doubled = out * 2
        for _ in range(3):
            x.normal_()
            weight.normal_(std=0.05)
            graph.replay()
            expected = F.gelu(F.rms_norm(x.double(), [512], eps=1e-6) @ weight.double().T) * 2
            torch.testing.assert_close(doubled, expected.float(), atol=2e-5, rtol=2e-5)


def use_bad_address(device):
    stream = device.stream()
    tensor = view(torch.empty(1024), address=4096)
    stream.call("gelu", x=tensor, out=tensor)
    for attempt in (stream.synchronize, lambda: stream.call("gelu", x=tensor, out=tensor)):
        with pytest.raises(Error) as raised:
            attempt()
        assert raised.value.status == Status.DEVICE_LOST


@pytest.mark.parametrize("side", [False, True], ids=["default", "side"])
def test_runs_in_order_on_pytorchs_stream(cuda_device, side):
    x = torch.zeros(64, 1024, device="cuda", dtype=torch.bfloat16)
    out = torch.zeros(64, 512, device="cuda", dtype=torch.bfloat16)
    with on_side_stream(cuda_device) if side else cuda_device.wrap(0) as stream:
        assert stream.native() == torch.cuda.current_stream().cuda_stream
        call = stream.bind("swiglu", x=x, out=out)
        call.prepare()
        torch.cuda._sleep(SPIN_CYCLES)
        x.normal_()
        call()
        gate, value = x.float().chunk(2, -1)
        torch.testing.assert_close(out, (F.silu(gate) * value).bfloat16())


@pytest.mark.parametrize("borrow", [False, True], ids=["own allocator", "PyTorch's allocator"])
def test_inside_pytorchs_graph(cuda_device, borrow):
    before = cuda_device.memory_stats().allocations
    with pytorch_allocator(cuda_device) if borrow else nullcontext() as log:
        replay_layer(cuda_device)
    if borrow:
        assert log == ["alloc", "free"]
        assert cuda_device.memory_stats().allocations == before


def test_first_use_of_all_inside_a_graph(cuda_device):
    in_own_process(replay_layer, cuda_device)


def test_bad_address_loses_the_device(cuda_device):
    in_own_process(use_bad_address, cuda_device)


@pytest.mark.parametrize("captured", [False, True], ids=["queued", "captured"])
def test_weights_written_by_the_kernel_before(cuda_device, captured):
    """Kernels may start before the one ahead has ended, and must still see every earlier write."""
    rounds = 40
    weight, step = (torch.randint(-2, 3, (2048, 2048), device="cuda").float() for _ in range(2))
    a = torch.randint(-2, 3, (1, 2048), device="cuda").float()
    out = torch.zeros(rounds, 1, 2048, device="cuda")
    expected = torch.stack(
        [a.double() @ (weight + (i + 1) * step).double().T for i in range(rounds)]
    )
    graph = torch.cuda.CUDAGraph()
    with on_side_stream(cuda_device) as stream:
        side = torch.cuda.current_stream()
        with torch.cuda.graph(graph, stream=side) if captured else nullcontext():
            torch.cuda._sleep(SPIN_CYCLES)
            for row in out:
                stream.call("add", x=weight, y=step, out=weight)
                stream.call("matmul", a=a, b=weight, transpose_b=True, out=row)
        if captured:
            graph.replay()
    assert torch.equal(out.double(), expected)


@pytest.mark.parametrize("has_context", [False, True], ids=["none", "another"])
def test_leaves_the_threads_context_alone(cuda_device, has_context):
    a, b = torch.randn(128, 256), torch.randn(256, 128)

    def work():
        context = c_void_p()
        if has_context:
            driver("cuCtxCreate_v2", byref(context), 0, 0)
        assert current_context() == context.value
        with cuda_device.stream() as stream, cuda_device.event() as event:
            out = stream.run("matmul", a=a, b=b, activation="relu")["out"]
            event.record(stream)
            event.synchronize()
        cuda_device.trim()
        assert current_context() == context.value
        if has_context:
            with_other = c_void_p()
            driver("cuStreamCreate", byref(with_other), 0)
            with pytest.raises(Error, match="primary context"):
                cuda_device.wrap(with_other.value)
            driver("cuCtxDestroy_v2", context)
        return out

    with ThreadPoolExecutor(1) as thread:
        out = thread.submit(work).result()
    torch.testing.assert_close(out, (a @ b).relu(), atol=1e-4, rtol=1e-4)


def test_a_greater_priority_is_more_urgent(cuda_device):
    levels = []
    for priority in (-1000, 0, 1, 1000):
        handle, level = c_void_p(), c_int()
        call_c(cuda_device, "dp_stream_create_with_priority", c_int(priority), byref(handle))
        native = cuda_device.library.create("dp_stream_native", handle)
        driver("cuStreamGetPriority", c_void_p(native), byref(level))
        cuda_device.check(cuda_device.c.dp_stream_destroy(handle))
        levels.append(level.value)
    assert levels[:3] == [0, 0, -1]
    assert levels[3] < -1


def test_callbacks_and_events_keep_the_order(cuda_device):
    release, order = threading.Event(), []

    def hold(_user):
        release.wait(60)
        order.append("first")

    first, second = Callback(hold), Callback(lambda _user: order.append("second"))
    with (
        cuda_device.stream() as one,
        cuda_device.stream() as two,
        cuda_device.event() as start,
        cuda_device.event() as end,
    ):
        start.record(one)
        call_c(one, "dp_stream_callback", first, None)
        end.record(one)
        two.wait(end)
        call_c(two, "dp_stream_callback", second, None)
        done_early = end.done()
        release.set()
        two.synchronize()
        assert (done_early, end.done(), order) == (False, True, ["first", "second"])
        assert start.seconds_until(end) > 0


def test_kernels_reach_pinned_memory(cuda_device, stream):
    x, address = torch.randn(4096), c_void_p()
    call_c(cuda_device, "dp_pinned_alloc", c_uint64(x.nbytes), byref(address))
    pinned = torch.frombuffer((ctypes.c_char * x.nbytes).from_address(address.value), dtype=x.dtype)
    pinned.copy_(x)
    stream.call("add", x=pinned, y=pinned, out=pinned)
    stream.synchronize()
    assert torch.equal(pinned, x + x)
    call_c(cuda_device, "dp_pinned_free", address)


def test_copies_between_cpu_and_cuda(library, cuda_device, stream):
    source = torch.randint(0, 256, ((40 << 20) + 3,), dtype=torch.uint8)
    target, on_gpu = torch.zeros_like(source), torch.zeros_like(source, device="cuda")
    torch.cuda.synchronize()
    size = c_uint64(source.nbytes)
    with library.open("cpu") as cpu, cpu.stream() as host:
        call_c(stream, "dp_copy_between", on_gpu.data_ptr(), host.handle, source.data_ptr(), size)
        call_c(host, "dp_copy_between", target.data_ptr(), stream.handle, on_gpu.data_ptr(), size)
    assert torch.equal(on_gpu.cpu(), source)
    assert torch.equal(target, source)


def test_too_much_memory_leaves_the_device_usable(cuda_device, stream):
    with pytest.raises(Error) as raised:
        stream.alloc(2 * cuda_device.properties()["memory_bytes"])
    assert raised.value.status == Status.OUT_OF_MEMORY
    assert stream.run("add", x=torch.ones(3), y=torch.ones(3))["out"].tolist() == [2, 2, 2]


def test_properties_are_pytorchs(cuda_device):
    ours, theirs = cuda_device.properties(), torch.cuda.get_device_properties(cuda_device.id)
    assert (ours["name"], ours["memory_bytes"]) == (theirs.name, theirs.total_memory)
    assert ours["compute_capability"] == f"{theirs.major}.{theirs.minor}"
    assert ours["compute_units"] == theirs.multi_processor_count


def reason_for_no_device(devctl, **env):
    plugins = json.loads(devctl("list", "--json", env=env).stdout)["plugins"]
    found = [plugin for plugin in plugins if plugin["name"] == "cuda"]
    if not found:
        pytest.skip("the cuda plugin is not installed")
    assert found[0]["status"] == "no-device"
    return found[0]["reason"]


def test_says_why_there_is_no_device(devctl):
    try:
        ctypes.CDLL("libcuda.so.1")
        words = "NVIDIA driver"
    except OSError:
        words = "libcuda.so.1 not found; install the NVIDIA driver"
    assert words in reason_for_no_device(devctl, CUDA_VISIBLE_DEVICES="")


def test_the_toolkits_stub_is_no_driver(devctl, tmp_path):
    stub = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "lib64/stubs/libcuda.so")
    if not stub.exists():
        pytest.skip(f"needs {stub}")
    (tmp_path / "libcuda.so.1").symlink_to(stub)
    assert "stub; install the NVIDIA driver" in reason_for_no_device(
        devctl, LD_LIBRARY_PATH=tmp_path
    )


if __name__ == "__main__":
    with Library().open(sys.argv[2]) as opened:
        globals()[sys.argv[1]](opened)
