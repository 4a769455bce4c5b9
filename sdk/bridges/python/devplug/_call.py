"""One call of an operator: its arrays, its device and its stream."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from . import _core, _frameworks, _runtime
from ._errors import InvalidArgumentError, UnsupportedError
from ._frameworks import Framework
from ._runtime import Device, DeviceLike, Stream
from ._schema import Argument, read_attribute
from ._storage import settle
from ._tensor import Tensor
from ._view import View


class Operand(NamedTuple):
    name: str
    array: Any
    framework: Framework | None  # None for a Tensor
    device: Device | None  # None for another library's host memory
    owner: object
    written: bool


class Call:
    """`given` has an entry for each argument, which is None where the caller left it out."""

    def __init__(self, name: str, op: int, arguments: Sequence[Argument], given: list[Any]) -> None:
        self.name, self.op, self.arguments = name, op, arguments
        self.operands: list[Operand] = []
        self.results: dict[int, Any] = {}  # by argument; None until it is allocated
        self.values: list[Any] = [None] * len(arguments)
        for index, (argument, value) in enumerate(zip(arguments, given, strict=True)):
            if argument.is_output:
                self._read_output(index, value)
            elif value is not None:
                self.values[index] = self._read_input(argument, value)
        if not self.results:
            outputs = (index for index, argument in enumerate(arguments) if argument.is_output)
            self.results = {index: None for index in outputs if given[index] is not False}

    def _read_output(self, index: int, value: Any) -> None:
        argument = self.arguments[index]
        if value is not None and not isinstance(value, bool):
            self.values[index] = self._add_operand(argument.name, value, written=True)
            self.results[index] = value
        elif value or not argument.is_optional:
            self.results[index] = None

    def _read_input(self, argument: Argument, value: Any) -> object:
        if argument.kind == "tensor":
            value = _frameworks.plain_number(value)
            if argument.takes_number and isinstance(value, int | float):
                return value
            return self._add_operand(argument.name, value, argument.is_in_place)
        try:
            return read_attribute(argument, value)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{self.name}: {argument.name}: {error}") from None

    def _add_operand(self, name: str, array: Any, written: bool) -> View:
        if isinstance(array, Tensor):
            view, readonly = array._view, array.readonly
            self.operands.append(Operand(name, array, None, array.device, None, written))
        elif framework := _frameworks.framework_of(array):
            view, device, owner, readonly = framework.borrow(array, f"{self.name}: {name}")
            self.operands.append(Operand(name, array, framework, device, owner, written))
        else:
            raise TypeError(f"{self.name}: {name} must be an array, not {type(array).__name__}")
        if written and readonly:
            raise InvalidArgumentError(f"{self.name}: {name} is written, and is read-only")
        return view

    def choose_device(self, named: DeviceLike | None) -> Device:
        if named is not None or not self.operands:
            device = Device(named)
        else:
            placed = (operand.device for operand in self.operands if operand.device)
            device = next(placed, None) or _runtime.host_device()
        for operand in self.operands:
            if operand.device is not device and (operand.device or not device._on_host):
                place = operand.device.id if operand.device else "the host"
                raise InvalidArgumentError(
                    f"{self.name}: {operand.name} is on {place}, but the call is on {device.id}; "
                    "nothing is copied unasked, so use devplug.tensor or Tensor.to"
                )
        return device

    def layouts(self) -> dict[int, View]:
        """Of the results that are not given."""
        wanted = [index for index, result in self.results.items() if result is None]
        views = _core.op_infer(self.op, self.values) if wanted else []
        return {index: View(*views[index]) for index in wanted}

    def _allocate(self, index: int, layout: View, home: Stream) -> None:
        first = self.operands[0] if self.operands else None
        if first and first.framework and first.framework.allocates:
            result = first.framework.empty(first.array, layout.dtype, layout.shape)
        else:
            result = Tensor._allocate(home, layout)
        self.values[index] = self._add_operand(self.arguments[index].name, result, written=True)
        self.results[index] = result

    def _home(self, device: Device) -> Stream:
        """This package's stream for the call."""
        if not self.operands or any(operand.device for operand in self.operands):
            return device.current_stream
        return _runtime.entered_stream(device) or _runtime.private_stream(device)

    def _streams(self, home: Stream) -> tuple[list[Stream], bool]:
        """Those that the call must be ordered with, its own first, and whether it must block."""
        theirs: dict[Framework, Stream | None] = {}
        on_host = at_home = False
        for _, array, framework, device, _, _ in self.operands:
            on_host |= device is None
            at_home |= framework is None
            if framework and device and framework not in theirs:
                theirs[framework] = framework.stream(array, device)
        streams = [stream for stream in theirs.values() if stream]
        if streams and home._capture:
            raise UnsupportedError(
                f"{self.name}: a graph cannot record a call on a framework's stream; share its "
                "arrays with devplug.from_dlpack before the capture begins"
            )
        unknown = len(streams) < len(theirs)
        return streams + [home] * (at_home or unknown or not streams), on_host or unknown

    def _queue(self, home: Stream, foreign_capture: bool) -> None:
        (stream, *others), block = self._streams(home)
        if others and foreign_capture:
            raise UnsupportedError(
                f"{self.name}: while a framework captures a graph, a call takes only that "
                "framework's arrays; share the others with its from_dlpack beforehand"
            )
        if stream._unwatched and stream._failed and not foreign_capture:
            stream.synchronize()
        storages, owners = [], []
        for operand in self.operands:
            if operand.framework:
                owners.append(operand.owner)
            else:
                storages.append(operand.array._storage)
                operand.array._storage.use(home, operand.written)
        for other in others:
            stream.wait(other)
        try:
            _core.op_call(stream._handle, self.op, self.values)
        finally:
            for other in others:
                other.wait(stream)
            if not foreign_capture:
                settle(stream, storages, owners, block)

    def run(self, device: Device) -> list[Any]:
        given = list(self.operands)
        # In a framework's capture no event can be polled, and its own rules keep arrays alive.
        foreign_capture = any(o.framework and o.framework.is_capturing(o.array) for o in given)
        if not foreign_capture:
            _runtime.release_finished()
        home = self._home(device)
        layouts = self.layouts()
        for index, layout in layouts.items():
            self._allocate(index, layout, home)
        self._queue(home, foreign_capture)
        for operand in given:
            if operand.written and operand.framework:
                operand.framework.note_written(operand.array)
        if given and (kind := given[0].framework) and not kind.allocates:
            for index in layouts:
                self.results[index] = kind.convert(given[0].array, self.results[index])
        return list(self.results.values())
