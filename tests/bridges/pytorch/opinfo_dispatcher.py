"""The overloads that the bridge registers with the dispatcher, and those that calls reach."""

import collections
import ctypes
import functools
import os
import pathlib
import subprocess

import torch
import torch_devplug  # noqa: F401
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

PREFIX = "aten::"


def short_names(names):
    return {name.removeprefix(PREFIX) for name in names if name.startswith(PREFIX)}


@functools.cache
def registered():
    """ATen's overloads that have a kernel for the device, such as "add.out"."""
    listed = torch._C._dispatch_get_registrations_for_dispatch_key
    return frozenset(short_names(listed("PrivateUse1") + listed("AutogradPrivateUse1")))


def dangling():
    """Kernels of the device for overloads that this PyTorch does not have."""
    return [dump for dump in torch._C._dispatch_find_dangling_impls() if "PrivateUse1" in dump]


def operator_of(overload):
    """It is add for add_.Tensor, and __lshift__ for __ilshift__.Tensor."""
    name = overload.partition(".")[0]
    return name.replace("__i", "__") if name.endswith("__") else name.removesuffix("_")


@functools.cache
def overloads_by_operator():
    operators = collections.defaultdict(list)
    for overload in sorted(registered()):
        operators[operator_of(overload)].append(overload)
    return dict(operators)


def function_of(overload):
    name, _, variant = overload.partition(".")
    return getattr(getattr(torch.ops.aten, name), variant or "default")


class Spy:
    """Builds and drives opinfo_spy.cpp."""

    def __init__(self, directory):
        root = pathlib.Path(torch.__file__).parent
        source = pathlib.Path(__file__).with_name("opinfo_spy.cpp")
        compiler = os.environ.get("CXX", "c++").split()
        code, library = directory / "spy.o", directory / "spy.so"
        # RecordFunction has other members without NDEBUG.
        flags = ["-std=c++20", "-DNDEBUG", "-fPIC", "-isystem", root / "include"]
        subprocess.run([*compiler, *flags, "-c", source, "-o", code], check=True)
        libraries = [f"-L{root / 'lib'}", "-lc10", "-ltorch_cpu"]
        subprocess.run([*compiler, "-shared", code, *libraries, "-o", library], check=True)
        self.library = ctypes.CDLL(str(library))
        self.library.spy_take.restype = ctypes.c_char_p

    def __enter__(self):
        self.library.spy_start()
        return self

    def __exit__(self, *_):
        self.library.spy_stop()

    def take(self):
        """The overloads that were called on the device since the last time."""
        return short_names(set(self.library.spy_take().decode().split()))


class Recorder(TorchDispatchMode):
    """Keeps the operator, arguments and results of each call to an operator of the bridge's."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        operator = operator_of(function.__name__)
        if operator not in overloads_by_operator():
            return function(*args, **kwargs)
        inputs = tree_map_only(torch.Tensor, lambda x: x.detach().clone(), (args, kwargs))
        results = function(*args, **kwargs)
        self.calls.append((operator, *inputs, results))
        return results
