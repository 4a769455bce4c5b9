"""Launching kernels from modules on the device under test, and the sample that does."""

import ctypes
import math
import random
import shutil
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import module_support as support
from binding import view
from binding_modules import Module, Pointer
from module_support import ECHOES, check_shared_memory, echo, on_device, refused

pytest_plugins = ["module_fixtures"]


def limits(name):
    bits = int(name[1:])
    return (0, 2**bits - 1) if name[0] == "u" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


# Arguments


@pytest.mark.parametrize("name", support.INTEGERS)
def test_integers_at_their_limits(module, stream, name):
    low, high = limits(name)
    for value in (low, high, True):
        assert echo(module, stream, f"one_{name}", value) == bytes(support.c_type(name)(value))
    for value in (low - 1, high + 1) if name[1:] != "64" else ():
        with refused(str(value)):
            echo(module, stream, f"one_{name}", value)


@pytest.mark.parametrize(("name", "dtype"), [("f32", torch.float32), ("f64", torch.float64)])
def test_floats_at_their_limits(module, stream, name, dtype):
    info = torch.finfo(dtype)
    for value in (info.max, info.min, info.tiny * info.eps, -0.0, 0.1, math.inf, math.nan, -7):
        assert echo(module, stream, f"one_{name}", value) == bytes(support.c_type(name)(value))


def test_a_float_beyond_f32_is_refused(module, stream):
    with refused("does not fit f32"):
        echo(module, stream, "one_f32", 1e39)


def test_a_pointer_may_be_null_or_a_tensor(module, stream):
    assert echo(module, stream, "one_ptr", Pointer(0)) == bytes(8)
    x = torch.zeros(4)
    with on_device(stream, x) as pointer:
        received = echo(module, stream, "one_ptr", view(x, pointer.address))
    assert received == struct.pack("P", pointer.address)


@pytest.mark.parametrize("name", [name for name in ECHOES if not name.startswith("one_")])
def test_every_field_arrives(module, stream, name):
    generator = random.Random(name)
    arguments, images = [], []
    for kind in ECHOES[name]:
        layout = support.c_type(kind)
        if isinstance(kind, tuple):
            value = generator.randbytes(ctypes.sizeof(layout))
        elif kind in support.INTEGERS:
            value = generator.randint(*limits(kind))
        else:
            value = generator.getrandbits(47) if kind == "ptr" else generator.gauss(0, 100)
        arguments.append(Pointer(value) if kind == "ptr" else value)
        images.append(value if isinstance(kind, tuple) else bytes(layout(value)))
    received = echo(module, stream, name, *arguments)
    for index, (kind, sent) in enumerate(zip(ECHOES[name], images, strict=True)):
        for field, start, size in support.scalars(kind, f"p{index}"):
            assert received[start : start + size] == sent[start : start + size], field
        received = received[len(sent) :]


def test_a_function_may_have_no_parameters(module, stream):
    nothing = module.function("nothing", "")
    nothing.launch(stream)
    stream.synchronize()
    with refused("0 arguments, not 1"):
        nothing.launch(stream, 5)


def test_each_block_has_its_own_copy_of_a_struct(module, stream):
    out, values = torch.zeros(64, dtype=torch.int64), torch.arange(8) * 10
    with on_device(stream, out) as pointer:
        scribble = module.function("scribble", "ptr, {i64[8]}")
        scribble.launch(stream, pointer, values.numpy().tobytes(), grid=(64, 1, 1))
    assert torch.equal(out, values.repeat(8) + 1)


# Launches


@pytest.mark.parametrize("grid", [(1, 1, 1), (5, 3, 7), (1, 1, 37), (1, 41, 2), (70001, 1, 1)])
def test_every_block_runs_once_and_knows_its_place(module, stream, grid):
    block, rows = (4, 3, 2), torch.zeros(math.prod(grid), 10, dtype=torch.int32)
    with on_device(stream, rows) as pointer:
        module.function("geometry", "ptr").launch(stream, pointer, grid=grid, block=block)
    indices = torch.cartesian_prod(*map(torch.arange, reversed(grid))).flip(1)
    assert torch.equal(rows[:, :3], indices)
    assert rows[:, 3:].unique(dim=0).tolist() == [[*grid, *block, 1]]


@pytest.mark.parametrize("grid", [(0, 1, 1), (1, 0, 1), (1, 1, 0)])
def test_an_empty_grid_runs_nothing(module, stream, grid):
    rows = torch.zeros(10, dtype=torch.int32)
    with on_device(stream, rows) as pointer:
        module.function("geometry", "ptr").launch(stream, pointer, grid=grid)
    assert not rows.any()


def test_shared_memory_is_each_blocks_own(device, module, stream):
    reverse = module.function("reverse", "ptr, u32")
    most = device.properties().get("shared_bytes", 96 << 10)  # twice a CUDA kernel's default
    for count in (1, 1001, most // 4, 17):
        check_shared_memory(reverse, stream, count)


def test_threads_launch_one_function_at_once(device, module):
    reverse = module.function("reverse", "ptr, u32")

    def work(count):
        with device.stream() as stream:
            check_shared_memory(reverse, stream, count)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4000, 4024)))


def test_launches_and_operators_keep_their_order(module, stream):
    increment = module.function("slow_increment", "ptr, u32")
    x = torch.arange(64.0)
    with on_device(stream, x) as pointer:
        tensor = view(x, pointer.address)
        double = stream.bind("add", x=tensor, y=tensor, out=tensor)
        for _ in range(6):
            double()
            double()
            increment.launch(stream, tensor, 20000, grid=(64, 1, 1))
    assert torch.equal(x, torch.arange(64.0) * 4**6 + (4**6 - 1) // 3)


def test_destroying_a_module_waits_for_its_launches(device, image, stream):
    x, y = torch.zeros(4), torch.zeros(4)
    with (
        device.stream() as other,
        on_device(stream, x) as first,
        on_device(other, y) as second,
        Module.load(device, image) as module,
    ):
        increment = module.function("slow_increment", "ptr, u32")
        for _ in range(10):
            increment.launch(stream, first, 200000, grid=(4, 1, 1))
            increment.launch(other, second, 200000, grid=(4, 1, 1))
    assert x.tolist() == y.tolist() == [10] * 4


def test_a_stream_may_go_before_the_module(device, image):
    with Module.load(device, image) as module:
        with device.stream() as stream:
            module.function("nothing", "").launch(stream)
        with device.stream() as stream:
            check_shared_memory(module.function("reverse", "ptr, u32"), stream, 5)


# The sample


def test_the_sample_runs_from_a_moved_tree(device, formats, prefix, tmp_path, add_plugin):
    add_plugin("plain")
    moved = shutil.copytree(prefix, tmp_path / "moved", symlinks=True)
    command = ["env", "DEVPLUG_VALIDATE=1", moved / "bin" / "devplug-custom-kernel"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    assert f"{device.id}: saxpy.{formats[-1]} gave 100000 right results" in done.stdout
    assert "plain:0: has no modules" in done.stdout


def test_the_sample_fails_on_a_wrong_result(formats, build, program, tmp_path):
    source = "typedef struct { int64_t f[3]; } three; KERNEL(saxpy, float a, three v) {}"
    shutil.copy(build(source), tmp_path / f"saxpy.{formats[-1]}")
    done = program("devplug-custom-kernel")(tmp_path)
    assert done.returncode == 1
    assert "y[1] is 99999, not 100002" in done.stderr
