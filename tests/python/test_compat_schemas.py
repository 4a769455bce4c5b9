"""The operators' schemas against tests/compat/frozen/operators.txt."""

import copy
import ctypes
import itertools
from types import SimpleNamespace

import pytest

from binding_abi import ARG_OPTIONAL, TORCH_DTYPES, ArgDef, Kind
from compat_pins import breaks, keep

FIRST_VENDOR_NUMBER = 0x10000
EXPERIMENTAL = 16


class WholeArgDef(ArgDef):
    _fields_ = (("choice_set", ctypes.c_char_p),)


def listed(pointer):
    return list(itertools.takewhile(bool, pointer)) if pointer else []


def default_of(value):
    kind, payload = Kind(value.kind), value.payload
    if kind == Kind.INTS:
        return "ints[" + ",".join(map(str, payload.integers[: value.count])) + "]"
    number = payload.real if kind == Kind.FLOAT else payload.integer
    return "none" if kind == Kind.NONE else f"{kind.name.lower()}({number!r})"


def read_argument(definition, index):
    address = ctypes.addressof(definition.args.contents) + index * definition.args.contents.size
    arg = WholeArgDef.from_address(address)
    return SimpleNamespace(
        name=arg.name.decode(),
        kind=Kind(arg.kind).name.lower(),
        flags=arg.flags,
        may_alias=arg.may_alias,
        default=default_of(arg.default_value),
        choices=[choice.decode() for choice in listed(arg.choices)],
        choice_set=(arg.choice_set or b"").decode(),
    )


def read_operator(definition):
    return SimpleNamespace(
        name=definition.name.decode(),
        number=definition.number,
        flags=definition.flags,
        dtype_arg=definition.dtype_arg,
        dtypes=[str(TORCH_DTYPES[d]).removeprefix("torch.") for d in listed(definition.dtypes)],
        args=[read_argument(definition, index) for index in range(definition.arg_count)],
    )


def argument_word(index, arg):
    """One word: an old kernel would take a call with a new choice or alias, and get it wrong."""
    parts = [arg.kind]
    parts += [f"flags={arg.flags}"] * bool(arg.flags)
    parts += [f"alias={arg.may_alias}"] * bool(arg.may_alias)
    parts += [arg.default] * (arg.default != "none")
    parts += [f"{arg.choice_set}={'|'.join(arg.choices)}"] * bool(arg.choices)
    return f"{index}.{arg.name}({','.join(parts)})"


def words(op):
    if op.flags & EXPERIMENTAL:
        return [f"#{op.number}"]
    required = sum(not arg.flags & ARG_OPTIONAL for arg in op.args)
    outline = [f"#{op.number}", f"flags={op.flags}", f"dtype_arg={op.dtype_arg}"]
    arguments = itertools.starmap(argument_word, enumerate(op.args))
    return [*outline, f"required={required}", *arguments, *op.dtypes]


@pytest.fixture(scope="module")
def operators(library):
    found = itertools.takewhile(bool, map(library.c.dp_op_at, itertools.count()))
    built_in = [read_operator(d.contents) for d in found if d.contents.number < FIRST_VENDOR_NUMBER]
    return {op.name: op for op in built_in}


def test_schemas(operators):
    keep("operators", {name: words(op) for name, op in operators.items()})


def breaks_after(op, change):
    changed = copy.deepcopy(op)
    change(changed)
    return breaks({op.name: words(op)}, {changed.name: words(changed)})


def argument(flags):
    fields = {"may_alias": 0, "default": "int(0)", "choices": [], "choice_set": ""}
    return SimpleNamespace(name="planted", kind="int", flags=flags, **fields)


def having(op, field):
    return next(arg for arg in op.args if getattr(arg, field) not in ("none", []))


BREAKS = {
    "name": lambda op: setattr(op, "name", "planted"),
    "number": lambda op: setattr(op, "number", op.number + 1),
    "flags": lambda op: setattr(op, "flags", op.flags ^ 1),
    "dtype_arg": lambda op: setattr(op, "dtype_arg", 1),
    "dtype": lambda op: op.dtypes.pop(),
    "order": lambda op: op.args.reverse(),
    "removed": lambda op: op.args.pop(),
    "required": lambda op: op.args.append(argument(0)),
    "inserted": lambda op: op.args.insert(1, argument(ARG_OPTIONAL)),
    "argument's name": lambda op: setattr(op.args[0], "name", "planted"),
    "kind": lambda op: setattr(op.args[0], "kind", "int"),
    "argument's flags": lambda op: setattr(op.args[0], "flags", ARG_OPTIONAL),
    "alias": lambda op: setattr(op.args[-1], "may_alias", op.args[-1].may_alias ^ 2),
    "default": lambda op: setattr(having(op, "default"), "default", "int(99)"),
    "choice": lambda op: having(op, "choices").choices.append("planted"),
}


@pytest.mark.parametrize("change", BREAKS)
def test_a_changed_schema_fails(operators, change):
    assert breaks_after(operators["rope"], BREAKS[change])


def test_a_new_optional_argument_or_dtype_passes(operators):
    assert not breaks_after(operators["rope"], lambda op: op.args.append(argument(ARG_OPTIONAL)))
    assert not breaks_after(operators["rope"], lambda op: op.dtypes.append("planted"))
