"""What a replayed operator costs on cuda, beside a node of a raw CUDA graph."""

import ctypes
import statistics
import sys
from contextlib import ExitStack
from ctypes import byref, c_void_p
from typing import Any

import torch

from common import Library, Table, Work, describe, make_parser, open_stream

# isort: split
from binding_graph import Graph
from binding_modules import Module, Pointer

NODES, THREADS, ROUNDS = 1000, 256, 101

KERNELS = b"""\
.version 7.0
.target sm_80
.address_size 64
.visible .entry nothing(.param .u64 x)
{
    ret;
}
.visible .entry negate(.param .u64 x)
{
    .reg .u32 %thread;
    .reg .u64 %place;
    .reg .f32 %value;
    ld.param.u64 %place, [x];
    mov.u32 %thread, %tid.x;
    mad.wide.u32 %place, %thread, 4, %place;
    ld.global.f32 %value, [%place];
    neg.f32 %value, %value;
    st.global.f32 [%place], %value;
    ret;
}
"""


def driver(function: str, *arguments: Any) -> None:
    if result := getattr(ctypes.CDLL("libcuda.so.1"), function)(*arguments):
        sys.exit(f"graphs.py: {function} gives CUDA error {result}")


def raw_graph(name: str, x: torch.Tensor) -> Work:
    """The launch of a graph that is made with the driver's functions alone."""
    stream = c_void_p(torch.cuda.current_stream().cuda_stream)
    module, function, graph, instance = c_void_p(), c_void_p(), c_void_p(), c_void_p()
    driver("cuModuleLoadData", byref(module), KERNELS)
    driver("cuModuleGetFunction", byref(function), module, name.encode())
    address = c_void_p(x.data_ptr())
    values = (c_void_p * 1)(ctypes.addressof(address))
    driver("cuStreamBeginCapture_v2", stream, 0)
    for _ in range(NODES):
        driver("cuLaunchKernel", function, 1, 1, 1, THREADS, 1, 1, 0, stream, values, None)
    driver("cuStreamEndCapture", stream, byref(graph))
    driver("cuGraphInstantiateWithFlags", byref(instance), graph, ctypes.c_uint64(0))
    return lambda: driver("cuGraphLaunch", instance, stream)


def torch_graph(x: torch.Tensor) -> Work:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(NODES):
            x.neg_()
    return graph.replay


def node_seconds(replay: Work) -> float:
    """A replay goes first, so that the GPU has no pause while the timed ones are queued."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    replay()
    start.record()
    for _ in range(4):
        replay()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / (4 * NODES)


def measure(library: Library, cleanup: ExitStack) -> dict[str, float]:
    device = cleanup.enter_context(library.open("cuda"))
    stream = open_stream(device, "cuda", cleanup)
    x = torch.ones(THREADS, device="cuda")
    nothing = cleanup.enter_context(Module.load(device, KERNELS)).function("nothing", "ptr")

    def ours(node: Work, by_core: bool = False) -> Work:
        graph = Graph.capture(stream, lambda: [node() for _ in range(NODES)], False, by_core)
        cleanup.enter_context(graph)
        if (graph.info().nodes, graph.info().by_driver) != (NODES, not by_core):
            sys.exit(f"graphs.py: an unexpected graph: {graph.describe()[:200]}")
        return lambda: graph.replay(stream)

    def launch() -> None:
        nothing.launch(stream, Pointer(x.data_ptr()), block=(THREADS, 1, 1))

    replays = {
        "raw graph, an empty kernel": raw_graph("nothing", x),
        "raw graph, a kernel that negates": raw_graph("negate", x),
        "PyTorch's graph, `neg_`": torch_graph(x),
        "our graph, the empty kernel": ours(launch),
        "our graph, `neg`": ours(stream.bind("neg", x=x, out=x)),
        "the same, replayed by the core": ours(stream.bind("neg", x=x, out=x), by_core=True),
    }
    rounds = [[node_seconds(replay) for replay in replays.values()] for _ in range(ROUNDS)]
    return dict(zip(replays, map(statistics.median, zip(*rounds, strict=True)), strict=True))


def main() -> None:
    parser = make_parser(__doc__)
    options = parser.parse_args()
    if options.device != "cuda":
        parser.error("this needs --device cuda")
    with ExitStack() as cleanup:
        seconds = measure(Library(options.prefix), cleanup)
    print(f"{describe('cuda')}; {NODES} dependent nodes on {THREADS} floats\n")
    empty, negating, *_ = seconds.values()
    table = Table({"node": 34, "time": 8, "over the empty": 0, "over the negating": 0})
    for name, time in seconds.items():
        table.row([name, f"{time * 1e6:.3f} us", f"{time / empty:.2f}", f"{time / negating:.2f}"])


if __name__ == "__main__":
    main()
