"""modules.h, for the tests.

    with Module.load(device, path) as module:
        module.function("scale", "ptr, f32").launch(stream, Pointer(x), 2.0, grid=(4, 1, 1))

An argument is an int, a bool, a float, a `Pointer`, a `Tensor`, or the bytes of a struct.
"""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from pathlib import Path

import binding_abi as abi
from binding import Device, Handle, Stream
from binding_abi import Kind, Tensor

Extents = tuple[int, int, int]


@dataclass(frozen=True)
class Pointer:
    address: int


Argument = int | float | bytes | Pointer | Tensor | abi.Value


def encode(argument: Argument) -> abi.Value:
    """The result points into `argument`. An int above INT64_MAX travels as its 64 bits."""
    if isinstance(argument, abi.Value):
        return argument
    if isinstance(argument, Pointer):
        return abi.Value(abi.Payload(integer=argument.address), Kind.POINTER)
    if isinstance(argument, Tensor):
        return abi.Value(abi.Payload(tensor=ctypes.pointer(argument)), Kind.TENSOR)
    if isinstance(argument, bytes):
        return abi.Value(abi.Payload(string=argument), Kind.BYTES, len(argument))
    if isinstance(argument, float):
        return abi.Value(abi.Payload(real=argument), Kind.FLOAT)
    kind = Kind.BOOL if isinstance(argument, bool) else Kind.INT
    return abi.Value(abi.Payload(integer=argument), kind)


@dataclass(frozen=True)
class Function:
    handle: int

    def launch(
        self,
        stream: Stream,
        *arguments: Argument,
        grid: Extents = (1, 1, 1),
        block: Extents = (1, 1, 1),
        shared_bytes: int = 0,
    ) -> None:
        launch = abi.Launch(ctypes.sizeof(abi.Launch), grid, block, shared_bytes)
        values = (abi.Value * len(arguments))(*map(encode, arguments))
        stream.check(
            stream.c.dp_function_launch(stream.handle, self.handle, launch, values, len(values))
        )


class Module(Handle):
    release = "dp_module_destroy"

    @staticmethod
    def load(device: Device, source: Path | bytes) -> Module:
        """From a file or from an image in memory."""
        library = device.library
        if isinstance(source, Path):
            handle = library.create("dp_module_load_file", device.handle, bytes(source))
        else:
            handle = library.create("dp_module_load", device.handle, source, len(source))
        return Module(library, handle)

    def function(self, name: str, signature: str) -> Function:
        texts = name.encode(), signature.encode()
        return Function(self.library.create("dp_module_function", self.handle, *texts))
