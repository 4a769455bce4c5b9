"""The kernels of the module tests: writing those that echo their arguments, compiling, running.

A type is a scalar's name, a tuple of fields for a struct, or [type, count] for an array field.
"""

import ctypes
import os
import random
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch

from binding import Error, Status
from binding_modules import Pointer

KERNELS = Path(__file__).with_name("module_kernels.c")
TWIN = Path(__file__).parents[1] / "stand-ins" / "hip" / "twin.h"
INTEGERS = {
    f"{sign[0]}{bits}": f"{sign}{bits}" for sign in ("int", "uint") for bits in (8, 16, 32, 64)
}
SCALARS = {name: (f"{c}_t", getattr(ctypes, f"c_{c}")) for name, c in INTEGERS.items()} | {
    "f32": ("float", ctypes.c_float),
    "f64": ("double", ctypes.c_double),
    "ptr": ("address", ctypes.c_void_p),
}


def find_nvcc():
    return shutil.which("nvcc") or shutil.which(
        "nvcc", path=Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    )


def compiler_of(ending):
    if ending == "so":
        return shutil.which("cc")
    if ending == "spv":
        return shutil.which("llvm-spirv-15") and shutil.which("clang-15")
    return shutil.which("clang-19") if ending in ("co", "hsaco") else find_nvcc()


FLAGS = {
    "so": "-O1 -shared -fPIC",
    "hsaco": "-x hip --cuda-device-only -nogpuinc -nogpulib -O1",
    "co": "-x hip --cuda-device-only -nogpuinc -nogpulib -O1 --no-gpu-bundle-output",
    "spv": "-c -x cl -cl-std=CL2.0 -target spir64 -O2 -emit-llvm -Xclang -disable-llvm-passes",
}


def compile_module(source, path, prefix, *flags):
    """The ending of `path` chooses the compiler and the format."""
    file, ending, include = path.with_suffix(".c"), path.suffix[1:], f"-I{prefix / 'include'}"
    file.write_text(source)
    command = [compiler_of(ending), *FLAGS.get(ending, f"-x cu -{ending}").split(), include]
    output = path.with_suffix(".bc") if ending == "spv" else path
    subprocess.run([*command, file, "-o", output, *flags], check=True)
    if ending == "spv":
        subprocess.run(["llvm-spirv-15", "--spirv-max-version=1.2", output, "-o", path], check=True)
    if ending in ("co", "hsaco") and os.environ.get("STAND_IN") == "hip":
        twin = ["c++", "-x", "c++", "-shared", "-fPIC", include, "-include", TWIN]
        subprocess.run([*twin, file, "-o", f"{path}.so"], check=True)
        os.environ["STAND_IN_IMAGES"] += f":{path}"
    return path


def signature(kind):
    if isinstance(kind, list):
        return f"{signature(kind[0])}[{kind[1]}]"
    return kind if isinstance(kind, str) else "{" + ", ".join(map(signature, kind)) + "}"


def declare(kind, name):
    if isinstance(kind, list):
        return declare(kind[0], f"{name}[{kind[1]}]")
    if isinstance(kind, str):
        return f"{SCALARS[kind][0]} {name}"
    fields = " ".join(f"{declare(field, f'f{i}')};" for i, field in enumerate(kind))
    return f"struct {{ {fields} }} {name}"


def c_type(kind):
    if isinstance(kind, list):
        return c_type(kind[0]) * kind[1]
    if isinstance(kind, str):
        return SCALARS[kind][1]
    fields = [(f"f{i}", c_type(field)) for i, field in enumerate(kind)]
    return type("Struct", (ctypes.Structure,), {"_fields_": fields})


def scalars(kind, path="", offset=0):
    """The C expression, the offset and the size of each scalar within a type."""
    if isinstance(kind, str):
        yield path, offset, ctypes.sizeof(c_type(kind))
    elif isinstance(kind, list):
        step = ctypes.sizeof(c_type(kind[0]))
        for i in range(kind[1]):
            yield from scalars(kind[0], f"{path}[{i}]", offset + i * step)
    else:
        layout = c_type(kind)
        for i, field in enumerate(kind):
            yield from scalars(field, f"{path}.f{i}", offset + getattr(layout, f"f{i}").offset)


def echo_source(name, kinds):
    """A kernel that copies its arguments' bytes, one after another, to its last: a pointer."""
    types = [f"typedef {declare(kind, f'{name}_{i}')};" for i, kind in enumerate(kinds)]
    parameters = "".join(f"{name}_{i} p{i}, " for i in range(len(kinds)))
    copies = [
        f"copy_bytes(out, &p{i}, sizeof p{i}); out += sizeof p{i};" for i in range(len(kinds))
    ]
    return "\n".join([*types, f"KERNEL({name}, {parameters}GLOBAL char *out) {{", *copies, "}\n"])


def random_parameters(seed):
    """Mostly structs small enough for registers, where calling conventions have most rules."""
    generator = random.Random(seed)
    names = [*SCALARS, "f32", "f32", "f64", "f64"]

    def kind(depth):
        if depth == 2 or generator.random() < 0.55:
            return generator.choice(names)
        return tuple(kind(depth + 1) for _ in range(generator.randint(1, 3)))

    return [kind(0) for _ in range(generator.randint(4, 16))]


ECHOES = {
    **{f"one_{name}": [name] for name in SCALARS},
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
    **{f"random_{seed}": random_parameters(seed) for seed in range(24)},
}
STORE = "KERNEL(store, GLOBAL int32_t *out) {{ *out = {}; }}\n"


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
    if name == "most_bytes" and not module.takes_most_bytes:
        pytest.skip("Intel's GPUs take 2 KiB of parameters")
    function = module.function(name, ", ".join([*map(signature, kinds), "ptr"]))
    out = torch.zeros(sum(ctypes.sizeof(c_type(k)) for k in kinds), dtype=torch.uint8)
    with on_device(stream, out) as pointer:
        function.launch(stream, *arguments, pointer)
    return out.numpy().tobytes()


def stored(module, stream):
    out = torch.zeros(1, dtype=torch.int32)
    with on_device(stream, out) as pointer:
        module.function("store", "ptr").launch(stream, pointer)
    return out.item()


def check_shared_memory(reverse, stream, count, blocks=48):
    out = torch.zeros(blocks, count, dtype=torch.int32)
    with on_device(stream, out) as pointer:
        shape = {"grid": (blocks, 1, 1), "block": (128, 1, 1), "shared_bytes": 4 * count}
        reverse.launch(stream, pointer, count, **shape)
    assert torch.equal(out, torch.arange(out.numel()).view_as(out).flip(1))
