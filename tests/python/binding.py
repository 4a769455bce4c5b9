"""A small binding of libdevplug for the tests and benchmarks.

    with Library(prefix).open("cpu") as device, device.stream() as stream:
        stream.call("rms_norm", x=x, out=out, eps=1e-5)    # in place, on the device's memory
        out = stream.run("rms_norm", x=x)["out"]           # host tensors in, host tensors out

Arguments go by their names in the operator's schema. A tensor is a torch tensor whose memory the
device can reach, or a `Tensor`; a dtype is a torch dtype; a choice is its name.
"""

from __future__ import annotations

import ctypes
import itertools
import os
from contextlib import ExitStack
from ctypes import byref, c_char_p, c_double, c_int32, c_int64, c_uint32, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch

import binding_abi as abi
from binding_abi import Kind, Status, Tensor

__all__ = ["Call", "Device", "Error", "Event", "Library", "Status", "Stream", "Tensor", "view"]

PREFIX_VARIABLE = "DEVPLUG_TEST_PREFIX"


class Error(Exception):
    """A failed call, with the library's message."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def view(tensor: torch.Tensor, address: int | None = None) -> Tensor:
    """The tensor's memory, or the same arrangement at `address`. Nothing is copied or owned."""
    result = Tensor(tensor.data_ptr() if address is None else address, abi.DTYPES[tensor.dtype])
    result.rank = tensor.dim()
    for axis in range(min(tensor.dim(), abi.MAX_RANK)):
        result.shape[axis], result.strides[axis] = tensor.shape[axis], tensor.stride(axis)
    return result


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Kind
    output: bool
    optional: bool
    in_place: bool
    scalar: bool
    choices: tuple[str, ...]

    @staticmethod
    def read(definition: abi.ArgDef) -> Parameter:
        flags, names = definition.flags, definition.choices or ()
        return Parameter(
            definition.name.decode(),
            Kind(definition.kind),
            bool(flags & abi.ARG_OUTPUT),
            bool(flags & abi.ARG_OPTIONAL),
            bool(flags & abi.ARG_IN_PLACE),
            bool(flags & abi.ARG_SCALAR),
            tuple(name.decode() for name in itertools.takewhile(bool, names)),
        )

    def encode(self, argument: Any) -> abi.Value:
        """The result keeps what it points at alive, except a tensor's elements."""
        value = abi.Value(kind=self.kind)
        if self.scalar and isinstance(argument, float):
            value.kind, value.payload.real = Kind.FLOAT, argument
        elif self.scalar and isinstance(argument, int):
            value.kind, value.payload.integer = Kind.INT, argument
        elif self.kind == Kind.TENSOR:
            tensor = argument if isinstance(argument, Tensor) else view(argument)
            value.payload.tensor = ctypes.pointer(tensor)
        elif self.kind == Kind.INTS:
            value.payload.integers = (c_int64 * len(argument))(*argument)
            value.count = len(argument)
        elif self.kind == Kind.FLOAT:
            value.payload.real = argument
        elif self.kind == Kind.DTYPE:
            value.payload.integer = abi.DTYPES[argument]
        else:
            by_name = isinstance(argument, str)
            value.payload.integer = self.choices.index(argument) if by_name else argument
        return value


@dataclass(frozen=True)
class Operator:
    name: str
    number: int
    parameters: dict[str, Parameter]
    dtypes: tuple[torch.dtype, ...]

    def encode(self, arguments: dict[str, Any]) -> tuple[int, ctypes.Array[abi.Value], int]:
        """The `op`, `args` and `count` of the C functions. None leaves an argument out."""
        if unknown := arguments.keys() - self.parameters.keys():
            raise TypeError(f"{self.name} takes {list(self.parameters)}, not {sorted(unknown)}")
        values = (abi.Value * len(self.parameters))()
        for index, (name, parameter) in enumerate(self.parameters.items()):
            if arguments.get(name) is not None:
                values[index] = parameter.encode(arguments[name])
        return self.number, values, len(values)


class Library:
    """The installed tree at `prefix`, or else at $DEVPLUG_TEST_PREFIX. `c` is the C interface."""

    def __init__(self, prefix: Path | None = None) -> None:
        if prefix is None and not os.environ.get(PREFIX_VARIABLE):
            raise FileNotFoundError(f"set {PREFIX_VARIABLE} to the prefix of an installed devplug")
        self.prefix = prefix or Path(os.environ[PREFIX_VARIABLE])
        self.c = abi.load(self.prefix)

    def check(self, status: int) -> None:
        if status != Status.OK:
            raise Error(status, self.c.dp_last_error().decode(errors="replace"))

    def create(self, function: str, *arguments: Any) -> int:
        """Calls a function whose last argument receives a handle or an address."""
        result = c_void_p()
        self.check(getattr(self.c, function)(*arguments, byref(result)))
        return result.value or 0

    def open(self, name: str) -> Device:
        return Device(self, self.create("dp_device_open", name.encode()))

    def operator_names(self) -> list[str]:
        definitions = itertools.takewhile(bool, map(self.c.dp_op_at, itertools.count()))
        return [definition.contents.name.decode() for definition in definitions]

    def operator(self, name: str) -> Operator:
        number = c_uint32()
        self.check(self.c.dp_op_find(name.encode(), byref(number)))
        definition = self.c.dp_op_definition(number).contents
        first, size = ctypes.addressof(definition.args.contents), definition.args[0].size
        parameters = [
            Parameter.read(abi.ArgDef.from_address(first + index * size))
            for index in range(definition.arg_count)
        ]
        dtypes = tuple(abi.TORCH_DTYPES[d] for d in itertools.takewhile(bool, definition.dtypes))
        return Operator(name, number.value, {p.name: p for p in parameters}, dtypes)

    def infer(self, op: str, /, **arguments: Any) -> dict[str, torch.Tensor]:
        """Every output, optional ones too, as a tensor on PyTorch's `meta` device."""
        operator = self.operator(op)
        tensors = (Tensor * len(operator.parameters))()
        self.check(self.c.dp_op_infer(*operator.encode(arguments), tensors))
        return {
            p.name: torch.empty(t.shape[: t.rank], dtype=abi.TORCH_DTYPES[t.dtype], device="meta")
            for p, t in zip(operator.parameters.values(), tensors, strict=True)
            if p.output
        }


class Handle:
    """Released by `close`, or at the end of a `with` block."""

    release: str

    def __init__(self, library: Library, handle: int) -> None:
        self.library, self.c, self.check, self.handle = library, library.c, library.check, handle

    def close(self) -> None:
        handle, self.handle = self.handle, 0
        self.check(getattr(self.c, self.release)(handle) or Status.OK)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Device(Handle):
    release = "dp_device_close"

    @property
    def id(self) -> str:
        return str(self.c.dp_device_id(self.handle).decode())

    def properties(self) -> dict[str, Any]:
        result: dict[str, Any] = {}
        while name := self.c.dp_device_property_name(self.handle, len(result)):
            value = abi.Value()
            self.check(self.c.dp_device_property(self.handle, name, byref(value)))
            if value.kind == Kind.STRING:
                result[name.decode()] = value.payload.string.decode(errors="replace")
            else:
                real = value.kind == Kind.FLOAT
                result[name.decode()] = value.payload.real if real else value.payload.integer
        return result

    def stream(self) -> Stream:
        return Stream(self.library, self.library.create("dp_stream_create", self.handle))

    def wrap(self, native: int) -> Stream:
        """A stream on the host's own, such as `torch.cuda.current_stream().cuda_stream`."""
        return Stream(self.library, self.library.create("dp_stream_wrap", self.handle, native))

    def event(self, timed: bool = True) -> Event:
        flags = abi.EVENT_TIMED if timed else 0
        return Event(self.library, self.library.create("dp_event_create", self.handle, flags))

    def route(self, op: str, /, **arguments: Any) -> tuple[str, str]:
        """The route that the call would take, and the reason."""
        route, reason = c_int32(), c_char_p()
        call = self.library.operator(op).encode(arguments)
        self.check(self.c.dp_op_route(self.handle, *call, byref(route), byref(reason)))
        return abi.ROUTES[route.value], (reason.value or b"").decode(errors="replace")

    def route_counts(self) -> dict[str, int]:
        return {r: self.c.dp_device_route_count(self.handle, i) for i, r in enumerate(abi.ROUTES)}

    def set_fallback(self, fallback: str) -> None:
        self.check(self.c.dp_device_set_fallback(self.handle, abi.FALLBACKS.index(fallback)))

    def memory_stats(self) -> abi.MemoryStats:
        stats = abi.MemoryStats(ctypes.sizeof(abi.MemoryStats))
        self.check(self.c.dp_memory_get_stats(self.handle, byref(stats)))
        return stats

    def trim(self) -> None:
        self.check(self.c.dp_memory_trim(self.handle))


class Event(Handle):
    release = "dp_event_destroy"

    def record(self, stream: Stream) -> None:
        self.check(self.c.dp_event_record(self.handle, stream.handle))

    def done(self) -> bool:
        done = c_int32()
        self.check(self.c.dp_event_query(self.handle, byref(done)))
        return bool(done)

    def synchronize(self) -> None:
        self.check(self.c.dp_event_synchronize(self.handle))

    def seconds_until(self, end: Event) -> float:
        seconds = c_double()
        self.check(self.c.dp_event_elapsed(self.handle, end.handle, byref(seconds)))
        return seconds.value


class Call:
    """An operator with its arguments encoded once. It keeps the torch tensors alive."""

    def __init__(self, stream: Stream, op: str, arguments: dict[str, Any]) -> None:
        self.arguments = arguments
        self._stream = stream
        self._encoded = stream.library.operator(op).encode(arguments)

    def prepare(self) -> None:
        self._stream.check(self._stream.c.dp_op_prepare(self._stream.handle, *self._encoded))

    def __call__(self) -> None:
        self._stream.check(self._stream.c.dp_op_call(self._stream.handle, *self._encoded))


class Stream(Handle):
    release = "dp_stream_destroy"

    def native(self) -> int:
        return self.library.create("dp_stream_native", self.handle)

    def synchronize(self) -> None:
        self.check(self.c.dp_stream_synchronize(self.handle))

    def wait(self, event: Event) -> None:
        self.check(self.c.dp_stream_wait(self.handle, event.handle))

    def alloc(self, size: int) -> int:
        return self.library.create("dp_memory_alloc", self.handle, size)

    def free(self, address: int) -> None:
        self.check(self.c.dp_memory_free(self.handle, address))

    def copy_to_device(self, target: int, source: int, size: int) -> None:
        self.check(self.c.dp_copy_to_device(self.handle, target, source, size))

    def copy_to_host(self, target: int, source: int, size: int) -> None:
        self.check(self.c.dp_copy_to_host(self.handle, target, source, size))

    def copy_on_device(self, target: int, source: int, size: int) -> None:
        self.check(self.c.dp_copy_on_device(self.handle, target, source, size))

    def bind(self, op: str, /, **arguments: Any) -> Call:
        return Call(self, op, arguments)

    def call(self, op: str, /, **arguments: Any) -> None:
        Call(self, op, arguments)()

    def pack(self, op: str, constant: str, /, **arguments: Any) -> Tensor:
        """Argument `constant` as the device reads it best. If its address is new, `free` it."""
        operator, packed = self.library.operator(op), Tensor()
        index = list(operator.parameters).index(constant)
        call = operator.encode(arguments)
        self.check(self.c.dp_tensor_pack(self.handle, *call, index, byref(packed)))
        return packed

    def run(self, op: str, /, **arguments: Any) -> dict[str, torch.Tensor]:
        """Runs on copies of host tensors that keep strides, offsets and sharing, and waits.

        Returns the outputs and in-place arguments. Outputs that are not given are made, filled
        with 0xff bytes (NaN in every float); None leaves an optional one out.
        """
        for name, output in self.library.infer(op, **arguments).items():
            if name not in arguments:
                arguments[name] = torch.empty_like(output, device="cpu")
                arguments[name].untyped_storage().fill_(0xFF)
        parameters = self.library.operator(op).parameters
        tensors = {k: v for k, v in arguments.items() if isinstance(v, torch.Tensor)}
        written = {
            k: v for k, v in tensors.items() if parameters[k].output or parameters[k].in_place
        }
        with ExitStack() as cleanup:
            copies: dict[int, int] = {}
            for name, tensor in tensors.items():
                start, size = _storage_range(tensor)
                if start not in copies:
                    copies[start] = self.alloc(size)
                    cleanup.callback(self.free, copies[start])
                    self.copy_to_device(copies[start], start, size)
                offset = int(tensor.storage_offset()) * tensor.itemsize
                arguments[name] = view(tensor, copies[start] + offset)
            cleanup.callback(self.synchronize)
            self.call(op, **arguments)
            for start, size in map(_storage_range, written.values()):
                self.copy_to_host(start, copies[start], size)
        return written


def _storage_range(tensor: torch.Tensor) -> tuple[int, int]:
    return tensor.untyped_storage().data_ptr(), tensor.untyped_storage().nbytes()
