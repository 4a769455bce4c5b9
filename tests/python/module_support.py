"""Compiling the kernels of the module tests, and writing those that echo their arguments.

A type is a scalar's name, a tuple of fields for a struct, or [type, count] for an array field.
"""

import ctypes
import os
import random
import shutil
import subprocess
from pathlib import Path

KERNELS = Path(__file__).with_name("module_kernels.c")
INTEGERS = {
    f"{sign[0]}{bits}": f"{sign}{bits}" for sign in ("int", "uint") for bits in (8, 16, 32, 64)
}
SCALARS = {name: (f"{c}_t", getattr(ctypes, f"c_{c}")) for name, c in INTEGERS.items()} | {
    "f32": ("float", ctypes.c_float),
    "f64": ("double", ctypes.c_double),
    "ptr": ("void *", ctypes.c_void_p),
}


def find_nvcc():
    return shutil.which("nvcc") or shutil.which(
        "nvcc", path=Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    )


def compile_module(source, path, prefix, *flags):
    """The ending of `path` chooses the compiler and the format."""
    file = path.with_suffix(".c")
    file.write_text(source)
    if path.suffix == ".so":
        command = ["cc", "-O1", "-shared", "-fPIC"]
    else:
        command = [find_nvcc(), "-x", "cu", f"-{path.suffix[1:]}"]
    subprocess.run([*command, f"-I{prefix / 'include'}", file, "-o", path, *flags], check=True)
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
    copies = [f"memcpy(out, &p{i}, sizeof p{i}); out += sizeof p{i};" for i in range(len(kinds))]
    return "\n".join([*types, f"KERNEL({name}, {parameters}char *out) {{", *copies, "}\n"])


def random_parameters(seed):
    """Mostly structs small enough for registers, where calling conventions have most rules."""
    generator = random.Random(seed)
    names = [*SCALARS, "f32", "f32", "f64", "f64"]

    def kind(depth):
        if depth == 2 or generator.random() < 0.55:
            return generator.choice(names)
        return tuple(kind(depth + 1) for _ in range(generator.randint(1, 3)))

    return [kind(0) for _ in range(generator.randint(4, 16))]
