"""Modules and launches on the device under test, and the sample that uses them."""

import ctypes
import functools
import math
import random
import shutil
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch

import binding_abi as abi
import module_support as support
from binding import Error, Status, view
from binding_modules import Module, Pointer

ECHOES = {
    **{f"one_{name}": [name] for name in support.SCALARS},
    "many_integers": ["i8", "u16", "i32", "i64", "u8", "i16", "ptr", "u32"] * 3,
    "many_floats": ["f32", "f64"] * 10,
    "most_arguments": ["i16", "f64", "u8"] * 10 + ["f32"],
    "small_structs": [("u8",), ("i16", "u8"), ("f32", "f32"), (["u8", 3],), ("i64", "ptr")],
    "mixed_structs": [("i32", "f32"), ("f64", "i8"), ("i64", "f64"), (["f32", 3],)],
    "large_structs": [("f64", "f64", "f64"), "i8", (["i32", 100], "u8"), "f32"],
    "nested_structs": ["i64", ("f32", ["i32", 2], ("ptr", "u8")), ([("u8", "f64"), 3], "i8")],
    "structs_past_registers": [("i64", "i64")] * 3 + ["i32"] + [("f64", "f64")] * 5 + ["f32"],
    "mixed_in_last_register": ["f64", *["i64"] * 4, ("i64", "f64")],
    "short_mixed_in_last_register": ["f32", *["i8"] * 4, ("i32", "u8", "f32")],
    "most_bytes": [(["u64", 511],)],
    **{f"random_{seed}": support.random_parameters(seed) for seed in range(24)},
}
STORE = "KERNEL(store, int32_t *out) {{ *out = {}; }}\n"


@pytest.fixture(scope="module")
def formats(device, missing):
    endings = device.properties().get("module_formats", "").split(",")
    if not ("so" in endings and shutil.which("cc") or "ptx" in endings and support.find_nvcc()):
        missing(f"{device.id} has no modules, or their compiler is missing")
    return endings


@pytest.fixture(scope="module")
def on_cpu(formats):
    if "so" not in formats:
        pytest.skip("concerns shared objects")


@pytest.fixture(scope="module")
def on_cuda(formats):
    if "ptx" not in formats:
        pytest.skip("needs an NVIDIA GPU and --device cuda")


@pytest.fixture(scope="module")
def build(device, formats, prefix, tmp_path_factory):
    """build(source, *flags) compiles the common kernels and `source`, and gives the file."""
    capability = device.properties().get("compute_capability", "").replace(".", "")
    target = [f"-arch=sm_{capability}"] if capability else []

    @functools.cache
    def run(source, *flags, ending=formats[-1]):
        path = tmp_path_factory.mktemp("module") / f"kernels.{ending}"
        text = support.KERNELS.read_text() + source
        return support.compile_module(text, path, prefix, *target, *flags)

    return run


@pytest.fixture(scope="module")
def image(build):
    return build("".join(support.echo_source(name, kinds) for name, kinds in ECHOES.items()))


@pytest.fixture(scope="module")
def module(device, image):
    with Module.load(device, image) as loaded:
        yield loaded


@contextmanager
def on_device(stream, tensor):
    """A pointer to a copy of a host tensor, which is copied back at the end."""
    address = stream.alloc(tensor.nbytes)
    try:
        stream.copy_to_device(address, tensor.data_ptr(), tensor.nbytes)
        yield Pointer(address)
        stream.copy_to_host(tensor.data_ptr(), address, tensor.nbytes)
    finally:
        stream.synchronize()
        stream.free(address)


@contextmanager
def refused(message, status=Status.INVALID_ARGUMENT):
    with pytest.raises(Error, match=message) as caught:
        yield caught
    assert caught.value.status == status, caught.value


def echo(module, stream, name, *arguments):
    """The bytes of the arguments, as the kernel received them."""
    kinds = ECHOES[name]
    function = module.function(name, ", ".join([*map(support.signature, kinds), "ptr"]))
    out = torch.zeros(sum(ctypes.sizeof(support.c_type(k)) for k in kinds), dtype=torch.uint8)
    with on_device(stream, out) as pointer:
        function.launch(stream, *arguments, pointer)
    return out.numpy().tobytes()


def stored(module, stream):
    out = torch.zeros(1, dtype=torch.int32)
    with on_device(stream, out) as pointer:
        module.function("store", "ptr").launch(stream, pointer)
    return out.item()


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
    with refused("1"):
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


def check_shared_memory(reverse, stream, count, blocks=48):
    out = torch.zeros(blocks, count, dtype=torch.int32)
    with on_device(stream, out) as pointer:
        shape = {"grid": (blocks, 1, 1), "block": (128, 1, 1), "shared_bytes": 4 * count}
        reverse.launch(stream, pointer, count, **shape)
    assert torch.equal(out, torch.arange(out.numel()).view_as(out).flip(1))


def test_shared_memory_is_each_blocks_own(module, stream):
    reverse = module.function("reverse", "ptr, u32")
    for count in (1, 1001, 96 * 256, 17):  # 96 KiB is twice a CUDA kernel's default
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


# Loading


def test_every_format_loads_from_a_file_and_from_memory(device, stream, formats, build):
    for ending in formats:
        path = build(STORE.format(1), ending=ending)
        for source in (path, path.read_bytes()):
            with Module.load(device, source) as module:
                assert stored(module, stream) == 1, ending


def test_a_rewritten_file_is_another_module(device, stream, build, tmp_path):
    path = tmp_path / "module"
    path.write_bytes(build(STORE.format(1)).read_bytes())
    with Module.load(device, path) as first:
        path.write_bytes(build(STORE.format(2)).read_bytes())
        with Module.load(device, path) as second:
            assert (stored(first, stream), stored(second, stream)) == (1, 2)


def test_a_truncated_image_is_refused(device, formats, build):
    for ending in set(formats) - {"ptx"}:
        whole = build(STORE.format(1), ending=ending).read_bytes()
        for size in (4, 15, 63, 64, 200, 1000, len(whole) // 2):
            with refused("truncated"):
                Module.load(device, whole[:size])


@pytest.mark.parametrize("text", [b"x", b"int main() {}\n", bytes(100), b"\xff" * 100])
def test_a_foreign_image_is_refused(device, formats, text):
    with refused("is not a (shared object|cubin)"):
        Module.load(device, text)


def test_a_missing_file_or_an_empty_image_is_refused(device, formats, tmp_path):
    with refused("absent", Status.NOT_FOUND):
        Module.load(device, tmp_path / "absent")
    (tmp_path / "empty").touch()
    for source in (b"", tmp_path / "empty"):
        with refused("empty"):
            Module.load(device, source)
    with pytest.raises(Error, match=tmp_path.name):
        Module.load(device, tmp_path)


def test_a_device_without_modules_says_so(library):
    with library.open("ref") as ref, refused("modules", Status.UNSUPPORTED):
        Module.load(ref, b"image")


@pytest.mark.parametrize("name", ["absent", "block_number", "puts"])
def test_a_wrong_name_is_refused(module, name):
    with refused(f"no function {name}", Status.NOT_FOUND):
        module.function(name, "")


# Refusals of the core

BAD_SIGNATURES = [
    *("int", "f16", "i", "i322", "I32", "ptr*", ",", "i32,", ",i32", "i32,,i32", "i32 i32"),
    *("{", "}", "{}", "{i32", "{i32,}", "{i32}}", "{i32 i32}", "{{i32}", "{i32, {}}"),
    *("i32[2]", "{i32}[2]", "{i32[]}", "{i32[0]}", "{i32[-1]}", "{i32[2}", "{i32[x]}", "{[2]}"),
    *("{u8[4097]}", "{u8[4096]}, u8", "u8, {u64[512]}", "{{u8[4096]}[4096]}"),
    *(f"{{u8[{2**32 + 1}]}}", f"{{u8[{2**64 + 1}]}}", ", ".join(["u8"] * 33), "{" * 100000),
]


@pytest.mark.parametrize("text", BAD_SIGNATURES, ids=lambda text: text[:30])
def test_a_bad_signature_is_refused(module, text):
    with refused("signature") as caught:
        module.function("nothing", text)
    assert "parameters, but" not in str(caught.value), "it got as far as the plugin"


def test_spaces_in_a_signature_are_free(module, stream):
    for text in ("ptr,u32", "  ptr ,\n\tu32 "):
        check_shared_memory(module.function("reverse", text), stream, 3)


@pytest.mark.parametrize(
    ("name", "argument"),
    [
        ("one_i32", 1.0),
        ("one_i64", Pointer(8)),
        ("one_i32", bytes(4)),
        ("one_i32", abi.Value()),
        ("one_i32", abi.Value(kind=99)),
        ("one_f32", True),
        ("one_f64", Pointer(8)),
        ("one_ptr", 8),
        ("one_ptr", bytes(8)),
        ("one_ptr", abi.Value(kind=abi.Kind.TENSOR)),
        ("most_bytes", 1),
        ("most_bytes", Pointer(8)),
        ("most_bytes", bytes(4087)),
        ("most_bytes", bytes(4089)),
        ("most_bytes", abi.Value(kind=abi.Kind.BYTES, count=4088)),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_an_argument_of_the_wrong_kind_is_refused(module, stream, name, argument):
    with refused(f"{name}.*argument 1:"):
        echo(module, stream, name, argument)


@pytest.mark.parametrize("arguments", [(), (1, 2)])
def test_a_wrong_number_of_arguments_is_refused(module, stream, arguments):
    with refused("2 arguments"):
        echo(module, stream, "one_i32", *arguments)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ({"block": (1, 0, 1)}, "block"),
        ({"grid": (2**31, 1, 1)}, "grid"),
        ({"grid": (2**31 - 1,) * 3}, "grid"),
        ({"shared_bytes": 2**32 - 1}, "shared memory"),
    ],
)
def test_a_bad_launch_is_refused_and_harms_nothing(module, stream, shape, message):
    with refused(message):
        module.function("nothing", "").launch(stream, **shape)
    stream.synchronize()


def test_a_stream_of_another_device_is_refused(library, module):
    with library.open("ref") as ref, ref.stream() as stream, refused("ref"):
        module.function("nothing", "").launch(stream)


def test_null_and_a_launch_without_its_size_are_refused(library, device, module, stream):
    c, out = library.c, ctypes.byref(ctypes.c_void_p())
    function = module.function("geometry", "ptr").handle
    launch = abi.Launch(ctypes.sizeof(abi.Launch), (0, 0, 0), (1, 1, 1))
    value = abi.Value(kind=abi.Kind.POINTER)
    calls = [
        (c.dp_module_load, [device.handle, b"x", 1, out]),
        (c.dp_module_load_file, [device.handle, b"x", out]),
        (c.dp_module_function, [module.handle, b"nothing", b"", out]),
        (c.dp_function_launch, [stream.handle, function, launch, value, 1]),
    ]
    for call, arguments in calls:
        for index in (i for i, argument in enumerate(arguments) if argument != 1):
            with refused("NULL"):
                library.check(call(*arguments[:index], None, *arguments[index + 1 :]))
    launch.size = 0
    with refused("size"):
        library.check(c.dp_function_launch(stream.handle, function, launch, value, 1))
    assert c.dp_module_destroy(None) == Status.OK


# cpu


def test_an_object_that_stays_loaded_is_not_taken_for_the_next(on_cpu, device, stream, build):
    for number in range(3):
        path = build(STORE.format(number), "-Wl,-z,nodelete,-soname,same.so")
        with Module.load(device, path.read_bytes()) as module:
            assert stored(module, stream) == number


def test_only_the_objects_own_functions_are_found(on_cpu, device, stream, build):
    source = """
        #include <stdio.h>
        int variable = 1;
        const int constant = 2;
        _Thread_local int of_a_thread;
        void greet(void) { puts("hello"); }
        static KERNEL(chosen, int32_t *out) { *out = 7; }
        static void *choose(void) { return chosen; }
        KERNEL(store, int32_t *out) __attribute__((ifunc("choose")));
    """
    with Module.load(device, build(source)) as module:
        assert stored(module, stream) == 7
        with refused("puts.*libc", Status.NOT_FOUND):
            module.function("puts", "")
        for name in ("variable", "constant", "of_a_thread"):
            with refused("a variable", Status.NOT_FOUND):
                module.function(name, "")


def test_an_object_that_cannot_load_says_why(on_cpu, device, build):
    with refused("undefined symbol: elsewhere"):
        Module.load(device, build("void elsewhere(void); void f(void) { elsewhere(); }"))
    with refused("not a shared object; build it"):
        Module.load(device, build("", "-c"))
    whole = build(STORE.format(1)).read_bytes()
    with refused("for this processor"):
        Module.load(device, whole[:18] + struct.pack("H", 190) + whole[20:])


def test_shared_memory_is_aligned(on_cpu, device, stream, build):
    source = "KERNEL(where, void **out) { out[block->index[0]] = block->shared; }"
    out = torch.zeros(5000, dtype=torch.int64)
    with Module.load(device, build(source)) as module, on_device(stream, out) as pointer:
        module.function("where", "ptr").launch(stream, pointer, grid=(5000, 1, 1), shared_bytes=1)
    assert out.all() and not (out % 64).any()


# cuda


def test_the_compilers_log_is_in_the_message(on_cuda, device, build):
    text = build(STORE.format(1)).read_bytes().replace(b"ret;", b"nonsense;")
    with refused("does not compile.*line.*nonsense"):
        Module.load(device, text)


def test_a_host_program_is_no_cubin(on_cuda, device):
    with refused("not a cubin"):
        Module.load(device, Path(sys.executable))


def test_a_cubin_for_another_gpu_is_refused(on_cuda, device, prefix, tmp_path):
    other = "sm_90" if device.properties()["compute_capability"][0] == "8" else "sm_80"
    path = tmp_path / "other.cubin"
    support.compile_module(support.KERNELS.read_text(), path, prefix, f"-arch={other}")
    with refused("no code for this GPU", Status.UNSUPPORTED), Module.load(device, path) as module:
        module.function("nothing", "")


@pytest.mark.parametrize(
    ("text", "message"),
    [("ptr", "has 2 parameters"), ("ptr, u32, u8", "has 2 parameters"), ("ptr, u64", "4 bytes")],
)
def test_a_signature_that_is_not_the_kernels_is_refused(on_cuda, module, text, message):
    with refused(message):
        module.function("reverse", text)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ({"grid": (1, 65536, 1)}, "along y.*65535"),
        ({"block": (1, 1, 65)}, "along z.*64"),
        ({"block": (64, 32, 1)}, "2048 threads.*1024"),
    ],
)
def test_the_gpus_limits_are_named(on_cuda, module, stream, shape, message):
    with refused(message):
        module.function("nothing", "").launch(stream, **shape)


def test_a_thread_without_a_context_is_left_without(on_cuda, device, stream, build):
    path, context = build(STORE.format(1)), ctypes.c_void_p(1)

    def work():
        with Module.load(device, path) as module:
            module.function("nothing", "").launch(stream)
        return ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(context))

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(work).result() == 0
    assert context.value is None


def test_loading_and_launching_inside_pytorchs_capture(cuda_device, build):
    path, x = build(STORE.format(1)), torch.zeros(4, device="cuda")
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with cuda_device.wrap(side.cuda_stream) as stream:
        with torch.cuda.graph(graph, stream=side):
            module = Module.load(cuda_device, path)
            increment = module.function("slow_increment", "ptr, u32")
            increment.launch(stream, view(x), 1000, grid=(4, 1, 1))
            with refused("threads"):
                increment.launch(stream, view(x), 1000, block=(2048, 1, 1))
            stream.call("add", x=x, y=x, out=x)
        with module:
            assert x.tolist() == [0] * 4
            graph.replay()
            graph.replay()
            assert x.tolist() == [6] * 4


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
