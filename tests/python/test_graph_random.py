"""Replays of seeded random programs, against plain execution and against PyTorch in f64."""

import functools
import random
import re
from collections import Counter

import pytest
import torch

from binding import view
from binding_graph import Graph
from graph_programs import LASTING, SIZE, Program, View

PROGRAMS = 120

FUSED = ["fused_conv2d_add_act", "matmul", "add_rms_norm", "fused_swiglu_scale"]
HAZARDS = [
    "also reads the result",
    "can be seen after the graph",
    "overwrites an input",
    "comes between, and uses the result",
    "overlaps",
]


@functools.cache
def program_of(seed):
    dtype = [torch.float32, torch.float32, torch.float16, torch.bfloat16][seed % 4]
    return Program(dtype, random.Random(seed))


def queue(stream, program, lasting):
    addresses = dict(enumerate(lasting))
    blank, width = torch.empty(SIZE, dtype=program.dtype), program.dtype.itemsize

    def place(argument):
        if not isinstance(argument, View):
            return argument
        return view(argument.of(blank), addresses[argument.buffer] + argument.offset * width)

    for kind, *details in program.steps:
        if kind == "alloc":
            addresses[details[0]] = stream.alloc(SIZE * width)
        elif kind == "free":
            stream.free(addresses.pop(details[0]))
        elif kind == "bytes":
            stream.copy_on_device(addresses[details[1]], addresses[details[0]], 128 * width)
        else:
            stream.call(kind, **{name: place(value) for name, value in details[0].items()})


def outcome(stream, program, lasting, work):
    results = torch.empty(LASTING, SIZE, dtype=program.dtype)
    for address, values in zip(lasting, program.inputs, strict=True):
        stream.copy_to_device(address, values.data_ptr(), values.nbytes)
    work()
    for address, row in zip(lasting, results, strict=True):
        stream.copy_to_host(row.data_ptr(), address, row.nbytes)
    stream.synchronize()
    return results


def check_program(stream, seed, lasting):
    """Gives the fused graph's description."""
    program = program_of(seed)
    work = functools.partial(queue, stream, program, lasting)
    exact = torch.stack([program.values[i] for i in range(LASTING)])
    allowed = torch.stack([program.errors[i] for i in range(LASTING)])
    plain = outcome(stream, program, lasting, work)
    assert ((plain.double() - exact).abs() <= allowed).all(), f"seed {seed}, plainly"
    for fuse in (False, True):
        with Graph.capture(stream, work, fuse) as graph:
            story = f"seed {seed}\n{graph.describe()}"
            for _ in range(2):
                got = outcome(stream, program, lasting, functools.partial(graph.replay, stream))
                assert fuse or torch.equal(got.view(torch.uint8), plain.view(torch.uint8)), story
                assert ((got.double() - exact).abs() <= allowed).all(), story
    return story


def check_programs(device):
    with device.stream() as stream:
        used = device.memory_stats().used_bytes
        lasting = [stream.alloc(SIZE * 4) for _ in range(LASTING)]
        stories = "".join(check_program(stream, seed, lasting) for seed in range(PROGRAMS))
        for address in lasting:
            stream.free(address)
        assert device.memory_stats().used_bytes == used
    assert [hazard for hazard in HAZARDS if hazard not in stories] == []
    return Counter(re.findall(r"^fused .*: (\w+) is native", stories, re.MULTILINE))


def test_on_the_device(device):
    made = check_programs(device)
    assert all(made[name] >= 3 for name in FUSED), made
    assert (made["elementwise_chain"] > 50) == device.id.startswith(("cpu", "cuda"))


@pytest.mark.usefixtures("discrete")
def test_on_a_card_whose_driver_replays(library, monkeypatch):
    monkeypatch.setenv("DISCRETE_TRAITS", "graphs")
    with library.open("discrete") as device:
        made = check_programs(device)
    assert all(made[name] >= 3 for name in [*FUSED, "elementwise_chain"]), made
