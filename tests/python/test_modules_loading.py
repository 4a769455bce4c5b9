"""Loading modules, and what is particular to those of each plugin."""

import ctypes
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import module_support as support
from binding import Error, Status, view
from binding_modules import Module
from module_support import STORE, on_device, refused, stored

pytest_plugins = ["module_fixtures"]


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
            with refused("truncated" if whole[:size].strip(b"_CLANGOFD") else "whole bundle"):
                Module.load(device, whole[:size])


@pytest.mark.parametrize("text", [b"x", b"int main() {}\n", bytes(100), b"\xff" * 100])
def test_a_foreign_image_is_refused(device, formats, text):
    with refused("is not a (shared object|cubin|code object|SPIR-V)"):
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


def test_blocks_run_side_by_side(on_cpu, device, stream, build):
    if device.properties()["threads"] < 2:
        pytest.skip("needs two threads")
    source = """
        #include <unistd.h>
        static _Atomic int arrived;
        KERNEL(meet, int32_t *seen) {
            arrived++;
            for (int tries = 0; arrived < 2 && tries < 30000; tries++)
                usleep(1000);
            seen[block->index[0]] = arrived;
        }
    """
    seen = torch.zeros(2, dtype=torch.int32)
    with Module.load(device, build(source)) as module, on_device(stream, seen) as pointer:
        module.function("meet", "ptr").launch(stream, pointer, grid=(2, 1, 1))
    assert seen.tolist() == [2, 2]


def test_shared_memory_is_aligned(on_cpu, device, stream, build):
    source = "KERNEL(where, void **out) { out[block->index[0]] = block->shared; }"
    out = torch.zeros(5000, dtype=torch.int64)
    with Module.load(device, build(source)) as module, on_device(stream, out) as pointer:
        module.function("where", "ptr").launch(stream, pointer, grid=(5000, 1, 1), shared_bytes=1)
    assert out.all() and not (out % 64).any()


# Every GPU


@pytest.mark.parametrize(
    ("text", "message"),
    [("ptr", "has 2 parameters"), ("ptr, u32, u8", "has 2 parameters"), ("ptr, u64", "4 bytes")],
)
def test_a_signature_that_is_not_the_kernels_is_refused(on_gpu, module, text, message):
    with refused(message):
        module.function("reverse", text)


def test_too_many_threads_are_refused(on_gpu, module, stream):
    with refused("2048 threads.*1024"):
        module.function("nothing", "").launch(stream, block=(64, 32, 1))


# hip


@pytest.mark.parametrize("ending", ["co", "hsaco"])
def test_a_code_object_for_another_gpu_is_refused(on_hip, device, prefix, tmp_path, ending):
    path = tmp_path / f"other.{ending}"
    support.compile_module(support.KERNELS.read_text(), path, prefix, "--offload-arch=gfx1030")
    with refused("no code for this GPU.*--offload-arch=gfx", Status.UNSUPPORTED):
        Module.load(device, path)


def test_a_host_program_is_no_code_object(on_hip, device):
    with refused("not a code object"):
        Module.load(device, Path(sys.executable))


def test_a_truncated_compressed_bundle_is_refused(on_hip, device, prefix, tmp_path):
    flags = ["--offload-arch=gfx90a", "--offload-compress"]
    path = support.compile_module(support.KERNELS.read_text(), tmp_path / "a.hsaco", prefix, *flags)
    assert path.read_bytes().startswith(b"CCOB")
    with refused("truncated bundle"):
        Module.load(device, path.read_bytes()[:-1])


def test_a_grid_of_2_to_the_32_threads_is_refused(on_hip, module, stream):
    with refused("fewer than 2\\^32 threads"):
        module.function("nothing", "").launch(stream, grid=(2**22, 1, 1), block=(1024, 1, 1))


def test_a_parameter_lies_where_the_kernel_has_it(on_hip, device, stream, build):
    source = """
        typedef struct __attribute__((aligned(16))) { int32_t values[4]; } wide;
        KERNEL(pick, char first, wide second, int32_t *out) { *out = first + second.values[3]; }
    """
    out = torch.zeros(1, dtype=torch.int32)
    with Module.load(device, build(source)) as module, on_device(stream, out) as pointer:
        pick = module.function("pick", "i8, {i32[4]}, ptr")
        pick.launch(stream, 5, struct.pack("4i", 10, 20, 30, 40), pointer)
    assert out.item() == 45


# xpu


def test_a_required_block_is_named(on_xpu, device, stream, build):
    source = "__attribute__((reqd_work_group_size(32, 2, 1))) BARE_KERNEL(fixed) {}"
    with Module.load(device, build(source)) as module:
        module.function("fixed", "").launch(stream, block=(32, 2, 1))
        with refused("32 by 2 by 1"):
            module.function("fixed", "").launch(stream, block=(64, 1, 1))


def test_local_memory_is_the_last_parameter(on_xpu, device, stream, build):
    source = "kernel void early(local int *shared, int x) {}"
    with Module.load(device, build(source)) as module:
        with refused("only the last parameter", Status.UNSUPPORTED):
            module.function("early", "ptr, i32")
        with refused("shared memory.*at most 0"):
            module.function("nothing", "").launch(stream, shared_bytes=4)


def test_the_sizes_of_vectors_and_packed_structs_are_known(on_xpu, device, build):
    source = """
        typedef struct __attribute__((packed)) { char a; long b; } tight;
        kernel void odd(float3 a, tight b) {}
    """
    with Module.load(device, build(source)) as module:
        module.function("odd", "{f32[4]}, {u8[9]}")
        with refused("parameter 1 of odd has 16 bytes"):
            module.function("odd", "{f32[3]}, {u8[9]}")
        with refused("parameter 2 of odd has 9 bytes"):
            module.function("odd", "{f32[4]}, {i8, i64}")


def test_the_drivers_log_is_in_the_message(on_xpu, device, build):
    with refused("does not compile.*elsewhere"):
        Module.load(device, build("void elsewhere(void); BARE_KERNEL(f) { elsewhere(); }"))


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
    ("shape", "message"),
    [
        ({"grid": (1, 65536, 1)}, "along y.*65535"),
        ({"block": (1, 1, 65)}, "along z.*64"),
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


def test_loading_and_launching_inside_pytorchs_capture(library, cuda_device, build):
    path, x = build(STORE.format(1)), torch.zeros(4, device="cuda")
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with cuda_device.wrap(side.cuda_stream) as stream:
        with torch.cuda.graph(graph, stream=side):
            module = Module.load(cuda_device, path)
            increment = module.function("slow_increment", "ptr, u32")
            increment.launch(stream, view(x), 1000, grid=(4, 1, 1))
            with refused("threads"):
                increment.launch(stream, view(x), 1000, block=(2048, 1, 1))
            with refused("captured", Status.UNSUPPORTED):
                library.check(library.c.dp_module_destroy(module.handle))
            stream.call("add", x=x, y=x, out=x)
        with module:
            assert x.tolist() == [0] * 4
            graph.replay()
            graph.replay()
            assert x.tolist() == [6] * 4
