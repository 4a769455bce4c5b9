"""Operators as Python functions, made from their definitions at run time."""

import inspect
from dataclasses import dataclass
from typing import Any

from . import _core, _schema
from ._call import Call
from ._dtypes import DType
from ._runtime import Device
from ._schema import Argument


@dataclass(frozen=True)
class Route:
    name: str
    """native, composed or host."""
    reason: str
    """The kernel, or why each one declined."""


class Operator:
    """An operator by name: "add", or a vendor's "PLUGIN.NAME", which loads that plugin.

    Inputs may be positional; attributes, outputs and `device` are keywords. An output takes an
    array to write, or True to ask for an optional one.
    """

    name: str
    dtypes: tuple[DType, ...]
    """What the dtype of a call may be."""
    arguments: tuple[Argument, ...]

    def __init__(self, name: str) -> None:
        self._op, self.__doc__, dtypes, arguments = _core.op_find(name)
        self.name = self.__name__ = name
        self.dtypes = tuple(dtypes)
        self.arguments = tuple(_schema.read_argument(*argument) for argument in arguments)
        self._places = {argument.name: index for index, argument in enumerate(self.arguments)}
        self._positional = _schema.positional_count(self.arguments)
        self._required = [
            index
            for index, argument in enumerate(self.arguments)
            if not argument.is_optional and not argument.is_output
        ]
        self._always_gives = any(arg.is_output and not arg.is_optional for arg in self.arguments)

    def __repr__(self) -> str:
        return f"Operator({self.name!r})"

    def __reduce__(self) -> tuple[type["Operator"], tuple[str]]:
        return Operator, (self.name,)  # a vendor's number differs between processes

    @property
    def __signature__(self) -> inspect.Signature:
        return _schema.signature(self.arguments)

    def _bind(self, inputs: tuple[Any, ...], named: dict[str, Any]) -> tuple[Call, Any]:
        device = None if "device" in self._places else named.pop("device", None)
        if len(inputs) > self._positional:
            raise TypeError(f"too many positional arguments for {self.name}{self.__signature__}")
        given = [*inputs, *[None] * (len(self.arguments) - len(inputs))]
        for name, value in named.items():
            index = self._places.get(name, -1)
            if index < len(inputs):
                fault = "is unknown to" if index < 0 else "is given twice to"
                raise TypeError(f"{name} {fault} {self.name}{self.__signature__}")
            given[index] = value
        for index in self._required:
            if given[index] is None:
                name = self.arguments[index].name
                raise TypeError(f"{name} is required by {self.name}{self.__signature__}")
        return Call(self.name, self._op, self.arguments, given), device

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """Gives its output, or a tuple of them in the schema's order, or None if it has none."""
        call, device = self._bind(inputs, named)
        results = call.run(call.choose_device(device))
        return results[0] if len(results) == 1 and self._always_gives else tuple(results) or None

    def route(self, /, *inputs: Any, **named: Any) -> Route:
        """The route that this call would take, whatever the fallback setting. Nothing runs.

        With `device`, the arrays may be anywhere: only their layouts count.
        """
        call, device = self._bind(inputs, named)
        for index, layout in call.layouts().items():
            call.values[index] = layout
        asked = call.choose_device(None) if device is None else Device(device)
        return Route(*_core.op_route(asked._handle, self._op, call.values))

    def infer(self, /, *inputs: Any, **named: Any) -> dict[str, tuple[DType, tuple[int, ...]]]:
        """The dtype and shape of every output, by name. Nothing runs."""
        call, _ = self._bind(inputs, named)
        views = zip(self.arguments, _core.op_infer(self._op, call.values), strict=True)
        return {argument.name: view[1:3] for argument, view in views if argument.is_output}


def operators() -> list[str]:
    """The names of the built-in operators, and of those of the plugins loaded so far."""
    return _core.op_names()
