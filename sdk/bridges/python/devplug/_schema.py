"""How an operator's schema becomes a Python signature. sdk/ops/generator prints the same rules."""

import inspect
import keyword
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from . import _frameworks, _view
from ._dtypes import parse
from ._errors import InvalidArgumentError

_KINDS = {1: "tensor", 2: "int", 3: "float", 4: "bool", 5: "dtype", 6: "ints"}
_OUTPUT, _OPTIONAL, _IN_PLACE, _SCALAR = 1, 2, 4, 16


@dataclass(frozen=True)
class Argument:
    name: str
    kind: str
    """tensor, int, float, bool, dtype or ints."""
    doc: str
    is_output: bool
    is_optional: bool
    is_in_place: bool
    takes_number: bool
    default: object
    choices: tuple[str, ...]


def read_argument(
    name: str, kind: int, flags: int, default: Any, choices: list[str], doc: str
) -> Argument:
    return Argument(
        f"{name}_" if keyword.iskeyword(name) else name,
        _KINDS[kind],
        doc,
        is_output=bool(flags & _OUTPUT),
        is_optional=bool(flags & _OPTIONAL),
        is_in_place=bool(flags & _IN_PLACE),
        takes_number=bool(flags & _SCALAR),
        default=choices[default] if default in range(len(choices)) else default,
        choices=tuple(choices),
    )


def positional_count(arguments: Sequence[Argument]) -> int:
    """The leading inputs, as far as Python lets them be positional."""
    optional = False
    for index, argument in enumerate(arguments):
        if argument.kind != "tensor" or argument.is_output or (optional > argument.is_optional):
            return index
        optional = argument.is_optional
    return len(arguments)


def signature(arguments: Sequence[Argument]) -> inspect.Signature:
    parameter = inspect.Parameter
    positional = positional_count(arguments)
    parameters = [
        parameter(
            argument.name,
            parameter.POSITIONAL_OR_KEYWORD if index < positional else parameter.KEYWORD_ONLY,
            default=argument.default
            if argument.is_optional or argument.is_output
            else parameter.empty,
        )
        for index, argument in enumerate(arguments)
    ]
    if all(argument.name != "device" for argument in arguments):
        parameters.append(parameter("device", parameter.KEYWORD_ONLY, default=None))
    return inspect.Signature(parameters)


def read_attribute(argument: Argument, value: Any) -> object:
    """Makes it what the extension reads. Raises TypeError or ValueError."""
    value = _frameworks.plain_number(value)
    if argument.kind == "dtype":
        return parse(value)
    if argument.kind == "ints":
        return _view.integers(value)
    if argument.choices and isinstance(value, str):
        if value not in argument.choices:
            raise InvalidArgumentError(f"it takes {', '.join(argument.choices)}, not {value!r}")
        return argument.choices.index(value)
    if not isinstance(value, int | float):
        raise TypeError(f"it takes a plain {argument.kind}, not {type(value).__name__}")
    return value
